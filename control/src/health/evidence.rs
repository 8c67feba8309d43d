//! The instances' reports on a step of a rollout, added up for each changed rule and resource.

use std::{collections::BTreeMap, sync::Arc};

use rulecast_base::Tally;
use rulecast_core::{
    fleet::{AgentRole, Channel},
    rollout::{Report, Rollout, Row},
};

/// Some instances' calls of one rule or resource.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    pub tally: Tally,
    /// The calls that passed where nobody sees them end. The tally does not have them.
    pub unended: u64,
    /// For how long they were counted, summed over the instances.
    pub seconds: f64,
}

impl Sample {
    fn add(&mut self, tally: &Tally, ms: u64, agent: Option<AgentRole>) {
        if tally.calls() == 0 {
            return;
        }
        self.seconds += ms as f64 / 1000.0;
        if agent == Some(AgentRole::Checks) {
            self.unended = self.unended.saturating_add(tally.finished());
            self.tally += &Tally { errors: 0, latencies: Vec::new(), ..*tally };
        } else {
            self.tally += tally;
        }
    }

    pub fn calls(&self) -> u64 {
        self.tally.calls().saturating_add(self.unended)
    }
}

/// The calls of some instances in this step, and their earlier ones on the stable rules.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub now: Sample,
    pub before: Sample,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Sides {
    pub canaries: Group,
    pub stable: Group,
    /// In a shadow, the calls that Java services have had. They cannot try those on the candidate.
    pub unshadowed: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub rules: BTreeMap<Arc<str>, Sides>,
    pub resources: BTreeMap<Arc<str>, Sides>,
    /// How many canaries have reported.
    pub canaries: usize,
}

/// Whether a report is a canary's, on the rollout's latest step.
pub(crate) fn is_of_canary(report: &Report, rollout: &Rollout) -> bool {
    (report.step, report.channel) == (rollout.step, rollout.channel())
}

impl Evidence {
    pub fn of(rollout: &Rollout, reports: &[Report]) -> Self {
        let mut evidence = Self::default();
        for report in reports.iter().filter(|report| report.step == rollout.step) {
            let is_canary = is_of_canary(report, rollout);
            if !is_canary && report.channel != Channel::Stable {
                continue;
            }
            evidence.canaries += usize::from(is_canary);
            let both = [
                (&mut evidence.rules, &report.rules),
                (&mut evidence.resources, &report.resources),
            ];
            for (all, rows) in both {
                for Row(name, now, before) in rows {
                    let sides = all.entry(name.clone()).or_default();
                    if is_canary && rollout.shadow && report.agent == Some(AgentRole::Java) {
                        sides.unshadowed = sides.unshadowed.saturating_add(now.calls());
                        continue;
                    }
                    let group = if is_canary { &mut sides.canaries } else { &mut sides.stable };
                    group.now.add(now, report.ms, report.agent);
                    group.before.add(before, report.before_ms, report.agent);
                }
            }
        }
        evidence
    }
}

/// The most that has been seen of the stable rules. A deploy at the last step replaces every
/// instance that ever ran them.
#[derive(Default)]
pub(crate) struct Memory([BTreeMap<Arc<str>, Sample>; 2]);

impl Memory {
    /// Learns from `evidence`, and gives it what it lacks.
    pub fn complete(&mut self, evidence: &mut Evidence, enough: u64) {
        for (known, all) in self.0.iter_mut().zip([&mut evidence.rules, &mut evidence.resources]) {
            for (name, Sides { canaries, stable, .. }) in all {
                let known = known.entry(name.clone()).or_default();
                let best =
                    std::cmp::max_by_key(&canaries.before, &stable.before, |sample| sample.calls());
                if best.calls() > known.calls() {
                    known.clone_from(best);
                } else if canaries.before.calls() < enough {
                    canaries.before.clone_from(known);
                }
            }
        }
    }
}
