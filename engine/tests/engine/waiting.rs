//! Calls that wait, in a queue or for a fleet-wide rule.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rulecast_engine::{
    Arg, Call, Engine,
    internal::{self, Claim, Decision, Fleet, Purpose, Quota, Refused, Share},
};
use rulecast_rules::rule::{AnyRule, Kind, Rules};

use crate::rules;

fn queue(per_second: f64) -> Engine {
    let engine = Engine::new();
    let rule = format!(
        "{{resource: r, count: {per_second}, controlBehavior: 2, maxQueueingTimeMs: 100000}}"
    );
    engine.load(&rules(Kind::Flow, &rule));
    engine
}

#[test]
fn entry_sleeps_until_its_turn() {
    let (engine, began) = (queue(50.0), Instant::now());
    (0..6).for_each(|_| drop(engine.entry("r").unwrap()));
    assert!(began.elapsed() >= Duration::from_millis(98));
}

#[test]
fn try_entry_never_waits_and_takes_no_turn() {
    let bench = crate::Bench::new(Kind::Flow, "{resource: r, count: 10, controlBehavior: 2}");
    assert!(bench.engine.try_entry("r").is_ok());
    assert!(bench.engine.try_entry("r").is_err());
    assert_eq!(bench.engine.entry("r").unwrap().waited(), Duration::from_millis(100));
}

#[tokio::test]
async fn an_async_wait_leaves_the_thread_free_and_can_be_cancelled() {
    let engine = queue(0.02);
    drop(engine.entry_async("r").await.unwrap());
    let queued = tokio::time::timeout(Duration::from_millis(20), engine.entry_async("r"));
    assert!(queued.await.is_err());
    let stats = engine.stats("r").unwrap().all;
    assert_eq!((stats.in_flight, stats.total.completed), (0, 1));
}

#[tokio::test]
async fn an_async_wait_ends_at_its_turn() {
    let (engine, began) = (queue(20.0), Instant::now());
    let (a, b, c) =
        tokio::join!(engine.entry_async("r"), engine.entry_async("r"), engine.entry_async("r"));
    assert!(a.and(b).and(c).is_ok() && began.elapsed() >= Duration::from_millis(98));
}

/// Answers from another thread, as the call's argument says: `yes`, `no` or `never`.
struct Remote;

impl Fleet for Remote {
    fn prepare(&self, _: &Rules) {}

    fn share(&self, _: &AnyRule, _: usize, _: Purpose) -> Share {
        Share::Counted(Arc::new(Self))
    }
}

impl Quota for Remote {
    fn take(&self, claim: &Claim<'_>) -> Decision {
        let verdict = match claim.value.as_ref().map(|value| value.arg) {
            Some(Arg::Text(text)) if text == "never" => {
                return Decision::Later(Box::pin(std::future::pending()));
            }
            Some(Arg::Text(text)) if text == "yes" => Ok(()),
            _ => Err(Refused { retry_at: claim.now + 5_000_000 }),
        };
        let (sender, answer) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || sender.send(verdict));
        match claim.may_wait {
            true => Decision::Later(Box::pin(async { answer.await.unwrap() })),
            false => Decision::Now(verdict),
        }
    }
}

#[tokio::test]
async fn a_fleet_wide_rule_can_keep_a_call_pending_and_then_block_it() {
    let bench = crate::Bench::new(Kind::Flow, "{resource: r, count: 4}");
    internal::share(&bench.engine, &(Arc::new(Remote) as _));
    bench.load(
        Kind::ParamFlow,
        "{resource: r, paramIdx: 0, count: 9, clusterMode: true, clusterConfig: {flowId: 1}}",
    );
    bench.load(
        Kind::Degrade,
        "{resource: r, grade: 2, count: 0, timeWindow: 9, minRequestAmount: 1}",
    );
    let (engine, args) = (&bench.engine, ["yes", "no", "never"].map(|text| [text.into()]));
    let [yes, no, never] = [0, 1, 2].map(|place| Call::new("r").args(&args[place]));

    let refusals = [engine.entry(no), engine.entry_async(no).await, engine.try_entry(no)];
    for blocked in refusals.map(Result::unwrap_err) {
        assert_eq!(
            (blocked.cause(), blocked.retry_after()),
            ("param-flow", Some(Duration::from_millis(5)))
        );
    }
    assert!(engine.entry(yes).is_ok() && engine.entry_async(yes).await.is_ok());
    assert!(engine.try_entry(yes).is_ok());
    assert!(tokio::time::timeout(Duration::ZERO, engine.entry_async(never)).await.is_err());
    // The refused calls took no local token, and a call that a local rule blocks waits for nothing.
    assert_eq!(engine.entry(never).unwrap_err().cause(), "flow");

    let stats = engine.stats("r").unwrap().all;
    let total = stats.total;
    assert_eq!((total.passed, total.blocked, total.completed, stats.in_flight), (4, 4, 3, 0));
    let mut blocks: Vec<_> =
        engine.blocks().iter().map(|blocks| (blocks.cause.to_string(), blocks.total)).collect();
    blocks.sort();
    assert_eq!(blocks, [("flow".into(), 1), ("param-flow".into(), 3)]);
}
