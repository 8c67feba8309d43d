//! Timing loops, each with a warm-up.

use std::thread;
use std::time::{Duration, Instant};

const WARM_UP: Duration = Duration::from_millis(300);
const CALLS_PER_CLOCK_READING: usize = 1000;

/// The mean time of `call` as one thread sees it. Each thread counts its own turns.
pub fn nanos_per_call(threads: usize, span: Duration, call: impl Fn(usize) + Sync) -> f64 {
    let measure = || {
        let mut turn = 0;
        let mut repeat_for = |span| {
            let (start, first) = (Instant::now(), turn);
            while turn == first || start.elapsed() < span {
                (turn..turn + CALLS_PER_CLOCK_READING).for_each(&call);
                turn += CALLS_PER_CLOCK_READING;
            }
            start.elapsed().as_nanos() as f64 / (turn - first) as f64
        };
        repeat_for(WARM_UP);
        repeat_for(span)
    };
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(measure)).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).sum::<f64>() / threads as f64
    })
}

/// Repeats a step that times itself for about `span`, and at least three times.
pub fn median_millis(span: Duration, mut step: impl FnMut() -> Duration) -> f64 {
    let mut repeat_for = |span| {
        let (start, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < 3 || start.elapsed() < span {
            samples.push(step());
        }
        samples
    };
    repeat_for(WARM_UP);
    let mut samples = repeat_for(span);
    samples.sort();
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]).as_secs_f64() * 1000.0 / 2.0
}
