//! Timing calls. Each is timed exactly unless its resource is busy, and then a sample is.
//!
//! The others are timed roughly, in whole ticks of the clock. That is right on average, but says
//! little of a call that is shorter than a tick. So each call answers for what it takes beyond its
//! first tick, and the sample for the first tick of all. A rare slow call thus always counts.

use std::cell::Cell;

use crate::clock::{Clock, Nanos};

/// The sample is never less than one call in 2 to the power of this.
pub(crate) const MOST_HALVINGS: u8 = 6;

/// A fraction from 0 to 1. A call is in each sample that takes more than this of all calls.
#[derive(Clone, Copy)]
pub(crate) struct Lot(u32);

impl Lot {
    /// Steps of the golden ratio fall in with no rhythm of the calls, and give each sample its share
    /// more evenly than chance would.
    #[inline]
    pub fn draw() -> Self {
        thread_local!(static TURN: Cell<u32> = const { Cell::new(0) });
        TURN.set(TURN.get().wrapping_add(0x9e37_79b9));
        Self(TURN.get())
    }

    /// For how many calls this one stands in a sample, if it is in that.
    #[inline]
    pub fn weight(self, halvings: u8) -> Option<u64> {
        (self.0 <= u32::MAX >> halvings).then(|| 1 << halvings)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Stopwatch {
    /// The time by which the call was decided, which may be rough.
    pub decided: Nanos,
    /// The clock's mark if the call is timed exactly, and otherwise its rough time.
    started: u64,
    is_exact: bool,
    pub lot: Lot,
    pub halvings: u8,
}

/// The end of a call.
#[derive(Clone, Copy)]
pub(crate) struct Lap {
    /// Roughly when.
    pub now: Nanos,
    /// How long it took, exactly or roughly.
    pub elapsed: Nanos,
}

impl Stopwatch {
    /// Starts to time a call: exactly, if its `lot` is in a sample that has been halved so often.
    #[inline(always)]
    pub fn start(rough: Nanos, decided: Nanos, lot: Lot, halvings: u8, clock: &Clock) -> Self {
        let is_exact = lot.weight(halvings).is_some();
        let started = if is_exact { clock.mark() } else { rough };
        Self { decided, started, is_exact, lot, halvings }
    }

    /// Times a call exactly that has only just begun, whether or not it is in the sample.
    #[inline]
    pub fn sharpen(&mut self, clock: &Clock) {
        if !self.is_exact {
            (self.started, self.is_exact) = (clock.mark(), true);
        }
    }

    /// Whether the call is timed roughly, and the clock has not ticked since it began.
    #[inline(always)]
    pub fn shows_nothing(&self, clock: &Clock) -> bool {
        !self.is_exact && clock.roughly() == self.started
    }

    #[inline]
    pub fn lap(&self, clock: &Clock) -> Lap {
        let rough = clock.roughly();
        let elapsed = if self.is_exact { clock.since(self.started) } else { rough - self.started };
        Lap { now: rough.max(self.decided), elapsed }
    }

    /// What a call that took so long adds to a sum of response times.
    #[inline]
    pub fn part_of_the_sum(&self, elapsed: Nanos, clock: &Clock) -> Nanos {
        let first_tick = elapsed.min(clock.tick());
        elapsed - first_tick + first_tick * self.lot.weight(self.halvings).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Nanos = 4_000_000;

    /// The sum of some calls' times as it is counted, over the true one.
    fn ratio(halvings: u8, mut length: impl FnMut(u64) -> Nanos) -> f64 {
        let (clock, mut random) = (Clock::ticking(TICK as u32), fastrand::Rng::with_seed(1));
        let (mut counted, mut truth) = (0, 0);
        // A second of a resource whose sample has only just been halved so often.
        for turn in 0..4096 << halvings {
            let (began, length) = (random.u64(..1000 * TICK), length(turn));
            let stopwatch = Stopwatch::start(began, began, Lot::draw(), halvings, &clock);
            let elapsed = match stopwatch.lot.weight(halvings) {
                Some(_) => length,
                None => ((began + length) / TICK - began / TICK) * TICK,
            };
            (counted, truth) =
                (counted + stopwatch.part_of_the_sum(elapsed, &clock), truth + length);
        }
        counted as f64 / truth as f64
    }

    #[test]
    fn a_second_s_sum_is_within_two_percent_for_calls_of_any_length() {
        let mut random = fastrand::Rng::with_seed(2);
        for halvings in 0..=MOST_HALVINGS {
            for mean in [1e4, 1e6, 4e6, 6e6, 1e8] {
                let even = ratio(halvings, |_| (mean * (0.5 + random.f64())) as Nanos);
                let in_rhythm =
                    ratio(halvings, |turn| mean as Nanos * if turn % 16 == 0 { 10 } else { 1 });
                let with_a_tail =
                    ratio(
                        halvings,
                        |turn| if turn % 4096 == 0 { 1_000_000_000 } else { mean as Nanos },
                    );
                for ratio in [even, in_rhythm, with_a_tail] {
                    assert!((ratio - 1.0).abs() < 0.02, "{halvings}, {mean}: {ratio}");
                }
            }
        }
    }
}
