//! The guards that this console runs. Each is a task of the server's, so it outlasts the page.

use std::{collections::HashMap, future::pending, sync::Arc};

use parking_lot::Mutex;
use rulecast::{
    control::{Control, ControlError, Guard, Plan, Progress},
    rule::Kind,
    status::Message,
    store::Key,
};
use serde::Serialize;
use tokio::sync::watch;

use crate::error::ApiError;

/// The latest run of each document, by its own key.
#[derive(Clone, Default)]
pub struct Guards(Arc<Mutex<HashMap<Key, watch::Receiver<GuardRun>>>>);

/// How far a guard has come.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct GuardRun {
    #[serde(skip)]
    rollout: Option<String>,
    /// From 1. It is 0 until the first step has been taken.
    step: usize,
    steps: usize,
    /// The step's share, or `shadow`.
    share: String,
    /// For how much longer the step is watched, once its canaries have answered. At 0 it waits for
    /// enough calls.
    seconds_left: Option<u64>,
    /// Whether the center does not answer, so that this time does not count.
    blind: bool,
    /// Why it did not promote the rollout.
    failure: Option<Message>,
}

impl Guards {
    /// Runs a guard, and returns once it has taken its first step.
    pub async fn start(
        &self,
        control: Control,
        plan: Plan,
        guard: Guard,
        message: String,
    ) -> Result<(), ApiError> {
        let rollout = plan.rollout().map(Into::into);
        let (news, mut run) = watch::channel(GuardRun { rollout, ..GuardRun::default() });
        let (guards, listed) = (self.clone(), run.clone());
        let task = tokio::spawn(async move {
            let mut listed = Some(listed);
            let report = |progress| {
                // Not before, so that a run which fails to begin does not hide one that goes on.
                let key = || control.layout().key(plan.kind).clone();
                guards.0.lock().extend(listed.take().map(|run| (key(), run)));
                news.send_modify(|run| run.follow(progress));
            };
            let outcome = control.run(&plan, &guard, &message, pending(), report).await;
            news.send_modify(|run| run.failure = outcome.as_ref().err().map(ControlError::message));
            outcome
        });
        if run.wait_for(|run| run.step > 0).await.is_err() {
            task.await??;
        }
        Ok(())
    }

    /// The run for the rollout of this id, if it is this console's.
    pub fn run_of(&self, control: &Control, kind: Kind, id: &str) -> Option<GuardRun> {
        let run = self.0.lock().get(control.layout().key(kind))?.borrow().clone();
        (run.rollout.as_deref() == Some(id)).then_some(run)
    }
}

impl GuardRun {
    fn follow(&mut self, progress: Progress) {
        self.blind = matches!(progress, Progress::Blind { .. });
        match progress {
            Progress::Step { step, steps, share, .. } => {
                (self.step, self.steps, self.share, self.seconds_left) = (step, steps, share, None);
            }
            Progress::Baking { seconds_left, .. } => self.seconds_left = Some(seconds_left),
            _ => {}
        }
    }
}
