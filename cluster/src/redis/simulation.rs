//! Fleets of ledgers on simulated time, and the real script on a real Redis.

use std::collections::BTreeMap;

use redis::{Connection, Script};
use rulecast_engine::internal::Nanos;
use rulecast_tests::{Center, Product};

use super::{MICROSECOND, arguments, grant};
use crate::{
    backend::{Ask, Grant},
    ledger::{Allowance, Ledger, Ruling, Seat, Stance, TICK},
};

const SECOND: Nanos = 10 * TICK;
const START: Nanos = 1_700_000_000 * SECOND;
/// The first two are left out of the judgement.
const SECONDS: usize = 12;

/// Gives the script its time in a second key, and keeps the counter from expiring on the real clock.
const PRELUDE: &str = "
    local real = redis
    local redis = { call = function(command, key, value)
      if command == 'TIME' then return { 0, KEYS[2] } end
      if command == 'SET' then return real.call(command, key, value) end
      return real.call(command, key)
    end }
";

#[derive(Clone, Copy, Debug)]
struct Case {
    total: u64,
    instances: usize,
    /// The calls that come, as a part of the total.
    load: f64,
    /// The part of them that goes to one instance, and the seconds after which that is the next.
    hot: f64,
    moves_after: f64,
    may_wait: bool,
    /// Whether Redis is 40 ms away, and not 0.4.
    is_far: bool,
}

/// Twice the total, spread evenly.
fn overload(total: u64, instances: usize) -> Case {
    let moves_after = f64::INFINITY;
    Case { total, instances, load: 2.0, hot: 0.0, moves_after, may_wait: true, is_far: false }
}

enum Event {
    Review,
    Reaches(Ask),
    Answer(Ask, Grant),
}

#[derive(Default)]
struct Instance {
    ledger: Ledger,
    waiters: usize,
    is_asking: bool,
    /// Its one event to come.
    due: Option<Nanos>,
}

struct Run {
    case: Case,
    instances: Vec<Instance>,
    events: BTreeMap<(Nanos, usize), Event>,
    redis: Connection,
    script: Script,
    passed: [u64; SECONDS + 1],
    /// What one counter that every call asks would pass, in each bucket.
    ideal: [u64; SECONDS * 10],
    waits: u64,
    asks: u64,
}

impl Run {
    fn of(case: Case, redis: &Center) -> Self {
        fastrand::seed(case.total + case.instances as u64);
        redis.command(0, &["FLUSHALL"]);
        let size = case.instances as u64;
        let instance = |rank| {
            let seat = Seat { place: (rank as f64 + 0.5) / size as f64, is_even: true };
            let mut instance = Instance::default();
            instance.ledger.allow(Allowance::new(case.total as f64, size, size, seat, 1));
            instance
        };
        let client = redis::Client::open(format!("redis://{}", redis.address())).unwrap();
        let mut run = Self {
            case,
            instances: (0..size).map(instance).collect(),
            events: BTreeMap::new(),
            redis: client.get_connection().unwrap(),
            script: Script::new(&[PRELUDE, include_str!("settle.lua")].concat()),
            passed: [0; _],
            ideal: [0; _],
            waits: 0,
            asks: 0,
        };
        let mut seconds = 0.0;
        while seconds < SECONDS as f64 {
            let now = START + (seconds * SECOND as f64) as Nanos;
            while let Some(event) = run.events.first_entry().filter(|event| event.key().0 <= now) {
                let ((at, number), event) = event.remove_entry();
                run.handle(number, at, event);
            }
            let hot = (seconds / case.moves_after) as usize % case.instances;
            let is_hot = fastrand::f64() < case.hot;
            run.call(if is_hot { hot } else { fastrand::usize(..case.instances) }, now);
            seconds -= (1.0 - fastrand::f64()).ln() / (case.load * case.total as f64);
        }
        run
    }

    fn stance(&self) -> Stance {
        if self.case.is_far { Stance::Slow } else { Stance::Counting }
    }

    /// As `Counter::take`.
    fn call(&mut self, number: usize, now: Nanos) {
        let (stance, second) = (self.stance(), ((now - START) / SECOND) as usize);
        let may_wait = self.case.may_wait && stance != Stance::Slow;
        let instance = &mut self.instances[number];
        instance.ledger.arrive(1, now, may_wait);
        let ruling = instance.ledger.decide(1, now, stance, may_wait);
        let bucket = ((now - START) / TICK) as usize;
        let window: u64 = self.ideal[bucket.saturating_sub(9)..=bucket].iter().sum();
        self.ideal[bucket] += u64::from(window < self.case.total);
        self.passed[second] += u64::from(ruling == Ruling::Pass);
        if ruling == Ruling::Wait {
            instance.ledger.begin_wait(1);
            instance.waiters += 1;
            self.waits += 1;
        }
        let is_urgent = instance.ledger.take_urgency() || ruling == Ruling::Wait;
        if !instance.is_asking && (is_urgent || ruling == Ruling::Pass && instance.due.is_none()) {
            self.handle(number, now, Event::Review);
        }
    }

    /// As `Counter::settle`.
    fn handle(&mut self, number: usize, now: Nanos, event: Event) {
        let (stance, one_way) = (self.stance(), TICK / if self.case.is_far { 5 } else { 500 });
        let instance = &mut self.instances[number];
        let next = match event {
            Event::Review => match instance.ledger.ask(now, true) {
                Some(ask) => Some((now + one_way, Event::Reaches(ask))),
                None => instance.ledger.next_review(now, true).map(|at| (at, Event::Review)),
            },
            Event::Reaches(ask) => {
                self.asks += 1;
                let mut script = self.script.key("counter");
                script.key(now / MICROSECOND).arg(arguments(&ask, 1));
                let grant = grant(script.invoke(&mut self.redis).unwrap());
                Some((now + one_way, Event::Answer(ask, grant)))
            }
            Event::Answer(ask, grant) => {
                instance.ledger.receive(&ask, &grant, now);
                for _ in 0..instance.waiters {
                    let ruling = instance.ledger.resume(1, now, stance);
                    instance.waiters -= usize::from(ruling != Ruling::Wait);
                    self.passed[((now - START) / SECOND) as usize] +=
                        u64::from(ruling == Ruling::Pass);
                }
                Some((now, Event::Review))
            }
        };
        if let Some(due) = instance.due.take() {
            self.events.remove(&(due, number));
        }
        instance.is_asking = matches!(next, Some((_, Event::Reaches(_) | Event::Answer(..))));
        if let Some((at, event)) = next {
            instance.due = Some(at);
            self.events.insert((at, number), event);
        }
    }
}

/// Each case passes at least `least` percent of the ideal, and in no second over `most` percent of
/// the total.
#[track_caller]
fn holds(cases: impl IntoIterator<Item = Case>, least: u64, most: u64) {
    let redis = Center::start(Product::Redis);
    let judge = |case: Case| {
        let run = Run::of(case, &redis);
        let (passed, possible) = (&run.passed[2..SECONDS], run.ideal[20..].iter().sum::<u64>());
        let is_held = passed.iter().sum::<u64>() * 100 >= possible * least
            && passed.iter().all(|passed| passed * 100 <= case.total * most);
        (!is_held).then(|| format!("{case:?} passed {passed:?} of {possible}"))
    };
    let misses: Vec<_> = cases.into_iter().filter_map(judge).collect();
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

/// Totals and fleets, each with even load and with 90% on one instance.
fn grid() -> impl Iterator<Item = Case> {
    let sizes = [(10, 2), (10, 100), (100, 2), (100, 20), (1000, 4), (1000, 20), (10_000, 10)];
    let cases = sizes.into_iter().map(|(total, instances)| overload(total, instances));
    cases.flat_map(|case| [case, Case { hot: 0.9, ..case }])
}

#[test]
fn overload_passes_the_total_and_no_more() {
    holds(grid(), 98, 100);
}

#[test]
fn slight_and_heavy_overload_do_too() {
    let cases = [overload(200, 4), Case { hot: 0.9, ..overload(1000, 10) }];
    holds(
        cases.into_iter().flat_map(|case| [1.05, 1.2, 20.0].map(|load| Case { load, ..case })),
        98,
        100,
    );
}

#[test]
fn leases_keep_no_tokens_from_a_fleet_below_its_total() {
    holds(grid().filter(|case| case.total >= 1000).map(|case| Case { load: 0.8, ..case }), 99, 100);
}

#[test]
fn the_tokens_follow_a_load_that_moves() {
    let moving = |total| Case { hot: 1.0, moves_after: 1.37, ..overload(total, 4) };
    holds([100, 1000, 10_000].map(moving), 95, 100);
}

#[test]
fn calls_that_cannot_wait_and_a_redis_too_far_to_wait_for_live_on_leases() {
    let cases =
        grid().flat_map(|case| [Case { may_wait: false, ..case }, Case { is_far: true, ..case }]);
    let (high, low): (Vec<_>, Vec<_>) = cases.partition(|case| case.total >= 1000);
    holds(high, 95, 105);
    // Few calls leave many leases unspent, and an instance that has not heard passes one unasked.
    holds(low, 75, 130);
}

#[test]
fn busy_calls_seldom_wait_and_cost_few_commands() {
    let redis = Center::start(Product::Redis);
    for (total, load) in [(100_000, 0.1), (10_000, 1.0), (1000, 10.0)] {
        let Run { waits, asks, .. } = Run::of(Case { load, ..overload(total, 2) }, &redis);
        let calls = 10_000 * SECONDS as u64;
        assert!(waits < calls / 200 && asks < calls / 100, "{total}: {waits} waits, {asks} asks");
    }
}
