//! Queued calls, on the real clock.

use std::time::{Duration, Instant};

use rulecast_engine::Engine;
use rulecast_rules::rule::Kind;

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
