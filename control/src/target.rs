//! Turning who an operator asks for into a selector, against the live fleet.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use ipnet::IpNet;
use rulecast_base::{Digest, text::json};
use rulecast_core::{
    fleet::Identity,
    rollout::{LAST_BUCKET, Rollout, Selector, bucket},
};
use serde::Deserialize;

/// How many of the eligible instances take part. It reads and displays as `3` or `25%`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Share {
    /// This many.
    Count(usize),
    /// This many in a hundred, rounded up. 100 also takes the instances that start later.
    Percent(f64),
}

/// Text that is not a [`Share`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is neither a count from 1, such as 3, nor a share up to 100%, such as 25%")]
pub struct InvalidShare(String);

impl Share {
    fn of(self, instances: usize) -> usize {
        match self {
            Self::Count(count) => count,
            // In millionths, so that 7% of 100 is not rounded up from 7.000000000000001.
            Self::Percent(percent) => {
                let millionths = ((percent * 10_000.0).round() as usize).clamp(1, 1_000_000);
                instances.saturating_mul(millionths).div_ceil(1_000_000)
            }
        }
    }
}

impl FromStr for Share {
    type Err = InvalidShare;

    fn from_str(text: &str) -> Result<Self, InvalidShare> {
        let share = match text.trim().strip_suffix(['%', '％']) {
            Some(number) => (number.trim().parse().ok())
                .filter(|percent| *percent > 0.0 && *percent <= 100.0)
                .map(Self::Percent),
            None => text.trim().parse().ok().filter(|count| *count > 0).map(Self::Count),
        };
        share.ok_or_else(|| InvalidShare(text.to_owned()))
    }
}

impl TryFrom<String> for Share {
    type Error = InvalidShare;

    fn try_from(text: String) -> Result<Self, InvalidShare> {
        text.parse()
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// Who is to take part in a rollout: the named instances, and those that meet every other test.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    /// Ids that are in, whatever else is given.
    pub instances: BTreeSet<String>,
    /// Labels that an instance must all have.
    pub labels: BTreeMap<String, String>,
    /// Networks, one of which must hold its address.
    pub cidrs: BTreeSet<IpNet>,
    /// How many of those. Instances that are in by name count towards it.
    pub share: Option<Share>,
}

impl Target {
    /// A share of the whole fleet.
    pub fn share(share: Share) -> Self {
        Self { share: Some(share), ..Self::default() }
    }

    /// Stands for this target in a rollout, so that the same step can be known when it is run again.
    pub(crate) fn request(&self) -> String {
        let share = self.share.map(|share| share.to_string());
        Digest::of(json(&(&self.instances, &self.labels, &self.cidrs, share))).short()
    }

    /// Whether its labels and networks, if it has any, are those of some instance.
    pub(crate) fn matches_any(&self, fleet: &[&Identity]) -> bool {
        let tests = Selector {
            labels: self.labels.clone(),
            cidrs: self.cidrs.clone(),
            ..Selector::default()
        };
        fleet.iter().any(|instance| tests.is_eligible(instance))
    }

    /// A selector that takes this target, and everyone live whom the rollout takes so far.
    pub(crate) fn widen(&self, so_far: &Rollout, fleet: &[&Identity]) -> Selector {
        let (before, rollout) = (&so_far.selector, &*so_far.id);
        let is_repeat = so_far.request == Some(self.request());
        let mut selector = before.clone();
        selector.instances.extend(self.instances.iter().cloned());
        let filters = !self.labels.is_empty() || !self.cidrs.is_empty();
        // Once everyone eligible is in, another share can only be one of the whole fleet.
        let exhausted = before.cutoff.is_none_or(|cutoff| cutoff == LAST_BUCKET);
        if filters || self.share.is_some() && exhausted && !is_repeat {
            (selector.labels, selector.cidrs) = (self.labels.clone(), self.cidrs.clone());
        }
        let same_pool = (&selector.labels, &selector.cidrs) == (&before.labels, &before.cidrs);
        let pooled = !before.labels.is_empty() || !before.cidrs.is_empty();
        if !same_pool {
            let members = fleet.iter().filter(|instance| before.matches(rollout, instance));
            selector.instances.extend(members.map(|instance| instance.id.clone()));
        }
        selector.cutoff = match self.share {
            Some(_) if same_pool && pooled && exhausted => before.cutoff,
            Some(share) => {
                let kept = before.cutoff.filter(|_| same_pool);
                Some(cutoff(share, &selector, rollout, fleet)).max(kept)
            }
            None if filters => None,
            None => before.cutoff,
        };
        selector
    }
}

/// The lowest cut-off at which the share of the eligible instances is in.
fn cutoff(share: Share, selector: &Selector, rollout: &str, fleet: &[&Identity]) -> u64 {
    if matches!(share, Share::Percent(100.0..)) {
        return LAST_BUCKET;
    }
    let eligible = fleet.iter().filter(|instance| selector.is_eligible(instance));
    let eligible: BTreeSet<_> = eligible.map(|instance| &instance.id).collect();
    let others = eligible.iter().filter(|id| !selector.instances.contains(**id));
    let mut buckets: Vec<_> = others.map(|id| bucket(rollout, id)).collect();
    buckets.sort_unstable();
    let named = eligible.len() - buckets.len();
    buckets.truncate(share.of(eligible.len()).saturating_sub(named));
    buckets.last().copied().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(size: usize) -> Vec<Identity> {
        let instance = |n: usize| Identity {
            id: format!("web-{n}"),
            ip: Some([192, 0, 2, n as u8].into()),
            labels: [("zone".into(), ["a", "b"][n % 2].into())].into(),
        };
        (0..size).map(instance).collect()
    }

    /// The members after each step, having checked that none of them ever leaves.
    fn sizes(size: usize, steps: &[&str]) -> Vec<usize> {
        let fleet = fleet(size);
        let fleet: Vec<_> = fleet.iter().collect();
        let mut rollout = Rollout { id: "r".into(), ..Rollout::default() };
        let mut members = BTreeSet::new();
        let step = |json: &&str| {
            let target = serde_json::from_str::<Target>(json).unwrap();
            (rollout.selector, rollout.request) =
                (target.widen(&rollout, &fleet), Some(target.request()));
            let now: BTreeSet<_> =
                fleet.iter().filter(|i| rollout.selects(i)).map(|i| &i.id).collect();
            assert!(now.is_superset(&members), "{steps:?}");
            members = now;
            members.len()
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn a_share_is_exact_and_never_nobody() {
        for (size, share, expected) in
            [(20, "10%", 2), (100, "7%", 7), (3, "1%", 1), (21, "10%", 3), (5, "9", 5)]
        {
            assert_eq!(sizes(size, &[&format!(r#"{{"share":"{share}"}}"#)]), [expected]);
        }
    }

    #[test]
    fn a_share_is_of_the_eligible_until_they_are_all_in() {
        let steps = [
            r#"{"labels":{"zone":"a"},"share":"20%"}"#,
            r#"{"share":"50%"}"#,
            r#"{"share":"1"}"#,
            r#"{"labels":{"zone":"a"}}"#,
            r#"{"labels":{"zone":"a"},"share":"1"}"#,
            r#"{"share":"75%"}"#,
            r#"{"share":"100%"}"#,
        ];
        assert_eq!(sizes(20, &steps), [2, 5, 5, 10, 10, 15, 20]);
    }

    #[test]
    fn a_step_that_is_run_again_goes_no_further() {
        let steps = [
            r#"{"labels":{"zone":"a"},"share":"1"}"#,
            r#"{"share":"100%"}"#,
            r#"{"share":"100%"}"#,
        ];
        assert_eq!(sizes(20, &steps), [1, 10, 10]);
    }

    #[test]
    fn no_order_of_steps_removes_anyone() {
        let steps = [
            r#"{"instances":["web-3"]}"#,
            r#"{"labels":{"zone":"a"}}"#,
            r#"{"labels":{"zone":"b"},"share":"2"}"#,
            r#"{"cidrs":["192.0.2.0/30"]}"#,
            r#"{"share":"30%"}"#,
            r#"{"share":"100%"}"#,
        ];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let chosen: Vec<_> = (0..4).map(|_| random.choice(steps).unwrap()).collect();
            assert!(sizes(20, &chosen)[0] > 0);
        }
    }

    #[test]
    fn only_a_real_share_is_read() {
        assert_eq!(" 12.5 % ".parse(), Ok(Share::Percent(12.5)));
        for text in ["", "0", "0%", "101%", "NaN%", "-1", "1.5", "%"] {
            assert!(text.parse::<Share>().is_err(), "{text}");
        }
    }
}
