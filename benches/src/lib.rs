//! What the benchmark programs share: the rows that they report, and the loops that time them.

pub mod documents;
pub mod timing;

use serde::{Deserialize, Serialize};

/// One figure beside the one that it is judged by. Lower is better for both.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// What was measured.
    pub work: String,
    /// Rulecast's figure.
    pub ours: f64,
    /// What it is compared with.
    pub peer: Option<String>,
    /// That one's figure.
    pub peer_value: Option<f64>,
    /// `peer_value / ours`.
    pub ratio: Option<f64>,
    /// The least ratio that is aimed for.
    pub target: Option<f64>,
    /// Whether the ratio reaches it.
    pub met: Option<bool>,
    /// The unit of both figures.
    pub unit: String,
}

impl Row {
    /// A figure that has nothing beside it.
    pub fn new(work: &str, ours: f64, unit: &str) -> Self {
        let (work, unit) = (work.into(), unit.into());
        Self {
            work,
            ours,
            peer: None,
            peer_value: None,
            ratio: None,
            target: None,
            met: None,
            unit,
        }
    }

    /// Judges it by a peer's figure.
    pub fn beside(self, peer: &str, value: f64, target: f64) -> Self {
        let ratio = value / self.ours;
        let (peer, peer_value, met) = (Some(peer.into()), Some(value), Some(ratio >= target));
        Self { peer, peer_value, ratio: Some(ratio), target: Some(target), met, ..self }
    }

    /// Judges it by a figure that it is to stay within.
    pub fn within(self, goal: f64) -> Self {
        self.beside("goal", goal, 1.0)
    }
}
