//! The document `K.history`: the values that key `K` has had, and the steps of its rollouts.
//!
//! It is only an index. The text of each version is in a key of its own, one of a ring of *slots*,
//! so that a publish writes its own text once and no other.

use std::sync::Arc;

use rulecast_base::Digest;
use serde::{Deserialize, Serialize};

use crate::{
    key::Key,
    store::{Store, StoreError},
    versioned::{self, FormatError, Versioned},
};

/// What an entry of the history records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "cause", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    /// A version was published.
    Publish,
    /// A version was applied from a tree of files.
    Apply,
    /// A rollout's candidate became the stable version.
    Promote,
    /// An earlier version was published again.
    Rollback {
        /// That version's number; 0 for the time before the first.
        to: u64,
    },
    /// What an instance still held was published again.
    Restore,
    /// Something else, such as the center's own UI, wrote or deleted the key.
    External,
    /// A rollout was started.
    Start,
    /// A rollout was widened.
    Widen,
    /// A rollout was aborted.
    Abort,
}

/// Which step of which rollout an entry records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The rollout's id.
    pub rollout: String,
    /// The step's sequence number.
    pub sequence: u64,
}

/// Where a version's text is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextSlot {
    /// See [`Key::history_slot`].
    pub number: u8,
    /// The size of the text in bytes.
    pub size: usize,
    /// The digest of the text, where it came from format 1 and differs from the entry's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

/// One version of the key, or one step of a rollout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexEntry {
    /// From 1; never used again.
    pub number: u64,
    /// When, in seconds since 1970.
    pub at: u64,
    /// The ms beyond `at`.
    #[serde(default)]
    pub ms: u16,
    /// Who.
    pub author: String,
    /// Why.
    pub message: String,
    /// What happened.
    #[serde(flatten)]
    pub cause: Cause,
    /// Of the document, or of a step's candidate; `None` if the key was deleted.
    pub digest: Option<Digest>,
    /// The [order](crate::store::Version::order) of a version's write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<u64>,
    /// Set for a step of a rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// Whether a rival's write replaced this version before it was recorded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overwritten: bool,
    /// Where the text is, unless it had to make room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<TextSlot>,
    /// The text itself, as format 1 has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl IndexEntry {
    /// An entry that has no number, author or message yet.
    pub fn new(cause: Cause, digest: Option<Digest>, millis: u64) -> Self {
        Self {
            number: 0,
            at: millis / 1000,
            ms: (millis % 1000) as u16,
            author: String::new(),
            message: String::new(),
            cause,
            digest,
            order: None,
            step: None,
            overwritten: false,
            slot: None,
            text: None,
        }
    }

    /// When, in ms since 1970.
    pub fn millis(&self) -> u64 {
        self.at.saturating_mul(1000).saturating_add(self.ms.into())
    }

    /// Whether it is a link in the chain of the key's values.
    pub fn is_version(&self) -> bool {
        self.step.is_none() && !self.overwritten
    }

    /// The document of this entry in the history of `key`, if that still has it.
    pub async fn document(
        &self,
        store: &Store,
        key: &Key,
    ) -> Result<Option<Arc<[u8]>>, StoreError> {
        let kept: Option<Arc<[u8]>> = match (&self.text, self.slot) {
            (Some(text), _) => Some(text.as_bytes().into()),
            (None, Some(slot)) => (store.read(&key.history_slot(slot.number)).await?)
                .map(|stored| stored.bytes)
                .filter(|bytes| [slot.digest, self.digest].contains(&Some(Digest::of(bytes)))),
            (None, None) => None,
        };
        Ok(kept.map(|bytes| self.as_it_was(bytes)))
    }

    /// Format 1 has U+FFFD for bytes that were not UTF-8. Such a text must stay as invalid as it was.
    fn as_it_was(&self, bytes: Arc<[u8]>) -> Arc<[u8]> {
        match str::from_utf8(&bytes) {
            Ok(text) if text.contains('\u{fffd}') && Some(Digest::of(text)) != self.digest => {
                text.split('\u{fffd}').map(str::as_bytes).collect::<Vec<_>>().join(&0xff).into()
            }
            _ => bytes,
        }
    }
}

/// Whose document a key is. Its name alone can fit several apps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// The app.
    pub app: String,
    /// The environment.
    pub env: Option<String>,
    /// The kind's name.
    pub kind: String,
    /// The key that held the document: its own, or its alias.
    pub key: String,
}

/// The index of a key's history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// For whom the latest entry was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// Oldest first.
    pub entries: Vec<IndexEntry>,
    /// Writes that were about to be made. One becomes an entry if the key turns out to hold it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub announced: Vec<IndexEntry>,
    /// See [`last_applied`](Self::last_applied). It outlasts the entry of that number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<u64>,
    /// The one such write that format 1 has.
    #[serde(default, skip_serializing)]
    pending: Option<IndexEntry>,
}

impl Versioned for History {
    const FORMAT: u32 = 2;
}

impl History {
    /// Opens a history of any released format.
    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let mut history: Self = versioned::decode(bytes)?;
        history.announced.extend(history.pending.take());
        Ok(history)
    }

    /// The number of the latest version that an apply wrote, or found equal to its file.
    pub fn last_applied(&self) -> Option<u64> {
        let written = self.versions().find(|entry| entry.cause == Cause::Apply);
        self.applied.max(written.map(|entry| entry.number))
    }

    /// The values that the key has had, newest first.
    pub fn versions(&self) -> impl Iterator<Item = &IndexEntry> {
        self.entries.iter().rev().filter(|entry| entry.is_version())
    }
}
