//! How a step of a rollout is going. It follows from the instances' reports and the rollout's
//! limits alone, so a guard and `status` come to the same verdict.

mod estimate;
mod evidence;
mod judge;
mod words;

use rulecast_base::Message;
use rulecast_core::{
    key::Key,
    rollout::{Limits, Report, Rollout},
    store::StoreError,
    versioned,
};
use rulecast_rules::{rule::Rules, subject::Subject};
use serde::Serialize;

pub(crate) use self::{
    evidence::{Evidence, Memory, is_of_canary},
    judge::FEW_CALLS,
};
use self::{
    evidence::{Sample, Sides},
    judge::Judge,
};
use crate::{Control, Note, document::View, rollout::subjects_of};

/// How a rollout's latest step is going.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Health {
    /// How many canaries have reported.
    pub reporting: usize,
    /// Each changed rule, the worst first.
    pub rules: Vec<Assessment>,
    /// The other resources that are not healthy, the worst first.
    pub resources: Vec<Assessment>,
    /// How many other resources are.
    pub healthy_resources: usize,
}

/// The canaries' calls of one changed rule or resource, beside a baseline.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Assessment {
    /// The resource, and then `@origin`, `#context`, `:argument` or `:argument=value` where the
    /// rule has one.
    pub name: String,
    /// The canaries' figures. In a shadow, `blocked` is what the candidate would block.
    pub canaries: Outcomes,
    /// Those of the stable rules.
    pub baseline: Outcomes,
    /// Whose those are.
    pub against: Baseline,
    /// What follows from them.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// How some calls ended. A figure that no call gives is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Outcomes {
    /// How many there were.
    pub calls: u64,
    /// How many were blocked.
    pub blocked: u64,
    /// How many ran, or were shed by a breaker or a system rule.
    pub tried: u64,
    /// How many of those failed, as all do that are shed.
    pub errors: u64,
    /// The median latency in ms of those that ran. Any under 1 counts as 1.
    pub p50: Option<f64>,
    /// The 95th percentile.
    pub p95: Option<f64>,
    /// The 99th.
    pub p99: Option<f64>,
}

/// What canaries are compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Baseline {
    /// Stable instances, in the same period.
    StableInstances,
    /// The canaries' own time on the stable rules, at the start of this rollout.
    Before,
    /// In a shadow, what the stable rules did with the very same calls.
    SameCalls,
    /// For a fleet-wide rule, the stable instances' own time before the rollout took a part of their
    /// total. The calls that are judged are theirs too.
    Undivided,
}

/// The verdict on one changed rule or resource.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "verdict", content = "excess", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// It is over a limit, beyond doubt.
    Harm(Excess),
    /// It is over a limit, but that may be chance.
    Unclear(Excess),
    /// It is worse than before the first canary, and so are the stable instances. The canaries may
    /// be overloading something that they all share.
    Widespread(Excess),
    /// Its calls are too few to rule harm out.
    TooFewCalls,
    /// The stable rules have had too few calls to compare with.
    NoBaseline,
    /// Its calls are in Java services, which cannot shadow it. The later steps judge it.
    NoShadow,
    /// The operator does without its calls, and those that it has show no harm.
    Accepted,
    /// It is within its limits.
    Healthy,
}

/// A figure that is over its limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Excess {
    /// Which.
    pub measure: Measure,
    /// The canaries' figure, in percent or in ms.
    pub canaries: f64,
    /// What the baseline lets one expect. It allows for canaries that were worse than the other
    /// instances on the stable rules too.
    pub baseline: f64,
    /// The percentage points that it may be higher by or, for a latency, the factor.
    pub limit: f64,
}

/// What is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Measure {
    /// The share of calls that are blocked.
    Blocks,
    /// The share of the others that fail.
    Errors,
    /// The median latency.
    P50,
    /// The 95th percentile.
    P95,
    /// The 99th.
    P99,
}

impl Measure {
    const ALL: [Self; 5] = [Self::Blocks, Self::Errors, Self::P50, Self::P95, Self::P99];
}

impl Outcomes {
    fn of(sample: &Sample) -> Self {
        let [p50, p95, p99] =
            [Measure::P50, Measure::P95, Measure::P99].map(|measure| measure.of(sample));
        let tally = &sample.tally;
        let (tried, errors) =
            (Measure::Errors.calls(sample), tally.errors.saturating_add(tally.tripped));
        Self { calls: sample.calls(), blocked: tally.blocked, tried, errors, p50, p95, p99 }
    }
}

impl Verdict {
    /// Whether a rollout may go on with it.
    pub fn passes(&self) -> bool {
        matches!(self, Self::Healthy | Self::Accepted | Self::NoShadow)
    }

    fn urgency(&self) -> u8 {
        match self {
            Self::Harm(_) => 0,
            Self::Unclear(_) | Self::Widespread(_) => 1,
            Self::TooFewCalls | Self::NoBaseline => 2,
            Self::NoShadow | Self::Accepted | Self::Healthy => 3,
        }
    }
}

impl Health {
    pub(crate) fn of(
        evidence: &Evidence,
        subjects: &[Subject],
        rollout: &Rollout,
        limits: &Limits,
    ) -> Self {
        let wide_rules = subjects.iter().filter(|rule| rule.is_wide()).collect();
        let (judge, none) =
            (Judge { limits, is_shadow: rollout.shadow, wide_rules }, Sides::default());
        let of_rule = |rule: &Subject| {
            judge.compare(&rule.name, Some(rule), evidence.rules.get(&*rule.name).unwrap_or(&none))
        };
        let mut rules: Vec<_> = subjects.iter().map(of_rule).collect();
        let called = evidence.resources.iter().filter(|(_, sides)| sides.canaries.now.calls() > 0);
        let (healthy, mut resources): (Vec<_>, Vec<_>) = called
            .map(|(name, sides)| judge.compare(name, None, sides))
            .partition(|one| one.verdict.passes());
        for all in [&mut rules, &mut resources] {
            all.sort_by_key(|one| one.verdict.urgency());
        }
        Self { reporting: evidence.canaries, rules, resources, healthy_resources: healthy.len() }
    }

    /// What keeps the step from being healthy: the changed rules, and then the other resources.
    pub fn concerns(&self) -> impl Iterator<Item = &Assessment> {
        self.rules.iter().chain(&self.resources).filter(|one| !one.verdict.passes())
    }

    /// What is harmed, if anything is.
    pub fn harm(&self) -> Option<&Assessment> {
        self.concerns().find(|one| matches!(one.verdict, Verdict::Harm(_)))
    }
}

impl Control {
    /// How an open rollout is going, by its own limits.
    pub(crate) async fn health(
        &self,
        view: &View,
        stable: Option<&Rules>,
        rollout: &Rollout,
    ) -> Result<Health, StoreError> {
        let evidence = Evidence::of(rollout, &self.reports(&view.home, &rollout.id).await?);
        let subjects = subjects_of(view.kind(), stable, rollout);
        Ok(Health::of(&evidence, &subjects, rollout, &rollout.guard.clone().unwrap_or_default()))
    }

    /// What an operator should know before taking a rollout further by hand.
    pub(crate) async fn warning_of_harm(&self, view: &View, rollout: &Rollout) -> Option<Message> {
        let health = self.health(view, view.rules(), rollout).await.ok()?;
        Some(Note::ShowsHarm { name: health.harm()?.name.clone() }.into())
    }

    /// What instances report of the rollout of this key that has this id.
    pub(crate) async fn reports(&self, key: &Key, id: &str) -> Result<Vec<Report>, StoreError> {
        let records = self.store.records(&key.reports()).await?;
        let reports =
            records.iter().flat_map(|record| versioned::decode::<Report>(record.as_bytes()));
        Ok(reports.filter(|report| report.rollout == id).collect())
    }
}
