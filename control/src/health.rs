//! Comparing the canaries' traffic with what the stable rules do.

use std::{fmt, iter::Sum, time::Duration};

use rulecast_core::{fleet::Channel, rollout::Rollout};
use rulecast_rules::rule::Kind;
use serde::Serialize;

use crate::{InstanceKind, fleet::Fleet};

/// Fewer calls than this on the stable instances are no yardstick.
const MIN_STABLE_CALLS: u64 = 20;

/// Calls on the resources that a rollout changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Traffic {
    /// Calls that passed.
    pub passed: u64,
    /// Calls that were blocked.
    pub blocked: u64,
    /// In a shadow, calls that the candidate would have blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "ts", ts(optional))]
    pub would_block: Option<u64>,
}

impl Traffic {
    /// All the calls.
    pub fn calls(&self) -> u64 {
        self.passed.saturating_add(self.blocked)
    }

    fn percent(&self, some: u64) -> f64 {
        100.0 * some as f64 / self.calls().max(1) as f64
    }
}

impl Sum for Traffic {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            passed: a.passed.saturating_add(b.passed),
            blocked: a.blocked.saturating_add(b.blocked),
            would_block: a.would_block.into_iter().chain(b.would_block).reduce(u64::saturating_add),
        })
    }
}

/// How a rollout's latest step is going.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Health {
    /// The calls on the instances that run or shadow the candidate.
    pub canaries: Traffic,
    /// The calls on the others.
    pub stable: Traffic,
    /// The percentage of calls that the stable rules block: on the other instances or, if those
    /// have too few calls, on the canaries in the minute before they took the candidate.
    pub stable_block_rate: f64,
}

impl Health {
    pub(crate) fn of(kind: Kind, rollout: &Rollout, fleet: &Fleet) -> Self {
        let reports = fleet.instances.iter().filter_map(|instance| instance.kinds.get(&kind));
        let (stable, canaries): (Vec<_>, Vec<_>) = reports
            .filter(|report| report.sequence == Some(rollout.sequence))
            .partition(|report| report.channel == Channel::Stable);
        let traffic =
            |of: &[&InstanceKind]| of.iter().filter_map(|one| one.traffic).sum::<Traffic>();
        let stable = traffic(&stable);
        let stable_block_rate = if stable.calls() >= MIN_STABLE_CALLS {
            stable.percent(stable.blocked)
        } else {
            let known = canaries.iter().filter_map(|one| one.block_rate_before.zip(one.traffic));
            let (blocked, calls) = known.fold((0.0, 0.0), |(blocked, calls), (rate, traffic)| {
                (blocked + rate * traffic.calls() as f64, calls + traffic.calls() as f64)
            });
            blocked / f64::max(calls, 1.0)
        };
        Self { canaries: traffic(&canaries), stable, stable_block_rate }
    }

    /// By how many percentage points the canaries block more than the stable rules.
    pub fn excess(&self) -> f64 {
        self.canaries.percent(self.canaries.blocked) - self.stable_block_rate
    }

    /// How far [`excess`](Self::excess) may be off by chance after this long: three standard errors
    /// at their widest, and half a window, since blocks bunch up at the end of each.
    pub(crate) fn uncertainty(&self, watched: Duration) -> f64 {
        let variance = |calls: u64| 50.0 * 50.0 / calls.max(1) as f64;
        let stable = Some(self.stable.calls()).filter(|&calls| calls >= MIN_STABLE_CALLS);
        3.0 * (variance(self.canaries.calls()) + stable.map_or(0.0, variance)).sqrt()
            + 50.0 / watched.as_secs_f64()
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (traffic, calls) = (self.canaries, self.canaries.calls());
        let (verb, some, stable_rate) = match traffic.would_block {
            _ if calls == 0 => return f.write_str("no calls on the canaries yet"),
            Some(some) => ("the candidate would block", some, traffic.percent(traffic.blocked)),
            None => ("the canaries blocked", traffic.blocked, self.stable_block_rate),
        };
        let rate = traffic.percent(some);
        write!(f, "{verb} {some} of {calls} calls ({rate:.1}%), the stable rules {stable_rate:.1}%")
    }
}
