use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

/// Nanoseconds: since 1970 for a time, or a length of time.
pub type Nanos = u64;

pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1000 * MILLISECOND;

const SCALE_BITS: u32 = 40;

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
    /// The CPU's counter, set against the wall clock once. Later steps of that do not move it.
    System {
        counter: quanta::Clock,
        started: u64,
        started_at: Nanos,
        /// The nanoseconds in 2^[`SCALE_BITS`] ticks. Scaling here is quicker than asking quanta.
        scale: u64,
    },
    Manual(ManualClock),
}

impl Clock {
    pub fn system() -> Self {
        let counter = quanta::Clock::new();
        let started_at = nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        let scale = counter.delta_as_nanos(0, 1 << SCALE_BITS);
        Self::System { started: counter.raw(), counter, started_at, scale }
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        match self {
            Self::System { counter, started, started_at, scale } => {
                let ticks = counter.raw().saturating_sub(*started);
                started_at + ((u128::from(ticks) * u128::from(*scale)) >> SCALE_BITS) as Nanos
            }
            Self::Manual(clock) => clock.0.load(Relaxed),
        }
    }

    /// How long a wait really takes on this clock, if any time at all.
    #[inline]
    pub fn real_wait(&self, wait: Nanos) -> Option<Duration> {
        (wait > 0 && matches!(self, Self::System { .. })).then(|| Duration::from_nanos(wait))
    }
}

/// Capped at about 290 years, which leaves room to add any rule's times.
fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(u128::from(u64::MAX / 2)) as Nanos
}
