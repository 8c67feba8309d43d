//! Timing calls. Each is timed exactly unless its resource is busy, and then a sample is.
//!
//! The others are timed roughly, in whole ticks of the clock. That is right on average, but says
//! little of a call that is shorter than a tick. So each call answers for what it takes beyond its
//! first tick, and the sample for the first tick of all. A rare slow call thus always counts.

use std::cell::Cell;

use crate::clock::{Clock, Nanos, last_tick};

/// A sample takes one call in so many: its *stride*. That of the calls which are timed is at most this.
pub(crate) const LONGEST_STRIDE: u8 = 64;

/// A prompt call that is known to be shorter than this ends, roughly, when it arrived.
const BRIEF: Nanos = 100_000;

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
    pub fn weight(self, stride: impl Into<u64>) -> Option<u64> {
        Some(stride.into()).filter(|stride| (u64::from(self.0) * stride) >> 32 == 0)
    }
}

/// The beginning of a call.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub rough: Nanos,
    /// The time by which it is decided: the rough one, unless that may be in the wrong half-second.
    pub now: Nanos,
    pub lot: Lot,
}

impl Arrival {
    #[inline(always)]
    pub fn at(rough: Nanos) -> Self {
        Self { rough, now: rough, lot: Lot::draw() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Stopwatch {
    /// The time by which the call was decided, which may be rough.
    pub decided: Nanos,
    /// The clock's mark if the call is timed exactly, and otherwise the kernel's last tick.
    started: u64,
    is_exact: bool,
    pub lot: Lot,
    pub stride: u8,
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
    /// Starts to time a call: exactly, if its lot is in a sample with this stride.
    #[inline(always)]
    pub fn start(arrival: Arrival, stride: u8, clock: &Clock) -> Self {
        let Arrival { rough, now: decided, lot } = arrival;
        let is_exact = lot.weight(stride).is_some();
        let started = if is_exact { clock.mark() } else { clock.last_tick_at(rough) };
        Self { decided, started, is_exact, lot, stride }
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
    pub fn shows_nothing(&self) -> bool {
        !self.is_exact && last_tick() == self.started
    }

    /// A call `was_prompt` if no code of the user's ran between its arrival and this stopwatch's start.
    #[inline(always)]
    pub fn lap(&self, clock: &Clock, was_prompt: bool) -> Lap {
        let exactly = self.is_exact.then(|| clock.since(self.started));
        if let Some(elapsed) =
            exactly.filter(|&elapsed| was_prompt && elapsed < BRIEF.min(clock.tick()))
        {
            return Lap { now: self.decided, elapsed };
        }
        let rough = clock.roughly();
        Lap {
            now: rough.max(self.decided),
            elapsed: exactly.unwrap_or_else(|| clock.last_tick_at(rough) - self.started),
        }
    }

    /// What a call that took so long adds to a sum of response times.
    #[inline]
    pub fn part_of_the_sum(&self, elapsed: Nanos, clock: &Clock) -> Nanos {
        let first_tick = elapsed.min(clock.tick());
        elapsed - first_tick + first_tick * self.lot.weight(self.stride).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Nanos = 4_000_000;

    /// The sum of some calls' times as it is counted, over the true one.
    fn ratio(stride: u8, mut length: impl FnMut(u64) -> Nanos) -> f64 {
        let clock = Clock::System { offset: 0, tick: TICK as u32 };
        let mut random = fastrand::Rng::with_seed(1);
        let (mut counted, mut truth) = (0, 0);
        // A second of a resource that is just busy enough for this stride.
        for turn in 0..4096 * u64::from(stride) {
            let (began, length) = (random.u64(..1000 * TICK), length(turn));
            let stopwatch = Stopwatch::start(Arrival::at(began), stride, &clock);
            let elapsed = match stopwatch.lot.weight(stride) {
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
        for stride in [1, 2, 3, 4, 5, 7, 8, 13, 16, 21, 32, 34, 55, LONGEST_STRIDE] {
            for mean in [1e4, 1e6, 4e6, 6e6, 1e8] {
                let even = ratio(stride, |_| (mean * (0.5 + random.f64())) as Nanos);
                let in_rhythm =
                    ratio(stride, |turn| mean as Nanos * if turn % 16 == 0 { 10 } else { 1 });
                let with_a_tail =
                    ratio(
                        stride,
                        |turn| if turn % 4096 == 0 { 1_000_000_000 } else { mean as Nanos },
                    );
                for ratio in [even, in_rhythm, with_a_tail] {
                    assert!((ratio - 1.0).abs() < 0.02, "{stride}, {mean}: {ratio}");
                }
            }
        }
    }
}
