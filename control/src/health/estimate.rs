//! By how much one sample of calls is worse than another, and how far that may be off by chance.

use super::{Measure, evidence::Sample};

/// The standard errors by which harm must be ruled out.
const SURE_OF_HEALTH: f64 = 3.0;
/// Blocks, errors and slow calls come in bursts. So a second on one instance is evidence of harm
/// for no more than this many calls, however many it had.
const CALLS_A_SECOND: f64 = 8.0;

/// An excess: in percentage points or, for a latency, as the logarithm of a factor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub low: f64,
    pub value: f64,
    pub high: f64,
}

/// The true fractions under which `fraction` of so many calls is no less likely than a normal
/// outcome that is `errors` standard errors off. Unlike the usual formulas, this holds for two calls too.
fn interval(fraction: f64, calls: f64, errors: f64) -> (f64, f64) {
    let surprise =
        |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
    let is_plausible = |truth: f64| {
        calls * (surprise(fraction, truth) + surprise(1.0 - fraction, 1.0 - truth))
            <= errors * errors / 2.0
    };
    let [low, high] = [0.0, 1.0].map(|mut outer: f64| {
        let mut inner = fraction;
        for _ in 0..16 {
            let middle = inner.midpoint(outer);
            *if is_plausible(middle) { &mut inner } else { &mut outer } = middle;
        }
        outer
    });
    (low, high)
}

impl Measure {
    /// The fraction of the calls that a latency is over.
    fn rank(self) -> Option<f64> {
        match self {
            Self::Blocks | Self::Errors => None,
            Self::P50 => Some(0.5),
            Self::P95 => Some(0.95),
            Self::P99 => Some(0.99),
        }
    }

    pub(super) fn is_latency(self) -> bool {
        self.rank().is_some()
    }

    /// The calls that it is taken of.
    pub(super) fn calls(self, sample: &Sample) -> u64 {
        if self == Self::Blocks { sample.calls() } else { sample.tally.finished() }
    }

    fn fraction(self, sample: &Sample) -> f64 {
        let some = if self == Self::Blocks { sample.tally.blocked } else { sample.tally.errors };
        self.rank().unwrap_or((some as f64 / self.calls(sample).max(1) as f64).min(1.0))
    }

    fn on_scale(self, sample: &Sample, fraction: f64) -> f64 {
        match self.is_latency() {
            true => sample.tally.latency_ms(fraction).map_or(0.0, f64::ln),
            false => 100.0 * fraction,
        }
    }

    /// Its value on the scale of an [`Estimate`].
    pub(super) fn value(self, sample: &Sample) -> f64 {
        self.on_scale(sample, self.fraction(sample))
    }

    /// How far below and above its value the truth may be: first as evidence of harm, and then of
    /// health.
    fn margins(self, sample: &Sample, sure_of_harm: f64) -> [(f64, f64); 2] {
        let (value, calls) = (self.value(sample), self.calls(sample) as f64);
        let cases =
            [(calls.min(sample.seconds * CALLS_A_SECOND), sure_of_harm), (calls, SURE_OF_HEALTH)];
        cases.map(|(calls, errors)| {
            let (low, high) = interval(self.fraction(sample), calls, errors);
            (value - self.on_scale(sample, low), self.on_scale(sample, high) - value)
        })
    }

    /// By how much `sample` is worse than `baseline`, or than perfect if there is none. The low end
    /// is `sure_of_harm` standard errors off.
    pub(super) fn excess(
        self,
        sample: &Sample,
        baseline: Option<&Sample>,
        sure_of_harm: f64,
    ) -> Estimate {
        let [(own_below, _), (_, own_above)] = self.margins(sample, sure_of_harm);
        let [(_, other_above), (other_below, _)] =
            baseline.map_or_else(Default::default, |baseline| self.margins(baseline, sure_of_harm));
        let value = self.value(sample) - baseline.map_or(0.0, |baseline| self.value(baseline));
        Estimate {
            low: value - own_below.hypot(other_above),
            value,
            high: value + own_above.hypot(other_below),
        }
    }

    /// Its value in percent, or in ms.
    pub(super) fn of(self, sample: &Sample) -> Option<f64> {
        let value = self.value(sample);
        (self.calls(sample) > 0).then(|| if self.is_latency() { value.exp() } else { value })
    }
}
