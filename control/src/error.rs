use rulecast_base::Printable;
use rulecast_core::{key::Key, rollout::State, store::StoreError, versioned::FormatError};
use rulecast_rules::rule::Kind;

use crate::Failure;

/// Why an operation was refused or failed. Each message says what to do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The store failed, or someone else wrote first.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A document that Rulecast keeps beside the rules cannot be opened.
    #[error("cannot open {key}: {}", Printable(.reason))]
    Unreadable {
        /// Its key.
        key: Key,
        /// What is wrong with it.
        reason: String,
    },
    /// Only one rollout of a kind can be open.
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
    /// The stable document is no longer the one that the rollout began on.
    #[error("{0} was edited after the rollout began, and that edit stands; abort the rollout")]
    Superseded(Key),
    /// The promotion can no longer be stopped.
    #[error("the abort came too late: {0}")]
    TooLate(&'static str),
    /// Another command promoted a rollout that a guard was still watching.
    #[error("someone else promoted the rollout before it had passed every step")]
    PromotedElsewhere,
    /// The candidate equals the stable rules.
    #[error("these rules equal the stored ones, so there is nothing to roll out")]
    NothingToRollOut,
    /// The selector takes no live instance.
    #[error("the rollout would select nobody ({live} live instances)")]
    NobodySelected {
        /// How many instances are listed.
        live: usize,
    },
    /// The instances do not run what the stable key holds, so none would take a candidate.
    #[error(
        "{0} is malformed or deleted, and instances run older rules; publish or roll back first"
    )]
    NoStableBase(Key),
    /// The history has nothing to go back to.
    #[error("the history of {0} has no earlier valid version")]
    NoEarlierVersion(Key),
    /// That entry of the history cannot be restored.
    #[error("cannot go back to version {number}: {}", Printable(.reason))]
    Unrestorable {
        /// The entry's number.
        number: u64,
        /// Why not.
        reason: String,
    },
    /// The guard aborted the rollout.
    #[error("aborted: {0}")]
    Aborted(Failure),
    /// The guard meant to abort the rollout, and could not.
    #[error("{failure}, but the rollout could not be aborted and may still be open: {source}")]
    NotAborted {
        /// Why it meant to.
        failure: Failure,
        /// Why it could not.
        source: Box<ControlError>,
    },
}

impl ControlError {
    /// The `remedy` is for a malformed document. One of a later format is to be left alone.
    pub(crate) fn unreadable(key: Key, error: &FormatError, remedy: &str) -> Self {
        let reason = match error {
            FormatError::Malformed(_) => format!("{error}; {remedy}"),
            FormatError::Unknown(_) => error.to_string(),
        };
        Self::Unreadable { key, reason }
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
