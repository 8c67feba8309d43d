//! Why an operation was refused or failed.

use std::net::SocketAddr;

use rulecast_base::{Diagnostic, Kind, Message, Printable};
use rulecast_core::{key::Key, rollout::State, store::StoreError, versioned::FormatError};
use serde::{Serialize, Serializer};

use crate::{Failure, Unusable};

/// Why an operation was refused or failed. Each message says what to do next.
#[derive(Debug, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ControlError {
    /// The store failed, or someone else wrote first.
    #[error(transparent)]
    Store(
        #[from]
        #[serde(serialize_with = "as_message")]
        StoreError,
    ),
    /// The rules would load, but not as their author means them.
    #[error(transparent)]
    Unwritable(#[from] Box<Diagnostic>),
    /// The key belongs to another app's rules of another kind.
    #[error(
        "{key} is the key of {kind} rules, and is left as it is; if it really is this app's, delete it first, or else name another with --key"
    )]
    ForeignKey {
        /// The key.
        key: Key,
        /// The kind that it holds, or that live instances read from it.
        kind: Kind,
    },
    /// The history is malformed.
    #[error("cannot open {key}: {}; the next write sets it aside and starts a new one", Printable(.reason))]
    DamagedHistory {
        /// Its key.
        key: Key,
        /// What is wrong with it.
        reason: String,
    },
    /// The rollout is malformed.
    #[error("cannot open {key}: {}; abort the rollout to replace it", Printable(.reason))]
    DamagedRollout {
        /// Its key.
        key: Key,
        /// What is wrong with it.
        reason: String,
    },
    /// A later version of Rulecast wrote a document that is kept beside the rules.
    #[error("cannot open {key}: it has format {format}, which needs a later version of Rulecast")]
    LaterFormat {
        /// Its key.
        key: Key,
        /// Its format.
        format: u32,
    },
    /// Only one rollout of a document can be open.
    #[error("rollout {} is {state}; promote or abort it first", Printable(.id))]
    RolloutOpen {
        /// Its id.
        id: String,
        /// Its state.
        state: State,
    },
    /// There is no rollout to act on.
    #[error("no {0} rollout is open")]
    NoRollout(Kind),
    /// The rollout's candidate cannot be read.
    #[error("the rollout's candidate is not valid; abort the rollout")]
    InvalidCandidate,
    /// The stable document is no longer the one that the rollout began on.
    #[error("{0} was edited after the rollout began, and that edit stands; abort the rollout")]
    Superseded(Key),
    /// The promotion can no longer be stopped.
    #[error("the abort came too late: {0}")]
    TooLate(Lateness),
    /// Another command promoted a rollout that a guard was still watching.
    #[error("someone else promoted the rollout before it had passed every step")]
    PromotedElsewhere,
    /// The candidate is empty, and so is the key.
    #[error("there are no rules, stored or given, so there is nothing to roll out")]
    NothingToRollOut,
    /// The selector takes no live instance.
    #[error("the rollout would select nobody ({live} live instances)")]
    NobodySelected {
        /// How many instances are listed.
        live: usize,
    },
    /// A share is taken of the live instances, which the store does not know.
    #[error(
        "a share is one of the live instances, which this source cannot list; select by instance, label or network, or name a store with --presence"
    )]
    ShareWithoutPresence,
    /// A step changes the labels or the networks, and the store cannot tell whom that would drop.
    #[error(
        "this step would drop canaries, which this source cannot list; add instances by name, go to 100%, or name a store with --presence"
    )]
    NarrowsWithoutPresence,
    /// No live instance has the labels and the address that a step asks for.
    #[error(
        "none of the {live} live instances has these labels and this network; `rulecast status` lists theirs"
    )]
    NoMatch {
        /// How many instances are listed.
        live: usize,
    },
    /// A guard's limits name a rule that the rollout does not change.
    #[error("no changed rule is called {}; they are: {}", Printable(.name), Printable(&.changed.join(", ")))]
    NotChanged {
        /// The name.
        name: String,
        /// The first few names that there are.
        changed: Vec<String>,
    },
    /// The instances do not run what the stable key holds.
    #[error(
        "{0} is malformed or deleted, and instances run older rules; mend it first, as `rulecast status` says"
    )]
    NoStableBase(Key),
    /// The history has nothing to go back to.
    #[error(
        "the history of {0} has no earlier valid version; `rulecast restore` publishes what an instance still holds"
    )]
    NoEarlierVersion(Key),
    /// The key is lost, and the history lacks what instances enforce.
    #[error(
        "instances enforce version {} of {key}, which its history lacks; `rulecast restore {kind}` brings it back from one of them, and `rollback --to` or `publish` replaces it",
        Printable(.version)
    )]
    Unrecorded {
        /// The key.
        key: Key,
        /// Its kind.
        kind: Kind,
        /// The version that they enforce.
        version: String,
    },
    /// That entry of the history cannot be restored.
    #[error("cannot go back to version {number}: {reason}")]
    Unrestorable {
        /// The entry's number.
        number: u64,
        /// Why not.
        reason: Unusable,
    },
    /// No instance could be asked for a document that was to be restored.
    #[error(
        "no instance's command port gives {key}; on an instance's host, run `rulecast restore {kind} --app {app} --from SNAPSHOT_DIR`"
    )]
    NoHolder {
        /// The key.
        key: Key,
        /// Its app.
        app: String,
        /// Its kind.
        kind: Kind,
    },
    /// The command port that a document was to be restored from does not answer.
    #[error("nothing answers at {address}; `--from` also takes an instance's state directory")]
    SilentHolder {
        /// The port's address.
        address: SocketAddr,
    },
    /// The port that a document was to be restored from gives none.
    #[error(
        "{address} gives no valid document of {key}; is that a command port? Without --from, one is looked up"
    )]
    NothingAtPort {
        /// The key.
        key: Key,
        /// The port's address.
        address: SocketAddr,
    },
    /// The directory that a document was to be restored from has none.
    #[error("{} holds no valid document of {key}", Printable(.holder))]
    NothingHeld {
        /// The key.
        key: Key,
        /// The directory.
        holder: String,
    },
    /// A switch would name a resource or an instance that cannot be.
    #[error("a switch's resource and instance take from 1 to {limit} bytes")]
    UnusableSwitchName {
        /// The most bytes.
        limit: usize,
    },
    /// The app has as many switches as it may.
    #[error("an app has at most {limit} switches and exceptions; enable some, or use --all")]
    TooManySwitches {
        /// How many.
        limit: usize,
    },
    /// The app has nothing here, so its name or its environment is likely to be wrong.
    #[error(
        "{} has no rules here, and no live instances; {}",
        Printable(.app),
        if .near.is_empty() { "check the app, the environment and the source".into() } else { format!("did you mean {}?", Printable(&.near.join(", or "))) }
    )]
    VacantApp {
        /// The app and its environment.
        app: String,
        /// Those of the source that are most like it.
        near: Vec<String>,
    },
    /// The guard aborted the rollout.
    #[error("aborted: {0}")]
    Aborted(Failure),
    /// The guard meant to abort the rollout, and could not.
    #[error(
        "{failure}; the rollout could not be aborted, but its canaries return to the stable rules by themselves within a minute: {source}"
    )]
    NotAborted {
        /// Why it meant to.
        failure: Failure,
        /// Why it could not.
        source: Box<ControlError>,
    },
}

/// How far a promotion had come when an abort lost to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lateness {
    /// It is done.
    #[error("the candidate has become the stable rules; roll back to undo that")]
    Promoted,
    /// It is creating the key, and only a write of the key could stop it.
    #[error("the first rules of this kind are being promoted; promote again, or publish")]
    CreatingKey,
}

fn as_message<S: Serializer>(error: &StoreError, serializer: S) -> Result<S::Ok, S::Error> {
    Message::of(error).serialize(serializer)
}

impl ControlError {
    pub(crate) fn of_history(key: Key, error: &FormatError) -> Self {
        match *error {
            FormatError::Unknown(format) => Self::LaterFormat { key, format },
            FormatError::Malformed(_) => Self::DamagedHistory { key, reason: error.to_string() },
        }
    }

    pub(crate) fn of_rollout(key: Key, error: &FormatError) -> Self {
        match *error {
            FormatError::Unknown(format) => Self::LaterFormat { key, format },
            FormatError::Malformed(_) => Self::DamagedRollout { key, reason: error.to_string() },
        }
    }

    /// Its code, parameters and sentence.
    pub fn message(&self) -> Message {
        Message::of(self)
    }

    /// Whether someone else's write came between the plan and its application.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_conflict())
    }

    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_transient())
    }
}
