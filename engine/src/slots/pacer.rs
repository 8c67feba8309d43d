//! Spaces calls evenly: each takes the next free turn, if that is not too far off.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::check::{Attempt, Retry};
use crate::clock::{MILLISECOND, Nanos, SECOND};

/// A rate, and the unit that Java rounds its turns to at that rate.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    per_second: f64,
    in_whole_millis: bool,
    /// The time that one token takes.
    single: Nanos,
}

impl Pace {
    pub fn steady(per_second: f64) -> Self {
        let divides_a_second = 1000_u64.checked_rem(per_second.round() as u64) == Some(0);
        Self::new(per_second, divides_a_second && per_second <= 1000.0)
    }

    /// Java rounds to milliseconds at any rate, and so stops limiting above 2,000 a second.
    pub fn warming(per_second: f64) -> Self {
        Self::new(per_second, per_second <= 1000.0)
    }

    fn new(per_second: f64, in_whole_millis: bool) -> Self {
        let pace = Self { per_second, in_whole_millis, single: 0 };
        Self { single: pace.work_out_cost(1), ..pace }
    }

    /// The time that `count` tokens take.
    #[inline]
    fn cost(&self, count: u32) -> Nanos {
        if count == 1 { self.single } else { self.work_out_cost(count) }
    }

    #[inline(never)]
    fn work_out_cost(&self, count: u32) -> Nanos {
        let units = |per_second: Nanos| {
            (per_second as f64 * f64::from(count) / self.per_second + 0.5) as u64
        };
        if self.in_whole_millis { units(1000).saturating_mul(MILLISECOND) } else { units(SECOND) }
    }
}

/// What a queue records as its last turn after its first call, and whether that call passes.
///
/// A call pays its `cost` by waiting after the turn before it, and the first call has none to wait
/// after. It is given `credit`, and the calls that follow wait for the rest. If the rest is more
/// than `max_wait` it is refused and takes no turn: the queue starts with its credit unspent, and
/// idle time adds to that, so that a caller who only sends large batches is not refused for ever.
pub(super) fn first_turn(now: Nanos, cost: Nanos, credit: Nanos, max_wait: Nanos) -> (Nanos, bool) {
    match cost.saturating_sub(credit) {
        debt if debt <= max_wait => (now + debt, true),
        _ => (now.saturating_sub(credit), false),
    }
}

/// The time of the last turn that was given out; 0 before the first.
#[derive(Default)]
pub(super) struct Pacer(AtomicU64);

impl Pacer {
    #[inline(always)]
    pub fn take_turn(&self, pace: &Pace, max_wait: Nanos, attempt: &mut Attempt<'_>) -> bool {
        let count = attempt.call.count;
        if count == 0 || pace.per_second <= 0.0 {
            return count == 0;
        }
        let now = attempt.services.clock.closely() + attempt.wait;
        let now = if pace.in_whole_millis { now - now % MILLISECOND } else { now };
        let cost = pace.cost(count);
        if self.0.load(Relaxed) == 0
            && let Some(passes) = self.open(now, cost, pace, max_wait)
        {
            return passes;
        }
        let latest = now + if attempt.may_wait() { max_wait } else { 0 };
        let turn_after = |last: Nanos| last.saturating_add(cost).max(now);
        let book = |last| Some(turn_after(last)).filter(|&turn| turn <= latest);
        let booked = self.0.fetch_update(Relaxed, Relaxed, book);
        booked.inspect(|&last| attempt.wait += turn_after(last) - now).is_ok()
    }

    /// Says whether the first call passes, unless another has just been the first.
    #[cold]
    fn open(&self, now: Nanos, cost: Nanos, pace: &Pace, max_wait: Nanos) -> Option<bool> {
        let (turn, passes) = first_turn(now, cost, pace.single.max(SECOND), max_wait);
        self.0.compare_exchange(0, turn, Relaxed, Relaxed).is_ok().then_some(passes)
    }

    /// From when [`take_turn`](Self::take_turn) would give a call its turn, if it ever would.
    pub fn has_turn_from(&self, pace: Pace, max_wait: Nanos, retry: Retry) -> Option<Nanos> {
        if pace.per_second <= 0.0 {
            return None;
        }
        let turn = self.0.load(Relaxed).checked_add(pace.cost(retry.count))?;
        let from = turn.saturating_sub(if retry.may_wait { max_wait } else { 0 });
        let unit = if pace.in_whole_millis { MILLISECOND } else { 1 };
        Some(from.checked_next_multiple_of(unit)?.max(retry.now))
    }
}
