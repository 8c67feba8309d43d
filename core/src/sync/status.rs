//! What a source runs, and what it refused.

use std::sync::Arc;

use derive_where::derive_where;
use rulecast_base::{Diagnostic, Digest, DocumentName, Kind};

use super::LayerSwitches;
use crate::{
    fleet::{Channel, Identity, KindReport, Provenance},
    key::Key,
    rollout::Rollout,
    store::StoreError,
};

/// A value in force.
#[derive(Debug)]
#[derive_where(Clone)]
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
#[derive_where(Clone)]
#[non_exhaustive]
pub struct Trial<T> {
    /// Its document.
    #[doc(hidden)]
    pub rollout: Arc<Rollout>,
    /// The stable value.
    pub stable: Option<Arc<T>>,
    /// The candidate.
    pub candidate: Arc<T>,
    /// Whether it selects this instance, which takes part unless it cannot hear the guard.
    pub selected: bool,
    /// Whether this instance is to count what the candidate would block.
    pub shadowed: bool,
}

/// What an instance should run for one key.
#[derive(Debug)]
#[derive_where(Clone)]
pub struct Choice<T> {
    /// The value to enforce, if there is any.
    pub running: Option<Running<T>>,
    /// What it would be without a rollout.
    pub stable: Option<Running<T>>,
    /// The rollout under way.
    pub trial: Option<Trial<T>>,
    /// The sequence number of the rollout document that this choice took into account.
    pub sequence: Option<u64>,
}

impl<T> Choice<T> {
    /// The instance's part in the rollout.
    pub fn channel(&self) -> Channel {
        match (&self.trial, &self.running) {
            (Some(trial), _) if trial.shadowed => Channel::Shadow,
            (_, running) => running.as_ref().map_or(Channel::Stable, |running| running.channel),
        }
    }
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
#[derive_where(Clone)]
#[non_exhaustive]
pub struct KeyStatus<T> {
    /// The document of rules that it holds. A `DataSource` follows a value that has no such name.
    pub document: Option<DocumentName>,
    /// The key.
    pub key: Key,
    /// Who this instance is to the key's rollouts, unless it stays out of them.
    pub identity: Option<Arc<Identity>>,
    /// What is in force.
    pub choice: Choice<T>,
    /// Whether the key did not exist when it was last read.
    pub missing: bool,
    /// Whether the key is deleted or broken, and other instances may enforce a document that this
    /// one cannot get.
    pub behind: bool,
    /// Why the snapshot could not be written.
    pub snapshot_error: Option<String>,
    /// The stored documents that are not in force because they were refused.
    pub refusals: Vec<Refusal>,
    /// Whether the first load has ended, one way or another.
    pub settled: bool,
}

impl<T> KeyStatus<T> {
    pub(super) fn new(
        document: Option<DocumentName>,
        key: Key,
        identity: Option<Arc<Identity>>,
    ) -> Self {
        Self {
            document,
            key,
            identity,
            choice: Choice { running: None, stable: None, trial: None, sequence: None },
            missing: false,
            behind: false,
            snapshot_error: None,
            refusals: Vec::new(),
            settled: false,
        }
    }

    /// Whether it has its value, or is known to have none.
    ///
    /// Few apps have gateway rules, and the others' fallbacks and permissions leave those keys out.
    /// So such a key that cannot be read is taken to have none, though not one that is broken.
    pub fn ready(&self) -> bool {
        let is_optional = self.document.as_ref().is_some_and(|name| name.kind.is_gateway());
        let is_unread = self.settled && self.refusals.iter().all(|one| one.digest.is_none());
        (self.choice.running.is_some() || self.missing || is_optional && is_unread) && !self.behind
    }
}

/// What an instance tells the fleet of a key.
impl<T> From<&KeyStatus<T>> for KindReport {
    fn from(status: &KeyStatus<T>) -> Self {
        let (running, refusal) = (status.choice.running.as_ref(), status.refusals.first());
        Self {
            runs: running.and_then(|running| running.digest).map(|digest| digest.short()),
            from: running.map(|running| running.from),
            channel: status.choice.channel(),
            sequence: status.choice.sequence,
            refused: refusal.and_then(|refusal| refusal.digest).map(|digest| digest.short()),
            reason: refusal.map(|refusal| refusal.reason.clone()),
            behind: status.behind,
        }
    }
}

/// The state of a source and its keys.
#[derive(Debug)]
#[derive_where(Clone)]
#[non_exhaustive]
pub struct Status<T> {
    /// The store's address, without credentials.
    pub source: String,
    /// Whether changes are being watched.
    pub connected: bool,
    /// Why not.
    pub connection_error: Option<StoreError>,
    /// Each key that is read, the app's own before those that it inherits.
    pub keys: Vec<KeyStatus<T>>,
    /// Each layer's switches, in the same order. They have no say in readiness.
    pub switches: Vec<LayerSwitches>,
}

impl<T> Status<T> {
    /// Whether the first load has ended, one way or another.
    pub fn settled(&self) -> bool {
        self.keys.iter().all(|key| key.settled) && self.switches.iter().all(|layer| layer.settled)
    }

    /// Whether every key has its value, or is known to have none.
    pub fn ready(&self) -> bool {
        self.keys.iter().all(KeyStatus::ready)
    }

    /// The state of the key that holds this document.
    pub fn of(&self, document: &DocumentName) -> Option<&KeyStatus<T>> {
        self.keys.iter().find(|key| key.document.as_ref() == Some(document))
    }

    /// Each key that holds rules, in any layer, with their kind.
    pub fn kinds(&self) -> impl Iterator<Item = (Kind, &KeyStatus<T>)> {
        self.keys.iter().filter_map(|key| Some((key.document.as_ref()?.kind, key)))
    }

    /// Each key of one layer, with its kind.
    pub fn layer(&self, app: &str) -> impl Iterator<Item = (Kind, &KeyStatus<T>)> {
        let is_its =
            move |key: &KeyStatus<T>| key.document.as_ref().is_some_and(|name| *name.layer == *app);
        self.kinds().filter(move |(_, key)| is_its(key))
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
}
