//! Where Java Sentinel has a defect, and recorded decisions therefore cannot be the judge.

use std::sync::{Arc, Mutex};

use rulecast_engine::{Arg, Call, Engine, Load};
use rulecast_rules::rule::Kind;

use crate::Bench;

#[test]
fn a_queue_below_half_a_call_a_second_works() {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 0.25, controlBehavior: 2}");
    assert_eq!((0..8).map(|_| bench.busy_second("r")).sum::<usize>(), 3);
}

#[test]
fn a_warm_up_below_three_lets_calls_in() {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 2, controlBehavior: 1}");
    let seconds: Vec<_> = (0..20).map(|_| bench.busy_second("r")).collect();
    assert_eq!((seconds[0], seconds[19]), (1, 2));
}

#[test]
fn idling_cools_a_store_that_stands_at_the_warning_line() {
    // 30 tokens at most and 15 at the line; the three seconds take exactly 15.
    let rule = "{resource: r, count: 15, controlBehavior: 1, warmUpPeriodSec: 2}";
    let bench = Bench::new(Kind::Flow, rule);
    for _ in 0..3 {
        assert_eq!(bench.passes("r", 5), 5);
        bench.sleep(1000);
    }
    assert_eq!(bench.passes("r", 1), 1);
    bench.sleep(60_000);
    assert_eq!(bench.passes("r", 99), 5);
}

#[test]
fn warming_queues_limit_at_any_rate() {
    let passes = |count: f64, period: u32| {
        let rule = format!(
            "{{resource: r, count: {count}, controlBehavior: 3, warmUpPeriodSec: {period}}}"
        );
        Bench::new(Kind::Flow, &rule).passes("r", 20_000)
    };
    assert_eq!(passes(0.0, 10), 0);
    assert_eq!(passes(1.0, 1), 1);
    // A cold 10,000 a second, for the 500 ms that calls may wait.
    assert_eq!(passes(30_000.0, 10), 5001);
}

#[test]
fn queues_are_even_above_a_thousand_a_second() {
    for (kind, rule) in [(Kind::Flow, ""), (Kind::ParamFlow, "paramIdx: 0,")] {
        let rule = format!(
            "{{resource: r, {rule} count: 8000, controlBehavior: 2, maxQueueingTimeMs: 100}}"
        );
        let passed = Bench::new(kind, &rule).passes(Call::new("r").args(&[1.into()]), 5000);
        assert!((800..=801).contains(&passed), "{passed}");
    }
}

#[test]
fn a_pattern_s_other_leaves_out_the_origins_named_on_the_resource() {
    let rules = "[{resource: r, count: 9, limitApp: vip}, {resource: '.', regex: true, count: 1, limitApp: other}]";
    let bench = Bench::new(Kind::Flow, rules);
    assert_eq!(bench.passes(Call::new("r").origin("vip"), 99), 9);
    assert_eq!(bench.passes(Call::new("r").origin("guest"), 99), 1);
}

#[test]
fn an_engine_without_a_fleet_has_the_whole_of_a_cluster_rule() {
    let config = "clusterMode: true, clusterConfig: {flowId: 1, fallbackToLocalWhenFail: false}";
    let bench = Bench::new(Kind::Flow, &format!("{{resource: r, count: 4, {config}}}"));
    assert_eq!(bench.passes("r", 99), 4);
}

#[test]
fn a_negative_index_counts_from_the_end_of_each_call() {
    let bench = Bench::new(Kind::ParamFlow, "{resource: r, paramIdx: -1, count: 1}");
    assert_eq!(bench.passes(Call::new("r").args(&["hot".into()]), 1), 1);
    assert_eq!(bench.passes(Call::new("r").args(&["cold".into(), "hot".into()]), 1), 0);
}

#[test]
fn an_item_matches_by_value() {
    let items = "[{object: '7', classType: long, count: 3}]";
    let bench = Bench::new(
        Kind::ParamFlow,
        &format!("{{resource: r, paramIdx: 0, count: 1, paramFlowItemList: {items}}}"),
    );
    let passes = |arg: Arg<'_>| bench.passes(Call::new("r").args(&[arg]), 1);
    assert_eq!([7_u8.into(), "7".into(), 7.0.into(), 7_i64.into()].map(passes), [1, 1, 1, 0]);
    assert_eq!(["07".into(), "07".into()].map(passes), [1, 0]);
}

#[test]
fn an_edit_keeps_the_values_in_flight() {
    let rule = |count| format!("{{resource: r, paramIdx: 0, grade: 0, count: {count}}}");
    let (bench, args) = (Bench::new(Kind::ParamFlow, &rule(1)), [Arg::from(1)]);
    let call = Call::new("r").args(&args);
    let _first = bench.engine.entry(call).unwrap();
    bench.load(Kind::ParamFlow, &rule(2));
    let _second = bench.engine.entry(call).unwrap();
    assert_eq!(bench.passes(call, 1), 0);
}

#[test]
fn system_limits_are_exact_and_a_trailing_empty_rule_turns_none_off() {
    let bench = Bench::new(Kind::System, "[{maxThread: 2}, {qps: -1}]");
    let running: Vec<_> =
        (0..5).flat_map(|_| bench.engine.entry(Call::new("r").inbound())).collect();
    assert_eq!(running.len(), 2);
    assert_eq!(bench.passes("outbound", 1), 1);
}

#[test]
fn load_blocks_only_beyond_capacity_and_cpu_blocks_all() {
    let load = Arc::new(Mutex::new(Load { average: Some(9.0), cpu: Some(0.1) }));
    let reading = load.clone();
    let bench = Bench::of(Engine::builder().load_probe(move || *reading.lock().unwrap()));
    bench.load(Kind::System, "{highestSystemLoad: 4, highestCpuUsage: 0.8}");
    let call = Call::new("r").inbound();
    let enter = |calls| (0..calls).flat_map(|_| bench.engine.entry(call)).collect::<Vec<_>>();
    // Ten calls of 200 ms in half a second: 20 a second, and so room for 4 in flight.
    let first = enter(10);
    bench.sleep(200);
    drop(first);
    assert_eq!(enter(99).len(), 5);
    *load.lock().unwrap() = Load { average: Some(1.0), cpu: Some(0.1) };
    assert_eq!(enter(99).len(), 99);
    load.lock().unwrap().cpu = Some(0.9);
    assert_eq!(enter(99).len(), 0);
}

#[test]
fn every_authority_rule_holds_and_no_origin_is_on_no_list() {
    let rules = "[{resource: r, limitApp: 'a, b,c'}, {resource: r, limitApp: c, strategy: 1}]";
    let bench = Bench::new(Kind::Authority, rules);
    let passes = |origin| bench.passes(Call::new("r").origin(origin), 1);
    assert_eq!(["a", "b", "c", "d", ""].map(passes), [1, 1, 0, 0, 0]);
}

/// A flow and a hot-parameter queue of 100 a second, in which a call may wait 505 ms.
fn queues() -> [Bench; 2] {
    let queue = "resource: r, count: 100, controlBehavior: 2, maxQueueingTimeMs: 505";
    [(Kind::Flow, ""), (Kind::ParamFlow, "paramIdx: 0,")]
        .map(|(kind, rule)| Bench::new(kind, &format!("{{{rule} {queue}}}")))
}

fn batch_passes(bench: &Bench, count: u32) -> bool {
    bench.engine.try_entry(Call::new("r").args(&["t1".into()]).count(count)).is_ok()
}

#[test]
fn a_first_batch_in_a_queue_is_charged_to_the_calls_after_it() {
    for bench in queues() {
        assert!(batch_passes(&bench, 150));
        let after = [100, 400, 10].map(|pause| (bench.sleep(pause), batch_passes(&bench, 1)).1);
        assert_eq!(after, [false, false, true]);
    }
}

#[test]
fn a_first_batch_that_would_stall_a_queue_is_refused_and_delays_no_one() {
    for count in [151, 1_000_000, u32::MAX] {
        for bench in queues() {
            assert_eq!([count, count, 100].map(|n| batch_passes(&bench, n)), [false, false, true]);
        }
    }
}

#[test]
fn a_refused_first_batch_passes_once_the_queue_has_idled_for_its_excess() {
    for bench in queues() {
        let tries = [0, 3990, 10].map(|pause| (bench.sleep(pause), batch_passes(&bench, 500)).1);
        assert_eq!(tries, [false, false, true]);
    }
}
