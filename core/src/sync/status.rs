//! What a source runs, and what it refused.

use std::{fmt, sync::Arc};

use rulecast_base::{Diagnostic, Digest};
use serde::{Deserialize, Serialize};

use crate::{key::Key, store::StoreError};

/// An instance's part in a rollout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    /// It enforces the stable document.
    #[default]
    Stable,
    /// It enforces the candidate.
    Candidate,
    /// It enforces the stable document, and counts what the candidate would block.
    Shadow,
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stable => "stable",
            Self::Candidate => "candidate",
            Self::Shadow => "shadow",
        })
    }
}

/// Where a value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    /// The store.
    Center,
    /// The disk snapshot of an earlier run.
    Snapshot,
    /// The program's bundled fallback.
    Fallback,
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Center => "center",
            Self::Snapshot => "snapshot",
            Self::Fallback => "fallback",
        })
    }
}

/// A value in force.
#[derive(Debug)]
pub struct Running<T> {
    /// The value.
    pub value: Arc<T>,
    /// The digest of its document. A fallback has none.
    pub digest: Option<Digest>,
    /// Whether it is the stable value or a candidate.
    pub channel: Channel,
    /// Where it came from.
    pub from: Provenance,
    /// What looked wrong in its document.
    pub warnings: Arc<[Diagnostic]>,
}

impl<T> Running<T> {
    pub(super) fn label(&self) -> (Option<Digest>, Channel, Provenance) {
        (self.digest, self.channel, self.from)
    }
}

/// A rollout that is under way on the stable value, whether or not it selects this instance.
#[derive(Debug)]
pub struct Trial<T> {
    /// The stable value.
    pub stable: Option<Arc<T>>,
    /// The candidate.
    pub candidate: Arc<T>,
    /// Whether this instance is to count what the candidate would block.
    pub shadowed: bool,
}

/// What an instance should run for one key.
#[derive(Debug)]
pub struct Choice<T> {
    /// The value to enforce, if there is any.
    pub running: Option<Running<T>>,
    /// The rollout under way.
    pub trial: Option<Trial<T>>,
    /// The sequence number of the rollout document that this choice took into account.
    pub sequence: Option<u64>,
}

/// A document that was refused, or could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Where it is stored: the followed key, or its rollout.
    pub key: Key,
    /// Its digest, if it was read.
    pub digest: Option<Digest>,
    /// Why.
    pub reason: String,
}

/// The state of one key.
#[derive(Debug)]
#[non_exhaustive]
pub struct KeyStatus<T> {
    /// The key.
    pub key: Key,
    /// What is in force.
    pub choice: Choice<T>,
    /// Whether the key did not exist when it was last read.
    pub missing: bool,
    /// The stored documents that are not in force because they were refused.
    pub refusals: Vec<Refusal>,
    /// Whether the first load has ended, one way or another.
    pub settled: bool,
}

impl<T> KeyStatus<T> {
    pub(super) fn new(key: Key) -> Self {
        let choice = Choice { running: None, trial: None, sequence: None };
        Self { key, choice, missing: false, refusals: Vec::new(), settled: false }
    }
}

/// The state of a source and its keys.
#[derive(Debug)]
#[non_exhaustive]
pub struct Status<T> {
    /// The store's address, without credentials.
    pub source: String,
    /// Whether changes are being watched.
    pub connected: bool,
    /// Why not.
    pub connection_error: Option<StoreError>,
    /// Each key that is read.
    pub keys: Vec<KeyStatus<T>>,
}

impl<T> Status<T> {
    /// Whether the instance has its rules: each key has a value, or is known not to exist.
    ///
    /// A program that runs on its fallback has said what it needs, so there a key that could not
    /// be reached counts as absent.
    pub fn ready(&self) -> bool {
        let mut running = self.keys.iter().filter_map(|key| key.choice.running.as_ref());
        let on_fallback = running.any(|running| running.from == Provenance::Fallback);
        self.keys.iter().all(|key| {
            key.choice.running.is_some() || key.missing || on_fallback && key.refusals.is_empty()
        })
    }

    pub(super) fn log_start(&self) {
        let keys: Vec<_> = self.keys.iter().map(|key| key.key.as_str()).collect();
        let (source, keys) = (&self.source, keys.join(", "));
        if !self.ready() {
            tracing::error!(%source, %keys, "starting without all rules; still trying to load them");
        } else if !self.connected {
            tracing::warn!(%source, %keys, "starting on the snapshot or the fallback");
        } else {
            tracing::info!(%source, %keys, "following");
        }
    }

    pub(super) fn warn_if_all_missing(&self) {
        if self.keys.iter().all(|key| key.missing) {
            let keys: Vec<_> = self.keys.iter().map(|key| key.key.as_str()).collect();
            tracing::warn!(
                source = %self.source,
                "none of these keys exists; are the app and the environment right? {}",
                keys.join(", "),
            );
        }
    }
}

/// `Clone` without asking it of `T`, which is always behind an `Arc`.
macro_rules! clone_fields {
    ($($name:ident { $($field:ident),+ })+) => {$(
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                Self { $($field: Clone::clone(&self.$field)),+ }
            }
        }
    )+};
}

clone_fields! {
    Running { value, digest, channel, from, warnings }
    Trial { stable, candidate, shadowed }
    Choice { running, trial, sequence }
    KeyStatus { key, choice, missing, refusals, settled }
    Status { source, connected, connection_error, keys }
}
