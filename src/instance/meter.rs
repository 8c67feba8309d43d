//! Counting the calls on the resources that a rollout changes.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use rulecast_core::{fleet, sync::Trial};
use rulecast_engine::internal::{self, PatternIndex};

use crate::{
    Engine,
    diff::diff,
    engine::{Counts, ResourceStats, Stats},
    readings::Readings,
    rule::{AnyRule, Kind, Rules},
    status::Channel,
};

/// The calls since one step of a rollout.
pub(crate) struct Meter {
    pub step: (Option<u64>, Channel),
    changed: ChangedResources,
    /// The calls in the engine, and in its shadow.
    tallies: Mutex<[(Readings, Counts); 2]>,
    rate_before: Option<u16>,
}

/// The resources that a rollout's changed rules cover.
struct ChangedResources {
    kind: Kind,
    names: HashSet<String>,
    patterns: Vec<AnyRule>,
    index: PatternIndex,
}

impl Meter {
    pub fn start(
        engine: &Engine,
        trial: &Trial<Rules>,
        step: (Option<u64>, Channel),
        previous: Option<&Self>,
    ) -> Self {
        let changed = ChangedResources::of(trial);
        let rate_before = match previous {
            _ if step.1 != Channel::Candidate => None,
            Some(previous) if previous.step.1 == Channel::Candidate => previous.rate_before,
            _ => {
                let minutes = changed.read(engine, |stats| stats.last_minute);
                let Counts { passed, blocked, .. } =
                    minutes.into_iter().map(|(_, counts)| counts).sum();
                let rate = blocked.saturating_mul(10_000).checked_div(passed + blocked);
                rate.and_then(|rate| rate.try_into().ok())
            }
        };
        let meter = Self { step, changed, tallies: Mutex::default(), rate_before };
        meter.read(engine);
        meter.tallies.lock().iter_mut().for_each(|(_, sum)| *sum = Counts::default());
        meter
    }

    pub fn read(&self, engine: &Engine) -> fleet::StepCounts {
        let [own, shadow] = &mut *self.tallies.lock();
        let add_up = |(readings, sum): &mut (Readings, Counts), engine: &Engine| {
            let added = readings.advance(self.changed.read(engine, |stats| stats.total));
            *sum = *sum + added.into_values().sum();
            *sum
        };
        let Counts { passed, blocked, .. } = add_up(own, engine);
        let would_block = internal::shadow(engine, self.changed.kind)
            .map(|engine| add_up(shadow, &engine).blocked);
        fleet::StepCounts { passed, blocked, would_block, rate_before: self.rate_before }
    }
}

impl ChangedResources {
    fn of(trial: &Trial<Rules>) -> Self {
        let kind = trial.candidate.kind();
        let changes =
            diff(trial.stable.as_deref().unwrap_or(&Rules::empty(kind)), &trial.candidate);
        let rules = changes.iter().map(|change| change.rule().clone());
        let (patterns, named): (Vec<_>, Vec<_>) = rules.partition(AnyRule::is_pattern);
        let names = named.iter().map(|rule| rule.resource().to_owned()).collect();
        let index = PatternIndex::new(patterns.iter().map(AnyRule::resource));
        Self { kind, names, patterns, index }
    }

    fn read(&self, engine: &Engine, part: fn(&Stats) -> Counts) -> Vec<(Arc<str>, Counts)> {
        if self.kind == Kind::System {
            return vec![(Arc::default(), part(&engine.inbound_stats()))];
        }
        let is_changed = |name: &str| {
            self.names.contains(name)
                || self.index.candidates(name).into_iter().any(|at| self.patterns[at].covers(name))
        };
        let read = |stats: ResourceStats| (stats.resource, part(&stats.all));
        engine.stats_where(is_changed).into_iter().map(read).collect()
    }
}
