//! Rules that are switched off.

use std::{
    sync::{
        Arc, Barrier,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
};

use rulecast_engine::{
    Call, Engine,
    internal::{self, Metering, RuleUse, Switchboard},
};
use rulecast_rules::{rule::Kind, subject::subjects};

use crate::{Bench, rules};

pub struct Board {
    is_off: fn(RuleUse<'_>) -> bool,
    counted: AtomicU32,
}

impl Board {
    pub fn counted(&self) -> u32 {
        self.counted.load(Relaxed)
    }
}

impl Switchboard for Board {
    fn names(&self, resource: &str) -> bool {
        resource == "/named"
    }

    fn is_off(&self, rule: RuleUse<'_>) -> bool {
        (self.is_off)(rule)
    }

    fn count(&self, _: RuleUse<'_>, calls: u32) {
        self.counted.fetch_add(calls, Relaxed);
    }
}

impl Bench {
    pub fn switch_off(&self, is_off: fn(RuleUse<'_>) -> bool) -> Arc<Board> {
        let board = Arc::new(Board { is_off, counted: AtomicU32::new(0) });
        internal::switch_off(&self.engine, Some(board.clone()));
        board
    }

    pub fn would_block(&self, resource: &str) -> u64 {
        self.engine.stats(resource).unwrap().would_block
    }
}

#[test]
fn the_count_is_what_the_rule_blocks_when_it_is_on() {
    let [on, off] = [(); 2].map(|()| Bench::new(Kind::Flow, "[{resource: a, count: 100}]"));
    let board = off.switch_off(|_| true);
    let blocked: usize = (0..3).map(|_| 1000 - on.busy_second("a")).sum();
    assert_eq!([(); 3].map(|()| off.busy_second("a")), [1000; 3]);
    assert_eq!(
        (off.would_block("a"), board.counted.load(Relaxed)),
        (blocked as u64, blocked as u32)
    );
    assert_eq!(off.engine.stats("a").unwrap().all.total.blocked, 0);
}

#[test]
fn a_rollout_is_metered_as_if_no_rule_were_off() {
    let strict = "[{resource: a, count: 2}]";
    let bench = Bench::new(Kind::Flow, strict);
    bench.switch_off(|_| true);
    let changed = subjects(&rules(Kind::Flow, "[]"), &rules(Kind::Flow, strict));
    let metering = Metering::start(&bench.engine, Kind::Flow, changed);
    assert_eq!(bench.passes("a", 10), 10);
    let (_, tally) = &metering.read().rules[0];
    assert_eq!((tally.calls(), tally.blocked), (10, 8));
}

#[test]
fn a_block_tells_its_rules_layer() {
    let bench = Bench::of(Engine::builder());
    bench.engine.load(&rules(Kind::Flow, "[{resource: a, count: 0}]").in_layer(&"platform".into()));
    let blocked = bench.engine.entry("a").unwrap_err();
    assert_eq!(blocked.layer(), Some("platform"));
    assert_eq!(blocked.to_string(), r#""a" is blocked by its flow rule (count 0) from platform"#);
}

#[test]
fn a_queue_that_is_off_delays_nobody() {
    let queue = "[{resource: a, count: 10, controlBehavior: 2, maxQueueingTimeMs: 500}]";
    let bench = Bench::new(Kind::Flow, queue);
    bench.switch_off(|_| true);
    assert!((0..10).all(|_| bench.engine.entry("a").unwrap().waited().is_zero()));
    assert_eq!(bench.would_block("a"), 4);
}

#[test]
fn a_pattern_is_off_for_one_name_even_when_names_have_no_room() {
    let bench = Bench::of(Engine::builder().max_names(2));
    bench.load(Kind::Flow, "[{resource: '/.*', regex: true, count: 0}]");
    assert!((0..50).all(|n| bench.passes(&format!("/{n}"), 1) == 0));
    assert_eq!(bench.passes("/named", 1), 0);
    bench.switch_off(|rule| rule.resource == Some("/named"));
    assert_eq!(["/named", "/0", "/49"].map(|name| bench.passes(name, 3)), [3, 0, 0]);
    assert_eq!(bench.would_block("/named"), 3);
}

#[test]
fn a_default_breaker_is_off_for_one_name_even_when_names_have_no_room() {
    let bench = Bench::of(Engine::builder().max_names(0));
    bench.load(
        Kind::Degrade,
        "{resource: '*', grade: 2, count: 1, timeWindow: 60, minRequestAmount: 1}",
    );
    bench.switch_off(|rule| rule.resource == Some("/named"));
    let fails = |name| {
        (0..9).filter(|_| bench.engine.entry(name).map(|mut it| it.set_error()).is_ok()).count()
    };
    assert_eq!(["/other", "/named"].map(fails), [2, 9]);
}

#[test]
fn a_breaker_hears_outcomes_while_off_and_keeps_its_state() {
    let breaker = "[{resource: a, grade: 2, count: 1, timeWindow: 60, minRequestAmount: 1}]";
    let bench = Bench::new(Kind::Degrade, breaker);
    let fail = || bench.engine.entry("a").map(|mut entry| entry.set_error()).is_ok();
    assert_eq!([(); 3].map(|()| fail()), [true, true, false]);
    bench.switch_off(|_| true);
    assert_eq!(([(); 5].map(|()| fail()), bench.would_block("a")), ([true; 5], 3));
    internal::switch_off(&bench.engine, None);
    assert!(!fail());
}

#[test]
fn a_switch_outlasts_reloads_and_the_end_of_a_shadow() {
    let bench = Bench::new(Kind::Flow, "[{resource: a, count: 9}]");
    bench.switch_off(|rule| rule.kind == Kind::Flow);
    internal::set_shadow(&bench.engine, Kind::Flow, Some(&rules(Kind::Flow, "[]")));
    internal::set_shadow(&bench.engine, Kind::Flow, None);
    bench.load(Kind::Flow, "[{resource: a, count: 1}]");
    bench.load(Kind::Authority, "[{resource: a, limitApp: x, strategy: 1}]");
    assert_eq!((bench.passes("a", 5), bench.passes(Call::new("a").origin("x"), 5)), (5, 0));
    assert_eq!(bench.would_block("a"), 4);
}

#[test]
fn an_origin_whose_rule_is_off_does_not_fall_under_other() {
    let bench = Bench::of(Engine::builder());
    let shared =
        rules(Kind::Flow, "[{resource: a, count: 2, limitApp: x}]").in_layer(&"platform".into());
    bench
        .engine
        .load(&rules(Kind::Flow, "[{resource: a, count: 1, limitApp: other}]").over(&shared));
    bench.switch_off(|rule| rule.layer.is_some());
    assert_eq!(["x", "y"].map(|origin| bench.passes(Call::new("a").origin(origin), 5)), [5, 1]);
    assert_eq!(bench.would_block("a"), 3);
}

#[test]
fn the_very_first_call_that_a_switch_lets_in_is_counted() {
    for round in 0..200 {
        let bench = Bench::new(Kind::Flow, "[{resource: a, count: 0}]");
        let is_calling = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                assert!(bench.engine.entry("a").is_err());
                is_calling.wait();
                while bench.engine.entry("a").is_err() {}
            });
            is_calling.wait();
            bench.switch_off(|_| true);
        });
        assert_eq!(bench.would_block("a"), 1, "round {round}");
    }
}
