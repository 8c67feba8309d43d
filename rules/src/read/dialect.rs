//! Recognises a rule that was written for another kind or another Sentinel.
//!
//! Read loosely, such a rule would load and then do something that nobody meant.

use crate::rule::{Field, Kind, same_name};

const GO_AND_RUST_FIELDS: [&str; 14] = [
    "threshold",
    "tokenCalculateStrategy",
    "calculateStrategy",
    "relationStrategy",
    "statIntervalInMs",
    "warmUpColdFactor",
    "retryTimeoutMs",
    "maxAllowedRtMs",
    "metricType",
    "paramIndex",
    "paramsMaxCapacity",
    "specificItems",
    "triggerCount",
    "apiVersion",
];
const GATEWAY_FIELDS: [&str; 4] = ["resourceMode", "intervalSec", "intervalUnit", "paramItem"];

/// What a rule is, if this unknown field gives it away.
pub(super) fn foreign(field: &str) -> Option<&'static str> {
    let among = |names: &[&str]| names.iter().any(|name| same_name(name, field));
    if among(&GO_AND_RUST_FIELDS) {
        Some("sentinel-golang or sentinel-rust, whose dialect Java Sentinel does not read")
    } else if among(&GATEWAY_FIELDS) {
        Some("Sentinel's gateway rules, which Rulecast does not enforce")
    } else {
        None
    }
}

/// The kind that a rule's fields point to, and the field that tells, if it is not `expected`.
pub(super) fn other_kind(expected: Kind, has: impl Fn(Field) -> bool) -> Option<(Kind, Field)> {
    use Field::*;
    let first = |fields: &[Field]| fields.iter().copied().find(|&field| has(field));
    let system = first(&[Qps, MaxThread, AvgRt, HighestSystemLoad, HighestCpuUsage]);
    let flow_only = first(&[ControlBehavior, Strategy, WarmUpPeriodSec, RefResource]);
    let found = if has(ParamIdx) {
        (Kind::ParamFlow, ParamIdx)
    } else if has(TimeWindow) && (expected != Kind::Flow || flow_only.is_none()) {
        (Kind::Degrade, TimeWindow)
    } else if let Some(field) = system.filter(|_| expected == Kind::System || !has(Resource)) {
        (Kind::System, field)
    } else if has(Count) {
        // A breaker or hot-parameter rule may merely lack its one required field.
        let telling = match expected {
            Kind::Degrade => flow_only?,
            Kind::ParamFlow => first(&[Strategy, WarmUpPeriodSec, RefResource])?,
            _ => Count,
        };
        (Kind::Flow, telling)
    } else if has(LimitApp) && has(Strategy) && first(&[Grade, ControlBehavior]).is_none() {
        (Kind::Authority, Strategy)
    } else {
        return None;
    };
    (found.0 != expected).then_some(found)
}
