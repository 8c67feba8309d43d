//! Counting the calls on the resources that a rollout changes.

use std::collections::HashSet;

use rulecast_core::{fleet, sync::Trial};

use crate::{
    Channel, Counts, Engine, Stats,
    diff::diff,
    rule::{AnyRule, Kind, Rules},
};

/// The calls since one step of a rollout.
pub(crate) struct Meter {
    pub step: (Option<u64>, Channel),
    scope: Scope,
    start: Counts,
    shadow_start: Counts,
    rate_before: Option<u16>,
}

/// The calls that the changed rules cover.
struct Scope {
    kind: Kind,
    names: HashSet<String>,
    patterns: Vec<AnyRule>,
}

impl Meter {
    pub fn start(
        engine: &Engine,
        trial: &Trial<Rules>,
        step: (Option<u64>, Channel),
        previous: Option<&Self>,
    ) -> Self {
        let scope = Scope::of(trial);
        let rate_before = match previous {
            _ if step.1 != Channel::Candidate => None,
            Some(previous) if previous.step.1 == Channel::Candidate => previous.rate_before,
            _ => {
                let Counts { passed, blocked, .. } = scope.sum(engine, |stats| stats.last_minute);
                let rate = blocked.saturating_mul(10_000).checked_div(passed + blocked);
                rate.and_then(|rate| rate.try_into().ok())
            }
        };
        let (start, shadow_start) = scope.totals(engine);
        Self { step, scope, start, shadow_start: shadow_start.unwrap_or_default(), rate_before }
    }

    pub fn read(&self, engine: &Engine) -> fleet::Counts {
        let (total, shadow) = self.scope.totals(engine);
        let Counts { passed, blocked, .. } = total - self.start;
        let would_block = shadow.map(|shadow| (shadow - self.shadow_start).blocked);
        fleet::Counts { passed, blocked, would_block, rate_before: self.rate_before }
    }
}

impl Scope {
    fn of(trial: &Trial<Rules>) -> Self {
        let kind = trial.candidate.kind();
        let changes =
            diff(trial.stable.as_deref().unwrap_or(&Rules::empty(kind)), &trial.candidate);
        let rules = changes.iter().map(|change| change.rule());
        let (patterns, named): (Vec<_>, Vec<_>) = rules.partition(|rule| rule.is_pattern());
        let names = named.into_iter().map(|rule| rule.resource().to_owned()).collect();
        Self { kind, names, patterns: patterns.into_iter().cloned().collect() }
    }

    fn sum(&self, engine: &Engine, part: fn(&Stats) -> Counts) -> Counts {
        if self.kind == Kind::System {
            return part(&engine.inbound_stats());
        }
        let covered = |name: &str| {
            self.names.contains(name) || self.patterns.iter().any(|rule| rule.covers(name))
        };
        engine.stats_where(covered).iter().map(|resource| part(&resource.all)).sum()
    }

    /// The totals of the engine, and of its shadow if it has one.
    fn totals(&self, engine: &Engine) -> (Counts, Option<Counts>) {
        let total = |engine: &Engine| self.sum(engine, |stats| stats.total);
        let shadow = engine.shadow(self.kind).as_ref().map(total);
        (total(engine), shadow)
    }
}
