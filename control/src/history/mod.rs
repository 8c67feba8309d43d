//! Reading the history of a document: the values that its key has had, and its rollouts' steps.

mod index;
mod record;
mod recorded;

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use rulecast_base::{Diagnostic, Digest, Message, text::json};
use rulecast_core::{
    history::{Cause, History, IndexEntry},
    store::StoreError,
};
use rulecast_rules::{
    diff::RuleChange,
    rule::{Kind, Rules},
};
use serde::Serialize;

pub(crate) use self::{index::Index, recorded::Recorded};
use crate::{
    Control, ControlError, Note,
    document::{View, text_of},
    plan::changes,
};

/// How many slots are read or written at once.
pub(crate) const AT_ONCE: usize = 8;

/// One value that a key has had, or one step of a rollout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Revision {
    /// Its number, from 1.
    pub number: u64,
    /// When, in seconds since 1970. Not every store tells when an edit was made elsewhere; that
    /// then has the time when a command recorded it, and none until then.
    pub at: Option<u64>,
    /// Who.
    pub author: String,
    /// Why.
    pub message: String,
    /// What happened.
    #[serde(flatten)]
    pub cause: Cause,
    /// For a step, its rollout's id.
    pub rollout: Option<String>,
    /// Whether a rival's write replaced it at once.
    pub overwritten: bool,
    /// The digest of the document, or of a step's candidate; `None` if the key was deleted.
    pub digest: Option<Digest>,
    /// The document, unless it had to make room.
    pub text: Option<String>,
    #[serde(skip)]
    bytes: Option<Arc<[u8]>>,
}

/// Why an entry of the history has no rules to go back to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Unusable {
    /// There is no such entry.
    #[error("it is not in the history")]
    Absent,
    /// It is a step.
    #[error("it is a step of a rollout, and not a version")]
    Step,
    /// It is a deletion.
    #[error("the key was deleted")]
    Deleted,
    /// Its text had to make room.
    #[error("the history no longer has its text")]
    TextGone,
    /// Instances refused it.
    #[error("the document is not valid: {0}")]
    Invalid(Box<Diagnostic>),
}

/// A revision, with what it did to the rules in force.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The revision.
    #[serde(flatten)]
    pub revision: Revision,
    /// What it changed.
    pub changes: Vec<RuleChange>,
    /// Why a version changed nothing, or why its changes are not known.
    pub problem: Option<Message>,
    /// Whether it has rules to go back to.
    pub restorable: bool,
}

/// Some entries of a history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HistoryPart {
    /// Newest first.
    pub entries: Vec<HistoryEntry>,
    /// How many the whole history has.
    pub total: usize,
    /// The number of the one that stands for what the key holds now, or for its deletion.
    pub current: Option<u64>,
}

impl Revision {
    pub(crate) fn of(entry: &IndexEntry, bytes: Option<Arc<[u8]>>) -> Self {
        Self {
            number: entry.number,
            at: Some(entry.at).filter(|&at| at > 0),
            author: entry.author.clone(),
            message: entry.message.clone(),
            cause: entry.cause,
            rollout: entry.step.as_ref().map(|step| step.rollout.clone()),
            overwritten: entry.overwritten,
            digest: entry.digest,
            text: bytes.as_deref().map(text_of),
            bytes,
        }
    }

    /// Its rules.
    pub fn rules(&self, kind: Kind) -> Result<Rules, Unusable> {
        match (&self.bytes, self.digest) {
            _ if self.rollout.is_some() => Err(Unusable::Step),
            (Some(bytes), _) => (Rules::read(kind, bytes).map(|parsed| parsed.value))
                .map_err(|error| Unusable::Invalid(error.into())),
            (None, Some(_)) => Err(Unusable::TextGone),
            (None, None) => Err(Unusable::Deleted),
        }
    }

    /// A history with what each version changed, newest first.
    pub fn with_changes(kind: Kind, history: Vec<Self>) -> Vec<HistoryEntry> {
        let mut in_force = None;
        let mut is_known = history.first().is_some_and(|first| first.number == 1);
        let entries = history.into_iter().map(|revision| {
            let rules = revision.rules(kind);
            let restorable = rules.is_ok();
            let (changes, problem) = match &rules {
                Ok(rules) if is_known => (changes(kind, in_force.as_ref(), Some(rules)), None),
                Ok(_) => (Vec::new(), Some(Note::PredecessorGone.into())),
                Err(Unusable::Step) => (Vec::new(), None),
                Err(problem) => (Vec::new(), Some(Message::of(problem))),
            };
            if !revision.overwritten && matches!(rules, Ok(_) | Err(Unusable::TextGone)) {
                (in_force, is_known) = (rules.ok(), restorable);
            }
            HistoryEntry { revision, changes, problem, restorable }
        });
        let mut entries: Vec<_> = entries.collect();
        entries.reverse();
        entries
    }
}

impl Control {
    /// The values that this kind's key has had, and the steps of its rollouts, oldest first.
    pub async fn history(&self, kind: Kind) -> Result<Vec<Revision>, ControlError> {
        let view = self.view(kind).await?;
        let index = self.index(&view).await?;
        let revisions: Vec<_> =
            index.history.entries.iter().map(|entry| self.revision(&view, entry)).collect();
        Ok(stream::iter(revisions).buffered(AT_ONCE).try_collect().await?)
    }

    /// `count` entries of the history, after the `skip` newest. It reads only the texts that they need.
    pub async fn history_part(
        &self,
        kind: Kind,
        skip: usize,
        count: usize,
    ) -> Result<HistoryPart, ControlError> {
        let view = self.view(kind).await?;
        let all = self.index(&view).await?.history.entries;
        let end = all.len().saturating_sub(skip);
        let (earlier, wanted) = all[..end].split_at(end.saturating_sub(count));
        let revisions: Vec<_> = wanted.iter().map(|entry| self.revision(&view, entry)).collect();
        let mut revisions: Vec<_> = stream::iter(revisions).buffered(AT_ONCE).try_collect().await?;
        for entry in earlier.iter().rev() {
            let revision = self.revision(&view, entry).await?;
            let is_base = !revision.overwritten && revision.rules(kind).is_ok();
            revisions.insert(0, revision);
            if is_base {
                break;
            }
        }
        let mut entries = Revision::with_changes(kind, revisions);
        entries.truncate(wanted.len());
        let current = all.iter().rfind(|entry| entry.step.is_none() && !entry.overwritten);
        Ok(HistoryPart { entries, total: all.len(), current: current.map(|entry| entry.number) })
    }

    /// Changes whenever the history does, and takes none of its texts to find.
    pub async fn history_stamp(&self, kind: Kind) -> Result<Digest, ControlError> {
        let index = self.index(&self.view(kind).await?).await?;
        Ok(Digest::of(json(&index.history.entries)))
    }

    /// The index as the next command will write it, so that its numbers last.
    pub(crate) async fn index(&self, view: &impl Recorded) -> Result<Index, ControlError> {
        let key = view.location(&self.layout).key.history();
        let history = self.store.read(&key).await?.map(|stored| History::decode(&stored.bytes));
        let history = history.transpose().map_err(|error| ControlError::of_history(key, &error))?;
        let mut index = Index { history: history.unwrap_or_default() };
        index.catch_up(view.stored().as_ref(), view.latest().as_slice(), 0);
        Ok(index)
    }

    /// [`index`](Self::index), for a command that goes on without a history that it cannot open.
    pub(crate) async fn index_if_any(&self, view: &impl Recorded) -> Result<Index, ControlError> {
        self.index(view)
            .await
            .or_else(|error| if error.is_transient() { Err(error) } else { Ok(Index::default()) })
    }

    pub(crate) async fn revision(
        &self,
        view: &View,
        entry: &IndexEntry,
    ) -> Result<Revision, StoreError> {
        let bytes = match &view.stable {
            _ if entry.step.is_some() => None,
            Some(stable) if entry.digest == Some(stable.value.digest) => {
                Some(stable.value.bytes.clone())
            }
            _ => entry.document(&self.store, &view.home).await?,
        };
        Ok(Revision::of(entry, bytes))
    }
}
