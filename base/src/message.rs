//! What Rulecast tells people, in a form that programs and translations can rely on.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::Printable;

/// A code, its parameters, and their rendering in English.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Message {
    /// What is being said, such as `rollout-stays-open`. It outlasts any rewording.
    pub code: String,
    /// The values that the sentence holds, by name.
    #[cfg_attr(feature = "ts", ts(type = "unknown"))]
    pub params: Value,
    /// The sentence in English, safe to print.
    #[serde(rename = "message")]
    pub text: String,
}

impl Message {
    /// The message of an enum that has `#[serde(tag = "code", content = "params")]`.
    pub fn of(said: &(impl Serialize + fmt::Display)) -> Self {
        let mut parts = serde_json::to_value(said).unwrap_or_default();
        let mut take = |part| parts.get_mut(part).map(Value::take).unwrap_or_default();
        Self {
            code: take("code").as_str().unwrap_or_default().into(),
            params: take("params"),
            text: Printable(&said.to_string()).to_string(),
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
