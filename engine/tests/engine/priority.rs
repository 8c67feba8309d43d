//! Calls that may take a token of the next half-second.

use std::{thread, time::Duration};

use rulecast_engine::Call;
use rulecast_rules::rule::Kind;

use crate::Bench;

/// Its limit of 10 is spent, in the half-second before this one, which has 400 ms left.
fn spent() -> Bench {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 10}");
    assert_eq!(bench.passes("r", 11), 10);
    bench.sleep(600);
    bench
}

fn urgent() -> Call<'static> {
    Call::new("r").prioritized()
}

#[test]
fn it_waits_for_the_next_half_second_and_leaves_that_fewer_tokens() {
    let bench = spent();
    assert!(bench.engine.entry("r").is_err() && bench.engine.try_entry(urgent()).is_err());
    let entry = bench.engine.entry(urgent().count(3)).unwrap();
    assert_eq!(entry.waited(), Duration::from_millis(400));
    bench.sleep(400);
    assert_eq!(bench.passes("r", 20), 7);
    assert_eq!(bench.engine.stats("r").unwrap().all.total.passed, 20);
}

#[test]
fn its_tokens_count_even_if_nothing_happens_in_their_half_second() {
    let bench = spent();
    assert_eq!(bench.passes(urgent(), 4), 4);
    bench.sleep(900);
    assert_eq!(bench.passes("r", 20), 6);
}

#[test]
fn racing_calls_borrow_no_more_than_the_limit() {
    let bench = spent();
    let passed: usize = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| bench.passes(urgent(), 500)));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(passed, 10);
}

#[test]
fn it_passes_no_other_rule_and_takes_no_token_when_one_blocks_it() {
    let bench = spent();
    bench.load(
        Kind::Degrade,
        "{resource: r, grade: 2, count: 0, minRequestAmount: 1, timeWindow: 9}",
    );
    bench.engine.entry(urgent()).unwrap().set_error();
    assert_eq!(bench.engine.entry(urgent()).unwrap_err().kind(), Some(Kind::Degrade));
    bench.load(Kind::Degrade, "[]");
    bench.sleep(400);
    assert_eq!(bench.passes("r", 20), 9);
}

#[test]
fn of_two_limits_the_lower_holds_and_each_token_is_borrowed_once() {
    let bench = spent();
    bench.load(Kind::Flow, "[{resource: r, count: 10}, {resource: r, count: 6}]");
    assert_eq!(bench.passes(urgent(), 20), 6);
}
