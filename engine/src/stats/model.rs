//! Checks the real counters under every interleaving, and every stale read, that loom can make.

use std::{cell::Cell, sync::Arc};

pub(super) use loom::sync::atomic::AtomicU64;
use loom::{sync::MutexGuard, thread};

use super::{Gate, Node, tokens::LEASE};
use crate::{clock::SECOND, outcome::Outcome};

/// Loom's mutex, with parking_lot's signatures.
pub(super) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

loom::thread_local!(static LANE: Cell<usize> = Cell::new(0));

pub(super) fn lane() -> usize {
    LANE.with(Cell::get)
}

const NO_LANE: usize = usize::MAX;

/// Runs `scenario` with a second thread that has a lane, and with one that has none.
fn check(scenario: fn(Arc<Node>, usize)) {
    for other_lane in [1, NO_LANE] {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let node = Node::new(0);
            node.stripes.split();
            scenario(Arc::new(node), other_lane);
        });
    }
}

fn spawn<T: 'static>(lane: usize, work: impl FnOnce() -> T + 'static) -> thread::JoinHandle<T> {
    thread::spawn(move || {
        LANE.with(|own| own.set(lane));
        work()
    })
}

fn gate(node: &Arc<Node>, limit: impl FnOnce(&mut Gate)) -> Arc<Gate> {
    let mut gate = Gate::new(node.clone());
    limit(&mut gate);
    Arc::new(gate)
}

#[test]
fn a_call_from_before_a_reload_cannot_hide_from_a_new_concurrency_limit() {
    check(|node, lane| {
        let (old, new) = (gate(&node, |_| ()), gate(&node, |new| new.limit_in_flight(1, true, 0)));
        old.enter(1).unwrap();
        old.leave(0, 1, 0, Outcome::Success);
        let late = spawn(lane, move || old.enter(1).map(|()| old));
        if new.enter(1).is_ok() {
            new.leave(0, 1, 0, Outcome::Success);
        }
        let old = late.join().unwrap().unwrap();
        assert!(new.enter(1).is_err());

        old.leave(0, 1, 0, Outcome::Success);
        drop(old);
        assert!(new.enter(1).is_ok());
    });
}

#[test]
fn one_of_two_racers_gets_the_last_place_in_flight() {
    check(|node, lane| {
        let gate = gate(&node, |gate| gate.limit_in_flight(1, true, 0));
        let theirs = gate.clone();
        let other = spawn(lane, move || theirs.enter(1).is_ok());
        assert_ne!(gate.enter(1).is_ok(), other.join().unwrap());
        assert_eq!(node.in_flight(), 1);
    });
}

#[test]
fn a_lease_neither_passes_a_rate_nor_withholds_a_token() {
    const LIMIT: u32 = 20 * LEASE as u32;
    check(|node, lane| {
        let gate = gate(&node, |gate| gate.limit_passes(LIMIT.into(), 0));
        let theirs = gate.clone();
        let batch = spawn(lane, move || theirs.enter(LIMIT - 2).is_ok());
        let singles = (0..3).filter(|_| gate.enter(1).is_ok()).count() as u64;
        let expected = if batch.join().unwrap() { (2, LIMIT.into()) } else { (3, 3) };
        assert_eq!((singles, node.stats(0).total.passed), expected);
    });
}

#[test]
fn a_new_rate_sees_the_passes_before_it_and_a_racing_one_is_not_lost() {
    check(|node, lane| {
        let old = gate(&node, |_| ());
        old.enter(1).unwrap();
        let late = spawn(lane, move || old.enter(1).unwrap());
        let new = gate(&node, |new| new.limit_passes(2, 0));
        let passed = (0..2).filter(|_| new.enter(1).is_ok()).count() as u64;
        late.join().unwrap();
        assert!(passed <= 1);
        assert_eq!(node.stats(0).total.passed, 2 + passed);
    });
}

#[test]
fn closing_a_bucket_loses_no_count() {
    check(close_a_bucket_during_calls);
    // Only here do the calls take a lease, and spend it.
    check(|node, lane| {
        node.watch();
        close_a_bucket_during_calls(node, lane);
    });
}

fn close_a_bucket_during_calls(node: Arc<Node>, lane: usize) {
    let gate = gate(&node, |_| ());
    let caller = spawn(lane, move || {
        (0..2).for_each(|_| gate.enter(1).unwrap());
        gate.leave(0, 1, 0, Outcome::Error);
        gate
    });
    node.advance(SECOND / 2);
    let _gate = caller.join().unwrap();
    let stats = node.stats(SECOND / 2);
    let window = stats.last_second;
    assert_eq!((window.passed, window.completed, window.errors, stats.in_flight), (2, 1, 1, 1));
}
