//! Every field name that a rule document may hold.

use std::fmt;

use super::same_name;

macro_rules! fields {
    ($($variant:ident = $name:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Field {
            $($variant,)+
        }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The field of this name, in any letter case and with or without `_` and `-`.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)+
                    _ => Self::ALL.iter().copied().find(|field| same_name(field.name(), name)),
                }
            }
        }
    };
}

fields! {
    Id = "id",
    Resource = "resource",
    LimitApp = "limitApp",
    Regex = "regex",
    Grade = "grade",
    Count = "count",
    Strategy = "strategy",
    RefResource = "refResource",
    ControlBehavior = "controlBehavior",
    WarmUpPeriodSec = "warmUpPeriodSec",
    MaxQueueingTimeMs = "maxQueueingTimeMs",
    ClusterMode = "clusterMode",
    ClusterConfig = "clusterConfig",
    TimeWindow = "timeWindow",
    MinRequestAmount = "minRequestAmount",
    StatIntervalMs = "statIntervalMs",
    SlowRatioThreshold = "slowRatioThreshold",
    ParamIdx = "paramIdx",
    BurstCount = "burstCount",
    DurationInSec = "durationInSec",
    ParamFlowItemList = "paramFlowItemList",
    Object = "object",
    ClassType = "classType",
    HighestSystemLoad = "highestSystemLoad",
    HighestCpuUsage = "highestCpuUsage",
    Qps = "qps",
    AvgRt = "avgRt",
    MaxThread = "maxThread",
    FlowId = "flowId",
    ThresholdType = "thresholdType",
    FallbackToLocalWhenFail = "fallbackToLocalWhenFail",
    SampleCount = "sampleCount",
    WindowIntervalMs = "windowIntervalMs",
    ResourceTimeout = "resourceTimeout",
    ClientOfflineTime = "clientOfflineTime",
    ResourceTimeoutStrategy = "resourceTimeoutStrategy",
    AcquireRefuseStrategy = "acquireRefuseStrategy",
    Rule = "rule",
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
