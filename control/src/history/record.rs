//! Writing the history.
//!
//! Before a write of the key, the index takes the value that is about to be replaced, and an
//! announcement of the write. After it, the announcement becomes an entry. A command that is killed
//! in between is still credited, by the next one that finds its value in the key. Each text goes to
//! its slot once the index has given it one.

use futures_util::{StreamExt, TryStreamExt, stream};
use rulecast_base::{Digest, Message};
use rulecast_core::{
    history::{Cause, History, IndexEntry, Owner, TextSlot},
    key::Key,
    rollout::Rollout,
    store::StoreError,
    versioned::{self, FormatError},
};

use super::{AT_ONCE, Recorded, index::Index};
use crate::{
    Control, ControlError, Note,
    document::{Hashed, View},
    note::clipped,
    plan::NewText,
};

/// How often an update is tried against other writers.
const ATTEMPTS: usize = 10;
/// What a slot holds once its text has had to make room. Nacos takes no blank value.
const EMPTY_SLOT: &[u8] = b"null";

/// A text for a slot, after its digest.
type Text<'a> = (Digest, &'a [u8]);

/// What a change of the index found.
enum Update {
    Write,
    /// Nothing that a command did is missing from it.
    Leave,
    /// The key no longer holds what the command is about to replace.
    Stale,
}

impl Control {
    /// Replaces the stable document, with its history around it. A failure of the history is only a
    /// note, unless the write needs it.
    pub(crate) async fn write_recorded(
        &self,
        view: &mut impl Recorded,
        new: &NewText,
        message: &str,
    ) -> Result<Vec<Message>, ControlError> {
        let &NewText { ref text, digest, cause, needs_history, follows_loss } = new;
        let mut write = IndexEntry {
            number: u64::MAX,
            author: self.author.clone(),
            message: clipped(message),
            ..IndexEntry::new(cause, Some(digest), (self.clock)())
        };
        let (mut notes, mut key, mut is_stale) = (Vec::new(), view.key().clone(), false);
        let replaced = view.stored();
        let announced = self.update_history(view, &[], &mut notes, |index, stable| {
            is_stale = stable.map(|now| now.digest) != replaced.as_ref().map(|then| then.digest);
            if is_stale {
                return Update::Stale;
            }
            if stable.is_none() {
                key = self.last_key(view, index);
            }
            index.catch_up(stable, view.latest().as_slice(), (self.clock)());
            if follows_loss && index.current().is_none() {
                index.begin_with_a_loss((self.clock)());
            }
            index.announce(&mut write);
            Update::Write
        });
        let announced = match announced.await {
            Err(error) if is_stale || needs_history => return Err(error),
            announced => announced,
        };

        let written = view.replace(self, key, new).await;
        write.overwritten = matches!(written, Err(StoreError::Overwritten(_)));
        write.order =
            view.stored().filter(|_| written.is_ok()).and_then(|stored| stored.version.order());
        if written.is_ok() || write.overwritten {
            let missed = replaced.filter(|_| announced.is_err());
            let texts: Vec<_> =
                missed.iter().map(text_in).chain([(digest, text.as_bytes())]).collect();
            let confirmed = self.update_history(view, &texts, &mut notes, |index, stable| {
                if let Some(missed) = &missed {
                    index.catch_up(Some(missed), &[], write.millis());
                }
                let still_holds = stable.is_some_and(|stored| stored.digest == digest);
                index.confirm(&write, text.len(), still_holds);
                Update::Write
            });
            let failure = confirmed.await.err();
            notes.extend(failure.map(not_recorded));
        } else if written.as_ref().is_err_and(|error| !error.is_transient()) {
            // Left there, it would take the credit for a later edit with the same text.
            let withdrawn = self.update_history(view, &[], &mut notes, |index, _| {
                let announced = &mut index.history.announced;
                let own = announced.iter().position(|other| *other == write);
                own.map(|own| announced.remove(own)).map_or(Update::Leave, |_| Update::Write)
            });
            let _ = withdrawn.await;
        }
        Ok(written.map(|()| notes)?)
    }

    /// A document that was deleted comes back under the name that it had.
    fn last_key(&self, view: &impl Recorded, index: &Index) -> Key {
        let recorded = index.history.owner.as_ref().map(|owner| owner.key.as_str());
        let location = view.location(&self.layout);
        location.keys().find(|key| Some(key.as_str()) == recorded).unwrap_or(&location.key).clone()
    }

    /// Records the step that `view`'s rollout is at, and the one `before` it if that was missed, and
    /// whatever else a killed command left undone. No failure of this undoes the step.
    pub(crate) async fn record_steps(
        &self,
        view: &impl Recorded,
        before: Option<&Rollout>,
    ) -> Vec<Message> {
        let steps: Vec<_> = before.into_iter().chain(view.latest()).collect();
        let mut notes = Vec::new();
        let recorded = self.update_history(view, &[], &mut notes, |index, stable| {
            let known = index.history.entries.len();
            index.catch_up(stable, &steps, (self.clock)());
            let is_ours = |entry: &IndexEntry| entry.cause != Cause::External;
            if index.history.entries[known..].iter().any(is_ours) {
                Update::Write
            } else {
                Update::Leave
            }
        });
        let failure = recorded.await.err();
        notes.extend(failure.map(not_recorded));
        notes
    }

    /// Records that a tree agrees with the version of this digest. Only an outage is an error,
    /// since a second run can mend that.
    pub(crate) async fn record_agreement(
        &self,
        view: &View,
        digest: Digest,
    ) -> Result<Vec<Message>, ControlError> {
        let mut notes = Vec::new();
        let recorded = self.update_history(view, &[], &mut notes, |index, stable| {
            index.catch_up(stable, view.latest().as_slice(), (self.clock)());
            let agreed = index.history.versions().find(|entry| entry.digest == Some(digest));
            let agreed = agreed.map(|entry| entry.number);
            if agreed <= index.history.last_applied() {
                return Update::Leave;
            }
            index.history.applied = agreed;
            Update::Write
        });
        match recorded.await {
            Err(error) if error.is_transient() => return Err(error),
            recorded => notes.extend(recorded.err().map(not_recorded)),
        }
        Ok(notes)
    }

    /// Changes the index, given what the key holds just then. Then keeps that value, and `texts`,
    /// in the slots that the index has for them.
    async fn update_history(
        &self,
        view: &impl Recorded,
        texts: &[Text<'_>],
        notes: &mut Vec<Message>,
        mut change: impl FnMut(&mut Index, Option<&Hashed>) -> Update,
    ) -> Result<(), ControlError> {
        let location = view.location(&self.layout);
        let (home, key) = (&location.key, location.key.history());
        for _ in 0..ATTEMPTS {
            let stored = self.store.read(&key).await?;
            let (history, damaged) =
                match stored.as_ref().map(|stored| (History::decode(&stored.bytes), stored)) {
                    None => (History::default(), None),
                    Some((Ok(history), _)) => (history, None),
                    Some((Err(FormatError::Malformed(_)), damaged)) => {
                        (History::default(), Some(damaged))
                    }
                    Some((Err(error), _)) => return Err(ControlError::of_history(key, &error)),
                };
            let (holder, stable) = location.read(&self.store).await?.unzip();
            let stable = stable.map(|stored| Hashed::new(stored, view.stored().as_ref()));
            let unchanged = Index { history };
            let mut index = unchanged.clone();
            let moved = index.move_texts_out();
            let held = stable.as_ref().map(text_in);
            match change(&mut index, stable.as_ref()) {
                Update::Stale => return Err(StoreError::Conflict(view.key().clone()).into()),
                Update::Leave => return self.keep_texts(home, &unchanged, held).await,
                Update::Write => {}
            }

            if let Some(damaged) = damaged {
                self.put(&home.damaged_history(), &damaged.bytes).await?;
            }
            let moves = moved
                .into_iter()
                .map(async |(slot, text)| self.fill(home, slot, text.as_bytes()).await);
            stream::iter(moves.collect::<Vec<_>>())
                .buffer_unordered(AT_ONCE)
                .try_collect::<()>()
                .await?;
            let emptied = index.trim(self.store.history_limit()?);
            index.history.owner = Some(Owner {
                app: self.layout.app().into(),
                env: self.layout.env().map(Into::into),
                kind: view.content().into(),
                key: holder.unwrap_or_else(|| self.last_key(view, &index)).to_string(),
            });
            let version = stored.as_ref().map(|stored| &stored.version);
            match self
                .store
                .write(&key, version, versioned::encode(&index.history).as_bytes())
                .await
            {
                Err(error) if error.is_conflict() => continue,
                outcome => _ = outcome?,
            }
            notes.extend(
                damaged.map(|_| Note::HistorySetAside { key: home.damaged_history() }.into()),
            );
            let others = texts.iter().copied().filter(|&text| Some(text) != held);
            self.keep_texts(home, &index, held.into_iter().chain(others)).await?;
            for slot in emptied {
                self.fill(home, slot, EMPTY_SLOT).await?;
            }
            return Ok(());
        }
        Err(StoreError::Conflict(key).into())
    }

    async fn keep_texts(
        &self,
        home: &Key,
        index: &Index,
        texts: impl IntoIterator<Item = Text<'_>>,
    ) -> Result<(), ControlError> {
        for (digest, text) in texts.into_iter().collect::<Vec<_>>() {
            let entry = index
                .history
                .entries
                .iter()
                .rfind(|entry| entry.step.is_none() && entry.digest == Some(digest));
            if let Some(slot) = entry.and_then(|entry| entry.slot) {
                self.fill(home, slot, text).await?;
            }
        }
        Ok(())
    }

    async fn fill(&self, home: &Key, slot: TextSlot, text: &[u8]) -> Result<(), StoreError> {
        self.put(&home.history_slot(slot.number), text).await
    }

    /// Makes `key` hold `bytes`. A rival writer is a command that is putting the same there.
    async fn put(&self, key: &Key, bytes: &[u8]) -> Result<(), StoreError> {
        let stored = self.store.read(key).await?;
        if stored.as_ref().is_some_and(|stored| *stored.bytes == *bytes) {
            return Ok(());
        }
        match self.store.write(key, stored.as_ref().map(|stored| &stored.version), bytes).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }
}

fn text_in(stored: &Hashed) -> Text<'_> {
    (stored.digest, &stored.bytes)
}

fn not_recorded(error: ControlError) -> Message {
    Note::NotRecorded { reason: error.message() }.into()
}
