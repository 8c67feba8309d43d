//! Watching one step, until it is shown to be healthy or is not.

use std::time::Duration;

use rulecast_core::rollout::{Report, Rollout, State};
use tokio::time::{Instant, sleep};

use super::{
    Failure, Progress,
    answers::Awaited,
    run::{POLL, Run},
    stopwatch::Stopwatch,
};
use crate::{
    ControlError, Health, Receipt, Share,
    document::View,
    fleet::Fleet,
    health::{Evidence, FEW_CALLS, is_of_canary},
    rollout::subjects_of,
};

/// What the guard knows of the step that it is watching.
struct Watch {
    stopwatch: Stopwatch,
    awaited: Awaited,
    is_acknowledged: bool,
    /// Whether the last look failed.
    is_blind: bool,
    health: Health,
}

impl Watch {
    /// Why a step that has run out of time has not passed.
    fn failure(self, bake: Duration) -> Failure {
        let (watched, findings) =
            (self.stopwatch.watched(), Vec::from_iter(self.health.concerns().cloned()));
        if watched >= bake && !findings.is_empty() && !self.is_blind {
            Failure::Unproven { findings }
        } else {
            Failure::Unwatched {
                seconds: watched.as_secs(),
                needed: bake.as_secs_f64().ceil() as u64,
            }
        }
    }
}

impl Run<'_> {
    /// Gives the rollout's current step and its figures, once they are healthy and it has had its time.
    pub(super) async fn watch(
        &mut self,
        share: Option<Share>,
        report: &mut impl FnMut(Progress),
    ) -> Result<(u64, Health), Failure> {
        let (guard, began) = (self.guard, Instant::now());
        let (awaited, health) = Default::default();
        let mut watch = Watch {
            stopwatch: Stopwatch::new(0),
            awaited,
            is_acknowledged: false,
            is_blind: false,
            health,
        };
        self.roll_call.begin_step();
        loop {
            let time_to_answer =
                if watch.is_acknowledged { Duration::ZERO } else { guard.patience };
            if began.elapsed() > guard.longest_step().saturating_add(time_to_answer) {
                return Err(watch.failure(guard.bake));
            }
            sleep(if began.elapsed() < POLL { POLL / 4 } else { POLL }).await;
            match self.look().await {
                Ok(sight) if self.passes(&mut watch, share, &sight, report).await? => {
                    return Ok((watch.stopwatch.step, watch.health));
                }
                Ok(_) => watch.is_blind = false,
                Err(error)
                    if error.is_transient() || matches!(error, ControlError::NoRollout(_)) =>
                {
                    if !std::mem::replace(&mut watch.is_blind, true) {
                        report(Progress::Blind { reason: error.to_string() });
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Takes in one look at the fleet, and tells whether the step has passed.
    async fn passes(
        &mut self,
        watch: &mut Watch,
        share: Option<Share>,
        (view, fleet, reports): &(View, Fleet, Vec<Report>),
        report: &mut impl FnMut(Progress),
    ) -> Result<bool, Failure> {
        let open = view.open().filter(|open| open.id == self.id && open.state == State::Active);
        let rollout = open.ok_or(Failure::TakenOver)?;
        view.require_base_of(rollout)?;
        self.heartbeat.beat();
        self.is_at_last_step |=
            !rollout.shadow && rollout.census.is_some_and(|census| census.stable == 0);

        let canaries: Vec<_> = reports.iter().filter(|one| is_of_canary(one, rollout)).collect();
        if watch.stopwatch.step != rollout.step {
            watch.stopwatch = Stopwatch::new(rollout.step);
        }
        if !watch.stopwatch.advance(&canaries, watch.is_blind) {
            self.roll_call.resume();
        }
        watch.health = self.judge(view, rollout, reports);
        if let Some(finding) = watch.health.harm() {
            return Err(Failure::Harm { finding: finding.clone().into() });
        }

        let selected = fleet.ids(|instance| rollout.selects(instance));
        if !rollout.shadow {
            self.roll_call
                .call(&selected, reports)
                .map_err(|instances| Failure::Crashed { instances })?;
        }
        let is_whole = !self.roll_call.misses_anyone();
        let is_short = selected.len() as u64 * 2 <= rollout.census.unwrap_or_default().canaries;
        // A step by hand takes the guard's name off the rollout.
        if rollout.guard.is_none() || is_short && is_whole && self.has_spare(share, rollout, fleet)
        {
            self.retake(share, rollout, report).await?;
            return Ok(false);
        }

        let acks = Receipt::candidate(self.kind, rollout, rollout.sequence, selected).acks(fleet);
        let all_answered =
            watch.awaited.check(&acks, &canaries, watch.stopwatch.looking, self.guard.patience)?;
        if all_answered && !std::mem::replace(&mut watch.is_acknowledged, true) {
            report(Progress::Acknowledged { acks });
        }
        let left = self.guard.bake.saturating_sub(watch.stopwatch.watched());
        let passes = all_answered
            && is_whole
            && left.is_zero()
            && watch.health.concerns().next().is_none()
            && (rollout.shadow || watch.stopwatch.all_are_alive(&canaries));
        if !passes {
            report(Progress::Baking {
                seconds_left: left.as_secs_f64().ceil() as u64,
                health: watch.health.clone(),
            });
        }
        Ok(passes)
    }

    /// Takes the current step again, on the fleet as it is now.
    async fn retake(
        &mut self,
        share: Option<Share>,
        rollout: &Rollout,
        report: &mut impl FnMut(Progress),
    ) -> Result<(), Failure> {
        // Another run of this command may have ended the shadow.
        let adds = self.take(share.or((!rollout.shadow).then_some(Share::Count(1))), true).await?;
        if !rollout.shadow {
            self.roll_call.expect(&adds);
        }
        if !adds.is_empty() {
            report(Progress::Replaced { adds });
        }
        Ok(())
    }

    async fn look(&self) -> Result<(View, Fleet, Vec<Report>), ControlError> {
        let (control, key) = (self.control, self.control.layout.key(self.kind));
        let reports = async { Ok(control.reports(key, self.id).await?) };
        let ((view, fleet), reports) =
            tokio::try_join!(control.view_and_fleet(self.kind), reports)?;
        // No command deletes a rollout, so one that is missing means a center that is not itself.
        view.required()?;
        Ok((view, fleet, reports))
    }

    fn judge(&mut self, view: &View, rollout: &Rollout, reports: &[Report]) -> Health {
        let subjects =
            self.subjects.get_or_insert_with(|| subjects_of(self.kind, view.rules(), rollout));
        let mut evidence = Evidence::of(rollout, reports);
        self.memory.complete(&mut evidence, FEW_CALLS);
        Health::of(&evidence, subjects, rollout, &self.guard.limits)
    }

    /// Whether the step's share would now take a live instance that is not in.
    fn has_spare(&self, share: Option<Share>, rollout: &Rollout, fleet: &Fleet) -> bool {
        let live: Vec<_> = fleet.instances.iter().map(|instance| &instance.identity).collect();
        let wider = self.guard.step(share).0.widen(rollout, &live);
        live.iter().any(|one| wider.matches(&rollout.id, one) && !rollout.selects(one))
    }
}
