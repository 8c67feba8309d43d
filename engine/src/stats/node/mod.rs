//! The counters of one resource, origin or context.
//!
//! Counters only grow. Twice a second the first call to notice takes the lock, and closes the
//! half-second *bucket* by subtracting the totals at its start.

mod leasing;

use std::{
    mem::take,
    ops::Deref,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU8,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

pub(super) use self::leasing::Lessor;
use super::{
    AtomicU64, Counts, Mutex, Stats,
    calls::{Calls, Writers},
    history::History,
    lease::Listing,
    tokens::{Room, Tokens},
};
use crate::{
    clock::{MILLISECOND, Nanos, SECOND},
    outcome::Outcome,
    stopwatch::LONGEST_STRIDE,
};

pub(crate) const BUCKET: Nanos = 500 * MILLISECOND;
/// Counters that are idle for this long hold nothing, and may be dropped.
pub(crate) const STATISTICS_MEMORY: Nanos = 61 * SECOND;

/// What a call without a lease uses comes first, to take few cache lines.
#[repr(C)]
pub(crate) struct Node {
    calls: Calls,
    bucket_end: AtomicU64,
    tokens: Tokens,
    /// One in so many of the previous bucket's calls would have been enough to time.
    stride: AtomicU8,
    /// The binary logarithm of what is enough.
    enough_to_time: u8,
    /// Whether calls on leases may begin or end without `calls` showing it.
    lags_behind_leases: AtomicBool,
    was_ever_called: AtomicBool,
    is_retired: AtomicBool,
    blocked: AtomicU64,
    /// The totals when the previous bucket began.
    completed_before_window: AtomicU64,
    rt_before_window: AtomicU64,
    /// The shortest response time of this bucket.
    min_rt_micros: AtomicU64,
    /// The calls that were let in, and that a rule which is switched off would have blocked.
    would_block: AtomicU64,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    /// The current bucket, counted from 1970.
    bucket: u64,
    /// The totals when it began.
    before: Counts,
    previous: Counts,
    previous_min_rt_micros: u64,
    /// The passes of the next bucket that prioritized calls have taken.
    borrowed: u64,
    /// The first `running` of them had calls in flight when they were last collected.
    leases: Vec<Listing>,
    running: usize,
    /// The credit that the leases were given since it was last recalled.
    leased: u64,
    /// When the last bucket ended in which anything happened.
    active_until: Nanos,
    history: History,
}

impl Node {
    /// A resource's counters, which time at least 2,048 calls of each bucket exactly.
    pub fn of_resource(now: Nanos) -> Self {
        Self { enough_to_time: 11, ..Self::new(now) }
    }

    /// Any other counters, which time at least 32.
    pub fn new(now: Nanos) -> Self {
        let bucket = now / BUCKET;
        Self {
            bucket_end: AtomicU64::new((bucket + 1) * BUCKET),
            tokens: Tokens::new(),
            stride: AtomicU8::new(1),
            enough_to_time: 5,
            lags_behind_leases: AtomicBool::new(false),
            was_ever_called: AtomicBool::new(false),
            calls: Calls::default(),
            blocked: AtomicU64::new(0),
            completed_before_window: AtomicU64::new(0),
            rt_before_window: AtomicU64::new(0),
            min_rt_micros: AtomicU64::new(u64::MAX),
            would_block: AtomicU64::new(0),
            is_retired: AtomicBool::new(false),
            ledger: Mutex::new(Ledger {
                bucket,
                before: Counts::default(),
                previous: Counts::default(),
                previous_min_rt_micros: u64::MAX,
                borrowed: 0,
                leases: Vec::new(),
                running: 0,
                leased: 0,
                active_until: now,
                history: History::default(),
            }),
        }
    }

    #[inline]
    pub fn stride(&self) -> u8 {
        self.stride.load(Relaxed)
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
        if ledger.borrowed > 0 && bucket > ledger.bucket + 1 {
            self.open_bucket(ledger.bucket + 1, ledger);
        }
        self.open_bucket(bucket, ledger);
        self.bucket_end.store((bucket + 1) * BUCKET, Release);
    }

    fn open_bucket(&self, bucket: u64, ledger: &mut Ledger) {
        let closed = self.current(ledger);
        let min_rt_micros = self.min_rt_micros.swap(u64::MAX, Relaxed);
        if closed != Counts::default() {
            ledger.history.add(ledger.bucket / 2, closed);
            ledger.active_until = (ledger.bucket + 1) * BUCKET;
        }
        let stays = bucket == ledger.bucket + 1;
        let kept = if stays { closed } else { Counts::default() };
        // In this order, no other call can take the tokens that were borrowed.
        self.tokens.add(take(&mut ledger.borrowed));
        self.tokens.forget(ledger.previous.passed + closed.passed - kept.passed);
        let stride = (kept.completed >> self.enough_to_time).clamp(1, LONGEST_STRIDE.into());
        self.stride.store(stride as u8, Relaxed);
        ledger.bucket = bucket;
        ledger.before = ledger.before + closed;
        ledger.previous = kept;
        ledger.previous_min_rt_micros = if stays { min_rt_micros } else { u64::MAX };
        self.completed_before_window.store(ledger.before.completed - kept.completed, Relaxed);
        self.rt_before_window.store(ledger.before.rt_micros - kept.rt_micros, Relaxed);
    }

    /// The counts of the open bucket.
    fn current(&self, ledger: &mut Ledger) -> Counts {
        self.settle(ledger, false);
        let passed = ledger.before.passed + self.tokens.taken() - ledger.previous.passed;
        Counts { passed, blocked: self.blocked.load(Relaxed), ..self.calls.totals() }
            - ledger.before
    }

    /// Whether `count` more passes would stay within `limit`.
    #[inline]
    pub fn has_room(&self, count: u32, limit: u64) -> bool {
        match self.tokens.room(count.into(), limit) {
            Room::Enough => true,
            Room::Lacking => false,
            Room::Unknown => self.has_room_after_recall(count, limit),
        }
    }

    #[cold]
    fn has_room_after_recall(&self, count: u32, limit: u64) -> bool {
        let ledger = &mut *self.ledger.lock();
        self.settle(ledger, true);
        self.tokens.room(count.into(), limit) != Room::Lacking
    }

    /// The first time from `now` on at which `count` more passes would stay within the limit of that
    /// time, if no others come. `None` if not even an empty window has the room.
    pub fn has_room_from(
        &self,
        count: u32,
        now: Nanos,
        limit_at: impl Fn(Nanos) -> u64,
    ) -> Option<Nanos> {
        self.advance(now);
        if self.tokens.room(count.into(), limit_at(now)) == Room::Enough {
            return Some(now);
        }
        let mut ledger = self.ledger.lock();
        let (current, end) = (self.passed(&mut ledger), (ledger.bucket + 1) * BUCKET);
        let windows = [(now, ledger.previous.passed + current), (end, current), (end + BUCKET, 0)];
        drop(ledger);
        let has_room = |&(at, passed): &(Nanos, u64)| passed + u64::from(count) <= limit_at(at);
        windows.into_iter().find(has_room).map(|(at, _)| at)
    }

    /// Counts `count` passes, unless that would go over `limit`.
    #[inline]
    pub(super) fn count_passed(&self, count: u64, limit: u64) -> bool {
        loop {
            match self.tokens.take(count, limit) {
                Room::Unknown => self.settle(&mut self.ledger.lock(), true),
                room => return room == Room::Enough,
            }
        }
    }

    /// How long from `now` the next bucket is, if `count` more passes in it would stay within `limit`.
    /// As in Java, a call may not wait for a whole bucket.
    pub fn wait_to_borrow(&self, count: u32, limit: u64, now: Nanos) -> Option<Nanos> {
        let wait = BUCKET - now % BUCKET;
        (wait < BUCKET && self.can_lend(&mut self.ledger.lock(), count, limit)).then_some(wait)
    }

    fn can_lend(&self, ledger: &mut Ledger, count: u32, limit: u64) -> bool {
        self.passed(ledger) + ledger.borrowed + u64::from(count) <= limit
    }

    /// Counts `count` passes in the bucket after that of `now`, unless that would go over `limit`.
    #[cold]
    pub(super) fn borrow(&self, count: u32, limit: u64, now: Nanos) -> bool {
        let mut ledger = self.ledger.lock();
        if ledger.bucket > now / BUCKET {
            drop(ledger);
            return self.count_passed(count.into(), limit);
        }
        let can_lend = self.can_lend(&mut ledger, count, limit);
        ledger.borrowed += if can_lend { count.into() } else { 0 };
        can_lend
    }

    /// As [`uncount_passed`](Self::uncount_passed), for passes that were borrowed.
    #[cold]
    pub fn give_back(&self, count: u32, borrowed_at: Nanos) {
        let mut ledger = self.ledger.lock();
        if ledger.bucket == borrowed_at / BUCKET {
            ledger.borrowed -= u64::from(count);
        }
    }

    /// Takes back passes that were counted a moment ago. If their bucket has closed meanwhile they
    /// stay counted, which errs on the side of the limit.
    #[cold]
    pub fn uncount_passed(&self, count: u32, counted_at: Nanos) {
        let ledger = &mut *self.ledger.lock();
        if ledger.bucket == counted_at / BUCKET {
            // A pass that raced with a recall is not among the tokens yet.
            if self.tokens.taken() < ledger.previous.passed + u64::from(count) {
                self.settle(ledger, false);
            }
            self.tokens.give_back(count.into());
        }
    }

    #[inline]
    pub fn count_blocked(&self, count: u32) {
        self.note_a_call();
        self.blocked.fetch_add(count.into(), Relaxed);
    }

    /// Counts calls that another process has decided.
    pub fn add(&self, counts: Counts, now: Nanos) {
        self.advance(now);
        self.note_a_call();
        self.count_passed(counts.passed, u64::MAX);
        self.blocked.fetch_add(counts.blocked, Relaxed);
        self.calls.add(Writers::Many, counts);
    }

    pub fn total_blocked(&self) -> u64 {
        self.settle(&mut self.ledger.lock(), false);
        self.blocked.load(Relaxed)
    }

    /// The calls in flight, for a rule.
    #[inline]
    pub fn in_flight(&self) -> u64 {
        self.end_leases();
        self.calls.in_flight()
    }

    /// Counts a call as in flight.
    #[inline]
    pub fn enter(&self) {
        self.note_a_call();
        self.calls.enter(Writers::Many, 1);
    }

    /// As [`enter`](Self::enter), unless `most` calls already are.
    #[inline]
    pub(super) fn enter_within(&self, most: u64) -> bool {
        self.note_a_call();
        self.end_leases();
        self.calls.enter_within(most)
    }

    #[inline]
    pub fn leave(&self, count: u32, elapsed: Nanos, outcome: Outcome) {
        self.calls.leave(Writers::Many, count, elapsed, outcome);
    }

    /// Takes note of an exact response time, for [`capacity`](Self::capacity).
    #[inline]
    pub fn note_response_time(&self, elapsed: Nanos) {
        if elapsed / 1000 < self.min_rt_micros.load(Relaxed) {
            self.min_rt_micros.fetch_min(elapsed / 1000, Relaxed);
        }
    }

    /// Whether the window's mean response time is over `limit_ms`.
    pub fn is_slower_than(&self, limit_ms: u64) -> bool {
        self.end_leases();
        let Counts { completed, rt_micros, .. } = self.calls.totals();
        let completed = completed.saturating_sub(self.completed_before_window.load(Relaxed));
        let rt = rt_micros.saturating_sub(self.rt_before_window.load(Relaxed));
        completed > 0 && u128::from(rt) > u128::from(limit_ms) * 1000 * u128::from(completed)
    }

    /// BBR's estimate of the calls that can be in flight without queueing: the window's best rate
    /// times its shortest response time.
    pub fn capacity(&self) -> f64 {
        self.end_leases();
        let ledger = self.ledger.lock();
        let current = self.calls.totals().completed - ledger.before.completed;
        let best_rate = 2 * current.max(ledger.previous.completed).max(1);
        let min_rt_ms = self.min_rt_micros.load(Relaxed).min(ledger.previous_min_rt_micros) / 1000;
        best_rate as f64 * min_rt_ms.clamp(1, 5000) as f64 / 1000.0
    }

    /// The passes of the whole second before `second`, or those so far if it is not over.
    pub fn passed_before(&self, second: u64) -> u64 {
        let wanted = second.saturating_sub(1);
        let ledger = &mut *self.ledger.lock();
        let closed = ledger.history.since(wanted).rfind(|(start, _)| *start == wanted);
        let open = if ledger.bucket / 2 == wanted { self.passed(ledger) } else { 0 };
        closed.map_or(0, |(_, counts)| counts.passed) + open
    }

    /// It writes once, so that the threads of a refused flood only read.
    #[inline]
    fn note_a_call(&self) {
        if !self.was_ever_called() {
            self.was_ever_called.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn was_ever_called(&self) -> bool {
        self.was_ever_called.load(Relaxed)
    }

    /// Notes that no name leads here any more. It frees the history, and lets go of the leases, whose
    /// routes hold this node. A thread's cache may keep the node itself for longer.
    pub fn retire(&self) {
        let ledger = &mut *self.ledger.lock();
        self.is_retired.store(true, Relaxed);
        self.settle(ledger, true);
        (ledger.history, ledger.leases, ledger.running) = Default::default();
    }

    pub fn count_would_block(&self, count: u32) {
        self.would_block.fetch_add(count.into(), Relaxed);
    }

    pub fn would_block(&self) -> u64 {
        self.would_block.load(Relaxed)
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    pub fn is_idle_for(&self, duration: Nanos, now: Nanos) -> bool {
        self.advance(now);
        let ledger = &mut *self.ledger.lock();
        now.saturating_sub(ledger.active_until) > duration
            && self.current(ledger) == Counts::default()
            && self.calls.in_flight() == 0
    }

    pub fn stats(&self, now: Nanos) -> Stats {
        self.advance(now);
        let ledger = &mut *self.ledger.lock();
        let (current, this_second) = (self.current(ledger), ledger.bucket / 2);
        let minute = || ledger.history.since(this_second.saturating_sub(59));
        Stats {
            last_second: ledger.previous + current,
            last_minute: minute().map(|(_, counts)| counts).sum::<Counts>() + current,
            total: ledger.before + current,
            in_flight: self.calls.in_flight(),
            seconds: minute().filter(|(start, _)| *start < this_second).collect(),
        }
    }
}

/// The one reference by which a name leads to a node. Dropping it retires the node.
pub(crate) struct OwnedNode(Arc<Node>);

impl From<Node> for OwnedNode {
    fn from(node: Node) -> Self {
        Self(Arc::new(node))
    }
}

impl Deref for OwnedNode {
    type Target = Arc<Node>;

    fn deref(&self) -> &Arc<Node> {
        &self.0
    }
}

impl Drop for OwnedNode {
    fn drop(&mut self) {
        self.0.retire();
    }
}
