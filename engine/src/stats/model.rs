//! Checks the real counters under every interleaving, and every stale read, that loom can make.

use std::sync::Arc;

pub(super) use loom::sync::{MutexGuard, atomic::AtomicU64};
use loom::thread;

use super::{Gate, Lease, Node};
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

fn check(scenario: fn(Arc<Node>)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || scenario(Arc::new(Node::new(0))));
}

fn gate(node: &Arc<Node>, limit: impl FnOnce(&mut Gate)) -> Gate {
    let mut gate = Gate::new(node.clone());
    limit(&mut gate);
    gate
}

/// A lease that has credit at these gates.
fn lease(gates: &[Gate]) -> Arc<Lease<()>> {
    let lease = Arc::new(Lease::new(()));
    lease.open();
    lease.note_demand(gates, 8, 0, 1);
    assert!(lease.has_credit(16));
    lease
}

#[test]
fn a_call_from_before_a_reload_cannot_hide_from_a_new_concurrency_limit() {
    check(|node| {
        let old = lease(&[gate(&node, |_| ())]);
        assert!(old.spend(3));
        let new = gate(&node, |new| new.limit_in_flight(1, true, 0));
        assert!(new.enter(1).is_err());

        let ending = thread::spawn(move || (old.end(false, 3, 0, Outcome::Success), old.close()));
        let entered = new.enter(1).is_ok();
        ending.join().unwrap();
        assert_ne!(entered, new.enter(1).is_ok());
        assert_eq!(node.in_flight(), 1);
    });
}

#[test]
fn a_batch_on_a_lease_is_one_call_in_flight_even_as_it_begins_and_ends() {
    check(|node| {
        let lease = lease(&[gate(&node, |_| ())]);
        let caller = thread::spawn(move || {
            let has_passed = lease.spend(5);
            if has_passed {
                lease.end(true, 5, 0, Outcome::Success);
            }
            5 * u64::from(has_passed)
        });
        assert!(node.in_flight() <= 1);
        let passed = caller.join().unwrap();
        let stats = node.stats(0);
        assert_eq!((stats.total.passed, stats.total.completed), (passed, passed));
        assert_eq!(stats.in_flight, 0);
    });
}

#[test]
fn calls_in_turn_on_a_lease_do_not_add_up_while_it_is_collected() {
    check(|node| {
        let lease = lease(&[gate(&node, |gate| gate.limit_passes(1000, 0))]);
        let caller = thread::spawn(move || {
            for _ in (0..3).take_while(|_| lease.spend(1)) {
                lease.end(true, 1, 0, Outcome::Success);
            }
        });
        // One may have ended unseen, and the next be finding that its credit is gone.
        assert!(node.in_flight() <= 2);
        caller.join().unwrap();
        assert_eq!(node.in_flight(), 0);
    });
}

#[test]
fn a_place_that_is_left_or_taken_back_goes_to_one_racer_at_most() {
    fn race(node: Arc<Node>, outcome: Outcome) {
        let [ours, theirs] = [(); 2].map(|()| gate(&node, |gate| gate.limit_in_flight(1, true, 0)));
        assert!(ours.enter(1).is_ok());
        let other = thread::spawn(move || theirs.enter(1).is_ok());
        node.leave(1, 0, outcome);
        assert_ne!(ours.enter(1).is_ok(), other.join().unwrap());
        assert_eq!(node.in_flight(), 1);
    }
    check(|node| race(node, Outcome::Success));
    check(|node| race(node, Outcome::Blocked));
}

#[test]
fn one_of_two_racers_gets_the_last_place_in_flight() {
    check(|node| {
        let [ours, theirs] = [(); 2].map(|()| gate(&node, |gate| gate.limit_in_flight(1, true, 0)));
        let other = thread::spawn(move || theirs.enter(1).is_ok());
        assert_ne!(ours.enter(1).is_ok(), other.join().unwrap());
        assert_eq!(node.in_flight(), 1);
    });
}

#[test]
fn a_lease_neither_passes_a_rate_nor_withholds_a_token() {
    const LIMIT: u32 = 1000;
    check(|node| {
        let [ours, theirs] = [(); 2].map(|()| [gate(&node, |it| it.limit_passes(LIMIT.into(), 0))]);
        let lease = lease(&ours);
        let batch = thread::spawn(move || theirs[0].pass(LIMIT - 2, 0, false).is_ok());
        let passes = |_: &_| lease.spend(1) || ours[0].pass(1, 0, false).is_ok();
        let singles = (0..3).filter(passes).count() as u64;
        let expected = if batch.join().unwrap() { (2, LIMIT.into()) } else { (3, 3) };
        assert_eq!((singles, node.stats(0).total.passed), expected);
    });
}

#[test]
fn two_nodes_that_recall_one_lease_both_count_what_it_spent() {
    check(|resource| {
        let origin = Arc::new(Node::new(0));
        let lease = lease(&[gate(&resource, |_| ()), gate(&origin, |it| it.limit_passes(1000, 0))]);
        let caller = thread::spawn(move || u64::from(lease.spend(1)));
        let theirs = resource.clone();
        let reader = thread::spawn(move || drop(theirs.stats(0)));
        let all_the_room = origin.count_passed(1000, 1000);
        let (spent, ()) = (caller.join().unwrap(), reader.join().unwrap());
        assert_eq!((resource.stats(0).total.passed, all_the_room), (spent, spent == 0));
    });
}

#[test]
fn a_new_rate_sees_the_passes_before_it_and_a_racing_one_is_not_lost() {
    check(|node| {
        let old = lease(&[gate(&node, |_| ())]);
        assert!(old.spend(1));
        let late = thread::spawn(move || (u64::from(old.spend(1)), old.close()).0);
        let new = gate(&node, |new| new.limit_passes(2, 0));
        let passed = (0..2).filter(|_| new.pass(1, 0, false).is_ok()).count() as u64;
        let late = late.join().unwrap();
        assert!(passed <= 1);
        assert_eq!(node.stats(0).total.passed, 1 + late + passed);
    });
}

#[test]
fn a_pass_that_races_with_a_recall_can_be_taken_back() {
    check(|node| {
        let (lease, theirs) = (lease(&[gate(&node, |_| ())]), node.clone());
        let reader = thread::spawn(move || drop(theirs.stats(0)));
        if lease.spend(1) {
            node.uncount_passed(1, 0);
            lease.end(true, 1, 0, Outcome::Blocked);
        }
        reader.join().unwrap();
        let stats = node.stats(0);
        assert_eq!((stats.total, stats.in_flight), Default::default());
    });
}

#[test]
fn a_lease_keeps_its_demand_for_the_next_bucket_but_not_over_a_pause() {
    check(|node| {
        let gates = [gate(&node, |_| ())];
        let lease = lease(&gates);
        lease.note_demand(&gates, 1000, 0, 1);
        let has_credit_after_a_call = |now| {
            node.advance(now);
            lease.move_to(now);
            assert!(!lease.has_credit(1));
            lease.note_demand(&gates, 1, now, 1);
            lease.has_credit(1000)
        };
        assert_eq!([SECOND / 2, 3 * SECOND / 2].map(has_credit_after_a_call), [true, false]);
    });
}

#[test]
fn closing_a_bucket_loses_no_count() {
    check(|node| close_a_bucket_during_calls(&node, u64::MAX));
    check(|node| close_a_bucket_during_calls(&node, 1000));
}

fn close_a_bucket_during_calls(node: &Arc<Node>, limit: u64) {
    let lease = lease(&[gate(node, |gate| gate.limit_passes(limit, 0))]);
    assert!(lease.spend(2));
    let caller = thread::spawn(move || {
        let in_flight = u64::from(lease.spend(1));
        lease.end(true, 2, 0, Outcome::Error);
        lease.close();
        in_flight
    });
    node.advance(SECOND / 2);
    let in_flight = caller.join().unwrap();
    let stats = node.stats(SECOND / 2);
    let window = stats.last_second;
    assert_eq!((window.passed, window.completed, window.errors), (2 + in_flight, 2, 2));
    assert_eq!(stats.in_flight, in_flight);
}
