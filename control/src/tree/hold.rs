//! Whether writing a file's rules would undo what someone else did to its key.
//!
//! The history of a key says which version a tree last agreed with. What has changed since then is
//! someone else's, and the file may replace it only if it has those changes too. Before a key's first
//! apply, the version that is most like the file stands in for that one.

use rulecast_base::Printable;
use rulecast_core::history::IndexEntry;
use rulecast_rules::{
    diff::{RuleChange, diff},
    merge::Choices,
    rule::Rules,
};
use serde::Serialize;

use crate::{
    Cause, Control, ControlError, Revision, document::View, enforced::Enforced, history::Index,
};

/// How many earlier versions a file is compared with before its key's first apply.
const RECENT: usize = 10;

/// Why a key is not written unless that is forced.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Hold {
    /// The key has changes that the tree lacks.
    #[error("it has changed since the tree last had its rules")]
    ChangedSince {
        /// The versions since then, oldest first, without their texts.
        versions: Vec<Revision>,
        /// What they changed together, if the history still tells.
        changes: Vec<RuleChange>,
        /// Whether the key is deleted or broken, which no change of the tree makes up for.
        lost: bool,
    },
    /// A write would end the rollout.
    #[error("rollout {} is open, and would be aborted", Printable(.id))]
    OpenRollout {
        /// Its id.
        id: String,
    },
    /// The key has been restored, and not applied since.
    #[error("it was restored, so nothing tells the file's edits from a hotfix")]
    Restored,
    /// The key is lost, and only the instances have its rules.
    #[error("instances enforce version {}, which neither the key nor its history has", Printable(.version))]
    UnknownRules {
        /// That version.
        version: String,
    },
}

/// All that is read of one key.
pub(super) struct Survey {
    pub view: View,
    pub index: Index,
    pub enforced: Enforced,
}

impl Survey {
    pub fn has_rules(&self) -> bool {
        self.enforced.rules.as_ref().is_some_and(|rules| !rules.is_empty())
    }

    pub fn was_applied(&self) -> bool {
        self.index.history.last_applied().is_some()
    }

    /// Whether it has lost its history, which may have told of an apply and of changes since.
    pub fn was_restored(&self) -> bool {
        self.index.history.versions().any(|entry| entry.cause == Cause::Restore)
    }

    fn changed_since(&self, number: u64, old: Option<&Rules>) -> Hold {
        let later = self.index.history.versions().take_while(|entry| entry.number > number);
        let mut versions: Vec<_> = later.map(|entry| Revision::of(entry, None)).collect();
        versions.reverse();
        let changes = old.zip(self.enforced.rules.as_ref()).map(|(old, new)| diff(old, new));
        let lost = self.view.rules().is_none();
        Hold::ChangedSince { versions, changes: changes.unwrap_or_default(), lost }
    }

    /// The hold on a key that someone created beside those that a tree manages.
    pub fn created_since(&self) -> Hold {
        self.changed_since(0, Some(&Rules::empty(self.view.kind())))
    }
}

/// Whether writing `file` over `stored` would change no rule.
pub(super) fn has_rules_of(file: &Rules, stored: &Rules) -> bool {
    distance(file, stored) == 0
}

/// How many rules writing `file` over `stored` would change.
fn distance(file: &Rules, stored: &Rules) -> usize {
    diff(stored, &file.keeping_unknown_fields_of(stored)).len()
}

impl Control {
    /// What stands against replacing the rules of `survey` with `wanted`, which differ from them.
    pub(super) async fn hold(
        &self,
        survey: &Survey,
        wanted: &Rules,
    ) -> Result<Option<Hold>, ControlError> {
        let Survey { view, index, enforced } = survey;
        if let Some(open) = view.open().filter(|open| !view.supersedes(open)) {
            return Ok(Some(Hold::OpenRollout { id: open.id.clone() }));
        }
        if let Some((version, _)) = enforced.unrecorded.clone() {
            return Ok(Some(Hold::UnknownRules { version }));
        }
        let (number, base, stored) = match index.history.last_applied() {
            // A key that was deleted or broken has no rules that the file could have taken over.
            Some(number) => (number, self.rules_of_version(survey, number).await?, view.rules()),
            None if wanted.is_empty() || enforced.rules.is_none() => return Ok(None),
            None if survey.was_restored() => return Ok(Some(Hold::Restored)),
            None => match self.likely_origin(survey, wanted).await? {
                Some((number, origin)) => (number, Some(origin), enforced.rules.as_ref()),
                None => return Ok(None),
            },
        };
        let undoes_nothing = base.as_ref().zip(stored).is_some_and(|(base, stored)| {
            let wanted = wanted.keeping_unknown_fields_of(stored);
            let merged = base.merge(&wanted, stored, &Choices::new());
            diff(base, stored).is_empty()
                || merged.is_ok_and(|merged| diff(&merged, &wanted).is_empty())
        });
        Ok((!undoes_nothing).then(|| survey.changed_since(number, base.as_ref())))
    }

    /// The number and the rules of the recent version that `file` was probably exported from: the
    /// newest of those that differ least from it.
    pub(super) async fn likely_origin(
        &self,
        survey: &Survey,
        file: &Rules,
    ) -> Result<Option<(u64, Rules)>, ControlError> {
        let (mut origin, mut least) = (None, usize::MAX);
        for entry in survey.index.history.versions().take(RECENT).collect::<Vec<_>>() {
            let Some(old) = self.rules_at(&survey.view, entry).await? else { continue };
            let distance = distance(file, &old);
            if distance < least {
                (origin, least) = (Some((entry.number, old)), distance);
            }
            if least == 0 {
                break;
            }
        }
        Ok(origin)
    }

    /// `None` if the history no longer has them.
    pub(super) async fn rules_of_version(
        &self,
        survey: &Survey,
        number: u64,
    ) -> Result<Option<Rules>, ControlError> {
        let entry = survey.index.history.versions().find(|entry| entry.number == number);
        match entry {
            Some(entry) => self.rules_at(&survey.view, entry).await,
            None => Ok(None),
        }
    }

    async fn rules_at(
        &self,
        view: &View,
        entry: &IndexEntry,
    ) -> Result<Option<Rules>, ControlError> {
        Ok(self.revision(view, entry).await?.rules(view.kind()).ok())
    }
}
