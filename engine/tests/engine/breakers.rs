//! No probe can leave a breaker stuck, and none of Java's breaker defects is here.

use std::{
    cell::Cell,
    sync::{Arc, Mutex},
};

use rulecast_engine::{BreakerState, Engine, Entry, Outcome};
use rulecast_rules::rule::Kind;

use crate::{
    Bench,
    metering::{counts, meter},
};

const RULE: &str = "{resource: r, grade: 2, count: 0, timeWindow: 1, minRequestAmount: 1}";

fn fail(bench: &Bench) {
    bench.engine.entry("r").unwrap().set_error();
}

fn opened(document: &str) -> Bench {
    let bench = Bench::new(Kind::Degrade, document);
    fail(&bench);
    assert_eq!(bench.passes("r", 1), 0);
    bench
}

#[test]
fn each_change_of_state_is_told() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let changes = seen.clone();
    let bench = Bench::of(
        Engine::builder().on_breaker_change(move |change| changes.lock().unwrap().push(change.to)),
    );
    bench.load(Kind::Degrade, RULE);
    fail(&bench);
    bench.sleep(1000);
    fail(&bench);
    bench.sleep(1000);
    assert_eq!(bench.passes("r", 3), 3);
    use BreakerState::*;
    assert_eq!(*seen.lock().unwrap(), [Open, HalfOpen, Open, HalfOpen, Closed]);
}

#[test]
fn a_probe_that_hangs_is_followed_by_another() {
    let bench = opened(RULE);
    bench.sleep(1000);
    let _hanging = bench.engine.entry("r").unwrap();
    assert_eq!(bench.passes("r", 1), 0);
    bench.sleep(1000);
    assert_eq!(bench.passes("r", 3), 3);
}

#[test]
fn a_cancelled_probe_decides_nothing() {
    let bench = opened(RULE);
    bench.sleep(1000);
    bench.engine.entry("r").unwrap().set_outcome(Outcome::Cancelled);
    let _probe = bench.engine.entry("r").unwrap();
    assert_eq!(bench.passes("r", 1), 0);
}

#[test]
fn an_older_call_does_not_settle_half_open() {
    let bench = Bench::new(Kind::Degrade, RULE);
    let older = bench.engine.entry("r").unwrap();
    fail(&bench);
    bench.sleep(1000);
    let _probe = bench.engine.entry("r").unwrap();
    drop(older);
    assert_eq!(bench.engine.stats("r").unwrap().breakers, [BreakerState::HalfOpen]);
}

#[test]
fn an_error_ratio_of_one_trips() {
    opened("{resource: r, grade: 1, count: 1, timeWindow: 1, minRequestAmount: 1}");
}

#[test]
fn a_breaker_behind_hundreds_of_rates_hears_of_errors_and_is_asked_by_a_busy_thread() {
    let bench = Bench::new(Kind::Degrade, RULE);
    let rate = |more| format!("- {{resource: r, count: {}}}\n", 10_000 + more);
    bench.load(Kind::Flow, &(0..300).map(rate).collect::<String>());
    assert_eq!(bench.passes("r", 200), 200);
    fail(&bench);
    assert_eq!(bench.passes("r", 200), 0);
}

#[test]
fn a_panic_is_an_error() {
    let bench = Bench::new(Kind::Degrade, RULE);
    let engine = bench.engine.clone();
    let panicked = std::thread::spawn(move || {
        let _entry = engine.entry("r");
        std::panic::resume_unwind(Box::new(()));
    });
    assert!(panicked.join().is_err());
    assert_eq!(bench.passes("r", 1), 0);
}

#[test]
fn duplicate_rules_close_again_after_a_reload() {
    let bench = opened(&format!("[{RULE}, {RULE}]"));
    bench.load(Kind::Degrade, &format!("[{RULE}, {RULE}, {}]", RULE.replace("e: r", "e: s")));
    bench.sleep(1000);
    assert_eq!(bench.passes("r", 3), 3);
}

#[test]
fn an_edit_keeps_a_breaker_open_a_pattern_s_too() {
    let pattern = RULE.replace("e: r", "e: '[a-z]', regex: true");
    for rule in [RULE, &pattern] {
        let bench = opened(rule);
        bench.load(Kind::Degrade, &rule.replace("count: 0", "count: 5"));
        assert_eq!((bench.passes("r", 1), bench.passes("s", 1)), (0, 1));
    }
}

#[test]
fn a_breaker_may_open_after_the_log_subscriber_has_lost_its_thread_locals() {
    thread_local!(static LAST: Cell<Option<Entry>> = const { Cell::new(None) });
    let bench = Bench::of(Engine::builder().on_breaker_change(|_| panic!("a faulty listener")));
    bench.load(Kind::Degrade, RULE);
    let mut entry = bench.engine.entry("r").unwrap();
    entry.set_error();
    let thread = std::thread::spawn(move || {
        let subscriber = tracing_subscriber::fmt().with_writer(std::io::sink).finish();
        std::mem::forget(tracing::subscriber::set_default(subscriber));
        // Thread-locals go in the reverse order of their first use.
        LAST.set(Some(entry));
        tracing::info!("the subscriber's buffer is now in use");
    });
    thread.join().unwrap();
    assert_eq!(bench.engine.stats("r").unwrap().breakers, [BreakerState::Open]);
}

#[test]
fn a_default_breaker_is_for_each_resource_that_has_none_of_its_own() {
    let default = RULE.replace("resource: r", "resource: '*'");
    let bench = opened(&default);
    assert_eq!(bench.passes("other", 1), 1);
    assert_eq!(bench.engine.entry("r").unwrap_err().rule().unwrap().resource(), "*");

    bench.load(
        Kind::Degrade,
        &format!("[{default}, {}]", RULE.replace("resource: r", "resource: other")),
    );
    assert_eq!(bench.passes("r", 1), 0, "a reload keeps it open");
    let lenient = "{resource: 'r.*', regex: true, grade: 2, count: 99, timeWindow: 1}";
    bench.load(Kind::Degrade, &format!("[{default}, {lenient}]"));
    fail(&bench);
    assert_eq!(bench.passes("r", 1), 1);
    bench.switch_off(|rule| rule.target != "*");
    fail(&bench);
    assert_eq!(bench.passes("r", 1), 1, "one that is switched off is still its own");
}

#[test]
fn a_rollout_counts_the_calls_of_a_default_breaker() {
    let default = RULE.replace("resource: r", "resource: '*'");
    let bench = Bench::new(Kind::Degrade, &default);
    let metering = meter(&bench, Kind::Degrade, "[]", &default);
    fail(&bench);
    assert_eq!(["r", "other"].map(|resource| bench.passes(resource, 2)), [0, 2]);
    let reading = metering.read();
    assert_eq!(counts(&reading.rules), [("*", (5, 2))].into());
    assert_eq!(counts(&reading.resources), [("r", (3, 2)), ("other", (2, 0))].into());
}
