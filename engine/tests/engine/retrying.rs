//! `Blocked::retry_after`.

use std::time::Duration;

use fastrand::Rng;
use rulecast_engine::{Arg, Blocked, Call, Entry};
use rulecast_rules::rule::Kind;

use crate::Bench;

/// Makes the fields of a rule.
type Fields = fn(&mut Rng) -> String;

const LIMITS: [(Kind, Fields); 9] = [
    (Kind::Flow, |rng| format!("count: {}", rng.u32(3..20))),
    (Kind::Flow, |rng| format!("count: {}, strategy: 1, refResource: b", rng.u32(3..9))),
    (Kind::Flow, |rng| format!("controlBehavior: 1, {}", warm_up(rng))),
    (Kind::Flow, |rng| format!("controlBehavior: 2, count: {}, {}", pace(rng), queue(rng))),
    (Kind::Flow, |rng| format!("controlBehavior: 3, {}, {}", warm_up(rng), queue(rng))),
    (Kind::ParamFlow, |rng| format!("{}, burstCount: {}", per_value(rng), rng.u32(..4))),
    (Kind::ParamFlow, |rng| format!("{}, controlBehavior: 2, {}", per_value(rng), queue(rng))),
    (Kind::System, |rng| format!("qps: {}", rng.u32(3..20))),
    (Kind::Degrade, |rng| {
        format!("grade: 2, count: 2, minRequestAmount: 1, timeWindow: {}", rng.u32(1..5))
    }),
];

fn warm_up(rng: &mut Rng) -> String {
    format!("count: {}, warmUpPeriodSec: {}", rng.u32(9..30), rng.u32(1..4))
}

fn pace(rng: &mut Rng) -> f64 {
    rng.choice([0.3, 1.0, 3.0, 7.0, 10.0, 30.0]).unwrap()
}

fn queue(rng: &mut Rng) -> String {
    format!("maxQueueingTimeMs: {}", rng.choice([1, 40, 500]).unwrap())
}

fn per_value(rng: &mut Rng) -> String {
    format!("paramIdx: 0, count: {}, durationInSec: {}", rng.u32(3..9), rng.u32(1..4))
}

#[derive(Clone, Copy)]
struct Caller {
    count: u32,
    may_wait: bool,
}

impl Caller {
    fn enter(self, bench: &Bench, resource: &str) -> Result<Entry, Blocked> {
        let args = [Arg::Int(7)];
        let call = Call::new(resource).args(&args).count(self.count).inbound();
        if self.may_wait { bench.engine.entry(call) } else { bench.engine.try_entry(call) }
    }
}

/// Plays a seed's traffic up to a blocked call of `a`, and gives that call's wait.
fn play(seed: u64, (kind, fields): (Kind, Fields)) -> (Bench, Caller, Duration) {
    let rng = &mut Rng::with_seed(seed);
    let resource = if kind == Kind::System { "" } else { "resource: a, " };
    let bench = Bench::new(kind, &format!("{{{resource}{}}}", fields(rng)));
    let blocks_to_skip = rng.usize(..60);
    let blocks = (0..100_000).filter_map(|_| {
        let longest_gap = if rng.u8(..30) == 0 { 1_500_000_000 } else { 40_000_000 };
        bench.clock.advance(Duration::from_nanos(rng.u64(..longest_gap)));
        let caller = Caller { count: rng.choice([1, 1, 1, 2, 3]).unwrap(), may_wait: rng.bool() };
        drop(caller.enter(&bench, "b"));
        let blocked = caller.enter(&bench, "a").map(|mut entry| entry.set_error()).err()?;
        Some((caller, blocked))
    });
    let (caller, blocked) = { blocks }.nth(blocks_to_skip).expect("the traffic is over the limit");
    let wait = blocked.retry_after().unwrap_or_else(|| panic!("seed {seed}: {blocked}"));
    (bench, caller, wait)
}

#[test]
fn a_call_is_refused_before_its_retry_time_and_admitted_at_it() {
    for (seed, limit) in (0..2700).zip(LIMITS.into_iter().cycle()) {
        // A call changes the state, so each moment is tried on an engine of its own.
        let passes_after = |moment: &dyn Fn(Duration) -> Duration| {
            let (bench, caller, wait) = play(seed, limit);
            bench.clock.advance(moment(wait));
            caller.enter(&bench, "a").is_ok()
        };
        let share = Rng::with_seed(seed).f64();
        assert!(passes_after(&|wait| wait), "seed {seed}");
        assert!(!passes_after(&|wait| wait - Duration::from_nanos(1)), "seed {seed}");
        assert!(!passes_after(&|wait| wait.mul_f64(share)), "seed {seed}");
    }
}

fn wait_of<'a>(bench: &Bench, call: impl Into<Call<'a>>) -> Option<u128> {
    bench.engine.entry(call).unwrap_err().retry_after().map(|wait| wait.as_millis())
}

#[test]
fn the_wait_is_that_of_the_slowest_rule_and_runs_down() {
    let bench = Bench::new(Kind::Flow, "{resource: a, count: 1}");
    bench.load(
        Kind::Degrade,
        "{resource: a, grade: 2, count: 0, minRequestAmount: 1, timeWindow: 9}",
    );
    bench.engine.entry("a").unwrap().set_error();
    let blocked = bench.engine.entry("a").unwrap_err();
    assert_eq!((blocked.cause(), blocked.retry_after()), ("flow", Some(Duration::from_secs(9))));
    bench.sleep(8000);
    assert_eq!(blocked.retry_after(), Some(Duration::from_secs(1)));
    bench.sleep(8000);
    assert_eq!(blocked.retry_after(), Some(Duration::ZERO));

    let _probe = bench.engine.entry("a").unwrap();
    bench.sleep(1000);
    assert_eq!(wait_of(&bench, "a"), None);
}

#[test]
fn there_is_no_wait_where_waiting_cannot_help_or_time_does_not_decide() {
    let args = [Arg::Int(7)];
    let call = Call::new("a").args(&args).origin("web").inbound().count(3);
    for (kind, rule) in [
        (Kind::Authority, "{resource: a, limitApp: billing}"),
        (Kind::Flow, "{resource: a, count: 2}"),
        (Kind::Flow, "{resource: a, count: 2, controlBehavior: 1}"),
        (Kind::Flow, "{resource: a, count: 0, controlBehavior: 2}"),
        (Kind::Flow, "{resource: a, count: 0, controlBehavior: 3}"),
        (Kind::Flow, "{resource: a, count: 3, grade: 0}"),
        (Kind::ParamFlow, "{resource: a, paramIdx: 0, count: 2}"),
        (Kind::ParamFlow, "{resource: a, paramIdx: 0, count: 1, grade: 0}"),
        (Kind::System, "{maxThread: 1}"),
    ] {
        let bench = Bench::new(kind, rule);
        let _first = bench.engine.entry(call);
        assert_eq!(wait_of(&bench, call), None, "{rule}");
    }
}

#[test]
fn the_largest_batch_gets_an_answer_from_the_slowest_queue() {
    for behavior in [2, 3] {
        let rule = format!("{{resource: a, count: 0.000001, controlBehavior: {behavior}}}");
        assert_eq!(wait_of(&Bench::new(Kind::Flow, &rule), Call::new("a").count(u32::MAX)), None);
    }
}
