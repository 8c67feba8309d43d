//! What a hot-parameter or a gateway rule allows each value: a token bucket, a queue or a concurrency
//! limit.

use rulecast_rules::rule::Grade;

use super::{
    buckets::{Bucket, Verdict},
    check::Attempt,
    pacer::first_turn,
};
use crate::clock::{MILLISECOND, Nanos};

#[derive(Clone, Copy)]
pub(super) enum Allowance {
    InFlight,
    Bucket { duration_ms: u64, burst: u64 },
    Queue { duration_ms: u64, max_wait: Nanos },
}

impl Allowance {
    /// `max_wait_ms` is set for a rule that queues.
    pub fn new(grade: Grade, seconds: u32, burst: u64, max_wait_ms: Option<u32>) -> Self {
        let duration_ms = u64::from(seconds) * 1000;
        match (grade, max_wait_ms) {
            (Grade::Concurrency, _) => Self::InFlight,
            (_, Some(ms)) => Self::Queue { duration_ms, max_wait: u64::from(ms) * MILLISECOND },
            (_, None) => Self::Bucket { duration_ms, burst },
        }
    }

    /// A rule's count in whole calls, with room to add a burst.
    pub fn threshold(count: f64) -> u64 {
        (count as u64).min(u64::MAX / 2)
    }

    /// Decides a call for the value that has this `key` in the engine's tables.
    #[inline]
    pub fn admits(self, key: u64, threshold: u64, attempt: &mut Attempt<'_>) -> bool {
        let table = &attempt.services.params;
        match self {
            _ if threshold == 0 => false,
            Self::InFlight => hold(key, threshold, attempt),
            Self::Bucket { duration_ms, burst } => table.update(key, attempt.now, |bucket| {
                take_tokens(bucket, duration_ms, threshold, burst, attempt)
            }),
            Self::Queue { duration_ms, max_wait } => table.update(key, attempt.now, |last| {
                Some(take_turn(last, duration_ms, max_wait, threshold, attempt))
            }),
        }
    }
}

/// Counts the call as in flight with a value, unless `most` already are.
pub(super) fn hold(key: u64, most: u64, attempt: &mut Attempt<'_>) -> bool {
    let held = attempt.services.values_in_flight.hold(key, most);
    attempt.burden().held.extend(held.then_some(key));
    held
}

#[inline]
fn take_tokens(
    bucket: Option<Bucket>,
    duration_ms: u64,
    threshold: u64,
    burst: u64,
    attempt: &mut Attempt<'_>,
) -> Option<Verdict> {
    let capacity = threshold + burst;
    let count = u64::from(attempt.call.count);
    if count > capacity {
        return None;
    }
    // When so many tokens have come back. As in Java, none does within the first duration.
    let refilled = |stamp: u64, tokens: u64| {
        let is_burst = tokens > threshold;
        let idle =
            if is_burst { tokens.saturating_mul(duration_ms).div_ceil(threshold) } else { 0 };
        stamp.saturating_add(idle.max(duration_ms + 1)).saturating_mul(MILLISECOND)
    };
    let old = bucket.unwrap_or_else(|| Bucket { spent: 0, stamp: attempt.exactly() / MILLISECOND });
    let Bucket { mut spent, mut stamp } = old;
    if attempt.has_reached(refilled(stamp, 1)) {
        let now = attempt.exactly() / MILLISECOND;
        let refill = now.saturating_sub(stamp).saturating_mul(threshold) / duration_ms;
        (spent, stamp) = (spent.min(capacity).saturating_sub(refill), now);
    }
    let passes = spent + count <= capacity;
    if !passes {
        let lacking = (old.spent.min(capacity) + count).saturating_sub(capacity);
        attempt.retry_at = refilled(old.stamp, lacking);
    }
    let bucket = if passes { Bucket { spent: spent + count, stamp } } else { old };
    Some(Verdict { passes, bucket, expires: refilled(bucket.stamp, bucket.spent) })
}

fn take_turn(
    last: Option<Bucket>,
    duration_ms: u64,
    max_wait: Nanos,
    threshold: u64,
    attempt: &mut Attempt<'_>,
) -> Verdict {
    let cost = f64::from(attempt.call.count) * duration_ms as f64 / threshold as f64;
    // Java's whole milliseconds would round a cost under one to a wrong rate, or to no limit.
    let unit = if cost >= 1.0 { MILLISECOND } else { 1 };
    let cost = ((cost * (MILLISECOND / unit) as f64).round() as u64).saturating_mul(unit);
    let now = (attempt.services.clock.closely() + attempt.wait) / unit * unit;
    // A wait must be shorter than the maximum.
    let patience = if attempt.may_wait() { max_wait.saturating_sub(1) } else { 0 };
    let turn_after = |stamp: Nanos| stamp.saturating_add(cost).max(now);
    let (stamp, passes) = match last {
        None => first_turn(now, cost, duration_ms * MILLISECOND, max_wait),
        Some(last) if turn_after(last.stamp) - now <= patience => {
            attempt.wait += turn_after(last.stamp) - now;
            (turn_after(last.stamp), true)
        }
        Some(last) => (last.stamp, false),
    };
    if !passes {
        let from = turn_after(stamp).saturating_sub(patience);
        attempt.retry_at = from.checked_next_multiple_of(unit).unwrap_or_default();
    }
    // A large batch is still saving up for its turn, and may come late to take it.
    let expires = turn_after(stamp).saturating_add(duration_ms * MILLISECOND);
    Verdict { passes, bucket: Bucket { spent: 0, stamp }, expires }
}
