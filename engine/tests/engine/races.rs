//! Racing callers never pass a limit, and never lose a pass that it allows.

use std::{
    sync::{
        Barrier,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use rulecast_engine::{Arg, Call};
use rulecast_rules::rule::Kind;

use crate::Bench;

const THREADS: usize = 16;

/// Adds up what each thread gives, while `reload` runs over and over.
fn race(reload: impl Fn(usize) + Sync, work: impl Fn(usize) -> usize + Sync) -> usize {
    let (start, done) = (Barrier::new(THREADS), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| (0..).take_while(|_| !done.load(SeqCst)).for_each(&reload));
        let (start, work) = (&start, &work);
        let racers: Vec<_> =
            (0..THREADS).map(|index| scope.spawn(move || (start.wait(), work(index)).1)).collect();
        let results: Vec<_> = racers.into_iter().map(|racer| racer.join()).collect();
        done.store(true, SeqCst);
        results.into_iter().map(Result::unwrap).sum()
    })
}

#[test]
fn a_rate_is_exact_through_continuous_reloads() {
    for limit in [1, 100, 9_000, 50_000] {
        // The second rule changes with each reload, so the resource's routes are always out of date.
        let document =
            |n| format!("[{{resource: r, count: {limit}}}, {{resource: r, count: {}}}]", limit + n);
        let bench = Bench::new(Kind::Flow, &document(1));
        for _ in 0..2 {
            let passed =
                race(|n| bench.load(Kind::Flow, &document(n + 1)), |_| bench.passes("r", 5000));
            assert_eq!(passed, limit);
            let counts = bench.engine.stats("r").unwrap().all.last_second;
            assert_eq!((counts.passed, counts.blocked), (limit as u64, 80_000 - limit as u64));
            bench.sleep(1000);
        }
    }
}

#[test]
fn every_kind_of_rate_is_exact() {
    let args = [Arg::from("hot")];
    let call = Call::new("r").origin("app").args(&args).inbound();
    for (kind, document, expected) in [
        (Kind::Flow, "[{resource: r, count: 500, limitApp: app}]", 500),
        (Kind::Flow, "[{resource: r, count: 900, controlBehavior: 1}]", 300),
        (Kind::Flow, "[{resource: r, count: 100, controlBehavior: 2}]", 51),
        (Kind::ParamFlow, "[{resource: r, paramIdx: 0, count: 500}]", 500),
        (Kind::System, "[{qps: 500}]", 500),
    ] {
        let bench = Bench::new(kind, document);
        let passed = race(|_| bench.load(kind, document), |_| bench.passes(call, 500));
        assert_eq!(passed, expected, "{document}");
    }
}

#[test]
fn every_kind_of_concurrency_limit_holds() {
    let args = [Arg::from(7)];
    let call = Call::new("r").args(&args).inbound();
    for (kind, document) in [
        (Kind::Flow, "[{resource: r, count: 2, grade: 0}, {resource: r, count: 1N000000}]"),
        (
            Kind::ParamFlow,
            "[{resource: r, paramIdx: 0, count: 2, grade: 0}, {resource: r, paramIdx: 1, count: N}]",
        ),
        (Kind::System, "[{maxThread: 2}, {qps: 1N000000}]"),
    ] {
        let bench = Bench::new(kind, &document.replace('N', "0"));
        let (inside, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let visit = |_entry| {
            most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
            thread::yield_now();
            inside.fetch_sub(1, SeqCst);
        };
        let reload = |n: usize| bench.load(kind, &document.replace('N', &(n % 9).to_string()));
        let passed =
            race(reload, |_| (0..2000).flat_map(|_| bench.engine.entry(call).map(visit)).count());
        assert!(passed >= 2 && most.load(SeqCst) <= 2, "{document}: {most:?}");
        assert_eq!(bench.engine.stats("r").unwrap().all.in_flight, 0);
        let running: Vec<_> = (0..5).flat_map(|_| bench.engine.entry(call)).collect();
        assert_eq!(running.len(), 2, "{document}");
    }
}

#[test]
fn no_call_sees_half_of_a_document() {
    // Each document blocks both resources with a rule that names its version.
    let document = |n| {
        let rule = |name| format!("{{resource: {name}, count: 0, warmUpPeriodSec: {n}}}");
        format!("[{}, {}]", rule("a"), rule("b"))
    };
    let bench = Bench::new(Kind::Flow, &document(1));
    let version = |name| match bench.engine.entry(name).unwrap_err().rule() {
        Some(rulecast_rules::rule::AnyRule::Flow(rule)) => rule.warm_up_period_sec,
        other => panic!("{other:?}"),
    };
    let sorted = race(
        |n| bench.load(Kind::Flow, &document(n + 1)),
        |_| ["a", "b"].repeat(2000).into_iter().map(version).is_sorted().into(),
    );
    assert_eq!(sorted, THREADS);
}

#[test]
fn the_window_holds_while_the_clock_moves() {
    let bench = Bench::new(Kind::Flow, "[{resource: r, count: 20000}]");
    let passed = race(
        |_| thread::yield_now(),
        |index| {
            (0..100)
                .map(|_| (bench.sleep(if index == 0 { 50 } else { 0 }), bench.passes("r", 400)).1)
                .sum()
        },
    );
    bench.sleep(1000);
    let stats = bench.engine.stats("r").unwrap().all;
    assert_eq!((stats.total.passed, stats.total.blocked), (passed as u64, 640_000 - passed as u64));
    // The first window fills, and the thread that moves the clock meets a fresh one four times more.
    assert!(passed >= 20_000 + 4 * 400, "{passed}");
    assert!(stats.seconds.iter().all(|(_, counts)| counts.passed <= 20_000), "{stats:?}");
}
