//! Calls that another process decides, such as a Java service beside an agent. The engine counts
//! them afterwards, and hands out the tokens of their fleet-wide rules.

use std::sync::Arc;

use rulecast_base::Tally;
use rulecast_rules::rule::AnyRule;

use crate::{
    blocks::BlockKey,
    call::Call,
    engine::Engine,
    fleet::{Purpose, Share},
    lookup,
    slots::{Attempt, Draft, Waiting},
    stats::Counts,
    stopwatch::Arrival,
};

/// What blocks are put down to, as their rule is not known.
const CAUSE: &str = "java";

/// Adds some calls to the statistics of a resource, or with `None` to those of all inbound calls.
/// Those that `tell_of_the_rules` in force count for rollouts too.
pub fn count_remote(
    engine: &Engine,
    resource: Option<&str>,
    counts: Counts,
    tell_of_the_rules: bool,
) {
    let (registry, services) = (&engine.inner.registry, engine.inner.registry.services());
    let (book, now) = (engine.book(), services.clock.now());
    let tally = tally_of(counts);
    book.meters.iter().filter(|_| tell_of_the_rules).for_each(|meter| meter.add(resource, &tally));
    let Some(name) = resource else { return registry.commons.inbound.add(counts, now) };

    book.mark_reached(name);
    let (route, _) = lookup::route(registry, &Call::new(name).inbound());
    route.gates[Draft::RESOURCE_GATE].node.add(counts, now);
    if let Ok(blocked @ 1..) = counts.blocked.try_into() {
        let key = BlockKey { resource: route.resource.clone(), origin: None, cause: 0 };
        let counter = services.block_table.counter(key, Arc::new(CAUSE.to_owned()), now);
        services.block_table.report(&counter, blocked, None, now);
    }
}

/// Every call is taken to have had the mean latency.
fn tally_of(counts: Counts) -> Tally {
    let mut latencies = vec![0; Tally::class_of(counts.average_rt().as_nanos() as u64)];
    latencies.push(counts.completed);
    let errors = counts.errors.min(counts.completed);
    Tally { blocked: counts.blocked, errors, latencies, ..Tally::default() }
}

/// Whether a rule's calls take tokens from the fleet, and do not merely have a lower threshold.
pub fn is_counted(engine: &Engine, rule: &AnyRule) -> bool {
    let share = engine.book().fleet.as_ref().map(|fleet| fleet.share(rule, 0, Purpose::Enforcing));
    matches!(share, Some(Share::Counted(_)))
}

/// Puts a call to one rule that [`is_counted`], and tells whether it passes. It is not counted in
/// any statistics.
pub async fn take_tokens(engine: &Engine, rule: &AnyRule, call: Call<'_>) -> bool {
    let asked = {
        let registry = &engine.inner.registry;
        let (services, waiting) = (registry.services(), Waiting::LeftToCaller);
        let mut attempt =
            Attempt::new(&call, services, waiting, Arrival::at(services.clock.roughly()));
        let (route, _) = lookup::route(registry, &call);
        // A rule that is switched off has no step.
        let step = route.steps.iter().find(|step| step.rule().as_ref() == Some(rule));
        if step.is_some_and(|step| !step.admits(&mut attempt)) {
            return false;
        }
        attempt.burden.unwrap_or_default().asked
    };
    for (_, verdict) in asked {
        if verdict.await.is_err() {
            return false;
        }
    }
    true
}
