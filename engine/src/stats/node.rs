//! The counters of one resource, origin or context.
//!
//! Counters only grow. Twice a second the first call to notice takes the lock, and closes the
//! half-second *bucket* by subtracting the totals at its start.

use std::sync::atomic::{
    AtomicBool, AtomicU8,
    Ordering::{Acquire, Relaxed, Release},
};

use super::{
    AtomicU64, Counts, Mutex, Stats,
    history::History,
    stripes::{Stripes, Writer},
    tokens::{LEASE, Room, Tokens},
};
use crate::{
    clock::{MILLISECOND, Nanos, SECOND},
    outcome::Outcome,
};

const BUCKET: Nanos = 500 * MILLISECOND;
/// Counters that are idle for this long hold nothing, and may be dropped.
pub(crate) const STATISTICS_MEMORY: Nanos = 61 * SECOND;

/// What each call reads comes first, to share a cache line.
#[repr(C)]
pub(crate) struct Node {
    bucket_end: AtomicU64,
    tokens: Tokens,
    /// How often the previous bucket's calls could have been halved, and left enough to time.
    halvings: AtomicU8,
    /// The binary logarithm of what is enough.
    enough_to_time: u8,
    /// Whether a rule has ever limited `tokens`. Until then the usual call takes none, which saves
    /// it a locked instruction.
    is_watched: AtomicBool,
    pub(super) stripes: Stripes,
    /// The calls that entered in the stripes, and left with nothing completed.
    left: AtomicU64,
    /// The calls in flight that a concurrency limit let in. The others are in the stripes.
    limited_in_flight: AtomicU64,
    /// How many gates have no concurrency limit. A call keeps its gate until it ends, so while this
    /// is 0, no call is in flight in the stripes.
    pub(super) unlimited_gates: AtomicU64,
    /// The totals when the previous bucket began.
    completed_before_window: AtomicU64,
    rt_before_window: AtomicU64,
    /// The shortest response time of this bucket.
    min_rt_micros: AtomicU64,
    /// The calls that were let in, and that a rule which is switched off would have blocked.
    would_block: AtomicU64,
    ledger: Mutex<Ledger>,
    is_retired: AtomicBool,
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
    /// How many of the calls that the stripes count as `begun` are in the tokens.
    begun: u64,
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
            tokens: Tokens::default(),
            halvings: AtomicU8::new(0),
            enough_to_time: 5,
            is_watched: AtomicBool::new(false),
            left: AtomicU64::new(0),
            limited_in_flight: AtomicU64::new(0),
            unlimited_gates: AtomicU64::new(0),
            completed_before_window: AtomicU64::new(0),
            rt_before_window: AtomicU64::new(0),
            min_rt_micros: AtomicU64::new(u64::MAX),
            would_block: AtomicU64::new(0),
            stripes: Stripes::default(),
            is_retired: AtomicBool::new(false),
            ledger: Mutex::new(Ledger {
                bucket,
                before: Counts::default(),
                previous: Counts::default(),
                previous_min_rt_micros: u64::MAX,
                borrowed: 0,
                begun: 0,
                active_until: now,
                history: History::default(),
            }),
        }
    }

    /// Whether the window is right for a time that is `rough`, or up to `lag` later.
    #[inline]
    pub fn is_surely_at(&self, rough: Nanos, lag: Nanos) -> bool {
        let left = self.bucket_end.load(Acquire).wrapping_sub(rough);
        left > lag && left <= BUCKET
    }

    #[inline]
    pub fn halvings(&self) -> u8 {
        self.halvings.load(Relaxed)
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
        self.tokens.add(std::mem::take(&mut ledger.borrowed));
        self.tokens.forget(ledger.previous.passed + closed.passed - kept.passed);
        self.stripes.start_bucket();
        self.halvings.store((kept.completed >> self.enough_to_time).max(1).ilog2() as u8, Relaxed);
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
        let totals = Counts {
            passed: ledger.before.passed + self.tokens.taken() - ledger.previous.passed,
            blocked: self.stripes.sum(|stripe| &stripe.blocked),
            completed: self.completed(),
            errors: self.stripes.sum(|stripe| &stripe.errors),
            rt_micros: self.stripes.sum(|stripe| &stripe.rt_micros),
        };
        totals - ledger.before
    }

    fn completed(&self) -> u64 {
        self.stripes.sum(|stripe| &stripe.ended) + self.stripes.sum(|stripe| &stripe.completed)
    }

    /// Makes the tokens exact: it recalls the leases, and adds the passes that took none.
    fn settle(&self, ledger: &mut Ledger, scarce: bool) {
        let unspent = self.stripes.owned().map(|stripe| stripe.credit.swap(0, Relaxed)).sum();
        self.tokens.recall(unspent, scarce);
        let begun = self.stripes.sum(|stripe| &stripe.begun);
        self.tokens.add(begun - std::mem::replace(&mut ledger.begun, begun));
    }

    /// Keeps the tokens up to date from now on, for a rule that limits them.
    pub fn watch(&self) {
        let ledger = &mut *self.ledger.lock();
        if !self.is_watched.swap(true, Relaxed) {
            self.settle(ledger, false);
        }
    }

    /// Counts a single call as passed and in flight, unless that would go over `limit`.
    #[inline(always)]
    pub(super) fn begin(&self, limit: u64) -> bool {
        let writer = self.stripes.writer();
        if !self.is_watched.load(Relaxed) {
            writer.add(|stripe| &stripe.begun, 1);
            return true;
        }
        self.count_passed(writer, 1, limit) && self.enter(writer, None)
    }

    /// As [`has_room`](Self::has_room), but `false` where that would take a recall of the leases.
    #[inline(always)]
    pub fn surely_has_room(&self, count: u32, limit: u64) -> bool {
        self.tokens.taken() + u64::from(count) <= limit
    }

    #[inline]
    pub(super) fn surely_lacks_room(&self, limit: u64) -> bool {
        self.tokens.room(1, limit) == Room::Lacking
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
        let mut ledger = self.ledger.lock();
        let (current, end) = (self.current(&mut ledger).passed, (ledger.bucket + 1) * BUCKET);
        let windows = [(now, ledger.previous.passed + current), (end, current), (end + BUCKET, 0)];
        drop(ledger);
        let has_room = |&(at, passed): &(Nanos, u64)| passed + u64::from(count) <= limit_at(at);
        windows.into_iter().find(has_room).map(|(at, _)| at)
    }

    /// Counts `count` passes, unless that would go over `limit`.
    #[inline(always)]
    pub(super) fn count_passed(&self, writer: Writer<'_>, count: u32, limit: u64) -> bool {
        let count = u64::from(count);
        let spend = |credit: u64| credit.checked_sub(count);
        self.tokens.taken() <= limit
            && writer.stripe.credit.fetch_update(Relaxed, Relaxed, spend).is_ok()
            || self.count_passed_without_credit(writer, count, limit)
    }

    #[inline(never)]
    fn count_passed_without_credit(&self, writer: Writer<'_>, count: u64, limit: u64) -> bool {
        if writer.is_own
            && count < LEASE
            && self.tokens.room(count, limit) == Room::Ample
            && let Some(_locked) = self.ledger.try_lock()
            && self.tokens.take_with_lease(count, limit)
        {
            writer.stripe.credit.fetch_add(LEASE, Relaxed);
            return true;
        }
        loop {
            match self.tokens.take(count, limit) {
                Err(Room::Unknown) => self.settle(&mut self.ledger.lock(), true),
                taken => return taken.is_ok(),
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
        self.current(ledger).passed + ledger.borrowed + u64::from(count) <= limit
    }

    /// Counts `count` passes in the bucket after that of `now`, unless that would go over `limit`.
    #[cold]
    pub(super) fn borrow(&self, writer: Writer<'_>, count: u32, limit: u64, now: Nanos) -> bool {
        let mut ledger = self.ledger.lock();
        if ledger.bucket > now / BUCKET {
            drop(ledger);
            return self.count_passed(writer, count, limit);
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
            self.settle(ledger, false);
            self.tokens.forget(count.into());
        }
    }

    #[inline]
    pub fn count_blocked(&self, count: u32) {
        self.stripes.writer().add(|stripe| &stripe.blocked, count.into());
    }

    /// Counts calls that another process has decided.
    pub fn add(&self, counts: Counts, now: Nanos) {
        self.advance(now);
        self.tokens.add(counts.passed);
        let writer = self.stripes.writer();
        writer.add(|stripe| &stripe.blocked, counts.blocked);
        writer.add(|stripe| &stripe.completed, counts.completed);
        writer.add(|stripe| &stripe.errors, counts.errors);
        writer.add(|stripe| &stripe.rt_micros, counts.rt_micros);
    }

    pub fn total_blocked(&self) -> u64 {
        self.stripes.sum(|stripe| &stripe.blocked)
    }

    pub fn in_flight(&self) -> u64 {
        self.limited_in_flight.load(Relaxed) + self.unlimited_in_flight()
    }

    fn unlimited_in_flight(&self) -> u64 {
        // In this order, no call is seen to leave without being seen to enter.
        let left = self.left.load(Acquire) + self.stripes.sum(|stripe| &stripe.ended);
        let begun = self.stripes.sum(|stripe| &stripe.begun);
        (begun + self.stripes.sum(|stripe| &stripe.entered)).wrapping_sub(left)
    }

    /// The calls in flight, for a check that runs on every call. It visits the stripes only while
    /// some gate has no concurrency limit.
    #[inline]
    pub fn in_flight_under_limit(&self) -> u64 {
        self.limited_in_flight.load(Relaxed) + self.in_flight_past_limits()
    }

    #[inline]
    fn in_flight_past_limits(&self) -> u64 {
        if self.unlimited_gates.load(Acquire) == 0 { 0 } else { self.unlimited_in_flight() }
    }

    /// Counts a call as in flight, unless `most` already are.
    #[inline]
    pub(super) fn enter(&self, writer: Writer<'_>, most: Option<u64>) -> bool {
        let Some(most) = most else {
            writer.add(|stripe| &stripe.entered, 1);
            return true;
        };
        let room = most.saturating_sub(self.in_flight_past_limits());
        let enter = |calls| (calls < room).then_some(calls + 1);
        self.limited_in_flight.fetch_update(Acquire, Relaxed, enter).is_ok()
    }

    #[inline(always)]
    pub(super) fn leave(&self, was_limited: bool, count: u32, elapsed: Nanos, outcome: Outcome) {
        let writer = self.stripes.writer();
        let mut completed = if outcome == Outcome::Blocked { 0 } else { u64::from(count) };
        if was_limited {
            self.limited_in_flight.fetch_sub(1, Release);
        } else if completed == 0 {
            self.left.fetch_add(1, Release);
        } else {
            writer.add(|stripe| &stripe.ended, 1);
            completed -= 1;
        }
        if outcome == Outcome::Blocked {
            return;
        }
        if completed > 0 {
            writer.add(|stripe| &stripe.completed, completed);
        }
        let micros = elapsed / 1000;
        if micros > 0 {
            writer.add(|stripe| &stripe.rt_micros, micros);
        }
        if matches!(outcome, Outcome::Error | Outcome::Abandoned) {
            writer.add(|stripe| &stripe.errors, count.into());
        }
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
        let (completed, rt) = (&self.completed_before_window, &self.rt_before_window);
        let completed = self.completed().saturating_sub(completed.load(Relaxed));
        let rt = self.stripes.sum(|stripe| &stripe.rt_micros).saturating_sub(rt.load(Relaxed));
        completed > 0 && u128::from(rt) > u128::from(limit_ms) * 1000 * u128::from(completed)
    }

    /// BBR's estimate of the calls that can be in flight without queueing: the window's best rate
    /// times its shortest response time.
    pub fn capacity(&self) -> f64 {
        let ledger = self.ledger.lock();
        let current = self.completed() - ledger.before.completed;
        let best_rate = 2 * current.max(ledger.previous.completed).max(1);
        let min_rt_ms = self.min_rt_micros.load(Relaxed).min(ledger.previous_min_rt_micros) / 1000;
        best_rate as f64 * min_rt_ms.clamp(1, 5000) as f64 / 1000.0
    }

    /// The passes of the whole second before `second`, or those so far if it is not over.
    pub fn passed_before(&self, second: u64) -> u64 {
        let wanted = second.saturating_sub(1);
        let ledger = &mut *self.ledger.lock();
        let closed = ledger.history.since(wanted).rfind(|(start, _)| *start == wanted);
        let open = if ledger.bucket / 2 == wanted { self.current(ledger).passed } else { 0 };
        closed.map_or(0, |(_, counts)| counts.passed) + open
    }

    pub fn was_ever_called(&self) -> bool {
        self.stripes.were_used()
    }

    /// Notes that no name leads here any more, and frees the history. A thread's cache may keep
    /// the node itself for longer.
    pub fn retire(&self) {
        self.is_retired.store(true, Relaxed);
        self.ledger.lock().history = History::default();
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
            && self.in_flight() == 0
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
            in_flight: self.in_flight(),
            seconds: minute().filter(|(start, _)| *start < this_second).collect(),
        }
    }
}
