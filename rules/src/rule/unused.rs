//! The fields of a rule that Rulecast has no use for, kept so that a write does not lose them.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use rulecast_base::text::same_name;

/// What the Dashboard, or an old Sentinel, writes for its own use.
const BOOKKEEPING: [&str; 7] =
    ["app", "ip", "port", "gmtCreate", "gmtModified", "passCount", "cut"];

/// Fields that switch a rule on in other systems, and those that switch it off.
const ON_SWITCHES: [&str; 9] = [
    "enabled",
    "enable",
    "isEnabled",
    "isEnable",
    "active",
    "isActive",
    "switch",
    "status",
    "state",
];
const OFF_SWITCHES: [&str; 7] =
    ["disabled", "disable", "isDisabled", "inactive", "paused", "deleted", "isDeleted"];

/// The unused fields of one object, such as a `remark`. A null stands for a field to remove.
///
/// They are one JSON text, which is parsed only to write or compare them. They make no
/// difference to equality.
#[derive(Clone, Debug, Default)]
pub struct Unused(Option<Arc<Box<str>>>);

impl Unused {
    /// `object` must be the text of a JSON object.
    pub(crate) fn from_json(object: &str) -> Self {
        Self(Some(Arc::new(object.into())))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether both are written alike, which is cheaper to tell than whether they differ.
    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    /// The fields, with the nulls.
    pub(crate) fn fields(&self) -> Map<String, Value> {
        self.0.as_ref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

impl FromIterator<(String, Value)> for Unused {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(fields: I) -> Self {
        let fields = Map::from_iter(fields);
        if fields.is_empty() {
            return Self::default();
        }
        Self::from_json(&Value::Object(fields).to_string())
    }
}

impl PartialEq for Unused {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Unused {}

impl Serialize for Unused {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields().iter().filter(|(_, value)| !value.is_null()))
    }
}

/// Whether a field is the Dashboard's own, and so earns no warning and counts as no change.
pub(crate) fn is_bookkeeping(name: &str) -> bool {
    BOOKKEEPING.contains(&name) || BOOKKEEPING.iter().any(|known| same_name(known, name))
}

/// Whether a field's writer means it to switch the rule off, as with `"enabled": false`.
pub(crate) fn switches_off(name: &str, value: &Value) -> bool {
    let among = |names: &[&str], name: &str| names.iter().any(|known| same_name(known, name));
    let word = || value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if among(&ON_SWITCHES, name) {
        // A status of 0 means "in use" as often as "off".
        let is_flag = !among(&["status", "state"], name);
        among(&["false", "no", "n", "off", "disabled", "inactive", "paused"], &word())
            || is_flag && word() == "0"
    } else {
        among(&OFF_SWITCHES, name) && among(&["true", "yes", "y", "on", "1"], &word())
    }
}
