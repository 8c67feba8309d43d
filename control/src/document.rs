//! Reading and writing the two keys of a kind: the stable document and its rollout.

use std::sync::Arc;

use rulecast_base::{Digest, text::decode};
use rulecast_core::{
    key::Key,
    rollout::{Rollout, State},
    store::{StoreError, Stored, Version},
    versioned::{self, FormatError},
};
use rulecast_rules::{
    read::{Diagnostic, Parsed},
    rule::{Kind, Rules},
};

use crate::{Control, ControlError, clipped, seconds_since_1970};

/// What a stable key holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Document {
    /// Its text, whether or not that is valid.
    pub text: String,
    /// Its exact bytes.
    pub bytes: Arc<[u8]>,
    /// The digest of its bytes.
    pub digest: Digest,
    /// Its rules, or why instances refuse it.
    pub rules: Result<Parsed<Rules>, Diagnostic>,
    pub(crate) version: Version,
}

impl Document {
    fn new(kind: Kind, Stored { bytes, version }: Stored) -> Self {
        Self {
            text: decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes)).into_owned(),
            digest: Digest::of(&bytes),
            rules: Rules::read(kind, &bytes),
            bytes,
            version,
        }
    }
}

/// Both keys of a kind, as one command read them.
#[derive(Debug)]
pub(crate) struct View {
    pub kind: Kind,
    pub key: Key,
    pub stable: Option<Document>,
    pub rollout: Result<Option<Rollout>, FormatError>,
    rollout_stored: Option<Stored>,
}

impl View {
    pub fn digest(&self) -> Option<Digest> {
        self.stable.as_ref().map(|document| document.digest)
    }

    pub fn rollout_digest(&self) -> Option<Digest> {
        self.rollout_stored.as_ref().map(|stored| Digest::of(&stored.bytes))
    }

    /// The stable rules, if the key exists and is valid.
    pub fn rules(&self) -> Option<&Rules> {
        Some(&self.stable.as_ref()?.rules.as_ref().ok()?.value)
    }

    /// The latest rollout, open or not, if it can be read.
    pub fn latest(&self) -> Option<&Rollout> {
        self.rollout.as_ref().ok()?.as_ref()
    }

    pub fn open(&self) -> Option<&Rollout> {
        self.latest().filter(|rollout| rollout.is_open())
    }

    /// The latest rollout, for a command that cannot do without one.
    pub fn required(&self) -> Result<&Rollout, ControlError> {
        self.require_readable()?;
        self.latest().ok_or(ControlError::NoRollout(self.kind))
    }

    pub fn require_readable(&self) -> Result<(), ControlError> {
        let Err(error) = &self.rollout else { return Ok(()) };
        Err(ControlError::unreadable(self.key.rollout(), error, "abort the rollout to replace it"))
    }

    /// Whether the stable key holds this rollout's candidate.
    pub fn holds_candidate(&self, rollout: &Rollout) -> bool {
        self.digest() == Some(Digest::of(&rollout.candidate))
    }

    /// Whether some other edit has replaced the document that this rollout began on.
    pub fn supersedes(&self, rollout: &Rollout) -> bool {
        self.digest() != rollout.base
            && !(rollout.state == State::Promoting && self.holds_candidate(rollout))
    }

    /// Whether a promotion has begun, and may be about to write the stable key.
    pub fn promotion_is_pending(&self) -> bool {
        self.open().is_some_and(|open| open.state == State::Promoting && open.base == self.digest())
    }

    pub fn conflict(&self) -> ControlError {
        StoreError::Conflict(self.key.clone()).into()
    }

    pub fn rollout_conflict(&self) -> ControlError {
        StoreError::Conflict(self.key.rollout()).into()
    }
}

impl Control {
    /// What the stable key of this kind holds.
    pub async fn get(&self, kind: Kind) -> Result<Option<Document>, ControlError> {
        let stored = self.store.read(self.layout.key(kind)).await?;
        Ok(stored.map(|stored| Document::new(kind, stored)))
    }

    /// Reads in the instances' order: a rollout is written after the key that it speaks of.
    pub(crate) async fn view(&self, kind: Kind) -> Result<View, ControlError> {
        let key = self.layout.key(kind).clone();
        let rollout_stored = match self.store.read(&key.rollout()).await {
            // Credentials that cover only the stable keys can still publish.
            Err(StoreError::Forbidden(_)) => None,
            read => read?,
        };
        let rollout = rollout_stored.as_ref().map(|stored| versioned::decode(&stored.bytes));
        let stable = self.get(kind).await?;
        Ok(View { kind, key, stable, rollout: rollout.transpose(), rollout_stored })
    }

    /// Replaces the stable document of `view`, and keeps `view` up to date.
    pub(crate) async fn write_stable(&self, view: &mut View, text: &str) -> Result<(), StoreError> {
        let expected = view.stable.as_ref().map(|document| &document.version);
        let stored = self.store.write(&view.key, expected, text.as_bytes()).await?;
        view.stable = Some(Document::new(view.kind, stored));
        Ok(())
    }

    /// Replaces the rollout of `view` with the step after `rollout`, and gives its sequence number.
    pub(crate) async fn write_rollout(
        &self,
        view: &mut View,
        rollout: Rollout,
        message: &str,
    ) -> Result<u64, StoreError> {
        let sequence = rollout.sequence.saturating_add(1);
        let message = if message.is_empty() { rollout.message } else { clipped(message) };
        let (author, at) = (self.author.clone(), seconds_since_1970());
        let next = Rollout { sequence, author, message, at, ..rollout };
        let expected = view.rollout_stored.as_ref().map(|stored| &stored.version);
        let (key, text) = (view.key.rollout(), versioned::encode(&next));
        let stored = self.store.write(&key, expected, text.as_bytes()).await?;
        (view.rollout, view.rollout_stored) = (Ok(Some(next)), Some(stored));
        Ok(sequence)
    }

    /// Moves the latest rollout of `view` to another state.
    pub(crate) async fn write_state(
        &self,
        view: &mut View,
        state: State,
        message: &str,
    ) -> Result<u64, ControlError> {
        let rollout = Rollout { state, ..view.required()?.clone() };
        Ok(self.write_rollout(view, rollout, message).await?)
    }
}
