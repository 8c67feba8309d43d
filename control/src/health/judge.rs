//! The verdict on one changed rule or resource.
//!
//! Each measure is harm once it is surely over its limit. A changed rule is healthy only once
//! chance could not be hiding a clear excess. Any other resource is healthy unless it looks worse.

use rulecast_base::Tally;
use rulecast_core::rollout::Limits;
use rulecast_rules::subject::Subject;

use super::{
    Assessment, Baseline, Excess, Measure, Outcomes, Verdict,
    estimate::Estimate,
    evidence::{Sample, Sides},
};

/// Fewer calls than this say nothing, and give no latency.
pub(crate) const FEW_CALLS: u64 = 20;
/// With this many calls, stable instances are a better baseline than any earlier time.
const MANY_CALLS: u64 = 100;
/// How far beyond a limit the excess is that a changed rule's calls must rule out: in percentage
/// points, and as a factor of latency.
const CLEAR_EXCESS: (f64, f64) = (5.0, 1.5);
/// For how many seconds of the canaries' a baseline may be late, before they are judged without.
const BASELINE_DELAY: f64 = 3.0;

/// The standard errors that must lie between an excess and its limit before it is harm. A guard
/// looks again and again, and at many more other resources than changed rules.
const SURE_OF_RULE: f64 = 3.5;
const SURE_OF_RESOURCE: f64 = 4.5;

/// What it takes to be healthy.
#[derive(Clone, Copy, PartialEq)]
enum Standard {
    /// Enough calls to rule harm out.
    Proof,
    /// This many calls, and figures within the limits.
    Calls(u64),
    /// No figure that is both over its limit and more than chance.
    NoSuspicion,
}

/// One measure, beside its limit on the same scale.
struct Test {
    estimate: Estimate,
    limit: f64,
    excess: Excess,
}

pub(super) struct Judge<'a> {
    pub limits: &'a Limits,
    pub is_shadow: bool,
}

impl Judge<'_> {
    /// `rule` is `None` for a resource that no changed rule is about as a whole.
    pub fn compare(&self, name: &str, rule: Option<&Subject>, sides: &Sides) -> Assessment {
        let Sides { canaries, stable } = sides;
        let shadow;
        let (sample, baseline, against) = if self.is_shadow {
            shadow = as_if_in_force(&canaries.now);
            (&shadow, &canaries.now, Baseline::SameCalls)
        } else if stable.now.calls() >= MANY_CALLS.min(canaries.before.calls()) {
            (&canaries.now, &stable.now, Baseline::StableInstances)
        } else {
            (&canaries.now, &canaries.before, Baseline::Before)
        };
        let standard = match rule {
            Some(_) if !self.limits.accepted.contains(name) => {
                self.limits.min_calls.map_or(Standard::Proof, Standard::Calls)
            }
            _ => Standard::NoSuspicion,
        };
        let standard =
            if standard == Standard::Calls(0) { Standard::NoSuspicion } else { standard };

        // With no baseline, a changed rule that blocks or fails is still not left to go on.
        let is_alone =
            baseline.calls() < FEW_CALLS && rule.is_some() && sample.seconds >= BASELINE_DELAY;
        let test = |measure: Measure| {
            let (limit, shown_limit) = self.limit(measure, name, rule)?;
            let has_calls = |sample| measure.calls(sample) >= FEW_CALLS;
            if measure.is_latency() && !(has_calls(sample) && has_calls(baseline)) {
                return None;
            }
            if rule.is_none() && measure.value(sample) - measure.value(baseline) <= limit {
                return None;
            }
            let sure = if rule.is_some() { SURE_OF_RULE } else { SURE_OF_RESOURCE };
            let mut estimate = measure.excess(sample, Some(baseline).filter(|_| !is_alone), sure);
            if against == Baseline::StableInstances {
                estimate = less_head_start(estimate, measure, sides);
            }
            if measure == Measure::Errors {
                // Calls that are blocked cannot hide errors.
                estimate.high *= measure.calls(sample) as f64 / sample.calls().max(1) as f64;
            }
            let (canaries, value) = (measure.of(sample).unwrap_or(0.0), estimate.value);
            let baseline =
                if measure.is_latency() { canaries / value.exp() } else { canaries - value };
            Some(Test {
                estimate,
                limit,
                excess: Excess { measure, canaries, baseline, limit: shown_limit },
            })
        };
        let tests: Vec<_> = Measure::ALL.into_iter().filter_map(test).collect();
        let verdict = match verdict(&tests, standard, sample.calls(), baseline.calls()) {
            Verdict::Healthy if self.limits.accepted.contains(name) => Verdict::Accepted,
            verdict => verdict,
        };
        Assessment {
            name: name.into(),
            canaries: Outcomes::of(sample),
            baseline: Outcomes::of(baseline),
            against,
            verdict,
        }
    }

    /// A measure's limit on the scale of its estimate, and as operators give it, if it is judged.
    fn limit(&self, measure: Measure, name: &str, rule: Option<&Subject>) -> Option<(f64, f64)> {
        let limits = self.limits;
        match measure {
            Measure::Blocks => {
                let points = *limits.blocks_by_rule.get(name).unwrap_or(&limits.blocks);
                // Only a shadow compares the same calls. Elsewhere, more blocks than the change can
                // cause come from other traffic.
                let harmless = if self.is_shadow { 0.0 } else { points };
                rule.is_some_and(|rule| rule.tightens_by > harmless).then_some((points, points))
            }
            _ if self.is_shadow => None,
            Measure::Errors => Some((limits.errors, limits.errors)),
            _ => Some((limits.latency.ln(), limits.latency)),
        }
    }
}

/// A shadow's calls, as many of them blocked as its candidate would have.
fn as_if_in_force(Sample { tally, seconds }: &Sample) -> Sample {
    let blocked = tally.would_block.min(tally.calls());
    let tally = Tally { blocked, latencies: vec![tally.calls() - blocked], ..Tally::default() };
    Sample { tally, seconds: *seconds }
}

/// Leaves out what the canaries were worse than the others by when all ran the stable rules, as
/// an instance is that gets more traffic, or has a slower host.
fn less_head_start(estimate: Estimate, measure: Measure, sides: &Sides) -> Estimate {
    let [own, others] = [&sides.canaries.before, &sides.stable.before];
    let earlier = measure.excess(own, Some(others), SURE_OF_RULE);
    let is_known = measure.calls(own).min(measure.calls(others)) >= FEW_CALLS && earlier.low > 0.0;
    let head_start = if is_known { earlier.value } else { 0.0 };
    let Estimate { low, value, high } = estimate;
    Estimate { low: low - head_start, value: value - head_start, high: high - head_start }
}

fn verdict(tests: &[Test], standard: Standard, calls: u64, baseline_calls: u64) -> Verdict {
    let find = |is_so: &dyn Fn(&Test) -> bool| {
        tests.iter().find(|test| is_so(test)).map(|test| test.excess)
    };
    if let Some(excess) = find(&|test| test.estimate.low > test.limit) {
        return Verdict::Harm(excess);
    }
    let needed = match standard {
        Standard::Proof => FEW_CALLS,
        Standard::Calls(calls) => calls,
        Standard::NoSuspicion => 0,
    };
    if calls < needed {
        return Verdict::TooFewCalls;
    }
    if standard == Standard::Proof && baseline_calls < FEW_CALLS {
        return Verdict::NoBaseline;
    }
    // A tail of few calls is over its limit by chance too often to be taken at its word.
    let is_over = |Test { estimate, limit, excess }: &Test| {
        let is_tail = matches!(excess.measure, Measure::P95 | Measure::P99);
        estimate.value > *limit
            && (estimate.low > 0.0 || standard != Standard::NoSuspicion && !is_tail)
    };
    if let Some(excess) = find(&is_over) {
        return Verdict::Unclear(excess);
    }
    // Calls that are all much slower would show in every percentile, so any one can rule that out.
    let (latencies, rates): (Vec<_>, Vec<_>) =
        tests.iter().partition(|test| test.excess.measure.is_latency());
    let rules_out = |test: &&Test, clear: f64| test.estimate.high < test.limit + clear;
    let is_proven = rates.iter().all(|test| rules_out(test, CLEAR_EXCESS.0))
        && (latencies.is_empty()
            || latencies.iter().any(|test| rules_out(test, CLEAR_EXCESS.1.ln())));
    if is_proven || standard != Standard::Proof { Verdict::Healthy } else { Verdict::TooFewCalls }
}
