//! Floods of names, origins and arguments leave memory bounded and every rule in force.

use std::fmt::Write;

use rulecast_engine::Call;
use rulecast_rules::rule::Kind;

use crate::Bench;

/// The most that one thread's heap grows while `work` runs on it, in MiB.
fn peak_mib(work: impl FnOnce()) -> u64 {
    allocation_counter::measure(work).bytes_max >> 20
}

fn for_each_name(prefix: &str, names: usize, mut visit: impl FnMut(&str)) {
    let mut name = String::new();
    for number in 0..names {
        name.clear();
        write!(name, "{prefix}{number}").unwrap();
        visit(&name);
    }
}

#[test]
fn the_request_path_allocates_nothing() {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 500}");
    bench.load(Kind::Degrade, "{resource: r, grade: 2, count: 9, timeWindow: 1}");
    bench.load(Kind::ParamFlow, "{resource: r, paramIdx: 0, count: 900}");
    let args = ["user".into()];
    let call = Call::new("r").origin("app").args(&args).inbound();
    bench.passes(call, 1);
    let heap = allocation_counter::measure(|| assert_eq!(bench.passes(call, 1000), 499));
    assert_eq!(heap.count_total, 0);
}

#[test]
fn ten_million_arguments_do_not_evict_a_hot_one() {
    let bench = Bench::new(Kind::ParamFlow, "{resource: r, paramIdx: 0, count: 5}");
    let passes = |value: i64| bench.passes(Call::new("r").args(&[value.into()]), 1);
    let mut hot = 0;
    let peak = peak_mib(|| {
        for value in 0..10_000_000 {
            assert_eq!(passes(value), 1);
            hot += if value % 10_000 == 0 { passes(-1) } else { 0 };
        }
    });
    assert_eq!(hot, 5);
    assert!(peak < 40, "{peak} MiB");
}

#[test]
fn a_million_names_turn_no_rule_off() {
    let document = "[{resource: named, count: 2}, {resource: 'api/.*', regex: true, count: 3}]";
    let bench = Bench::new(Kind::Flow, document);
    let peak =
        peak_mib(|| for_each_name("junk/", 1_000_000, |name| assert_eq!(bench.passes(name, 1), 1)));
    assert!(peak < 40, "{peak} MiB");
    assert_eq!((bench.passes("named", 9), bench.passes("api/late", 9)), (2, 3));

    // Once the room for covered names is gone too, the newcomers share one limit.
    for_each_name("api/", 20_000, |name| _ = bench.passes(name, 1));
    assert_eq!(bench.passes("api/latest", 9), 0);
    // What has gone idle makes room again.
    bench.sleep(120_000);
    assert_eq!((bench.passes("api/new", 9), bench.passes("api/newer", 9)), (3, 3));
    assert!(bench.engine.stats_where(|_| true).len() < 10);
}

#[test]
fn a_million_origins_turn_no_rule_off() {
    let document =
        "[{resource: r, count: 2, limitApp: vip}, {resource: r, count: 1, limitApp: other}]";
    let bench = Bench::new(Kind::Flow, document);
    let mut passed = 0;
    let peak = peak_mib(|| {
        for_each_name("caller-", 1_000_000, |name| {
            passed += bench.passes(Call::new("r").origin(name), 1)
        });
    });
    assert!(peak < 60, "{peak} MiB");
    assert_eq!(passed, 20_001);
    assert_eq!(bench.passes(Call::new("r").origin("vip"), 9), 2);
}
