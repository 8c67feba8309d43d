//! The document `K.rollout`: a candidate for key `K`, and who is to run it.

mod selector;

use std::fmt;

use rulecast_base::Digest;
use serde::{Deserialize, Serialize};

pub use self::selector::{LAST_BUCKET, Selector, bucket};
use crate::fleet::Identity;

/// How far a rollout has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The selected instances run the candidate.
    Active,
    /// The candidate is being written to the stable key.
    Promoting,
    /// The candidate became the stable document.
    Promoted,
    /// It was called off.
    Aborted,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Active => "active",
            Self::Promoting => "promoting",
            Self::Promoted => "promoted",
            Self::Aborted => "aborted",
        })
    }
}

/// A gray release. It is only ever replaced by compare-and-swap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    /// Its name, which also seeds the share.
    pub id: String,
    /// Rises with every write of this key, from one rollout to the next too.
    pub sequence: u64,
    /// How far it has come.
    pub state: State,
    /// The digest of the stable document when it began, if there was one.
    pub base: Option<Digest>,
    /// Who takes part.
    pub selector: Selector,
    /// Whether they only count what the candidate would block.
    #[serde(default)]
    pub shadow: bool,
    /// Who took the latest step.
    #[serde(default)]
    pub author: String,
    /// Why.
    #[serde(default)]
    pub message: String,
    /// When, in seconds since 1970.
    #[serde(default)]
    pub at: u64,
    /// The exact text that promotion writes.
    pub candidate: String,
}

impl Rollout {
    /// Whether it is neither promoted nor aborted.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Active | State::Promoting)
    }

    /// Whether the selector takes this instance.
    pub fn selects(&self, instance: &Identity) -> bool {
        self.selector.matches(&self.id, instance)
    }
}
