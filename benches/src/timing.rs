//! Timing loops, each with a warm-up.

use std::{
    thread,
    time::{Duration, Instant},
};

const WARM_UP: Duration = Duration::from_millis(300);
/// An engine learns within a second how busy its resources are.
const CALLS_WARM_UP: Duration = Duration::from_secs(1);
const BATCH: usize = 1000;

/// The mean time of `call`, in ns, as each of so many threads sees it. It is given its turn's number.
pub fn nanos_per_call(threads: usize, span: Duration, call: impl Fn(usize) + Sync) -> f64 {
    let mean_over = |span, turns: &mut std::ops::RangeFrom<usize>| {
        let (began, first) = (Instant::now(), turns.start);
        while began.elapsed() < span {
            turns.take(BATCH).for_each(&call);
        }
        began.elapsed().as_nanos() as f64 / (turns.start - first) as f64
    };
    let measure = || {
        let mut turns = 0..;
        mean_over(CALLS_WARM_UP, &mut turns);
        mean_over(span, &mut turns)
    };
    thread::scope(|scope| {
        let all: Vec<_> = (0..threads).map(|_| scope.spawn(measure)).collect();
        all.into_iter().map(|one| one.join().expect("every call ends as intended")).sum::<f64>()
            / threads as f64
    })
}

/// The times, in ms, of a step that times itself and is repeated for about `span`, and at least
/// three times. It is given a number that is new each time, from 2.
pub fn samples(span: Duration, mut step: impl FnMut(u32) -> Duration) -> Vec<f64> {
    let mut numbers = 2..;
    let mut repeat = |span, least| {
        let (began, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < least || began.elapsed() < span {
            samples.extend(numbers.next().map(|number| step(number).as_secs_f64() * 1e3));
        }
        samples
    };
    repeat(WARM_UP, 1);
    repeat(span, 3)
}

/// The value that this share of the samples does not exceed.
pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    let rank = ((samples.len() as f64 * share).ceil() as usize).max(1) - 1;
    *samples.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The middle value.
pub fn median(mut samples: Vec<f64>) -> f64 {
    quantile(&mut samples, 0.5)
}
