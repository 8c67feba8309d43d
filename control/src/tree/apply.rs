//! Carrying out the plan of a tree. Each key is a publish of its own, so a run that is killed leaves
//! every key whole, and the next run writes those that still differ.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use rulecast_base::Message;
use rulecast_core::key::Key;
use serde::Serialize;
use tokio::time::Instant;

use super::{
    error::TreeError,
    plan::{Intent, Step, TreePlan},
};
use crate::{Acks, Apps, Control, ControlError, Receipt, apps::AT_ONCE, plan::Action};

/// How many keys are written at once. On a store that cannot swap atomically, a write mostly waits.
const WRITTEN_AT_ONCE: usize = 200;

/// What became of a [`TreePlan`].
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Applied {
    /// The keys that were to be written, and were tried, in order of key.
    pub outcomes: Vec<Outcome>,
    /// How many more were not tried, after a failure.
    pub untried: usize,
    /// What else happened, and to which key. [`Note`](crate::Note) lists the codes.
    pub notes: Vec<(Key, Message)>,
}

/// What became of one write.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The key.
    pub key: Key,
    /// The version that it got.
    pub version: Option<String>,
    /// Why it got none.
    pub error: Option<Message>,
    /// The instances' answers, after [`Applied::wait`], if they can be listed.
    pub acks: Option<Acks>,
    #[serde(skip)]
    written: Option<(Control, Receipt)>,
}

impl Applied {
    /// Whether every write was made.
    pub fn is_complete(&self) -> bool {
        self.untried == 0 && self.outcomes.iter().all(|outcome| outcome.error.is_none())
    }

    /// Waits for the instances' answers to all the writes, for `timeout` at most.
    pub async fn wait(&mut self, timeout: Duration) {
        let began = Instant::now();
        let waits =
            stream::iter(&mut self.outcomes).for_each_concurrent(AT_ONCE, |outcome| async {
                if let Some((control, receipt)) = &outcome.written {
                    let left = timeout.saturating_sub(began.elapsed());
                    outcome.acks = control.wait_for(receipt, left).await.ok();
                }
            });
        waits.await;
    }

    fn add(&mut self, step: &Step, result: Option<Result<Receipt, ControlError>>) {
        let (key, writes) = (&step.plan.key, !step.plan.is_empty());
        let Some(result) = result else { return self.untried += usize::from(writes) };
        let notes = result.iter().flat_map(|receipt| &receipt.notes);
        self.notes.extend(notes.map(|note| (key.clone(), note.clone())));
        if writes || result.is_err() {
            self.outcomes.push(Outcome {
                key: key.clone(),
                version: result.as_ref().ok().and_then(|receipt| receipt.version.clone()),
                error: result.as_ref().err().map(ControlError::message),
                acks: None,
                written: result.ok().map(|receipt| (step.control.clone(), receipt)),
            });
        }
    }
}

impl Apps {
    /// Carries out a plan, unless it has a hold and is not forced. A key that has changed since the
    /// plan was made is a conflict, and after a failure no further key is begun.
    pub async fn apply(&self, plan: &TreePlan, message: &str) -> Result<Applied, TreeError> {
        plan.check()?;
        let (mut applied, has_failed) = (Applied::default(), &AtomicBool::new(false));
        let attempt = |step| async move {
            if has_failed.load(Relaxed) {
                return (step, None);
            }
            let result = Step::carry_out(step, plan.force, message).await;
            has_failed.fetch_or(result.is_err(), Relaxed);
            (step, Some(result))
        };
        // Once one key of an app is applied, a second run would take the inherited ones for new.
        let (inherited, rest): (Vec<_>, _) = plan.steps.iter().partition(|step| step.is_inherited);
        for steps in [inherited, rest] {
            let attempts: Vec<_> = steps.into_iter().map(attempt).collect();
            let mut results = stream::iter(attempts).buffer_unordered(WRITTEN_AT_ONCE);
            while let Some((step, result)) = results.next().await {
                applied.add(step, result);
            }
        }
        applied.outcomes.sort_by(|a, b| a.key.cmp(&b.key));
        applied.notes.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(applied)
    }
}

impl Step {
    async fn carry_out(&self, force: bool, message: &str) -> Result<Receipt, ControlError> {
        let Self { control, plan, .. } = self;
        let mut plan = plan.clone();
        match &mut plan.action {
            Action::Publish(write) => write.needs_history = !force,
            Action::Nothing(receipt) if self.intent == Intent::Keep && !self.is_inherited => {
                return Ok(receipt.clone());
            }
            _ => {}
        }
        let (Action::Nothing(receipt), Some(digest)) = (&plan.action, plan.base) else {
            return control.apply(&plan, message).await;
        };
        let view = control.view(plan.kind).await?;
        let mut notes = control.finish_earlier_run(&view, message).await;
        notes.extend(control.record_agreement(&view, digest).await?);
        Ok(Receipt { notes, ..receipt.clone() })
    }
}
