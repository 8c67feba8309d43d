//! The settings of a limit that a whole fleet shares.

use super::Warn;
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
    /// Settings for a token server. In a rule that was read with `clusterMode` on, they are
    /// [valid](Self::is_valid); in any other they may hold anything.
    #[derive(Eq)]
    pub struct ClusterConfig {
        /// Names the rule to the token server.
        flow_id: Option<i64> = Field::new("flowId"),
        /// What the rule's `count` stands for.
        threshold_type: ThresholdType =
            Field::new("thresholdType").taking_any_code().omitted_at_default(),
        /// Whether an instance enforces `count` itself when the token server fails, or lets calls
        /// pass. The default depends on the kind, so ask the rule's `falls_back_to_local`.
        fallback_to_local_when_fail: Option<bool> = Field::new("fallbackToLocalWhenFail"),
        /// The buckets in the window.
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

/// Turns off a cluster mode that Java would drop the rule for.
pub(super) fn review(mode: &mut bool, config: Option<&ClusterConfig>, warn: Warn<'_>) {
    if *mode {
        *mode = config.is_some_and(ClusterConfig::is_valid);
        let finding =
            if *mode { Finding::ClusterUnsupported } else { Finding::ClusterConfigInvalid };
        warn(CLUSTER_MODE.name, finding);
    }
}
