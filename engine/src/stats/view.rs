//! Statistics as the API gives them.

use std::{iter::Sum, ops::Add, ops::Sub, time::Duration};

use serde::Serialize;

/// What happened over some time. A call that takes `n` tokens counts `n` times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Calls that were let in.
    pub passed: u64,
    /// Calls that were blocked.
    pub blocked: u64,
    /// Calls that ended, failed ones too. Java calls this `success`.
    pub completed: u64,
    /// Calls that failed, or that this service abandoned.
    pub errors: u64,
    /// The response times of the calls that ended, queueing included, added up.
    pub rt_micros: u64,
}

impl Counts {
    /// The mean response time; zero if no call ended.
    pub fn average_rt(&self) -> Duration {
        Duration::from_micros(self.rt_micros.checked_div(self.completed).unwrap_or(0))
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            passed: operation(self.passed, other.passed),
            blocked: operation(self.blocked, other.blocked),
            completed: operation(self.completed, other.completed),
            errors: operation(self.errors, other.errors),
            rt_micros: operation(self.rt_micros, other.rt_micros),
        }
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

/// Stops at zero.
impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// The statistics of some calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The window that QPS rules look at: this half-second and the one before.
    pub last_second: Counts,
    /// This second and the 59 before.
    pub last_minute: Counts,
    /// Since the counters were created.
    pub total: Counts,
    /// Calls that have not ended.
    pub in_flight: u64,
    /// The finished seconds of the last minute in which anything happened, oldest first, each by its
    /// start in seconds since 1970.
    pub seconds: Vec<(u64, Counts)>,
}
