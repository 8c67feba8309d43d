//! Reading and writing the two keys of a document: the stable one and its rollout.

use std::sync::{Arc, OnceLock};

use rulecast_base::{Digest, DocumentName, text::decode};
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

use crate::{Control, ControlError, note::clipped};

/// What a stable key holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Document {
    /// The key that holds it.
    pub key: Key,
    /// Its text, whether or not that is valid.
    pub text: String,
    /// Its exact bytes.
    pub bytes: Arc<[u8]>,
    /// The digest of its bytes.
    pub digest: Digest,
    /// Its rules, or why instances refuse it.
    pub rules: Result<Parsed<Rules>, Diagnostic>,
}

/// A stored value with its digest, which takes as long to work out as the value does to read.
#[derive(Clone, Debug)]
pub(crate) struct Hashed {
    pub bytes: Arc<[u8]>,
    pub version: Version,
    pub digest: Digest,
}

impl Hashed {
    /// Takes the digest from a value that was read `earlier`, if that has the same bytes.
    pub fn new(Stored { bytes, version }: Stored, earlier: Option<&Self>) -> Self {
        match earlier.filter(|earlier| earlier.bytes == bytes) {
            Some(earlier) => Self { version, ..earlier.clone() },
            None => Self { digest: Digest::of(&bytes), bytes, version },
        }
    }
}

/// What a stable key holds. A write needs only its bytes, so its rules are read on first use.
#[derive(Debug)]
pub(crate) struct Stable {
    pub key: Key,
    pub value: Hashed,
    kind: Kind,
    rules: OnceLock<Result<Rules, Diagnostic>>,
}

impl Stable {
    fn new(kind: Kind, key: Key, value: Hashed) -> Self {
        Self { key, value, kind, rules: OnceLock::new() }
    }

    /// Its rules, or why instances refuse it.
    pub fn rules(&self) -> Result<&Rules, &Diagnostic> {
        let read = || Rules::read(self.kind, &self.value.bytes).map(|parsed| parsed.value);
        self.rules.get_or_init(read).as_ref()
    }
}

/// The text of a document, or as much as can be made of one that is not valid.
pub(crate) fn text_of(bytes: &[u8]) -> String {
    decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes)).into_owned()
}

/// Both keys of a document, as one command read them.
#[derive(Debug)]
pub(crate) struct View {
    pub name: DocumentName,
    /// The document's own key, beside which its rollout and its history are.
    pub home: Key,
    pub stable: Option<Stable>,
    pub rollout: Result<Option<Rollout>, FormatError>,
    rollout_stored: Option<Stored>,
    /// Credentials that cover only the stable keys can publish, but know nothing of rollouts.
    rollout_denial: Option<StoreError>,
}

impl View {
    pub fn kind(&self) -> Kind {
        self.name.kind
    }

    /// The key that holds the document, which may be an alias.
    pub fn key(&self) -> &Key {
        self.stable.as_ref().map_or(&self.home, |document| &document.key)
    }

    pub fn digest(&self) -> Option<Digest> {
        self.stable.as_ref().map(|stable| stable.value.digest)
    }

    pub fn stored(&self) -> Option<Hashed> {
        self.stable.as_ref().map(|stable| stable.value.clone())
    }

    pub fn rollout_digest(&self) -> Option<Digest> {
        self.rollout_stored.as_ref().map(|stored| Digest::of(&stored.bytes))
    }

    /// The stable rules, if the key exists and is valid.
    pub fn rules(&self) -> Option<&Rules> {
        self.stable.as_ref()?.rules().ok()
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
        self.latest().ok_or(ControlError::NoRollout(self.kind()))
    }

    pub fn require_readable(&self) -> Result<(), ControlError> {
        self.rollout_denial.clone().map_or(Ok(()), Err)?;
        let Err(error) = &self.rollout else { return Ok(()) };
        Err(ControlError::of_rollout(self.home.rollout(), error))
    }

    /// Whether the stable key holds this rollout's candidate.
    pub fn holds_candidate(&self, rollout: &Rollout) -> bool {
        self.digest() == Some(Digest::of(&rollout.candidate))
    }

    /// Whether another valid document has been written since this rollout began, even one with the
    /// same bytes.
    pub fn supersedes(&self, rollout: &Rollout) -> bool {
        let Some(stable) = self.stable.as_ref().filter(|stable| stable.rules().is_ok()) else {
            return false;
        };
        (self.digest() != rollout.base || rollout.began_before(stable.value.version.order()))
            && !(rollout.state == State::Promoting && self.holds_candidate(rollout))
    }

    /// Fails unless the stable key is as this rollout found it, or as its promotion left it.
    pub fn require_base_of(&self, rollout: &Rollout) -> Result<(), ControlError> {
        if self.supersedes(rollout) {
            Err(ControlError::Superseded(self.key().clone()))
        } else if self.rules().is_none() && self.digest() != rollout.base {
            Err(ControlError::NoStableBase(self.key().clone()))
        } else {
            Ok(())
        }
    }

    /// Whether a promotion has begun, and may be about to write the stable key.
    pub fn promotion_is_pending(&self) -> bool {
        self.open().is_some_and(|open| open.state == State::Promoting && open.base == self.digest())
    }

    pub fn conflict(&self) -> ControlError {
        StoreError::Conflict(self.key().clone()).into()
    }

    pub fn rollout_conflict(&self) -> ControlError {
        StoreError::Conflict(self.home.rollout()).into()
    }
}

impl Control {
    /// What the stable key of this kind holds.
    pub async fn get(&self, kind: Kind) -> Result<Option<Document>, ControlError> {
        let found = self.layout.location(kind).read(&self.store).await?;
        Ok(found.map(|(key, Stored { bytes, .. })| Document {
            key,
            text: text_of(&bytes),
            digest: Digest::of(&bytes),
            rules: Rules::read(kind, &bytes),
            bytes,
        }))
    }

    /// Reads in the instances' order: a rollout is written after the key that it speaks of.
    pub(crate) async fn view(&self, kind: Kind) -> Result<View, ControlError> {
        let home = self.layout.key(kind).clone();
        let (rollout_stored, rollout_denial) = match self.store.read(&home.rollout()).await {
            Err(denial @ StoreError::Forbidden(_)) => (None, Some(denial)),
            read => (read?, None),
        };
        let rollout = rollout_stored.as_ref().map(Rollout::read).transpose();
        let found = self.layout.location(kind).read(&self.store).await?;
        let stable = found.map(|(key, stored)| Stable::new(kind, key, Hashed::new(stored, None)));
        let name = self.layout.document(kind);
        Ok(View { name, home, stable, rollout, rollout_stored, rollout_denial })
    }

    /// [`view`](Self::view), for a command that would be of no use on a store that cannot be written.
    pub(crate) async fn view_to_write(&self, kind: Kind) -> Result<View, ControlError> {
        self.store.size_limit()?;
        self.view(kind).await
    }

    /// Replaces the stable document of `view` with `text`, of this `digest`, in `key`, and keeps `view` up to date.
    pub(crate) async fn write_stable(
        &self,
        view: &mut View,
        key: Key,
        text: &str,
        digest: Digest,
    ) -> Result<(), StoreError> {
        let expected = view.stable.as_ref().map(|stable| &stable.value.version);
        let Stored { bytes, version } = self.store.write(&key, expected, text.as_bytes()).await?;
        view.stable = Some(Stable::new(view.kind(), key, Hashed { bytes, version, digest }));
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
        let (author, at) = (self.author.clone(), (self.clock)() / 1000);
        let text = versioned::encode(&Rollout { sequence, author, message, at, ..rollout });
        let expected = view.rollout_stored.as_ref().map(|stored| &stored.version);
        let stored = self.store.write(&view.home.rollout(), expected, text.as_bytes()).await?;
        (view.rollout, view.rollout_stored) = (Rollout::read(&stored).map(Some), Some(stored));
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
