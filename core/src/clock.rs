//! The time of day, which stored documents record.

use std::time::SystemTime;

/// Gives the ms since 1970. A simulation has one of its own.
pub type WallClock = fn() -> u64;

/// The system's [`WallClock`].
pub fn system() -> u64 {
    millis_at(SystemTime::now())
}

pub(crate) fn millis_at(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
