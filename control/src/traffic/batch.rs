//! What an instance answers to `POST /rulecast/record`: its calls since it was last asked.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The longest that a recording may last.
pub const MAX_SPAN: Duration = Duration::from_secs(3600);
/// About how much an instance holds for a recording between two answers.
pub const MAX_BYTES: usize = 16 << 20;

/// One answer.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// Who answers.
    pub instance: String,
    /// The calls that have arrived. They are numbered from 0, on from one answer to the next.
    pub arrivals: Vec<Arrival>,
    /// The calls that have ended, of this answer or an earlier one.
    pub ends: Vec<End>,
    /// Whether the calls came faster than they were fetched, so that no more are recorded.
    pub overflowed: bool,
}

/// The start of a call, with the fields of a line of traffic.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "they are those of a call")]
pub struct Arrival {
    /// In ms since the recording began on this instance.
    pub at: f64,
    pub resource: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Hashed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inbound: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prioritized: bool,
}

/// An argument, with each value replaced by its hash under the recording's key.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Hashed {
    /// A value, or null.
    Value(Option<String>),
    /// Several.
    List(Vec<Hashed>),
}

/// The number of a call, for how many µs it ran, and whether it failed.
#[derive(Debug, Serialize, Deserialize)]
pub struct End(pub u64, pub u64, pub bool);
