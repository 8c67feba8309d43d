//! The counters of one resource, origin or context.
//!
//! Counters only grow, and each thread has its own. Twice a second the first call to notice takes
//! the lock and closes the half-second *bucket* by subtracting the totals at its start.

use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use parking_lot::Mutex;
use thread_local::ThreadLocal;

use super::{
    Counts, Stats,
    history::History,
    tokens::{LEASE, Room, Tokens},
};
use crate::{
    Outcome,
    clock::{MILLISECOND, Nanos},
};

const BUCKET: Nanos = 500 * MILLISECOND;

pub(crate) struct Node {
    bucket_end: AtomicU64,
    tokens: Tokens,
    /// The calls in flight that a concurrency limit let in. The others are in the stripes.
    limited_in_flight: AtomicU64,
    /// Whether there may be any of those others.
    has_unlimited: AtomicBool,
    /// The totals when the previous bucket began.
    completed_before_window: AtomicU64,
    rt_before_window: AtomicU64,
    /// The shortest response time of this bucket.
    min_rt_micros: AtomicU64,
    stripes: ThreadLocal<Box<Stripe>>,
    ledger: Mutex<Ledger>,
}

/// One thread's counters, on a cache line of their own.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Stripe {
    /// The unspent part of its lease. Unlike the rest, other threads may take this away.
    credit: AtomicU64,
    blocked: Counter,
    completed: Counter,
    errors: Counter,
    rt_micros: Counter,
    entered: Counter,
    left: Counter,
}

/// A count with one writer, which therefore needs no locked instruction.
#[derive(Default)]
struct Counter(AtomicU64);

impl Counter {
    #[inline]
    fn add(&self, amount: u64) {
        self.0.store(self.0.load(Relaxed).wrapping_add(amount), Release);
    }

    #[inline]
    fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

struct Ledger {
    /// The current bucket, counted from 1970.
    bucket: u64,
    /// The totals when it began.
    before: Counts,
    previous: Counts,
    previous_min_rt_micros: u64,
    /// When the last bucket ended in which anything happened.
    active_until: Nanos,
    history: History,
}

impl Node {
    pub fn new(now: Nanos) -> Self {
        let bucket = now / BUCKET;
        Self {
            bucket_end: AtomicU64::new((bucket + 1) * BUCKET),
            tokens: Tokens::default(),
            limited_in_flight: AtomicU64::new(0),
            has_unlimited: AtomicBool::new(false),
            completed_before_window: AtomicU64::new(0),
            rt_before_window: AtomicU64::new(0),
            min_rt_micros: AtomicU64::new(u64::MAX),
            stripes: ThreadLocal::new(),
            ledger: Mutex::new(Ledger {
                bucket,
                before: Counts::default(),
                previous: Counts::default(),
                previous_min_rt_micros: u64::MAX,
                active_until: now,
                history: History::default(),
            }),
        }
    }

    /// This thread's counters.
    #[inline]
    pub(super) fn stripe(&self) -> &Stripe {
        match self.stripes.get() {
            Some(stripe) => stripe,
            None => self.new_stripe(),
        }
    }

    #[cold]
    fn new_stripe(&self) -> &Stripe {
        self.stripes.get_or_default()
    }

    fn sum(&self, counter: impl Fn(&Stripe) -> &Counter) -> u64 {
        self.stripes.iter().fold(0, |sum, stripe| sum.wrapping_add(counter(stripe).get()))
    }

    /// Moves the window up to `now`. Everything else here takes that to have been done.
    #[inline]
    pub fn advance(&self, now: Nanos) {
        if now >= self.bucket_end.load(Acquire) {
            self.close_bucket(now / BUCKET);
        }
    }

    #[cold]
    fn close_bucket(&self, bucket: u64) {
        let ledger = &mut *self.ledger.lock();
        if bucket <= ledger.bucket {
            return;
        }
        let closed = self.current(ledger);
        let min_rt_micros = self.min_rt_micros.swap(u64::MAX, Relaxed);
        if closed != Counts::default() {
            ledger.history.add(ledger.bucket / 2, closed);
            ledger.active_until = (ledger.bucket + 1) * BUCKET;
        }
        let stays = bucket == ledger.bucket + 1;
        let kept = if stays { closed } else { Counts::default() };
        self.tokens.forget(ledger.previous.passed + closed.passed - kept.passed);
        ledger.bucket = bucket;
        ledger.before = ledger.before + closed;
        ledger.previous = kept;
        ledger.previous_min_rt_micros = if stays { min_rt_micros } else { u64::MAX };
        self.completed_before_window.store(ledger.before.completed - kept.completed, Relaxed);
        self.rt_before_window.store(ledger.before.rt_micros - kept.rt_micros, Relaxed);
        self.bucket_end.store((bucket + 1) * BUCKET, Release);
    }

    /// The counts of the open bucket.
    fn current(&self, ledger: &Ledger) -> Counts {
        self.recall_leases(ledger, false);
        let totals = Counts {
            passed: ledger.before.passed + self.tokens.taken() - ledger.previous.passed,
            blocked: self.sum(|stripe| &stripe.blocked),
            completed: self.sum(|stripe| &stripe.completed),
            errors: self.sum(|stripe| &stripe.errors),
            rt_micros: self.sum(|stripe| &stripe.rt_micros),
        };
        totals - ledger.before
    }

    fn recall_leases(&self, _locked: &Ledger, scarce: bool) {
        let unspent = self.stripes.iter().map(|stripe| stripe.credit.swap(0, Relaxed)).sum();
        self.tokens.recall(unspent, scarce);
    }

    /// Whether `count` more passes would stay within `limit`.
    #[inline]
    pub fn has_room(&self, count: u32, limit: u64) -> bool {
        match self.tokens.room(count.into(), limit) {
            Room::Ample | Room::Enough => true,
            Room::Lacking => false,
            Room::Unknown => self.has_room_after_recall(count, limit),
        }
    }

    #[cold]
    fn has_room_after_recall(&self, count: u32, limit: u64) -> bool {
        let ledger = self.ledger.lock();
        self.recall_leases(&ledger, true);
        self.tokens.room(count.into(), limit) != Room::Lacking
    }

    /// Counts `count` passes, unless that would go over `limit`.
    #[inline]
    pub(super) fn count_passed(&self, stripe: &Stripe, count: u32, limit: u64) -> bool {
        let (credit, count) = (&stripe.credit, u64::from(count));
        self.tokens.taken() <= limit
            && credit.fetch_update(Relaxed, Relaxed, |credit| credit.checked_sub(count)).is_ok()
            || self.count_passed_without_credit(count, limit)
    }

    #[inline(never)]
    fn count_passed_without_credit(&self, count: u64, limit: u64) -> bool {
        if count < LEASE
            && self.tokens.room(count, limit) == Room::Ample
            && let Some(_locked) = self.ledger.try_lock()
            && self.tokens.take_with_lease(count, limit)
        {
            self.stripe().credit.fetch_add(LEASE, Relaxed);
            return true;
        }
        loop {
            match self.tokens.take(count, limit) {
                Err(Room::Unknown) => self.recall_leases(&self.ledger.lock(), true),
                taken => return taken.is_ok(),
            }
        }
    }

    /// Takes back passes that were counted a moment ago. If their bucket has closed meanwhile they
    /// stay counted, which errs on the side of the limit.
    #[cold]
    pub fn uncount_passed(&self, count: u32, counted_at: Nanos) {
        let ledger = self.ledger.lock();
        if ledger.bucket == counted_at / BUCKET {
            self.tokens.forget(count.into());
        }
    }

    #[inline]
    pub fn count_blocked(&self, count: u32) {
        self.stripe().blocked.add(count.into());
    }

    pub fn in_flight(&self) -> u64 {
        self.limited_in_flight.load(Relaxed) + self.unlimited_in_flight()
    }

    fn unlimited_in_flight(&self) -> u64 {
        // In this order, no call is seen to leave without being seen to enter.
        let left = self.sum(|stripe| &stripe.left);
        self.sum(|stripe| &stripe.entered).wrapping_sub(left)
    }

    /// The calls in flight as a concurrency limit on this node sees them. Once those from before
    /// the limit have left, it need not visit the stripes.
    #[inline]
    pub fn in_flight_under_limit(&self) -> u64 {
        self.limited_in_flight.load(Relaxed) + self.leftovers()
    }

    #[inline]
    fn leftovers(&self) -> u64 {
        if !self.has_unlimited.load(Relaxed) {
            return 0;
        }
        let calls = self.unlimited_in_flight();
        if calls == 0 {
            self.has_unlimited.store(false, Relaxed);
        }
        calls
    }

    /// Counts a call as in flight, unless `most` already are.
    #[inline]
    pub(super) fn enter(&self, stripe: &Stripe, most: Option<u64>) -> bool {
        let Some(most) = most else {
            stripe.entered.add(1);
            if !self.has_unlimited.load(Relaxed) {
                self.has_unlimited.store(true, Relaxed);
            }
            return true;
        };
        let room = most.saturating_sub(self.leftovers());
        let enter = |calls| (calls < room).then_some(calls + 1);
        self.limited_in_flight.fetch_update(Acquire, Relaxed, enter).is_ok()
    }

    #[inline]
    pub fn leave(&self, was_limited: bool, count: u32, elapsed: Nanos, outcome: Outcome) {
        let stripe = self.stripe();
        if was_limited {
            self.limited_in_flight.fetch_sub(1, Release);
        } else {
            stripe.left.add(1);
        }
        if outcome == Outcome::Blocked {
            return;
        }
        let micros = elapsed / 1000;
        stripe.completed.add(count.into());
        stripe.rt_micros.add(micros);
        if outcome == Outcome::Error {
            stripe.errors.add(count.into());
        }
        if micros < self.min_rt_micros.load(Relaxed) {
            self.min_rt_micros.fetch_min(micros, Relaxed);
        }
    }

    /// Whether the window's mean response time is over `limit_ms`.
    pub fn is_slower_than(&self, limit_ms: u64) -> bool {
        let (completed, rt) = (&self.completed_before_window, &self.rt_before_window);
        let completed =
            self.sum(|stripe| &stripe.completed).saturating_sub(completed.load(Relaxed));
        let rt = self.sum(|stripe| &stripe.rt_micros).saturating_sub(rt.load(Relaxed));
        completed > 0 && u128::from(rt) > u128::from(limit_ms) * 1000 * u128::from(completed)
    }

    /// BBR's estimate of the calls that can be in flight without queueing: the window's best rate
    /// times its shortest response time.
    pub fn capacity(&self) -> f64 {
        let ledger = self.ledger.lock();
        let current = self.sum(|stripe| &stripe.completed) - ledger.before.completed;
        let best_rate = 2 * current.max(ledger.previous.completed).max(1);
        let min_rt_ms = self.min_rt_micros.load(Relaxed).min(ledger.previous_min_rt_micros) / 1000;
        best_rate as f64 * min_rt_ms.clamp(1, 5000) as f64 / 1000.0
    }

    /// The passes of the whole second before `second`.
    pub fn passed_before(&self, second: u64) -> u64 {
        let wanted = second.saturating_sub(1);
        let ledger = self.ledger.lock();
        let found = ledger.history.since(wanted).rfind(|(start, _)| *start == wanted);
        found.map_or(0, |(_, counts)| counts.passed)
    }

    pub fn was_ever_called(&self) -> bool {
        self.stripes.iter().next().is_some()
    }

    pub fn is_idle_for(&self, duration: Nanos, now: Nanos) -> bool {
        self.advance(now);
        let ledger = self.ledger.lock();
        now.saturating_sub(ledger.active_until) > duration
            && self.current(&ledger) == Counts::default()
            && self.in_flight() == 0
    }

    pub fn stats(&self, now: Nanos) -> Stats {
        self.advance(now);
        let ledger = self.ledger.lock();
        let (current, this_second) = (self.current(&ledger), ledger.bucket / 2);
        let minute = || ledger.history.since(this_second.saturating_sub(59));
        Stats {
            last_second: ledger.previous + current,
            last_minute: minute().map(|(_, counts)| counts).sum::<Counts>() + current,
            total: ledger.before + current,
            in_flight: self.in_flight(),
            seconds: minute().filter(|(start, _)| *start < this_second).collect(),
        }
    }
}
