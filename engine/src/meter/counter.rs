//! Counts the calls of one subject: each of them while they are few, and then a fair sample.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rulecast_base::Tally;

use crate::{clock::Nanos, outcome::Outcome};

/// Between two readings a counter takes so many calls one by one. Then it takes half as many at
/// twice the weight, and halves that again after each batch. A busy one is thus hardly written to,
/// and threads do not fight over it.
const EXACT_CALLS: u32 = 1024;
const BATCH: u32 = 256;

/// The most used fields come first, to share a cache line with the shortest latencies.
#[repr(C)]
pub(super) struct Counter {
    taken: AtomicU32,
    blocked: AtomicU64,
    would_block: AtomicU64,
    errors: AtomicU64,
    tripped: AtomicU64,
    latencies: [AtomicU64; Tally::CLASSES],
}

impl Default for Counter {
    fn default() -> Self {
        let [blocked, would_block, errors, tripped] = Default::default();
        let latencies = std::array::from_fn(|_| AtomicU64::new(0));
        Self { taken: AtomicU32::new(0), blocked, would_block, errors, tripped, latencies }
    }
}

impl Counter {
    /// By now it takes one call in so many.
    #[inline]
    pub fn stride(&self) -> u32 {
        1 << (self.taken.load(Relaxed).saturating_sub(EXACT_CALLS - BATCH) / BATCH).min(24)
    }

    #[inline]
    pub fn count(&self, weight: u64, outcome: Outcome, elapsed: Nanos) {
        // An update that is lost in a race only keeps the sample larger.
        self.taken.store(self.taken.load(Relaxed).saturating_add(1), Relaxed);
        if outcome == Outcome::Blocked {
            self.blocked.fetch_add(weight, Relaxed);
            return;
        }
        self.latencies[Tally::class_of(elapsed)].fetch_add(weight, Relaxed);
        if matches!(outcome, Outcome::Error | Outcome::Abandoned) {
            self.errors.fetch_add(weight, Relaxed);
        }
    }

    /// Counts calls that have been counted elsewhere.
    pub fn add(&self, tally: &Tally) {
        let counts = [(&self.blocked, &tally.blocked), (&self.errors, &tally.errors)];
        for (count, added) in counts.into_iter().chain(self.latencies.iter().zip(&tally.latencies))
        {
            count.fetch_add(*added, Relaxed);
        }
        self.taken.fetch_max(1, Relaxed);
    }

    pub fn count_tripped(&self, weight: u64) {
        self.tripped.fetch_add(weight, Relaxed);
    }

    pub fn count_would_block(&self, weight: u64) {
        self.would_block.fetch_add(weight, Relaxed);
    }

    /// What it has counted since it was last read, if anything.
    pub fn read(&self) -> Option<Tally> {
        let take =
            |count: &AtomicU64| if count.load(Relaxed) == 0 { 0 } else { count.swap(0, Relaxed) };
        if self.taken.swap(0, Relaxed) == 0 {
            return None;
        }
        let used = self.latencies.iter().rposition(|count| count.load(Relaxed) > 0);
        Some(Tally {
            blocked: take(&self.blocked),
            would_block: take(&self.would_block),
            errors: take(&self.errors),
            tripped: take(&self.tripped),
            latencies: self.latencies[..used.map_or(0, |last| last + 1)].iter().map(take).collect(),
        })
    }
}
