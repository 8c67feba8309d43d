//! Figures and verdicts in English.

use std::fmt;

use rulecast_base::Printable;

use super::{Assessment, Baseline, Excess, Health, Measure, Outcomes, Verdict};

/// How many rules or resources a summary names before it counts the rest.
const NAMED: usize = 3;

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StableInstances => "on stable instances",
            Self::Before => "on the stable rules before",
            Self::SameCalls => "under the stable rules",
            Self::Undivided => "before the rollout divided the total",
        })
    }
}

fn percent(some: u64, all: u64) -> f64 {
    100.0 * some as f64 / all.max(1) as f64
}

impl Assessment {
    fn tell(&self, excess: Excess, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Excess { measure, canaries, baseline, limit }, Outcomes { calls, tried, .. }) =
            (excess, self.canaries);
        let against = self.against;
        let percentile = match measure {
            Measure::Blocks if against == Baseline::SameCalls => {
                write!(f, "the candidate would block {canaries:.1}% of {calls} calls")
                    .map(|()| None)
            }
            Measure::Blocks if against == Baseline::Undivided => {
                write!(f, "the stable instances blocked {canaries:.1}% of {calls} calls")
                    .map(|()| None)
            }
            Measure::Blocks => {
                write!(f, "the canaries blocked {canaries:.1}% of {calls} calls").map(|()| None)
            }
            Measure::Errors => {
                write!(f, "{canaries:.1}% of {tried} calls failed on the canaries").map(|()| None)
            }
            Measure::P50 => Ok(Some("median")),
            Measure::P95 => Ok(Some("95th percentile")),
            Measure::P99 => Ok(Some("99th percentile")),
        }?;
        match percentile {
            None => {
                write!(f, ", against {baseline:.1}% {against}; the limit is {limit} points more")
            }
            Some(percentile) => write!(
                f,
                "the {percentile} of {tried} calls took {canaries:.1} ms on the canaries, against \
                 {baseline:.1} ms {against}; the limit is {limit} times as long"
            ),
        }
    }

    /// The first few of `all`, in one line.
    pub(crate) fn list<'a>(all: impl IntoIterator<Item = &'a Self>) -> String {
        let mut all = all.into_iter();
        let mut parts: Vec<_> = all.by_ref().take(NAMED).map(ToString::to_string).collect();
        parts.extend(
            Some(all.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")),
        );
        parts.join("; ")
    }
}

/// The name, and the figures that the verdict rests on.
impl fmt::Display for Assessment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", Printable(&self.name))?;
        let (own, other) = (self.canaries, self.baseline);
        let calls = own.calls;
        match self.verdict {
            Verdict::Harm(excess) => self.tell(excess, f),
            Verdict::Unclear(excess) => {
                self.tell(excess, f).and_then(|()| f.write_str(", but that may be chance"))
            }
            Verdict::Widespread(excess) => self
                .tell(excess, f)
                .and_then(|()| f.write_str(", and stable instances are worse too")),
            Verdict::TooFewCalls if calls == 0 => f.write_str("no calls on the canaries"),
            Verdict::TooFewCalls => {
                write!(f, "{calls} calls on the canaries are too few to rule out harm")
            }
            Verdict::NoBaseline => {
                write!(f, "{} calls on the stable rules are too few to compare with", other.calls)
            }
            Verdict::NoShadow => {
                f.write_str("not judged, as Java cannot count what it would block")
            }
            Verdict::Accepted if calls == 0 => f.write_str("accepted with no calls"),
            Verdict::Accepted | Verdict::Healthy => {
                let [blocked, stable_blocked] =
                    [own, other].map(|of| percent(of.blocked, of.calls));
                if self.against == Baseline::SameCalls {
                    return write!(
                        f,
                        "{calls} calls, would block {blocked:.1}% (stable {stable_blocked:.1}%)"
                    );
                }
                let [errors, stable_errors] = [own, other].map(|of| percent(of.errors, of.tried));
                let beside = |figure: Option<String>| figure.unwrap_or("unknown".into());
                let known =
                    |figure: f64| beside((other.calls > 0).then(|| format!("{figure:.1}%")));
                write!(
                    f,
                    "{calls} calls, blocked {blocked:.1}% (stable {})",
                    known(stable_blocked)
                )?;
                let Some(p99) = own.p99 else { return Ok(()) };
                let stable_p99 = beside(other.p99.map(|ms| format!("{ms:.0} ms")));
                write!(
                    f,
                    ", errors {errors:.1}% ({}), p99 {p99:.0} ms ({stable_p99})",
                    known(stable_errors)
                )
            }
        }
    }
}

/// What is amiss, or else the changed rules' figures, in one line.
impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.concerns().next() {
            _ if self.reporting == 0 => f.write_str("no canary has reported"),
            Some(_) => f.write_str(&Assessment::list(self.concerns())),
            None if self.rules.is_empty() => f.write_str("no rule that is enforced differs"),
            None => f.write_str(&Assessment::list(&self.rules)),
        }
    }
}
