//! What a guarded rollout stores: what it takes for harm, and its guard's sign of life.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::versioned::{self, Versioned};

/// How long a canary goes without a [`Beat`] before it returns to the stable rules.
pub const GUARD_SILENCE: Duration = Duration::from_secs(45);

/// By how much canaries may do worse than the stable rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// The percentage points of a changed rule's calls that they may block in addition.
    pub blocks: f64,
    /// The same for single rules, by name.
    pub blocks_by_rule: BTreeMap<String, f64>,
    /// The percentage points of the calls of any rule or resource that may fail in addition.
    pub errors: f64,
    /// The factor by which the median latency, and the 95th and 99th percentiles, may grow.
    pub latency: f64,
    /// The calls of a changed rule that are enough to judge it by. Without this, it takes as many
    /// as rule out harm.
    pub min_calls: Option<u64>,
    /// The changed rules that may pass with too few calls, by name.
    pub accepted: BTreeSet<String>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            blocks: 5.0,
            blocks_by_rule: BTreeMap::new(),
            errors: 2.0,
            latency: 2.0,
            min_calls: None,
            accepted: BTreeSet::new(),
        }
    }
}

/// A guard's presence record. It changes for as long as the guard can see its rollout.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Beat {
    /// The id of the rollout.
    pub rollout: String,
    /// Tells guards apart.
    pub guard: u32,
    /// Rises with each beat.
    pub number: u64,
}

impl Versioned for Beat {}

impl Beat {
    /// The beats among `records` that are for the rollout of this id.
    pub fn of(rollout: &str, records: &[String]) -> Vec<Self> {
        let beats = records.iter().flat_map(|record| versioned::decode::<Self>(record.as_bytes()));
        beats.filter(|beat| beat.rollout == rollout).collect()
    }
}
