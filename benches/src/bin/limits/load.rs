//! The calls that are offered, and what their decisions add up to.

use std::{iter, ops::Range, thread};

use anyhow::Result;
use rulecast_benches::{
    Row,
    replay::{Arrival, Decision, now},
};

pub const SECOND: u64 = 1_000_000;
/// The calls that an overload offers for each token.
pub const OVERLOAD: u64 = 2;

/// So many whole seconds of the wall clock. They begin late enough to draw their calls first.
pub fn coming_seconds(seconds: u64) -> Range<u64> {
    let start = (now() + SECOND / 2).next_multiple_of(SECOND);
    start..start + seconds * SECOND
}

/// Calls at random times, `rate` a second on average. `pick` gives each its instance.
pub fn arrivals(
    span: &Range<u64>,
    rate: u64,
    pick: impl Fn(u64, &mut fastrand::Rng) -> usize,
) -> Vec<Arrival> {
    let (mut random, mut elapsed) = (fastrand::Rng::with_seed(rate), 0.0);
    let next = || {
        elapsed -= (1.0 - random.f64()).ln() * SECOND as f64 / rate as f64;
        let at = span.start + elapsed as u64;
        (at < span.end).then(|| Arrival { at, instance: pick(at, &mut random) })
    };
    iter::from_fn(next).collect()
}

/// Does `work` for all the cases at once.
pub fn side_by_side<C: Send, T: Send>(
    cases: impl IntoIterator<Item = C>,
    work: impl Fn(C) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let all: Vec<_> = cases.into_iter().map(|case| scope.spawn(|| work(case))).collect();
        all.into_iter().map(|one| one.join().expect("no case panics")).collect()
    })
}

/// The calls that passed under one total.
pub struct Passes {
    total: u64,
    times: Vec<u64>,
}

impl Passes {
    pub fn new(total: u64, decisions: &[Decision]) -> Self {
        let passed = decisions.iter().filter(|decision| decision.passed);
        let mut times: Vec<_> = passed.map(|decision| decision.at).collect();
        times.sort_unstable();
        Self { total, times }
    }

    /// Those within `span`, in percent of what the total allows.
    pub fn percent(&self, span: Range<u64>) -> f64 {
        let before = |end| self.times.partition_point(|&at| at < end);
        let allowed = (self.total * (span.end - span.start)) as f64 / SECOND as f64;
        100.0 * (before(span.end) - before(span.start)) as f64 / allowed
    }

    /// The same for the fullest of the seconds that begin every `step`.
    pub fn fullest(&self, span: &Range<u64>, step: u64) -> f64 {
        let starts = (span.start..=span.end - SECOND).step_by(step as usize);
        starts.map(|start| self.percent(start..start + SECOND)).fold(0.0, f64::max)
    }

    /// Judges the last 10 s of an overload, and each of its whole seconds.
    pub fn rows(&self, case: &str, span: &Range<u64>) -> [Row; 3] {
        let row = |what, percent| Row::new(&format!("limits-{case}-{what}"), percent, "%");
        [
            row("passed", self.percent(span.end - 10 * SECOND..span.end)).between(95.0, 100.0),
            row("fullest-second", self.fullest(span, SECOND)).within(105.0),
            row("fullest-1000-ms", self.fullest(span, SECOND / 1000)),
        ]
    }
}
