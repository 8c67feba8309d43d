//! What an engine counts for a rollout.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rulecast_base::Tally;
use rulecast_engine::{
    Call, Engine,
    internal::{self, Metering},
};
use rulecast_rules::{rule::Kind, subject::subjects};

use crate::{Bench, rules};

pub fn meter(bench: &Bench, kind: Kind, old: &str, new: &str) -> Metering {
    Metering::start(&bench.engine, kind, subjects(&rules(kind, old), &rules(kind, new)))
}

/// The calls and the blocks, by name.
pub fn counts(tallies: &[(Arc<str>, Tally)]) -> BTreeMap<&str, (u64, u64)> {
    tallies.iter().map(|(name, tally)| (&**name, (tally.calls(), tally.blocked))).collect()
}

#[test]
fn a_rule_s_calls_are_counted_apart_from_its_resource_s_and_from_other_resources() {
    let new =
        "[{resource: pay, count: 2, limitApp: billing}, {resource: 'get.*', regex: true, count: 9},
        {resource: search, count: 1}]";
    let bench = Bench::new(Kind::Flow, new);
    bench.passes("pay", 7);
    let metering = meter(&bench, Kind::Flow, "[]", new);
    bench.passes(Call::new("pay").origin("billing"), 5);
    for resource in ["pay", "getItem", "getCart", "search", "login"] {
        bench.passes(resource, 3);
    }
    let reading = metering.read();
    let rules = [("pay@billing", (5, 3)), ("get.*", (6, 0)), ("search", (3, 2))];
    assert_eq!(counts(&reading.rules), rules.into());
    let resources = [("pay", (8, 3)), ("getItem", (3, 0)), ("getCart", (3, 0)), ("login", (3, 0))];
    assert_eq!(counts(&reading.resources), resources.into());
    assert!(metering.read().rules.is_empty());
}

#[test]
fn errors_and_latencies_are_counted_for_a_value_too() {
    let new = "{resource: r, paramIdx: -1, count: 9, paramFlowItemList: [{object: '7', count: 1}]}";
    let bench = Bench::new(Kind::ParamFlow, new);
    let metering = meter(&bench, Kind::ParamFlow, "[]", new);
    let mut slow = bench.engine.entry(Call::new("r").args(&[7.into()])).unwrap();
    bench.passes(Call::new("r").args(&["a".into(), "7".into()]), 2);
    bench.passes(Call::new("r").args(&[8.into()]), 4);
    bench.passes("r", 10);
    bench.sleep(100);
    slow.set_error();
    drop(slow);
    let reading = metering.read();
    assert_eq!(counts(&reading.rules), [("r:-1", (7, 2)), ("r:-1=7", (3, 2))].into());
    let value = &reading.rules[1].1;
    assert_eq!((value.errors, value.latency_ms(0.5)), (1, Some(104.0)));
}

#[test]
fn an_origin_that_shares_its_counters_is_still_told_apart() {
    let bench = Bench::of(Engine::builder().max_names(2));
    let metering = meter(&bench, Kind::Flow, "[]", "{resource: r, count: 0, limitApp: billing}");
    for origin in ["a", "b", "c", "billing", "d", "e", "billing"] {
        bench.passes(Call::new("r").origin(origin), 1);
    }
    assert_eq!(counts(&metering.read().rules), [("r@billing", (2, 0))].into());
}

#[test]
fn a_shadow_would_block_what_its_candidate_blocks_in_force() {
    let (stable, candidate) = ("{resource: r, count: 100}", "{resource: r, count: 4}");
    let run = |is_shadow| {
        let bench = Bench::new(Kind::Flow, if is_shadow { stable } else { candidate });
        bench.load(Kind::Authority, "{resource: r, limitApp: bot, strategy: 1}");
        let shadow = rules(Kind::Flow, candidate);
        internal::set_shadow(&bench.engine, Kind::Flow, Some(&shadow).filter(|_| is_shadow));
        let metering = meter(&bench, Kind::Flow, stable, candidate);
        bench.passes(Call::new("r").origin("bot"), 3);
        bench.passes("r", 10);
        metering.read().rules.remove(0).1
    };
    let (shadow, canary) = (run(true), run(false));
    assert_eq!((shadow.calls(), shadow.blocked, shadow.would_block), (13, 3, 9));
    assert_eq!((canary.calls(), canary.blocked), (13, 9));
}

#[test]
fn a_million_calls_are_estimated_fairly_and_a_rare_one_among_them_exactly() {
    let new = "[{resource: r, count: 1e9}, {resource: r, count: 0, limitApp: rare}]";
    let bench = Bench::new(Kind::Flow, new);
    let metering = meter(&bench, Kind::Flow, "[]", new);
    let mut sums = [Tally::default(), Tally::default()];
    for number in 1..=1_000_000 {
        bench.clock.advance(Duration::from_micros(10));
        let origin = if number % 1000 == 0 { "rare" } else { "" };
        if let Ok(entry) = bench.engine.entry(Call::new("r").origin(origin)) {
            let _ = entry.run(|| if number % 4 == 1 { Err(()) } else { Ok(()) });
        }
        if number % 100_000 == 0 {
            sums.iter_mut().zip(metering.read().rules).for_each(|(sum, (_, tally))| *sum += &tally);
        }
    }
    let [all, rare] = sums;
    assert!(
        all.calls().abs_diff(1_000_000) < 30_000 && all.errors.abs_diff(250_000) < 15_000,
        "{all:?}"
    );
    assert_eq!((rare.calls(), rare.blocked), (1000, 1000));
}

#[test]
fn the_resources_that_it_lists_are_bounded_and_limits_outlast_it() {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 3}");
    assert_eq!(bench.passes("r", 1), 1);
    let metering = meter(&bench, Kind::Flow, "[]", "[]");
    assert_eq!(bench.passes("r", 1), 1);
    (0..1500).for_each(|number| _ = bench.passes(&number.to_string(), 1));
    let reading = metering.read();
    assert_eq!(
        (reading.resources.len(), counts(&reading.resources)["(the rest)"]),
        (1001, (501, 0))
    );
    drop(metering);
    assert_eq!(bench.passes("r", 5), 1);
}

#[test]
fn a_shadow_of_a_warm_up_rule_does_not_take_a_busy_resource_for_cold() {
    let rule = |count| format!("{{resource: r, count: {count}, controlBehavior: 1}}");
    let bench = Bench::new(Kind::Flow, &rule(2000));
    (0..30).for_each(|_| _ = bench.busy_second("r"));
    internal::set_shadow(&bench.engine, Kind::Flow, Some(&rules(Kind::Flow, &rule(1500))));
    let metering = meter(&bench, Kind::Flow, &rule(2000), &rule(1500));
    assert_eq!(bench.busy_second("r") + bench.busy_second("r"), 2000);
    assert_eq!(metering.read().rules[0].1.would_block, 0);
}

#[test]
fn what_an_open_breaker_blocks_is_told_apart_unless_the_breakers_change() {
    let breaker = "{resource: r, grade: 2, count: 1, timeWindow: 9, minRequestAmount: 1}";
    let bench = Bench::new(Kind::Degrade, breaker);
    let meters = [
        meter(&bench, Kind::Flow, "[]", "{resource: r, count: 9}"),
        meter(&bench, Kind::Degrade, "[]", breaker),
    ];
    for mut entry in (0..10).flat_map(|_| bench.engine.entry("r")) {
        entry.set_error();
    }
    let tallies = meters.map(|metering| metering.read().rules.remove(0).1);
    assert_eq!(
        tallies.map(|tally| (tally.errors, tally.blocked, tally.tripped)),
        [(2, 8, 8), (2, 8, 0)]
    );
}
