//! A rollout that advances by itself, under a guard that aborts it at the first sign of harm.

use std::{fmt, time::Duration};

use rulecast_core::rollout::State;
use rulecast_rules::rule::{Kind, Rules};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::{Ack, Acks, Control, ControlError, Health, Note, Plan, Receipt, Share, Target};

const POLL: Duration = Duration::from_millis(500);
/// How long canaries may be unlisted before they count as gone. A center's restart unlists them.
const ABSENCE: Duration = Duration::from_secs(5);

/// The steps of a guarded rollout, and what it takes for harm.
#[derive(Clone, Debug)]
pub struct Guard {
    /// The shares to go through before promoting.
    pub steps: Vec<Share>,
    /// The instances that the shares are taken of. Its own share is not used.
    pub among: Target,
    /// How long each step is watched.
    pub bake: Duration,
    /// By how many percentage points the canaries' block rate may exceed the stable rules'.
    pub max_excess: f64,
    /// The calls that the canaries must see, on the changed resources, for a step to count.
    pub min_calls: u64,
    /// How long to wait for an acknowledgement, or for a center that does not answer.
    pub patience: Duration,
}

impl Default for Guard {
    fn default() -> Self {
        Self {
            steps: vec![Share::Count(1), Share::Percent(25.0), Share::Percent(100.0)],
            among: Target::default(),
            bake: Duration::from_secs(120),
            max_excess: 5.0,
            min_calls: 20,
            patience: Duration::from_secs(30),
        }
    }
}

impl Guard {
    /// The target of the step at `index`.
    pub fn target(&self, index: usize) -> Target {
        Target { share: self.steps.get(index).copied(), ..self.among.clone() }
    }

    /// Within a step only a clear excess counts; at its end, any does, and so does a lack of calls.
    fn judge(&self, health: Health, watched: Duration) -> Result<(), Failure> {
        let is_over = watched >= self.bake;
        let margin = if is_over { 0.0 } else { health.uncertainty(watched) };
        match health.canaries.calls() {
            calls if calls < self.min_calls && is_over => {
                Err(Failure::NoData { calls, needed: self.min_calls })
            }
            calls if calls >= self.min_calls && health.excess() - margin > self.max_excess => {
                Err(Failure::BlocksMore { health, limit: self.max_excess })
            }
            _ => Ok(()),
        }
    }
}

/// What a guarded rollout is doing.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Progress {
    /// A step is about to be taken.
    Step {
        /// Its number, from 1.
        step: usize,
        /// The instances that it adds.
        adds: Vec<String>,
    },
    /// The step's canaries have answered.
    Acknowledged {
        /// Their answers.
        acks: Acks,
    },
    /// The step is being watched.
    Baking {
        /// For how much longer.
        seconds_left: u64,
        /// The figures so far.
        health: Health,
    },
    /// The step was healthy.
    Passed {
        /// Its figures.
        health: Health,
    },
}

/// Why a guard stopped a rollout.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "failure", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Failure {
    /// A canary refused the document, or never said that it runs it.
    NotApplied {
        /// The answers.
        acks: Acks,
    },
    /// More than half of the canaries are no longer listed.
    Vanished {
        /// The answers.
        acks: Acks,
    },
    /// The canaries block too much.
    BlocksMore {
        /// The figures.
        health: Health,
        /// The excess that was allowed, in percentage points.
        limit: f64,
    },
    /// The canaries saw too few calls to tell.
    NoData {
        /// How many they saw.
        calls: u64,
        /// How many were needed.
        needed: u64,
    },
    /// The caller asked to stop.
    Cancelled,
    /// Another command promoted or aborted the rollout.
    TakenOver,
    /// The rollout could not be taken further, or watched.
    Interrupted {
        /// Why.
        reason: String,
    },
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotApplied { acks } => write!(f, "{acks}"),
            Self::Vanished { acks } => write!(f, "the canaries vanished: {acks}"),
            Self::BlocksMore { health, limit } => {
                write!(
                    f,
                    "{health}; that is {:.1} points more, and the limit is {limit}",
                    health.excess()
                )
            }
            Self::NoData { calls, needed } => write!(
                f,
                "no data: the canaries saw {calls} calls on the changed resources, and {needed} are needed"
            ),
            Self::Cancelled => f.write_str("cancelled"),
            Self::TakenOver => f.write_str("someone else ended the rollout"),
            Self::Interrupted { reason } => f.write_str(reason),
        }
    }
}

impl From<ControlError> for Failure {
    fn from(error: ControlError) -> Self {
        Self::Interrupted { reason: error.to_string() }
    }
}

impl Control {
    /// Plans the first step of a guarded rollout of `rules`. If one of the same rules is open, the
    /// plan resumes it; if they are the stable rules already, the plan is empty.
    pub async fn plan_run(&self, rules: &Rules, guard: &Guard) -> Result<Plan, ControlError> {
        let kind = rules.kind();
        let mut plan = match self.view(kind).await?.offering(rules, false).map(|open| open.state) {
            Some(State::Promoting) => self.plan_promote(kind).await?,
            Some(_) => self.plan_widen(kind, &guard.target(0)).await?,
            None => return self.plan_start(rules, &guard.target(0)).await,
        };
        plan.notes = vec![Note::Resumes.into()];
        Ok(plan)
    }

    /// Takes a plan from [`plan_run`](Self::plan_run) through the guard's steps, and promotes it.
    ///
    /// The rollout is aborted if the guard sees harm, or when `cancel` completes.
    pub async fn run(
        &self,
        plan: &Plan,
        guard: &Guard,
        message: &str,
        cancel: impl Future<Output = ()>,
        mut report: impl FnMut(Progress),
    ) -> Result<Receipt, ControlError> {
        // A first step that fails has begun nothing, or someone else's rollout.
        let first = self.apply(plan, message).await?;
        let (Some(id), Some(_)) = (&plan.rollout_id, &first.members) else { return Ok(first) };
        let run = Run { control: self, kind: plan.kind, id, guard, message };
        let outcome = tokio::select! {
            outcome = run.all_steps(plan, first, &mut report) => outcome,
            () = cancel => Err(Failure::Cancelled),
        };
        let failure = match outcome {
            Ok(promotion) => return self.apply(&promotion, message).await,
            Err(failure) => failure,
        };
        let why = failure.to_string();
        match run.patiently(|| self.abort_rollout(plan.kind, Some(id), &why)).await {
            Ok(_) => Err(ControlError::Aborted(failure)),
            // Nobody asked this run to abort, so to say that the abort came too late would mislead.
            Err(ControlError::TooLate(_)) if matches!(failure, Failure::TakenOver) => {
                Err(ControlError::PromotedElsewhere)
            }
            Err(error @ ControlError::TooLate(_)) => Err(error),
            Err(error) => Err(ControlError::NotAborted { failure, source: error.into() }),
        }
    }
}

struct Run<'a> {
    control: &'a Control,
    kind: Kind,
    id: &'a str,
    guard: &'a Guard,
    message: &'a str,
}

impl Run<'_> {
    /// Gives the plan that promotes the rollout, once it has passed every step.
    async fn all_steps(
        &self,
        first: &Plan,
        mut receipt: Receipt,
        report: &mut impl FnMut(Progress),
    ) -> Result<Plan, Failure> {
        let (control, steps) = (self.control, self.guard.steps.len());
        let mut adds = first.affected.clone();
        for step in 1..=steps.max(1) {
            // A step that the next adds nobody to is watched as part of that one. That is also
            // how a resumed rollout finds its place.
            if step == steps.max(1) || !self.plan_step(step).await?.affected.is_empty() {
                report(Progress::Step { step, adds: std::mem::take(&mut adds) });
                let acks = control.wait_for(&receipt, self.guard.patience).await?;
                report(Progress::Acknowledged { acks: acks.clone() });
                if acks.any_refused() || acks.count(&Ack::Waiting) > 0 {
                    return Err(Failure::NotApplied { acks });
                }
                let health = self.bake(&receipt, report).await?;
                report(Progress::Passed { health });
            }
            if step < steps {
                let plan = self.plan_step(step).await?;
                receipt = control.apply(&plan, self.message).await?;
                adds.extend(plan.affected);
            }
        }
        self.own(self.patiently(|| control.plan_promote(self.kind)).await?)
    }

    async fn plan_step(&self, index: usize) -> Result<Plan, Failure> {
        let target = self.guard.target(index);
        self.own(self.patiently(|| self.control.plan_widen(self.kind, &target)).await?)
    }

    fn own(&self, plan: Plan) -> Result<Plan, Failure> {
        if plan.rollout_id.as_deref() == Some(self.id) { Ok(plan) } else { Err(Failure::TakenOver) }
    }

    async fn bake(
        &self,
        receipt: &Receipt,
        report: &mut impl FnMut(Progress),
    ) -> Result<Health, Failure> {
        let control = self.control;
        let (began, mut absent_since) = (Instant::now(), None);
        loop {
            let (view, fleet) = self.patiently(|| control.view_and_fleet(self.kind)).await?;
            let rollout =
                view.open().filter(|open| open.id == self.id).ok_or(Failure::TakenOver)?;
            view.require_base_of(rollout)?;

            let watched = began.elapsed();
            let left = self.guard.bake.saturating_sub(watched);
            let (acks, health) = (receipt.acks(&fleet), Health::of(self.kind, rollout, &fleet));
            if acks.any_refused() {
                return Err(Failure::NotApplied { acks });
            }
            if acks.count(&Ack::Gone) * 2 <= acks.0.len() {
                absent_since = None;
                self.guard.judge(health, watched)?;
                if left.is_zero() {
                    return Ok(health);
                }
            } else if left.is_zero()
                || absent_since.get_or_insert_with(Instant::now).elapsed() > ABSENCE
            {
                return Err(Failure::Vanished { acks });
            }
            report(Progress::Baking { seconds_left: left.as_secs_f64().ceil() as u64, health });
            sleep(POLL.min(left)).await;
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
                    sleep(POLL).await;
                }
                outcome => return outcome,
            }
        }
    }
}
