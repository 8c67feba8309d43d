//! `governor`: the floor, since it limits but keeps no statistics.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::{Quota, RateLimiter};

use crate::RESOURCE;
use crate::timing::nanos_per_call;

const OPEN: Quota = Quota::per_second(NonZeroU32::new(1_000_000_000).unwrap());

/// The peer's name and its nanoseconds a call, if it has this work.
pub fn measure(work: &str, span: Duration) -> Option<(&'static str, f64)> {
    match work {
        "entry" => Some(keyed(1, span)),
        "entry-2-threads" => Some(keyed(2, span)),
        "handle" => Some(direct(span)),
        _ => None,
    }
}

fn keyed(threads: usize, span: Duration) -> (&'static str, f64) {
    let limiter = RateLimiter::keyed(OPEN);
    let key = RESOURCE.to_owned();
    let call = |_| assert!(limiter.check_key(black_box(&key)).is_ok());
    ("governor keyed", nanos_per_call(threads, span, call))
}

fn direct(span: Duration) -> (&'static str, f64) {
    let limiter = RateLimiter::direct(OPEN);
    ("governor direct", nanos_per_call(1, span, |_| assert!(limiter.check().is_ok())))
}
