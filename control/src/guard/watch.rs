//! Watching one step, until it is shown to be healthy or is not.

use std::{collections::HashMap, time::Duration};

use rulecast_core::rollout::{Report, Rollout, State};
use tokio::time::{Instant, sleep};

use super::{
    Failure, Progress,
    run::{POLL, Run},
};
use crate::{
    Ack, Acks, ControlError, Health, Receipt, Share,
    document::View,
    fleet::Fleet,
    health::{Evidence, FEW_CALLS, is_of_canary},
    rollout::subjects_of,
};

/// A longer time between two looks at the fleet is one in which the guard saw nothing.
const LONGEST_BLINK: Duration = Duration::from_secs(5);

/// For how long a step has been watched: the guard must have been looking, and the canaries counting.
struct Stopwatch {
    step: u64,
    looked_at: Instant,
    looking: Duration,
    counting: Duration,
    /// How long each canary had counted at the last look, by process.
    counted_ms: HashMap<u32, u64>,
}

impl Stopwatch {
    fn new(step: u64) -> Self {
        let (looking, counting, counted_ms) = Default::default();
        Self { step, looked_at: Instant::now(), looking, counting, counted_ms }
    }

    fn advance(&mut self, canaries: &[&Report], was_blind: bool) {
        let since = std::mem::replace(&mut self.looked_at, Instant::now()).elapsed();
        if !was_blind && since <= LONGEST_BLINK {
            self.looking += since;
        }
        let mut added = Duration::ZERO;
        for canary in canaries {
            // What a canary counted before this guard began is evidence, but not time.
            let more = match self.counted_ms.insert(canary.process, canary.ms) {
                Some(earlier) => Duration::from_millis(canary.ms.saturating_sub(earlier)),
                None => Duration::from_millis(canary.ms),
            };
            added += more.min(self.looking);
        }
        self.counting += added / canaries.len().max(1) as u32;
    }

    fn watched(&self) -> Duration {
        self.looking.min(self.counting)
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
        let (mut stopwatch, mut is_acknowledged, mut is_blind) = (Stopwatch::new(0), false, false);
        let mut health = Health::default();
        self.roll_call.begin_step();
        while began.elapsed() <= guard.longest_step()
            || !is_acknowledged && !is_blind && stopwatch.looking <= guard.patience
        {
            sleep(POLL / if is_acknowledged || is_blind { 1 } else { 4 }).await;
            let (view, fleet, reports) = match self.look().await {
                Err(error)
                    if error.is_transient() || matches!(error, ControlError::NoRollout(_)) =>
                {
                    if !std::mem::replace(&mut is_blind, true) {
                        report(Progress::Blind { reason: error.to_string() });
                    }
                    continue;
                }
                seen => seen?,
            };
            let open = view.open().filter(|open| open.id == self.id && open.state == State::Active);
            let rollout = open.ok_or(Failure::TakenOver)?;
            view.require_base_of(rollout)?;
            self.heartbeat.beat();
            self.is_at_last_step |=
                !rollout.shadow && rollout.census.is_some_and(|census| census.stable == 0);
            if stopwatch.step != rollout.step {
                stopwatch = Stopwatch::new(rollout.step);
            }
            let canaries: Vec<_> =
                reports.iter().filter(|one| is_of_canary(one, rollout)).collect();
            stopwatch.advance(&canaries, is_blind);
            if std::mem::take(&mut is_blind) {
                self.roll_call.excuse_for(guard.patience);
            }

            health = self.judge(&view, rollout, &reports);
            if let Some(finding) = health.harm() {
                return Err(Failure::Harm { finding: finding.clone().into() });
            }
            let selected = fleet.ids(|instance| rollout.selects(instance));
            if !rollout.shadow {
                self.roll_call
                    .call(&selected, &reports)
                    .map_err(|instances| Failure::Crashed { instances })?;
            }
            let is_short = selected.len() as u64 * 2 <= rollout.census.unwrap_or_default().canaries;
            let acks =
                Receipt::candidate(self.kind, rollout, rollout.sequence, selected).acks(&fleet);
            match lacking(&acks, &canaries) {
                Some(failure)
                    if acks.any_refused()
                        || !is_acknowledged && stopwatch.looking > guard.patience =>
                {
                    return Err(failure);
                }
                None if !is_acknowledged && !acks.0.is_empty() => {
                    is_acknowledged = true;
                    report(Progress::Acknowledged { acks });
                }
                _ => {}
            }

            let is_whole = !self.roll_call.misses_anyone();
            // A step by hand takes the guard's name off the rollout.
            if rollout.guard.is_none()
                || is_short && is_whole && self.has_spare(share, rollout, &fleet)
            {
                let adds =
                    self.take(share.or((!rollout.shadow).then_some(Share::Count(1))), true).await?;
                if !rollout.shadow {
                    self.roll_call.expect(&adds);
                }
                if !adds.is_empty() {
                    report(Progress::Replaced { adds });
                }
            }
            let left = guard.bake.saturating_sub(stopwatch.watched());
            if is_acknowledged
                && is_whole
                && left.is_zero()
                && !canaries.is_empty()
                && health.concerns().next().is_none()
            {
                return Ok((rollout.step, health));
            }
            report(Progress::Baking {
                seconds_left: left.as_secs_f64().ceil() as u64,
                health: health.clone(),
            });
        }
        let findings: Vec<_> = health.concerns().cloned().collect();
        Err(match stopwatch.watched() {
            watched if watched >= guard.bake && !findings.is_empty() && !is_blind => {
                Failure::Unproven { findings }
            }
            watched => Failure::Unwatched {
                seconds: watched.as_secs(),
                needed: guard.bake.as_secs_f64().ceil() as u64,
            },
        })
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

/// What is wrong, if a selected instance has yet to put the step in force and report on it.
fn lacking(acks: &Acks, canaries: &[&Report]) -> Option<Failure> {
    if acks.any_refused() || acks.count(&Ack::Waiting) > 0 {
        return Some(Failure::NotApplied { acks: acks.clone() });
    }
    let mut silent: std::collections::BTreeSet<_> = acks.0.keys().collect();
    canaries.iter().for_each(|canary| _ = silent.remove(&canary.id));
    (!silent.is_empty())
        .then(|| Failure::Silent { instances: silent.into_iter().cloned().collect() })
}
