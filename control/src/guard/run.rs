//! Taking a rollout through a guard's steps, and back if it fails.

use std::time::Duration;

use rulecast_core::{fleet::Channel, rollout::State};
use rulecast_rules::{rule::Kind, subject::Subject};
use tokio::time::{Instant, sleep};

use super::{Failure, Guard, Progress, heartbeat::Heartbeat, roll_call::RollCall};
use crate::{
    Control, ControlError, Plan, Receipt, Share, document::View, health::Memory, rollout::Terms,
};

/// How often the guard looks at the fleet, and tries a center again.
pub(super) const POLL: Duration = Duration::from_millis(400);

pub(super) struct Run<'a> {
    pub control: &'a Control,
    pub kind: Kind,
    pub id: &'a str,
    pub guard: &'a Guard,
    pub message: &'a str,
    pub heartbeat: Heartbeat,
    pub roll_call: RollCall,
    pub memory: Memory,
    /// Whether no further step would add anyone.
    pub is_at_last_step: bool,
    /// The changed rules, once they have been worked out.
    pub subjects: Option<Vec<Subject>>,
}

impl<'a> Run<'a> {
    pub fn new(
        control: &'a Control,
        kind: Kind,
        id: &'a str,
        guard: &'a Guard,
        message: &'a str,
        heartbeat: Heartbeat,
    ) -> Self {
        let (roll_call, memory) = Default::default();
        Self {
            control,
            kind,
            id,
            guard,
            message,
            heartbeat,
            roll_call,
            memory,
            is_at_last_step: false,
            subjects: None,
        }
    }

    /// Gives the plan that promotes the rollout, once it has passed every step. The first has been
    /// taken.
    pub async fn all_steps(
        &mut self,
        first: &Plan,
        receipt: &Receipt,
        report: &mut impl FnMut(Progress),
    ) -> Result<Plan, Failure> {
        let is_shadow = receipt.channel == Channel::Shadow;
        let mut shares: Vec<_> = self.guard.steps.iter().copied().map(Some).collect();
        if is_shadow || shares.is_empty() {
            shares.insert(0, (!is_shadow).then_some(Share::Count(1)));
        }
        let passed_shadow = usize::from(self.guard.shadow && !is_shadow);
        let (mut adds, mut watched) = (first.affected.clone(), None);
        for (index, &share) in shares.iter().enumerate() {
            if index > 0 {
                adds = self.take(share, false).await?;
            }
            // Another run of this command may have taken the step, so `adds` cannot tell.
            let view = self.patiently(|| self.control.view(self.kind)).await?;
            let is_watched = watched.is_some() && watched == view.open().map(|open| open.step);
            // A resumed rollout is watched from the last step that it has reached.
            let next = shares.get(index + 1).filter(|_| share.is_some() && adds.is_empty());
            let skipped = match next {
                Some(&next) if !is_watched => self.plan(next, false).await?.affected.is_empty(),
                _ => is_watched,
            };
            if share.is_some() {
                self.roll_call.expect(&adds);
            }
            self.is_at_last_step = index + 1 == shares.len();
            report(Progress::Step {
                step: passed_shadow + index + 1,
                steps: passed_shadow + shares.len(),
                share: share.map_or("shadow".into(), |share| share.to_string()),
                adds: std::mem::take(&mut adds),
                skipped,
            });
            if !skipped {
                let (step, health) = self.watch(share, report).await?;
                report(Progress::Passed { health });
                watched = Some(step);
            }
        }
        self.own(self.patiently(|| self.control.plan_promote(self.kind)).await)
    }

    async fn plan(&self, share: Option<Share>, is_same_step: bool) -> Result<Plan, Failure> {
        let (target, terms) = self.guard.step(share);
        let terms = Terms { is_same_step, ..terms };
        self.own(self.patiently(|| self.control.plan_next(self.kind, &target, terms.clone())).await)
    }

    /// Selects the instances of a step, and gives those that are new to it.
    pub async fn take(
        &self,
        share: Option<Share>,
        is_same_step: bool,
    ) -> Result<Vec<String>, Failure> {
        let began = Instant::now();
        loop {
            let plan = self.plan(share, is_same_step).await?;
            match self.control.apply(&plan, self.message).await {
                Err(error)
                    if (error.is_conflict() || error.is_transient())
                        && began.elapsed() < self.guard.patience =>
                {
                    sleep(POLL).await;
                }
                applied => return Ok(applied.map(|_| plan.affected)?),
            }
        }
    }

    /// Fails unless the plan is for this guard's rollout.
    fn own(&self, plan: Result<Plan, ControlError>) -> Result<Plan, Failure> {
        match plan {
            Ok(plan) if plan.rollout_id.as_deref() == Some(self.id) => Ok(plan),
            Ok(_) | Err(ControlError::NoRollout(_) | ControlError::RolloutOpen { .. }) => {
                Err(Failure::TakenOver)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Aborts the rollout, and waits for the instances to leave it. Gives what to tell the caller.
    pub async fn abort(&self, failure: Failure, report: &mut impl FnMut(Progress)) -> ControlError {
        let (control, why) = (self.control, failure.to_string());
        let is_promoting =
            |view: View| view.open().is_some_and(|open| open.state == State::Promoting);
        if matches!(failure, Failure::TakenOver)
            && control.view(self.kind).await.is_ok_and(is_promoting)
        {
            return ControlError::PromotedElsewhere;
        }
        match self.patiently(|| control.abort_rollout(self.kind, Some(self.id), &why)).await {
            Ok(receipt) => {
                if let Ok(acks) = control.wait_for(&receipt, self.guard.patience).await {
                    report(Progress::Reverted { acks });
                }
                ControlError::Aborted(failure)
            }
            // Nobody asked this run to abort, so to say that the abort came too late would mislead.
            Err(ControlError::TooLate(_)) if matches!(failure, Failure::TakenOver) => {
                ControlError::PromotedElsewhere
            }
            Err(error @ ControlError::TooLate(_)) => error,
            Err(error) => ControlError::NotAborted { failure, source: error.into() },
        }
    }

    /// Tries again for as long as the guard has patience with a center that does not answer.
    async fn patiently<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, ControlError>
    where
        F: Future<Output = Result<T, ControlError>>,
    {
        let began = Instant::now();
        loop {
            match attempt().await {
                Err(error) if error.is_transient() && began.elapsed() < self.guard.patience => {
                    sleep(POLL).await
                }
                outcome => return outcome,
            }
        }
    }
}
