//! The time, exactly or at a tenth of the cost roughly, and how long something has taken.

use std::{
    cell::Cell,
    hint::cold_path,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

/// Nanoseconds: since 1970 for a time, or a length of time.
pub type Nanos = u64;

pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1000 * MILLISECOND;

/// For how long the processor's counter may carry a reading of the kernel's clock forward.
const CARRIED_FOR: Nanos = 20_000;

/// The processor's counter. It drifts from the kernel's clocks, so it measures only lengths of time.
static COUNTER: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);

/// A clock that moves only when told to, for tests and for replaying traffic. Clones share it.
///
/// On it a queued call does not sleep; [`Entry::waited`](crate::Entry::waited) tells what it would
/// have waited.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// Where a new clock stands, as time since 1970.
    pub const START: Duration = Duration::from_secs(1_700_000_000);

    /// A clock at [`START`](Self::START).
    pub fn new() -> Self {
        Self(Arc::new(AtomicU64::new(nanos(Self::START))))
    }

    /// Moves the clock forward by `step`.
    pub fn advance(&self, step: Duration) {
        self.0.fetch_add(nanos(step), Relaxed);
    }

    /// Moves the clock forward to `elapsed` after its start. It never goes back.
    pub fn advance_to(&self, elapsed: Duration) {
        self.0.fetch_max(nanos(Self::START.saturating_add(elapsed)), Relaxed);
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Clock {
    /// The monotonic clock, set against the wall clock once.
    System {
        offset: Nanos,
        tick: u32,
    },
    Manual(ManualClock),
}

impl Clock {
    pub fn system() -> Self {
        // Its calibration takes milliseconds, which no call is to pay.
        LazyLock::force(&COUNTER);
        let wall = nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        let offset = wall.wrapping_sub(monotonic::exactly());
        Self::System { offset, tick: monotonic::tick() }
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.read(monotonic::exactly)
    }

    /// The time as of the kernel's last [`tick`](Self::tick). It needs no timer of ours.
    #[inline]
    pub fn roughly(&self) -> Nanos {
        self.read(monotonic::roughly)
    }

    /// What [`last_tick`] was at a `rough` time, on a clock that ticks.
    #[inline]
    pub fn last_tick_at(&self, rough: Nanos) -> Nanos {
        match *self {
            Self::System { offset, .. } => rough.wrapping_sub(offset),
            Self::Manual(_) => rough,
        }
    }

    /// The time, for half of what [`now`](Self::now) costs on a busy thread. It is ahead by some tens
    /// of ns, and never out by more than [`CARRIED_FOR`].
    #[inline]
    pub fn closely(&self) -> Nanos {
        thread_local!(static READING: Cell<(u64, Nanos)> = const { Cell::new((0, 0)) });
        self.read(|| {
            let counter = &*COUNTER;
            let (mark, (read_at, time)) = (counter.raw(), READING.get());
            match counter.delta_as_nanos(read_at, mark) {
                since @ 1..CARRIED_FOR => time + since,
                _ => {
                    READING.set((mark, monotonic::exactly()));
                    READING.get().1
                }
            }
        })
    }

    #[inline(always)]
    fn read(&self, monotonic: impl FnOnce() -> Nanos) -> Nanos {
        match self {
            Self::System { offset, .. } => monotonic().wrapping_add(*offset),
            Self::Manual(clock) => {
                cold_path();
                clock.0.load(Relaxed)
            }
        }
    }

    /// A moment from which to measure, in no particular unit, for less than [`now`](Self::now) costs.
    #[inline]
    pub fn mark(&self) -> u64 {
        match self {
            Self::System { .. } => COUNTER.raw(),
            Self::Manual(clock) => clock.0.load(Relaxed),
        }
    }

    /// The exact time since `mark`.
    #[inline]
    pub fn since(&self, mark: u64) -> Nanos {
        let now = self.mark();
        match self {
            Self::System { .. } => COUNTER.delta_as_nanos(mark, now),
            Self::Manual(_) => now - mark,
        }
    }

    /// The steps in which the rough time moves; 0 where it is the exact one.
    #[inline]
    pub fn tick(&self) -> Nanos {
        match *self {
            Self::System { tick, .. } => tick.into(),
            Self::Manual(_) => 0,
        }
    }

    /// The most that the rough time is behind. The kernel adds whole ticks, and may be late with one.
    #[inline]
    pub fn lag(&self) -> Nanos {
        3 * self.tick()
    }

    /// How long a wait really takes on this clock, if any time at all.
    #[inline]
    pub fn real_wait(&self, wait: Nanos) -> Option<Duration> {
        (wait > 0 && matches!(self, Self::System { .. })).then(|| Duration::from_nanos(wait))
    }
}

/// When the kernel last ticked, by its own count.
#[inline]
pub(crate) fn last_tick() -> Nanos {
    monotonic::roughly()
}

/// Capped at about 290 years, which leaves room to add any rule's times.
fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(u128::from(u64::MAX / 2)) as Nanos
}

#[cfg(target_os = "linux")]
mod monotonic {
    use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

    use super::{Nanos, SECOND};

    #[inline]
    fn nanos(time: Timespec) -> Nanos {
        time.tv_sec as Nanos * SECOND + time.tv_nsec as Nanos
    }

    #[inline(never)]
    pub fn exactly() -> Nanos {
        nanos(clock_gettime(ClockId::Monotonic))
    }

    #[inline]
    pub fn roughly() -> Nanos {
        nanos(clock_gettime(ClockId::MonotonicCoarse))
    }

    pub fn tick() -> u32 {
        nanos(clock_getres(ClockId::MonotonicCoarse)) as u32
    }
}

#[cfg(not(target_os = "linux"))]
mod monotonic {
    use std::{sync::LazyLock, time::Instant};

    pub use exactly as roughly;

    pub fn exactly() -> super::Nanos {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        super::nanos(START.elapsed())
    }

    pub fn tick() -> u32 {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_close_time_keeps_to_the_exact_one_through_bursts_and_pauses() {
        let clock = Clock::system();
        for turn in 0..200_000 {
            let (before, close, after) = (clock.now(), clock.closely(), clock.now());
            assert!((before - CARRIED_FOR..after + CARRIED_FOR).contains(&close), "turn {turn}");
            if turn % 10_000 == 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}
