//! Going back to a version in the history.

use rulecast_rules::rule::{Kind, Rules};

use crate::{
    Cause, Control, ControlError, Note, Plan, Receipt, Unusable,
    document::View,
    history::Index,
    plan::{Action, changes},
};

impl Control {
    /// Plans to publish the version of this number in the [`history`](Self::history).
    ///
    /// Without a number it undoes the latest change, unless that was a rollback: a second run must
    /// not bring back what the first removed. A deleted or broken key gets back what is enforced.
    pub async fn plan_rollback(&self, kind: Kind, to: Option<u64>) -> Result<Plan, ControlError> {
        let view = self.view_to_write(kind).await?;
        let (index, enforced) = tokio::try_join!(self.index(&view), self.enforced(&view))?;
        let (number, rules) = match (to, index.current()) {
            (Some(number), _) => (number, self.version_numbered(&view, &index, number).await?),
            _ if let Some((version, _)) = enforced.unrecorded.clone() => {
                return Err(ControlError::Unrecorded { key: view.key().clone(), kind, version });
            }
            _ if view.rules().is_none() => (enforced.number.zip(enforced.rules.clone()))
                .ok_or_else(|| ControlError::NoEarlierVersion(view.key().clone()))?,
            (_, Some(current)) if matches!(current.cause, Cause::Rollback { .. }) => {
                let mut plan = Plan::nothing(&view, Receipt::stable(kind, view.digest()));
                plan.note(Note::RolledBackAlready { author: current.author.clone() });
                plan.notes.extend(
                    view.open().map(|open| Note::RolloutStaysOpen { id: open.id.clone() }.into()),
                );
                return Ok(plan);
            }
            _ => self.version_before(&view, &index).await?,
        };
        let mut plan =
            self.plan_write(&view, &enforced, &rules, Cause::Rollback { to: number }).await?;
        if let Action::Publish(write) = &mut plan.action {
            write.needs_history = to.is_none() && view.rules().is_some();
        }
        let note = if number == 0 { Note::UndoesFirst } else { Note::GoesBack { number } };
        plan.notes.insert(0, note.into());
        Ok(plan)
    }

    async fn version_numbered(
        &self,
        view: &View,
        index: &Index,
        number: u64,
    ) -> Result<Rules, ControlError> {
        let rules = match index.history.entries.iter().find(|entry| entry.number == number) {
            Some(entry) => self.revision(view, entry).await?.rules(view.kind()),
            None => Err(Unusable::Absent),
        };
        rules.map_err(|reason| ControlError::Unrestorable { number, reason })
    }

    /// The latest valid version with other rules than the stored ones.
    async fn version_before(
        &self,
        view: &View,
        index: &Index,
    ) -> Result<(u64, Rules), ControlError> {
        let (kind, versions) = (view.kind(), index.history.versions().collect::<Vec<_>>());
        for entry in
            versions.iter().filter(|entry| entry.digest != view.digest()).collect::<Vec<_>>()
        {
            match self.revision(view, entry).await?.rules(kind) {
                Ok(rules) if !changes(kind, view.rules(), Some(&rules)).is_empty() => {
                    return Ok((entry.number, rules));
                }
                // To skip it would go further back than the operator expects.
                Err(reason @ Unusable::TextGone) => {
                    return Err(ControlError::Unrestorable { number: entry.number, reason });
                }
                _ => {}
            }
        }
        // Only a command's own write shows that the key had no rules before.
        let is_whole = index.history.entries.first().is_some_and(|first| first.number == 1);
        match &*versions {
            [only]
                if is_whole
                    && matches!(only.cause, Cause::Publish | Cause::Apply | Cause::Promote) =>
            {
                Ok((0, Rules::empty(kind)))
            }
            _ => Err(ControlError::NoEarlierVersion(view.key().clone())),
        }
    }
}
