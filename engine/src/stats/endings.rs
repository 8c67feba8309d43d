//! The totals of the calls that have run to their end.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{AtomicU64, Counts};
use crate::{clock::Nanos, outcome::Outcome};

#[derive(Default)]
pub(super) struct Endings {
    completed: AtomicU64,
    errors: AtomicU64,
    rt_micros: AtomicU64,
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
            Self::One => counter.store(counter.load(Relaxed) + amount, Release),
            Self::Many => _ = counter.fetch_add(amount, Release),
        }
    }
}

impl Endings {
    #[inline(always)]
    pub fn count(&self, writers: Writers, tokens: u32, elapsed: Nanos, outcome: Outcome) {
        let completed = u64::from(tokens);
        let errors = completed * u64::from(matches!(outcome, Outcome::Error | Outcome::Abandoned));
        self.add(
            writers,
            Counts { completed, errors, rt_micros: elapsed / 1000, ..Counts::default() },
        );
    }

    #[inline(always)]
    pub fn add(&self, writers: Writers, counts: Counts) {
        writers.add(&self.errors, counts.errors);
        writers.add(&self.rt_micros, counts.rt_micros);
        writers.add(&self.completed, counts.completed);
    }

    /// They have the errors and the times of at least those calls that they count as completed.
    pub fn totals(&self) -> Counts {
        let completed = self.completed.load(Acquire);
        let (errors, rt_micros) = (self.errors.load(Relaxed), self.rt_micros.load(Relaxed));
        Counts { completed, errors, rt_micros, ..Counts::default() }
    }
}
