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
    /// The changed rules that cover many resources, whose sum could hide a small one.
    pub wide_rules: Vec<&'a Subject>,
}

impl Judge<'_> {
    /// `rule` is `None` for a resource that no changed rule is about as a whole.
    pub fn compare(&self, name: &str, rule: Option<&Subject>, sides: &Sides) -> Assessment {
        let Sides { canaries, stable, .. } = sides;
        let standard = match (rule, self.limits.min_calls) {
            (None, _) | (_, Some(0)) => Standard::NoSuspicion,
            _ if self.limits.accepted.contains(name) => Standard::NoSuspicion,
            (_, calls) => calls.map_or(Standard::Proof, Standard::Calls),
        };
        let assess =
            |against, measures| self.assess(name, rule, sides, against, standard, measures);
        if self.is_shadow {
            let seen = assess(Baseline::SameCalls, &[Measure::Blocks]);
            let lacks_calls = matches!(seen.verdict, Verdict::TooFewCalls | Verdict::NoBaseline);
            return match lacks_calls && sides.unshadowed > canaries.now.calls() {
                true => Assessment { verdict: Verdict::NoShadow, ..seen },
                false => seen,
            };
        }
        if rule.is_some_and(Subject::is_split) && stable.before.calls() >= FEW_CALLS {
            let left_over = assess(Baseline::Undivided, &[Measure::Blocks]);
            if matches!(left_over.verdict, Verdict::Harm(_)) {
                return left_over;
            }
        }
        if stable.now.calls() < MANY_CALLS.min(canaries.before.calls()) {
            return assess(Baseline::Before, &Measure::ALL);
        }
        let beside_others = assess(Baseline::StableInstances, &Measure::ALL);
        if beside_others.verdict.passes() && canaries.before.calls() >= FEW_CALLS {
            // Blocks follow the traffic, so only errors and latency tell of a shared downstream.
            let since_before = assess(Baseline::Before, &Measure::ALL[1..]);
            if let Verdict::Harm(excess) = since_before.verdict {
                return Assessment { verdict: Verdict::Widespread(excess), ..since_before };
            }
        }
        beside_others
    }

    fn assess(
        &self,
        name: &str,
        rule: Option<&Subject>,
        sides: &Sides,
        against: Baseline,
        standard: Standard,
        measures: &[Measure],
    ) -> Assessment {
        let Sides { canaries, stable, .. } = sides;
        let (sample, baseline) = match against {
            Baseline::SameCalls => (&as_if_in_force(&canaries.now), &canaries.now),
            Baseline::StableInstances => (&canaries.now, &stable.now),
            Baseline::Before => (&canaries.now, &canaries.before),
            Baseline::Undivided => (&stable.now, &stable.before),
        };
        // With no baseline, a changed rule that blocks or fails is still not left to go on.
        let is_alone =
            baseline.calls() < FEW_CALLS && rule.is_some() && sample.seconds >= BASELINE_DELAY;
        let test = |measure: Measure| {
            let (limit, shown_limit) = self.limit(measure, name, rule)?;
            let has_calls = |sample| measure.calls(sample) >= FEW_CALLS;
            let is_unseen = |sample: &Sample| measure.calls(sample) == 0 && sample.unended > 0;
            if measure.is_latency() && !(has_calls(sample) && has_calls(baseline))
                || is_unseen(sample)
            {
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
        let tests: Vec<_> = measures.iter().copied().filter_map(test).collect();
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
                let points_of = |rule: &Subject| {
                    let points = *limits.blocks_by_rule.get(&rule.name).unwrap_or(&limits.blocks);
                    // Only a shadow compares the same calls. Elsewhere, more blocks than the change
                    // can cause come from other traffic.
                    (rule.tightens_by > if self.is_shadow { 0.0 } else { points }).then_some(points)
                };
                let covering = self.wide_rules.iter().filter(|wide| wide.covers(name));
                let points = match rule {
                    Some(rule) => points_of(rule),
                    None => covering.filter_map(|wide| points_of(wide)).reduce(f64::max),
                };
                points.map(|points| (points, points))
            }
            Measure::Errors => Some((limits.errors, limits.errors)),
            _ => Some((limits.latency.ln(), limits.latency)),
        }
    }
}

/// A shadow's calls, as many of them blocked as its candidate would have.
fn as_if_in_force(sample: &Sample) -> Sample {
    let blocked = sample.tally.would_block.min(sample.calls());
    let tally = Tally { blocked, ..Tally::default() };
    Sample { tally, unended: sample.calls() - blocked, seconds: sample.seconds }
}

/// Leaves out what the canaries were worse than the others by when all ran the stable rules, as
/// an instance is that gets more traffic, or has a slower host.
fn less_head_start(estimate: Estimate, measure: Measure, sides: &Sides) -> Estimate {
    let [own, others] = [&sides.canaries.before, &sides.stable.before];
    let earlier = measure.excess(own, Some(others), SURE_OF_RULE);
    let is_known =
        measure.calls(own).min(measure.calls(others)) >= FEW_CALLS && earlier.low_if_even > 0.0;
    let head_start = if is_known { earlier.value } else { 0.0 };
    let Estimate { low, low_if_even, value, high } = estimate;
    let [low, low_if_even, value, high] =
        [low, low_if_even, value, high].map(|one| one - head_start);
    Estimate { low, low_if_even, value, high }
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
    let is_over = |Test { estimate, limit, excess }: &Test| {
        // Latency also grows with the traffic, and a tail of few calls varies widely.
        let (is_tail, suspect_from) = match excess.measure {
            Measure::Blocks | Measure::Errors => (false, 0.0),
            Measure::P50 => (false, limit / 2.0),
            Measure::P95 | Measure::P99 => (true, *limit),
        };
        let is_taken_at_its_word = standard != Standard::NoSuspicion && !is_tail;
        estimate.value > *limit && (estimate.low_if_even > suspect_from || is_taken_at_its_word)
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
