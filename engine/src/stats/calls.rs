//! The totals of the calls that have begun, and of those that have run to their end.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::{AtomicU64, Counts};
use crate::{clock::Nanos, outcome::Outcome};

/// A call adds to one counter as it begins and, if it is quick and succeeds, to one as it ends. Those
/// two come last.
#[derive(Default)]
#[repr(C)]
pub(super) struct Calls {
    /// The completed passes beyond one for each call that has `left`.
    surplus: AtomicU64,
    errors: AtomicU64,
    rt_micros: AtomicU64,
    left: AtomicU64,
    /// It wraps around, as a call that completes no pass is taken off again.
    entered: AtomicU64,
}

/// Who may be adding to a counter at the same time.
#[derive(Clone, Copy)]
pub(super) enum Writers {
    /// No other thread, so adding needs no locked instruction.
    One,
    Many,
}

impl Writers {
    #[inline(always)]
    pub fn add(self, counter: &AtomicU64, amount: u64) {
        match self {
            _ if amount == 0 => {}
            Self::One => counter.store(counter.load(Relaxed).wrapping_add(amount), Release),
            Self::Many => _ = counter.fetch_add(amount, Release),
        }
    }
}

impl Calls {
    /// Counts so many more calls as in flight, or fewer.
    #[inline(always)]
    pub fn enter(&self, writers: Writers, calls: i64) {
        writers.add(&self.entered, calls.cast_unsigned());
    }

    /// Counts a call as in flight, unless `most` already are.
    #[inline]
    pub fn enter_within(&self, most: u64) -> bool {
        let enter =
            |entered: u64| (entered.saturating_sub(self.left()) < most).then_some(entered + 1);
        self.entered.fetch_update(AcqRel, Acquire, enter).is_ok()
    }

    /// Ends a call of `count` passes.
    #[inline(always)]
    pub fn leave(&self, writers: Writers, count: u32, elapsed: Nanos, outcome: Outcome) {
        let is_error = matches!(outcome, Outcome::Error | Outcome::Abandoned);
        if outcome != Outcome::Blocked {
            let (completed, rt_micros) = (u64::from(count.saturating_sub(1)), elapsed / 1000);
            let errors = u64::from(count) * u64::from(is_error);
            self.add(writers, Counts { completed, errors, rt_micros, ..Counts::default() });
        }
        match outcome != Outcome::Blocked && count > 0 {
            true => writers.add(&self.left, 1),
            false => self.enter(writers, -1),
        }
    }

    /// Counts the endings of calls that were not in flight here.
    #[inline(always)]
    pub fn add(&self, writers: Writers, counts: Counts) {
        writers.add(&self.errors, counts.errors);
        writers.add(&self.rt_micros, counts.rt_micros);
        writers.add(&self.surplus, counts.completed);
    }

    /// It may miss a call that begins meanwhile, but counts none that had ended before.
    #[inline]
    pub fn in_flight(&self) -> u64 {
        self.entered().saturating_sub(self.left())
    }

    #[inline]
    pub fn entered(&self) -> u64 {
        self.entered.load(Acquire)
    }

    #[inline]
    pub fn left(&self) -> u64 {
        self.left.load(Acquire)
    }

    /// They have the errors and the times of at least those calls that they count as completed.
    pub fn totals(&self) -> Counts {
        let completed = self.left() + self.surplus.load(Acquire);
        let (errors, rt_micros) = (self.errors.load(Relaxed), self.rt_micros.load(Relaxed));
        Counts { completed, errors, rt_micros, ..Counts::default() }
    }
}
