//! A call whose work is cut short is never a success.

use std::{future::pending, time::Duration};

use rulecast_engine::{BreakerState, Call, Outcome};
use rulecast_rules::rule::Kind;

use crate::Bench;

const ON_ERRORS: &str = "{resource: r, grade: 2, count: 2, timeWindow: 1, minRequestAmount: 1}";
const ON_SLOW_CALLS: &str =
    "{resource: r, grade: 0, count: 50, timeWindow: 1, minRequestAmount: 1}";

async fn time_out(work: impl Future) {
    assert!(tokio::time::timeout(Duration::ZERO, work).await.is_err());
}

async fn hang(bench: &Bench, call: Call<'_>) -> Result<(), ()> {
    bench.engine.entry_async(call).await.unwrap().run_async(pending()).await
}

fn breaker(bench: &Bench) -> BreakerState {
    bench.engine.stats("r").unwrap().breakers[0]
}

#[tokio::test]
async fn timeouts_open_an_error_breaker_and_a_timed_out_probe_keeps_it_open() {
    let bench = Bench::new(Kind::Degrade, ON_ERRORS);
    for _ in 0..3 {
        time_out(hang(&bench, Call::new("r"))).await;
    }
    assert_eq!(breaker(&bench), BreakerState::Open);
    bench.sleep(1000);
    time_out(hang(&bench, Call::new("r"))).await;
    assert_eq!((bench.passes("r", 1), bench.engine.stats("r").unwrap().all.total.errors), (0, 4));
}

#[tokio::test]
async fn a_probe_that_is_given_up_early_does_not_close_a_slow_call_breaker() {
    let bench = Bench::new(Kind::Degrade, ON_SLOW_CALLS);
    bench.engine.entry("r").map(|_entry| bench.sleep(60)).unwrap();
    bench.sleep(1000);
    time_out(hang(&bench, Call::new("r"))).await;
    assert_eq!(breaker(&bench), BreakerState::Open);
}

#[tokio::test]
async fn a_client_that_hangs_up_opens_no_breaker_of_its_call_or_of_those_inside_it() {
    let bench = Bench::new(Kind::Degrade, ON_ERRORS);
    for _ in 0..9 {
        time_out(hang(&bench, Call::new("r").inbound())).await;
        let request = bench.engine.entry(Call::new("request").inbound()).unwrap();
        time_out(request.run_async(hang(&bench, Call::new("r")))).await;
    }
    let total = bench.engine.stats("r").unwrap().all.total;
    assert_eq!((total.passed, total.errors, breaker(&bench)), (18, 0, BreakerState::Closed));
}

#[tokio::test]
async fn a_plain_entry_is_a_success_unless_the_call_around_it_is_abandoned() {
    let bench = Bench::new(Kind::Degrade, ON_ERRORS);
    let plain = async |hangs| {
        let _entry = bench.engine.entry_async("r").await.unwrap();
        if hangs { pending().await } else { Ok::<_, ()>(()) }
    };
    let errors = || bench.engine.stats("r").unwrap().all.total.errors;
    bench.engine.entry("outer").unwrap().run_async(plain(false)).await.unwrap();
    assert_eq!(errors(), 0);
    time_out(bench.engine.entry("outer").unwrap().run_async(plain(true))).await;
    plain(false).await.unwrap();
    assert_eq!(errors(), 1);
}

#[test]
fn an_early_return_from_the_work_is_an_error() {
    let bench = Bench::new(Kind::Degrade, ON_ERRORS);
    for text in ["1", "x", "y", "z"] {
        let work = || Ok::<_, std::num::ParseIntError>(text.parse::<u8>()? + 1);
        assert_eq!(bench.engine.entry("r").unwrap().run(work).is_ok(), text == "1");
    }
    assert_eq!(breaker(&bench), BreakerState::Open);
}

#[tokio::test]
async fn work_that_is_marked_as_cancellable_shields_itself_and_the_calls_inside_it() {
    let bench = Bench::new(Kind::Degrade, ON_ERRORS);
    let mut entry = bench.engine.entry("r").unwrap();
    entry.set_outcome(Outcome::Cancelled);
    time_out(entry.run_async(hang(&bench, Call::new("r")))).await;
    let total = bench.engine.stats("r").unwrap().all.total;
    assert_eq!((total.passed, total.errors), (2, 0));
}

#[test]
#[expect(deprecated)]
fn finish_counts_an_error_and_hands_it_back() {
    let bench = Bench::new(Kind::Degrade, ON_ERRORS);
    assert_eq!(bench.engine.entry("r").unwrap().finish(Err::<(), _>(7)), Err(7));
    assert_eq!(bench.engine.stats("r").unwrap().all.total.errors, 1);
}
