//! A reload keeps state.

use std::{collections::VecDeque, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};
use rulecast_base::Property;
use rulecast_engine::{Arg, Call, Engine};
use rulecast_rules::rule::{FlowRule, Kind};

use crate::Bench;

/// Rules with state, and a rule that changes with `N` but decides nothing about them.
const DOCUMENTS: [(Kind, &[&str], &str); 5] = [
    (
        Kind::Flow,
        &[
            "{resource: a, count: 12}",
            "{resource: a, count: 3, grade: 0}",
            "{resource: a, count: 30, controlBehavior: 1, warmUpPeriodSec: 2}",
            "{resource: b, count: 10, controlBehavior: 2, maxQueueingTimeMs: 300}",
            "{resource: b, count: 20, controlBehavior: 3, limitApp: other}",
            "{resource: b, count: 6, strategy: 1, refResource: a}",
            "{resource: '[ab]', regex: true, count: 4, limitApp: x}",
        ],
        "{resource: a, count: 1N000}, {resource: 'z.N', regex: true, count: N}",
    ),
    (
        Kind::Degrade,
        &[
            "{resource: a, grade: 1, count: 0.4, timeWindow: 1, minRequestAmount: 3}",
            "{resource: b, grade: 0, count: 60, timeWindow: 1, slowRatioThreshold: 0.5}",
            "{resource: '.', regex: true, grade: 2, count: 4, timeWindow: 2}",
        ],
        "{resource: 'z.N', regex: true, grade: 2, count: N, timeWindow: 1}",
    ),
    (
        Kind::ParamFlow,
        &[
            "{resource: a, paramIdx: 0, count: 3, burstCount: 1}",
            "{resource: a, paramIdx: 0, count: 1, grade: 0}",
            "{resource: b, paramIdx: -1, count: 5, controlBehavior: 2, maxQueueingTimeMs: 250}",
        ],
        "{resource: a, paramIdx: 0, count: 1N000, durationInSec: 7}",
    ),
    (Kind::System, &["{qps: 25}", "{maxThread: 5}", "{avgRt: 70}"], "{qps: 1N000}"),
    (
        Kind::Authority,
        &["{resource: b, limitApp: y, strategy: 1}"],
        "{resource: b, limitApp: zN, strategy: 1}",
    ),
];

/// The decisions on seeded traffic, under the rules that the bits of `chosen` pick.
fn decisions(chosen: u32, seed: u64, with_reloads: bool) -> Vec<Result<Duration, Option<Kind>>> {
    let bench = Bench::of(Engine::builder());
    let load = |index: usize, version: usize| {
        let (kind, rules, unrelated) = DOCUMENTS[index];
        let picked =
            rules.iter().enumerate().filter(|(bit, _)| chosen >> (index * 6 + bit) & 1 == 1);
        let mut rules: Vec<_> = picked.map(|(_, rule)| rule.to_string()).collect();
        rules.insert(version % 2 * rules.len(), unrelated.replace('N', &version.to_string()));
        bench.load(kind, &format!("[{}]", rules.join(",")));
    };
    (0..DOCUMENTS.len()).for_each(|index| load(index, 0));
    let (mut random, mut running) = (fastrand::Rng::with_seed(seed), VecDeque::new());
    let decide = |turn| {
        bench.sleep(random.u64(..50));
        if with_reloads && turn % 3 == 0 {
            load(turn % 5, turn);
        }
        let args = [Arg::from(random.u8(..3))];
        let call =
            Call::new(["a", "b"][random.usize(..2)]).origin(["", "x", "y"][random.usize(..3)]);
        let decision = bench.engine.entry(call.args(&args).inbound()).map(|mut entry| {
            if random.u8(..4) == 0 {
                entry.set_error();
            }
            let waited = entry.waited();
            running.push_back(entry);
            waited
        });
        running.drain(..random.usize(..=running.len()));
        decision.map_err(|blocked| blocked.kind())
    };
    (0..300).map(decide).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn unrelated_changes_alter_no_decision(chosen: u32, seed: u64) {
        prop_assert_eq!(decisions(chosen, seed, true), decisions(chosen, seed, false));
    }
}

#[test]
fn a_changed_threshold_keeps_the_counts() {
    for (kind, rule) in [(Kind::Flow, "resource: r"), (Kind::ParamFlow, "resource: r, paramIdx: 0")]
    {
        let args = [Arg::from(1)];
        let call = Call::new("r").args(&args);
        let bench = Bench::new(kind, &format!("[{{{rule}, count: 10}}]"));
        assert_eq!(bench.passes(call, 99), 10);
        bench.load(kind, &format!("[{{{rule}, count: 15}}]"));
        assert_eq!(bench.passes(call, 99), 5);
        bench.load(kind, &format!("[{{{rule}, count: 12}}]"));
        assert_eq!(bench.passes(call, 99), 0);
    }
}

#[test]
fn a_warm_resource_stays_warm() {
    let document = |own, other| {
        format!(
            "[{{resource: r, count: {own}, controlBehavior: 1}}, {{resource: s, count: {other}}}]"
        )
    };
    let bench = Bench::new(Kind::Flow, &document(300, 1));
    let seconds: Vec<_> = (0..15).map(|_| bench.busy_second("r")).collect();
    assert_eq!((seconds[0], seconds[14]), (100, 300));
    bench.load(Kind::Flow, &document(300, 2));
    assert_eq!(bench.busy_second("r"), 300);
    bench.load(Kind::Flow, &document(400, 2));
    assert_eq!(bench.busy_second("r"), 400);
}

#[test]
fn a_new_concurrency_limit_counts_the_calls_already_in_flight() {
    let bench = Bench::new(Kind::Flow, "[]");
    let mut running: Vec<_> = (0..3).map(|_| bench.engine.entry("r").unwrap()).collect();
    bench.load(Kind::Flow, "[{resource: r, count: 3, grade: 0}]");
    assert_eq!(bench.passes("r", 1), 0);
    running.pop();
    assert_eq!(bench.passes("r", 5), 5);
}

#[test]
fn a_manager_follows_one_property_at_a_time() {
    let engine = Engine::new();
    let rules = |count| vec![FlowRule::qps("r", count).build().unwrap()];
    engine.flow().load_rules(rules(1.0));
    let (first, second) = (Property::new(), Property::new());
    engine.flow().register2property(first.clone());
    assert_eq!(*engine.flow().rules(), rules(1.0), "an empty source wipes nothing");
    first.update_value(rules(2.0)).unwrap();
    assert_eq!(*engine.flow().rules(), rules(2.0));
    second.update_value(rules(3.0)).unwrap();
    engine.flow().register2property(second);
    first.update_value(rules(4.0)).unwrap();
    assert_eq!(*engine.flow().rules(), rules(3.0));
}
