//! Calls that wait, in a queue or for the last step.

use std::time::{Duration, Instant};

use rulecast_engine::{
    Call, Engine,
    internal::{self, Pending},
};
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

/// Answers from another thread, as the call's origin says: `yes`, `no`, `never`, or `ready`.
fn remote(call: &Call<'_>) -> Option<Pending> {
    let (origin, (sender, answer)) = (call.origin.to_owned(), tokio::sync::oneshot::channel());
    match call.origin {
        "" => None,
        "ready" => Some(Box::pin(async { true })),
        "never" => Some(Box::pin(std::future::pending())),
        _ => Some(Box::pin(async move {
            std::thread::spawn(move || sender.send(origin == "yes"));
            answer.await.unwrap()
        })),
    }
}

#[tokio::test]
async fn the_last_step_can_keep_a_call_pending_and_then_block_it() {
    let bench = crate::Bench::of(internal::with_last_step(Engine::builder(), "remote", remote));
    bench.load(Kind::Flow, "{resource: r, count: 5}");
    bench.load(
        Kind::Degrade,
        "{resource: r, grade: 2, count: 0, timeWindow: 9, minRequestAmount: 1}",
    );
    let (engine, from) = (&bench.engine, |origin| Call::new("r").origin(origin));

    assert_eq!(engine.entry(from("no")).unwrap_err().cause(), "remote");
    assert_eq!(engine.entry_async(from("no")).await.unwrap_err().cause(), "remote");
    assert_eq!(engine.try_entry(from("never")).unwrap_err().cause(), "remote");
    assert!(engine.entry(from("yes")).is_ok() && engine.entry_async(from("yes")).await.is_ok());
    assert!(engine.try_entry(from("ready")).is_ok() && engine.try_entry("r").is_ok());
    let given_up = tokio::time::timeout(Duration::ZERO, engine.entry_async(from("never")));
    assert!(given_up.await.is_err());
    // The refused calls took no token, and a call that a rule blocks never reaches the last step.
    assert_eq!(engine.entry(from("never")).unwrap_err().cause(), "flow");

    let stats = engine.stats("r").unwrap().all;
    let total = stats.total;
    assert_eq!((total.passed, total.blocked, total.completed, stats.in_flight), (5, 4, 4, 0));
}
