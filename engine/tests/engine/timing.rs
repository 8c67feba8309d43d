//! On the real clock, a busy resource goes by the rough time. Its limits and its figures hold.

use std::time::{Duration, Instant};

use rulecast_engine::{Call, Engine, Slot};
use rulecast_rules::rule::{DegradeRule, FlowRule, Kind, ParamFlowRule};

use crate::rules;

/// Makes calls without a pause, and gives `each` the number of the turn.
fn flood(span: Duration, mut each: impl FnMut(u64)) {
    let began = Instant::now();
    (0..).take_while(|_| began.elapsed() < span).for_each(&mut each);
}

fn spin(span: Duration) -> Duration {
    let began = Instant::now();
    while began.elapsed() < span {}
    began.elapsed()
}

#[test]
fn no_window_has_more_passes_than_its_limit() {
    let engine = Engine::new();
    engine.flow().load_rules(vec![FlowRule::qps("a", 20_000.0).build().unwrap()]);
    // A pass counts here only if the exact time shows which half-second it was in.
    let (half_second, mut passes) = (|| engine.now().as_millis() / 500, Vec::new());
    flood(Duration::from_secs(3), |_| {
        let before = half_second();
        if engine.entry("a").is_ok() && half_second() == before {
            passes.push(before);
        }
    });
    let in_window =
        |first: u128| passes.iter().filter(|&&at| (first..first + 2).contains(&at)).count();
    let most = (passes[0]..=passes[passes.len() - 1]).map(in_window).max().unwrap();
    assert!((19_990..=20_000).contains(&most), "{most}");
}

#[test]
fn a_value_gets_its_tokens_back_no_sooner_than_its_rule_says() {
    let engine = Engine::new();
    engine.param_flow().load_rules(vec![ParamFlowRule::qps("a", 0, 1).build().unwrap()]);
    let mut passes = Vec::new();
    flood(Duration::from_millis(3200), |_| {
        let before = Instant::now();
        if engine.entry(Call::new("a").args(&[7.into()])).is_ok() {
            passes.push((before, Instant::now()));
        }
    });
    assert!(passes.len() >= 3);
    assert!(passes.windows(2).all(|pair| pair[1].1 - pair[0].0 >= Duration::from_secs(1)));
}

#[test]
fn a_call_that_is_in_no_sample_still_frees_its_place_and_tells_its_breaker() {
    let engine = Engine::new();
    engine.flow().load_rules(vec![FlowRule::concurrency("a", 1).build().unwrap()]);
    engine.param_flow().load_rules(vec![ParamFlowRule::concurrency("a", 0, 1).build().unwrap()]);
    let breaker = DegradeRule::error_ratio("a", 0.5, 60).min_requests(100);
    engine.degrade().load_rules(vec![breaker.build().unwrap()]);
    let (mut calls, mut errors) = (0, 0);
    flood(Duration::from_millis(1500), |turn| {
        // Only a call without a value to hold ends the short way.
        let value = (turn % 3 == 0).then_some(7).into();
        let mut entry = engine.entry(Call::new("a").origin("web").args(&[value])).unwrap();
        if turn % 4 == 0 {
            entry.set_error();
            errors += 1;
        }
        calls += 1;
    });
    let stats = engine.stats("a").unwrap();
    for stats in [&stats.all, &stats.origins["web"]] {
        assert_eq!(
            (stats.total.completed, stats.total.errors, stats.in_flight),
            (calls, errors, 0)
        );
    }
}

#[test]
fn a_brief_call_after_a_slow_slot_counts_in_the_second_of_its_end() {
    struct Slow;

    impl Slot for Slow {
        fn name(&self) -> &str {
            "slow"
        }

        fn admits(&self, _: &Call<'_>) -> bool {
            std::thread::sleep(Duration::from_millis(1100));
            true
        }
    }

    let engine = Engine::builder().slot(Slow).build();
    drop(engine.entry("a").unwrap());
    assert_eq!(engine.stats("a").unwrap().all.last_second.completed, 1);
}

#[test]
fn a_slow_call_breaker_still_times_every_call() {
    let engine = Engine::new();
    let rule = DegradeRule::slow_ratio("a", 1, 0.0, 60).min_requests(1);
    engine.degrade().load_rules(vec![rule.build().unwrap()]);
    flood(Duration::from_secs(1), |_| drop(engine.entry("a")));
    // The flood itself trips it, if this thread is held up during a call.
    if let Ok(_entry) = engine.entry("a") {
        spin(Duration::from_micros(2100));
    }
    assert!(engine.entry("a").is_err());
}

#[test]
fn response_times_are_within_two_percent_with_a_rhythm_and_with_rare_slow_calls() {
    // A thread that is held up between the two stopwatches spoils a trial.
    let trials = (0..10).map(|_| {
        let (engine, mut total, mut calls) = (Engine::new(), Duration::ZERO, 0);
        flood(Duration::from_secs(4), |turn| {
            let _entry = engine.entry("a").unwrap();
            let micros = match turn {
                _ if turn % 10_000 == 9_999 => 50_000,
                _ if turn % 16 == 0 => 60,
                _ => 20,
            };
            (total, calls) = (total + spin(Duration::from_micros(micros)), calls + 1);
        });
        let counted = engine.stats("a").unwrap().all.total;
        assert_eq!((counted.passed, counted.completed), (calls, calls));
        counted.rt_micros as f64 / total.as_micros() as f64
    });
    let mut seen = Vec::new();
    let is_close =
        trials.inspect(|&ratio| seen.push(ratio)).any(|ratio| (ratio - 1.0).abs() < 0.02);
    assert!(is_close, "{seen:?}");
}

#[test]
fn a_queue_gives_no_more_turns_than_its_rate() {
    let engine = Engine::new();
    engine.load(&rules(Kind::Flow, "{resource: a, count: 200000, controlBehavior: 2}"));
    let (began, mut passes) = (Instant::now(), 0);
    flood(Duration::from_secs(1), |_| passes += u128::from(engine.try_entry("a").is_ok()));
    let turns = began.elapsed().as_micros() / 5;
    // The first call has a turn of its own, and the clock may be out by four.
    assert!((1000..=turns + 5).contains(&passes), "{passes} in the time of {turns}");
}
