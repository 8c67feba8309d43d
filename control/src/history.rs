//! The document `K.history`: the values that key `K` has had, and who gave it each.
//!
//! Before a write, the history takes the value that is about to be replaced, and a note of the
//! write. After it, the note becomes an entry. A command that is killed in between is still
//! credited, by the next one that finds its value in the key.

use rulecast_base::Digest;
use rulecast_core::{
    store::{StoreError, Version},
    versioned,
};
use rulecast_rules::{
    diff::RuleChange,
    rule::{Kind, Rules},
};
use serde::{Deserialize, Serialize};

use crate::{
    Control, ControlError, Document, clipped, document::View, plan::changes, seconds_since_1970,
};

const MAX_ENTRIES: usize = 100;
/// The most that a history takes, where the store allows as much.
const MAX_BYTES: usize = 4 << 20;
/// How often an update is tried against other writers.
const ATTEMPTS: usize = 5;

/// How a value came to be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "cause", rename_all = "lowercase")]
pub enum Cause {
    /// It was published.
    Publish,
    /// A rollout was promoted.
    Promote,
    /// An earlier version was restored.
    Rollback {
        /// That version's number.
        to: u64,
    },
    /// It was written by something else, such as the center's own UI. Who did it is not known,
    /// and the time is when it was noticed.
    External,
}

/// One value that a key has had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Revision {
    /// Its number, from 1.
    pub number: u64,
    /// When, in seconds since 1970.
    pub at: u64,
    /// Who.
    pub author: String,
    /// Why.
    pub message: String,
    /// How.
    #[serde(flatten)]
    pub cause: Cause,
    /// The digest of the document; `None` if the key was deleted.
    pub digest: Option<Digest>,
    /// The document, unless it had to make room.
    pub text: Option<String>,
}

impl Revision {
    /// Its rules, or why it has none to restore.
    pub fn rules(&self, kind: Kind) -> Result<Rules, String> {
        match (&self.text, self.digest) {
            // Its text stands in for bytes that every instance refused.
            (Some(text), digest)
                if text.contains(char::REPLACEMENT_CHARACTER)
                    && digest != Some(Digest::of(text)) =>
            {
                Err("the document is not valid: the text is not UTF-8".into())
            }
            (Some(text), _) => (Rules::read(kind, text.as_bytes()).map(|parsed| parsed.value))
                .map_err(|error| format!("the document is not valid: {error}")),
            (None, Some(_)) => Err("the document did not fit in the history".into()),
            (None, None) => Err("the key was deleted".into()),
        }
    }

    /// Each revision with what it changed in the rules in force, or why it changed nothing.
    pub fn with_changes(
        kind: Kind,
        history: &[Self],
    ) -> impl Iterator<Item = (&Self, Result<Vec<RuleChange>, String>)> {
        let mut in_force = None;
        history.iter().map(move |revision| {
            let changed = revision.rules(kind).map(|rules| {
                let before = in_force.replace(rules);
                changes(kind, before.as_ref(), in_force.as_ref())
            });
            (revision, changed)
        })
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct History {
    entries: Vec<Revision>,
    /// A write that was about to be made. It has no text: if it was made, the key has that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pending: Option<Revision>,
}

impl History {
    fn next_number(&self) -> u64 {
        self.entries.last().map_or(1, |last| last.number.saturating_add(1))
    }

    /// Makes the last entry the value that the key holds.
    fn catch_up(&mut self, stable: Option<&Document>) {
        let digest = stable.map(|document| document.digest);
        let text = stable.map(|document| document.text.clone());
        let same_but_for_blanks = |known: &Revision| matches!((&known.text, &text), (Some(a), Some(b)) if a.trim_end() == b.trim_end());
        match self.entries.last_mut() {
            None if stable.is_none() => {}
            Some(last) if last.digest == digest || same_but_for_blanks(last) => {
                (last.digest, last.text) = (digest, text);
            }
            _ => {
                let number = self.next_number();
                self.entries.push(match self.pending.take_if(|write| write.digest == digest) {
                    Some(write) => Revision { number, text, ..write },
                    None => Revision {
                        number,
                        at: seconds_since_1970(),
                        author: String::new(),
                        message: String::new(),
                        cause: Cause::External,
                        digest,
                        text,
                    },
                });
            }
        }
    }

    /// Records a write that was made. A later writer may have come across its value first.
    fn confirm(&mut self, write: &Revision, text: &str) {
        self.pending.take_if(|pending| pending.digest == write.digest);
        let entry = |number| Revision { number, text: Some(text.to_owned()), ..write.clone() };
        let mut since = self.entries.iter_mut().filter(|known| known.number >= write.number);
        match since.find(|known| known.digest == write.digest) {
            Some(known) => *known = entry(known.number),
            None => self.entries.push(entry(self.next_number())),
        }
    }

    /// The document, within `room` bytes. The oldest texts go first, and the one that a rollback
    /// would restore goes last.
    fn encode(mut self, room: usize) -> String {
        self.entries.drain(..self.entries.len().saturating_sub(MAX_ENTRIES));
        let count = self.entries.len();
        let needed = count.saturating_sub(if self.pending.is_some() { 1 } else { 2 });
        let mut size = versioned::encode(&self).len();
        for index in
            (0..count).filter(|&index| index != needed).chain((count > 0).then_some(needed))
        {
            if let Some(text) = self.entries[index].text.take_if(|_| size > room) {
                size = size + "null".len() - serde_json::Value::from(text).to_string().len();
            }
        }
        loop {
            let document = versioned::encode(&self);
            if document.len() <= room || self.entries.len() <= 1 {
                return document;
            }
            self.entries.remove(0);
        }
    }
}

impl Control {
    /// The values that this kind's key has had, oldest first. The last is what it holds now.
    pub async fn history(&self, kind: Kind) -> Result<Vec<Revision>, ControlError> {
        self.revisions(&self.view(kind).await?).await
    }

    pub(crate) async fn revisions(&self, view: &View) -> Result<Vec<Revision>, ControlError> {
        let (mut history, _) = self.read_history(view).await?;
        history.catch_up(view.stable.as_ref());
        Ok(history.entries)
    }

    /// Replaces the stable document, with its history around it. No failure of that stops it.
    pub(crate) async fn write_recorded(
        &self,
        view: &mut View,
        text: &str,
        cause: Cause,
        message: &str,
    ) -> Result<(), ControlError> {
        let mut write = Revision {
            number: u64::MAX,
            at: seconds_since_1970(),
            author: self.author.clone(),
            message: clipped(message),
            cause,
            digest: Some(Digest::of(text)),
            text: None,
        };
        let noted = self.update_history(view, true, |history| {
            history.catch_up(view.stable.as_ref());
            write.number = history.next_number();
            history.pending = Some(write.clone());
        });
        let noted = match noted.await {
            Err(ControlError::Store(StoreError::Conflict(key))) if key == view.key => {
                return Err(view.conflict());
            }
            noted => noted,
        };
        self.write_stable(view, text).await?;
        let confirmed = self.update_history(view, false, |history| history.confirm(&write, text));
        if let Err(error) = confirmed.await.and(noted) {
            tracing::warn!(%error, "the rules were written, but their history may be incomplete");
        }
        Ok(())
    }

    /// With `while_current`, fails as a conflict once the stable key has moved on from `view`,
    /// whose value would otherwise be recorded after its successor.
    async fn update_history(
        &self,
        view: &View,
        while_current: bool,
        mut change: impl FnMut(&mut History),
    ) -> Result<(), ControlError> {
        let key = view.key.history();
        for _ in 0..ATTEMPTS {
            let (mut history, version) = self.read_history(view).await?;
            if while_current {
                let now = self.store.read(&view.key).await?;
                if now.map(|stored| Digest::of(stored.bytes)) != view.digest() {
                    return Err(view.conflict());
                }
            }
            change(&mut history);
            let document = history.encode(self.store.size_limit()?.min(MAX_BYTES));
            match self.store.write(&key, version.as_ref(), document.as_bytes()).await {
                Err(error) if error.is_conflict() => {}
                written => return Ok(written.map(drop)?),
            }
        }
        Err(StoreError::Conflict(key).into())
    }

    /// One that cannot be opened is an error, and so is never written over.
    async fn read_history(&self, view: &View) -> Result<(History, Option<Version>), ControlError> {
        let key = view.key.history();
        let Some(stored) = self.store.read(&key).await? else { return Ok(Default::default()) };
        let history = versioned::decode(&stored.bytes).map_err(|error| {
            ControlError::unreadable(key, &error, "delete it to start a new one")
        })?;
        Ok((history, Some(stored.version)))
    }
}
