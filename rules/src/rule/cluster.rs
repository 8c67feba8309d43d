//! The settings of a limit that a whole fleet shares.

use super::{AnyRule, Rules, Spec, Warn};
use crate::{
    finding::Finding,
    table::{Clause, Content::Integer, Described, Field, code_enum, record},
};

pub(super) const CLUSTER_MODE: Field = Field::new("clusterMode");
pub(super) const CLUSTER_CONFIG: Field =
    Field::new("clusterConfig").when(&[Clause { field: "clusterMode", codes: &[1] }]);

code_enum! {
    /// What the `count` of a rule in cluster mode stands for.
    ThresholdType = PerInstance {
        /// Each instance's share: the fleet's limit is `count` times the instances.
        PerInstance = 0 "per-instance" ["FLOW_THRESHOLD_AVG_LOCAL"],
        /// The limit of the whole fleet.
        Global = 1 "global" ["FLOW_THRESHOLD_GLOBAL"],
    }
}

const fn setting(name: &'static str, default: i64) -> Field {
    Field::new(name).default(Integer(default)).omitted_at_default()
}

record! {
    /// The settings of a fleet-wide rule. In a rule that was read with `clusterMode` on, they are
    /// [valid](Self::is_valid); in any other they may hold anything.
    #[derive(Eq)]
    pub struct ClusterConfig {
        /// Names the rule to the token server.
        flow_id: Option<i64> = Field::new("flowId"),
        /// What the rule's `count` stands for.
        threshold_type: ThresholdType =
            Field::new("thresholdType").taking_any_code().omitted_at_default(),
        /// With `false`, calls pass while the backend is down. Otherwise each instance then
        /// enforces its share.
        fallback_to_local_when_fail: Option<bool> = Field::new("fallbackToLocalWhenFail"),
        /// The buckets in the window of Java's token server.
        sample_count: i64 = setting("sampleCount", 10),
        /// The window over which calls are counted, a multiple of `sample_count`.
        window_interval_ms: i64 = setting("windowIntervalMs", 1000),
        /// Java implements only 0.
        strategy: i64 = setting("strategy", 0),
        /// The ms for which a concurrency token may be held.
        resource_timeout: i64 = setting("resourceTimeout", 2000),
        /// The ms after which an absent client's concurrency tokens are freed.
        client_offline_time: i64 = setting("clientOfflineTime", 2000),
        /// What a Java client does with a token that it has held too long.
        resource_timeout_strategy: i64 = setting("resourceTimeoutStrategy", 0),
        /// What a Java client does when it is refused a concurrency token.
        acquire_refuse_strategy: i64 = setting("acquireRefuseStrategy", 0),
    }
}

impl Default for ClusterConfig {
    fn default() -> Self {
        Self::at_defaults()
    }
}

impl ClusterConfig {
    /// Whether Java keeps a rule that is in cluster mode with these settings.
    pub fn is_valid(&self) -> bool {
        self.flow_id.is_some_and(|id| id > 0)
            && self.sample_count > 0
            && self.window_interval_ms > 0
            && self.window_interval_ms % self.sample_count == 0
            && self.strategy == 0
    }
}

/// What a rule in cluster mode allows its fleet.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FleetWide {
    /// Names the rule to Java's token server.
    pub flow_id: i64,
    /// The rule's threshold.
    pub count: f64,
    /// Whether that is for the whole fleet, and not for each of its instances.
    pub is_total: bool,
    /// The seconds that the threshold is for.
    pub period_secs: u32,
    /// The seconds over which calls are counted.
    pub window_secs: u32,
    /// Whether instances enforce their shares while the backend is down, or let calls pass.
    pub falls_back: bool,
    /// How much of the rule a count of calls can express.
    pub shape: Shape,
}

/// How much of a fleet-wide rule a count of calls can express.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// All of it: so many calls in a window.
    Rate,
    /// Its rate, but not its warm-up, queue or burst.
    ShapedRate,
    /// Nothing. It limits calls in flight, or looks at another resource.
    Uncountable,
}

impl FleetWide {
    /// Whether an instance that has a backend lets all calls pass that this does not count.
    pub fn needs_backend(&self) -> bool {
        !self.falls_back && self.shape != Shape::Uncountable
    }

    /// Whether it is a total whose window holds a whole call, with a backend or without.
    pub(super) fn admits_a_call(self) -> bool {
        let in_a_window = self.count * f64::from(self.window_secs) / f64::from(self.period_secs);
        self.is_total && self.shape == Shape::Rate && in_a_window >= 1.0
    }

    pub(super) fn of(config: &ClusterConfig, count: f64, period_secs: u32, shape: Shape) -> Self {
        let window_secs = config.window_interval_ms.unsigned_abs().div_ceil(1000);
        Self {
            flow_id: config.flow_id.unwrap_or_default(),
            count,
            is_total: config.threshold_type == ThresholdType::Global,
            period_secs: period_secs.max(1),
            window_secs: u32::try_from(window_secs).unwrap_or(u32::MAX).max(period_secs).max(1),
            falls_back: config.fallback_to_local_when_fail != Some(false),
            shape,
        }
    }
}

impl AnyRule {
    /// What the rule allows its fleet, if it is in cluster mode.
    pub fn fleet_wide(&self) -> Option<FleetWide> {
        for_any_kind!(Self, self, rule => rule.fleet_wide())
    }
}

impl Rules {
    /// Those of the rules that are in cluster mode.
    pub fn fleet_wide(&self) -> Vec<AnyRule> {
        for_any_kind!(Self, self, rules => {
            let shared = rules.iter().filter(|rule| rule.fleet_wide().is_some());
            shared.cloned().map(Into::into).collect()
        })
    }

    /// The rules whose `count` is for the whole fleet, and those whose `count` is for each instance.
    pub fn totals_and_others(&self) -> (Self, Self) {
        for_any_kind!(Self, self, rules => {
            let (totals, others): (Vec<_>, Vec<_>) = rules.iter().cloned()
                .partition(|rule| rule.fleet_wide().is_some_and(|limit| limit.is_total));
            (totals.into(), others.into())
        })
    }
}

/// The settings of a rule whose cluster mode is on, and valid.
pub(super) fn in_effect(mode: bool, config: Option<&ClusterConfig>) -> Option<&ClusterConfig> {
    config.filter(|config| mode && config.is_valid())
}

/// Turns off a cluster mode that Java would drop the rule for.
pub(super) fn review(mode: &mut bool, config: Option<&ClusterConfig>, warn: Warn<'_>) {
    if *mode && in_effect(true, config).is_none() {
        *mode = false;
        warn(CLUSTER_MODE.name, Finding::ClusterConfigInvalid);
    }
}
