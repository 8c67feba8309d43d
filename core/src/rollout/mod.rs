//! The document `K.rollout`: a candidate for key `K`, and who is to run it.

mod guard;
mod report;
mod selector;

use rulecast_base::Digest;
use serde::{Deserialize, Serialize};

pub use self::{
    guard::{Beat, GUARD_SILENCE, Limits},
    report::{Census, FAREWELL, Report, Row},
    selector::{LAST_BUCKET, Selector, bucket},
};
use crate::{
    fleet::{Channel, Identity},
    store::Stored,
    versioned::{self, FormatError, Versioned},
};

/// How far a rollout has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// The selected instances run the candidate.
    #[default]
    Active,
    /// The candidate is being written to the stable key.
    Promoting,
    /// The candidate became the stable document.
    Promoted,
    /// It was called off.
    Aborted,
}

/// A gray release. It is only ever replaced by compare-and-swap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// Its name, which also seeds the share.
    pub id: String,
    /// Rises with every write of this key, from one rollout to the next too.
    pub sequence: u64,
    /// How far it has come.
    pub state: State,
    /// The digest of the stable document when it began, if there was one.
    pub base: Option<Digest>,
    /// The [order](crate::store::Version::order) of its first write. That write cannot know it, so
    /// [`read`](Self::read) fills it in, and later steps carry it on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<u64>,
    /// Who takes part.
    pub selector: Selector,
    /// Stands for what the latest step asked for, so that asking again goes no further.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// Whether they only count what the candidate would block.
    #[serde(default)]
    pub shadow: bool,
    /// Rises when it takes in more instances, but not when it replaces some that have left. The
    /// figures of its health start over with each step.
    #[serde(default)]
    pub step: u64,
    /// The size of the fleet, which sets how much each instance may report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub census: Option<Census>,
    /// The limits of the guard that moves it. Its canaries then run the candidate only while they
    /// hear that guard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<Limits>,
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

impl Versioned for Rollout {}

impl Rollout {
    /// Opens what the key `K.rollout` holds.
    pub fn read(stored: &Stored) -> Result<Self, FormatError> {
        let rollout: Self = versioned::decode(&stored.bytes)?;
        Ok(Self { since: rollout.since.or(stored.version.order()), ..rollout })
    }

    /// Whether a write of this order came after the rollout began. Such a write of the stable key
    /// supersedes the rollout even if it puts the same bytes back.
    pub fn began_before(&self, order: Option<u64>) -> bool {
        self.since.zip(order).is_some_and(|(since, order)| since < order)
    }

    /// Whether it is neither promoted nor aborted.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Active | State::Promoting)
    }

    /// Whether its canaries have to hear its guard. A promotion goes on without.
    pub fn is_guarded(&self) -> bool {
        self.guard.is_some() && self.state == State::Active
    }

    /// The part of the instances that it selects.
    pub fn channel(&self) -> Channel {
        if self.shadow { Channel::Shadow } else { Channel::Candidate }
    }

    /// Whether the selector takes this instance.
    pub fn selects(&self, instance: &Identity) -> bool {
        self.selector.matches(&self.id, instance)
    }
}
