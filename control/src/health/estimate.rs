//! By how much one sample of calls is worse than another, and how far that may be off by chance.

use rulecast_base::Tally;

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
    /// The same if no calls came in bursts. It is enough to wait on, but not to abort.
    pub low_if_even: f64,
    pub value: f64,
    pub high: f64,
}

/// How far the truth may be from a value.
struct Margins {
    below: f64,
    above: f64,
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
            (inner, outer) = if is_plausible(middle) { (middle, outer) } else { (inner, middle) };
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
        match self {
            Self::Blocks => sample.calls(),
            Self::Errors => sample.tally.finished().saturating_add(sample.tally.tripped),
            _ => sample.tally.finished(),
        }
    }

    fn fraction(self, sample: &Sample) -> f64 {
        let Tally { blocked, errors, tripped, .. } = sample.tally;
        let some = if self == Self::Blocks { blocked } else { errors.saturating_add(tripped) };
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

    fn margins(self, sample: &Sample, calls: f64, errors: f64) -> Margins {
        let (value, (low, high)) =
            (self.value(sample), interval(self.fraction(sample), calls, errors));
        Margins {
            below: value - self.on_scale(sample, low),
            above: self.on_scale(sample, high) - value,
        }
    }

    /// By how much `sample` is worse than `baseline`, or than perfect if there is none. The low end
    /// is `sure_of_harm` standard errors off.
    pub(super) fn excess(
        self,
        sample: &Sample,
        baseline: Option<&Sample>,
        sure_of_harm: f64,
    ) -> Estimate {
        let calls = |sample| self.calls(sample) as f64;
        let for_harm = |sample| {
            self.margins(sample, calls(sample).min(sample.seconds * CALLS_A_SECOND), sure_of_harm)
        };
        let if_even = |sample| self.margins(sample, calls(sample), sure_of_harm);
        let for_health = |sample| self.margins(sample, calls(sample), SURE_OF_HEALTH);
        let value = self.value(sample) - baseline.map_or(0.0, |baseline| self.value(baseline));
        Estimate {
            low: value
                - for_harm(sample).below.hypot(baseline.map_or(0.0, |other| for_harm(other).above)),
            low_if_even: value
                - if_even(sample).below.hypot(baseline.map_or(0.0, |other| if_even(other).above)),
            value,
            high: value
                + for_health(sample)
                    .above
                    .hypot(baseline.map_or(0.0, |other| for_health(other).below)),
        }
    }

    /// Its value in percent, or in ms.
    pub(super) fn of(self, sample: &Sample) -> Option<f64> {
        let value = self.value(sample);
        (self.calls(sample) > 0).then(|| if self.is_latency() { value.exp() } else { value })
    }
}
