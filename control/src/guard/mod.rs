//! A rollout that advances by itself, under a guard that promotes it only once it has seen that it
//! does no harm.

mod answers;
mod heartbeat;
mod outcome;
mod roll_call;
mod run;
mod steps;
mod stopwatch;
mod watch;

use std::time::Duration;

use rulecast_core::rollout::{Limits, State};
use rulecast_core::store::{Ability, StoreError};
use rulecast_rules::{
    rule::{Kind, Rules},
    subject::{Subject, subjects},
};

use self::{heartbeat::Heartbeat, run::Run};
pub use self::{
    outcome::{Failure, Progress},
    steps::{InvalidSteps, Steps},
};
use crate::{
    Control, ControlError, Note, Plan, Receipt, Share, Target, plan::rules_of, rollout::Terms,
};

/// Unless it is set, a step waits for evidence for so many bakes more, and at least this long.
const USUAL_WAIT: (u32, Duration) = (4, Duration::from_secs(30));
/// How many of the changed rules' names an error lists.
const NAMES_SHOWN: usize = 10;

/// The steps of a guarded rollout, and what it takes for harm.
#[derive(Clone, Debug)]
pub struct Guard {
    /// Whether every instance first only counts what the candidate would block. That is also done
    /// when the first step leaves no instance on the stable rules, or divides a fleet-wide total,
    /// to have a baseline.
    pub shadow: bool,
    /// The shares to go through before promoting.
    pub steps: Vec<Share>,
    /// The instances that the shares are taken of. Its own share is not used.
    pub among: Target,
    /// How long each step is watched.
    pub bake: Duration,
    /// How much longer a step may take to give enough evidence; four bakes, and at least 30 s,
    /// unless set.
    pub max_wait: Option<Duration>,
    /// By how much the canaries may do worse than the stable rules.
    pub limits: Limits,
    /// How long to wait for an acknowledgement, or for a center to take a write.
    pub patience: Duration,
}

impl Default for Guard {
    fn default() -> Self {
        Self {
            shadow: true,
            steps: vec![Share::Count(1), Share::Percent(25.0), Share::Percent(100.0)],
            among: Target::default(),
            bake: Duration::from_secs(120),
            max_wait: None,
            limits: Limits::default(),
            patience: Duration::from_secs(30),
        }
    }
}

impl Guard {
    /// Who takes part in a step. The shadow, which has no share, takes all who may.
    fn step(&self, share: Option<Share>) -> (Target, Terms) {
        let terms =
            Terms { shadow: share.is_none(), guard: Some(self.limits.clone()), ..Terms::default() };
        (Target { share: share.or(Some(Share::Percent(100.0))), ..self.among.clone() }, terms)
    }

    fn longest_step(&self) -> Duration {
        let usual = || self.bake.saturating_mul(USUAL_WAIT.0).max(USUAL_WAIT.1);
        self.bake.saturating_add(self.max_wait.unwrap_or_else(usual))
    }

    /// Fails if a limit names a rule that does not change.
    fn check_names(&self, stable: Option<&Rules>, candidate: &Rules) -> Result<(), ControlError> {
        let changed = subjects(stable.unwrap_or(&Rules::empty(candidate.kind())), candidate);
        let mut named = self.limits.accepted.iter().chain(self.limits.blocks_by_rule.keys());
        match named.find(|name| changed.iter().all(|subject| subject.name != **name)) {
            Some(name) => Err(ControlError::NotChanged {
                name: name.clone(),
                changed: changed
                    .into_iter()
                    .take(NAMES_SHOWN)
                    .map(|subject| subject.name)
                    .collect(),
            }),
            None => Ok(()),
        }
    }
}

impl Control {
    /// The rules of this kind's open rollout, with which [`plan_run`](Self::plan_run) resumes it.
    pub async fn candidate(&self, kind: Kind) -> Result<Rules, ControlError> {
        let view = self.view(kind).await?;
        let open = view.open().ok_or(ControlError::NoRollout(kind))?;
        rules_of(kind, &open.candidate).ok_or(ControlError::InvalidCandidate)
    }

    /// Plans the first step of a guarded rollout of `rules`. If one of the same rules is open, the
    /// plan resumes it; if they are the stable rules already, the plan is empty.
    pub async fn plan_run(&self, rules: &Rules, guard: &Guard) -> Result<Plan, ControlError> {
        if !self.store.can(Ability::Presence).await {
            return Err(StoreError::Lacks(Ability::Presence).into());
        }
        let (kind, view) = (rules.kind(), self.view(rules.kind()).await?);
        let first = guard.steps.first().copied();
        let plan_new = async |share| {
            let (target, terms) = guard.step(share);
            self.plan_new(rules, &target, terms).await
        };
        // Once a total is divided, no instance runs it as it was.
        let divides_a_total = view.rules().is_some_and(|stable| {
            !rules.fleet_wide().is_empty() && subjects(stable, rules).iter().any(Subject::is_split)
        });
        let plan = match view.offering(rules) {
            Some(open) if open.state == State::Promoting => {
                return Ok(self.plan_promote(kind).await?.noting(Note::Resumes));
            }
            Some(open) => {
                let is_on_everyone = |plan: &Plan| plan.affected.len() >= plan.live;
                let plan_next = async |share| {
                    let (target, terms) = guard.step(share);
                    self.plan_next(kind, &target, terms).await
                };
                let mut plan =
                    plan_next(first.or((!open.shadow).then_some(Share::Count(1)))).await?;
                if open.shadow && (guard.shadow || divides_a_total || is_on_everyone(&plan)) {
                    plan = plan_next(None).await?;
                }
                let is_guarded = !self.beats(kind, &open.id).await?.is_empty();
                let notes =
                    [Note::Resumes].into_iter().chain(is_guarded.then_some(Note::OtherGuard));
                Plan { notes: notes.map(Into::into).collect(), ..plan }
            }
            None if guard.shadow => plan_new(None).await?,
            None if divides_a_total => plan_new(None).await?.noting(Note::ShadowForBaseline),
            None => match plan_new(first).await? {
                plan if plan.is_empty() || plan.affected.len() < plan.live => plan,
                _ => plan_new(None).await?.noting(Note::ShadowForBaseline),
            },
        };
        if plan.is_step() {
            guard.check_names(view.rules(), rules)?;
        }
        Ok(plan)
    }

    /// Takes a plan from [`plan_run`](Self::plan_run) through the guard's steps, and promotes it.
    ///
    /// The rollout is aborted if the guard sees harm, if it cannot rule harm out, or when `cancel`
    /// completes. If this future is dropped, the canaries return to the stable rules by themselves.
    pub async fn run(
        &self,
        plan: &Plan,
        guard: &Guard,
        message: &str,
        cancel: impl Future<Output = ()>,
        mut report: impl FnMut(Progress),
    ) -> Result<Receipt, ControlError> {
        let Some(id) = plan.rollout_id.as_ref().filter(|_| plan.is_step()) else {
            return self.apply(plan, message).await;
        };
        let heartbeat = Heartbeat::start(self, plan.kind, id, guard.patience).await?;
        // A first step that fails has begun nothing, or someone else's rollout.
        let first = self.apply(plan, message).await?;
        let mut run = Run::new(self, plan.kind, id, guard, message, heartbeat);
        let outcome = tokio::select! {
            outcome = run.all_steps(plan, &first, &mut report) => outcome,
            () = cancel => Err(Failure::Cancelled),
        };
        let outcome = match outcome {
            Ok(promotion) => self.apply(&promotion, message).await,
            Err(failure) => match run.abort(failure, &mut report).await {
                // Another run of this command was a little ahead.
                ControlError::PromotedElsewhere if run.is_at_last_step => {
                    async { self.apply(&self.plan_promote(plan.kind).await?, message).await }.await
                }
                error => Err(error),
            },
        };
        run.heartbeat.stop().await;
        outcome
    }
}
