use std::sync::Arc;

use rulecast_base::{Digest, Message};
use rulecast_core::{key::Key, rollout::Rollout};
use rulecast_rules::{
    diff::{RuleChange, diff},
    rule::{Kind, Rules},
};
use serde::Serialize;

use crate::{Cause, Control, ControlError, Note, Receipt, document::View, note::MAX_REASON_BYTES};

/// What a command would do, for the operator to see before anything is written.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Plan {
    /// The app whose document it is.
    pub layer: Arc<str>,
    /// The kind of rule.
    pub kind: Kind,
    /// The key that holds the document, or will.
    pub key: Key,
    /// The stable document that the plan was made from.
    pub base: Option<Digest>,
    /// How the rules change, for the instances that are affected.
    pub changes: Vec<RuleChange>,
    /// For a step of a rollout, the live instances whose rules change.
    pub affected: Vec<String>,
    /// For a step of a rollout, how many instances are live.
    pub live: usize,
    /// What else the operator should know. [`Note`] lists most of the codes.
    pub notes: Vec<Message>,
    /// The id of the rollout that was open, or that is being acted on.
    #[serde(rename = "rollout")]
    pub(crate) rollout_id: Option<String>,
    #[serde(skip)]
    pub(crate) rollout_digest: Option<Digest>,
    #[serde(skip)]
    pub(crate) action: Action,
    /// Whether the key is broken, or is deleted while rules are enforced.
    #[serde(skip)]
    pub(crate) is_lost: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) enum Action {
    /// It has been done already; the receipt says what instances should show for it.
    Nothing(Receipt),
    Publish(NewText),
    /// Starts or widens a rollout.
    Select {
        rollout: Box<Rollout>,
        members: Vec<String>,
    },
    Promote,
    Abort,
}

/// A new text for the stable key.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct NewText {
    #[serde(skip)]
    pub text: String,
    pub digest: Digest,
    pub cause: Cause,
    /// Whether a second run could not tell that it is done, unless the history has it.
    pub needs_history: bool,
    /// Whether rules are enforced that the key has lost.
    pub follows_loss: bool,
}

impl NewText {
    pub fn new(text: String, cause: Cause) -> Self {
        Self { digest: Digest::of(&text), text, cause, needs_history: false, follows_loss: false }
    }
}

impl Plan {
    pub(crate) fn new(view: &View, action: Action) -> Self {
        Self {
            layer: view.name.layer.clone(),
            kind: view.kind(),
            key: view.key().clone(),
            base: view.digest(),
            changes: Vec::new(),
            affected: Vec::new(),
            live: 0,
            notes: Vec::new(),
            rollout_id: view.open().map(|rollout| rollout.id.clone()),
            rollout_digest: view.rollout_digest(),
            action,
            is_lost: false,
        }
    }

    /// A plan for what has been done already.
    pub(crate) fn nothing(view: &View, receipt: Receipt) -> Self {
        Self::new(view, Action::Nothing(receipt))
    }

    pub(crate) fn note(&mut self, note: Note) {
        self.notes.push(note.into());
    }

    pub(crate) fn noting(mut self, note: Note) -> Self {
        self.note(note);
        self
    }

    /// Whether it has been done already. Applying it then only finishes what an earlier run that was
    /// killed has left, such as an entry of the history.
    pub fn is_empty(&self) -> bool {
        matches!(self.action, Action::Nothing(_))
    }

    /// The id of the rollout that it acts on, or that was open.
    pub fn rollout(&self) -> Option<&str> {
        self.rollout_id.as_deref()
    }

    /// Whether the key lacks these rules. A lost key does, though the same rules may be enforced.
    pub fn differs(&self) -> bool {
        self.is_lost || !self.changes.is_empty()
    }

    /// Is equal for two plans exactly when they would do the same from the same state. A server can
    /// so show a plan, and later apply the one that was shown, without keeping it.
    pub fn fingerprint(&self) -> String {
        let parts = (self.kind, self.base, self.rollout_digest, &self.action);
        Digest::of(serde_json::to_vec(&parts).unwrap_or_default()).short()
    }
}

/// The changes between two documents, where a missing or invalid one has no rules.
pub(crate) fn changes(kind: Kind, old: Option<&Rules>, new: Option<&Rules>) -> Vec<RuleChange> {
    let none = Rules::empty(kind);
    diff(old.unwrap_or(&none), new.unwrap_or(&none))
}

/// The rules of a text that Rulecast stored, if they are valid.
pub(crate) fn rules_of(kind: Kind, text: &str) -> Option<Rules> {
    Rules::read(kind, text.as_bytes()).ok().map(|parsed| parsed.value)
}

impl Control {
    /// Carries out a plan. It fails with a conflict, and writes nothing, if the rules or the
    /// rollout that the plan was made from have changed since.
    pub async fn apply(&self, plan: &Plan, message: &str) -> Result<Receipt, ControlError> {
        let mut receipt = match &plan.action {
            Action::Nothing(receipt) => {
                let notes = self.finish_earlier_run(&self.view(plan.kind).await?, message).await;
                return Ok(Receipt { notes, ..receipt.clone() });
            }
            Action::Publish(write) => self.publish(plan, write, message).await,
            Action::Select { rollout, members } => {
                self.select(plan, rollout, members, message).await
            }
            Action::Promote => self.promote(plan, message).await,
            Action::Abort => {
                self.abort_rollout(plan.kind, plan.rollout_id.as_deref(), message).await
            }
        }?;
        if message.len() > MAX_REASON_BYTES {
            receipt.notes.push(Note::ReasonCut { limit: MAX_REASON_BYTES }.into());
        }
        Ok(receipt)
    }
}
