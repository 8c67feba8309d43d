//! Recognises a rule that was written for another kind or another Sentinel.
//!
//! Read loosely, such a rule would load and then do something that nobody meant.

use rulecast_base::text::{excerpt, same_name};

use super::Finding;
use crate::{
    rule::{Kind, table_of},
    table::Field,
};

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
pub(super) fn foreign(field: &str) -> Option<Finding> {
    let among = |names: &[&str]| names.iter().any(|name| same_name(name, field));
    if among(&GO_AND_RUST_FIELDS) {
        Some(Finding::GoOrRustDialect { name: excerpt(field).into() })
    } else if among(&GATEWAY_FIELDS) {
        Some(Finding::GatewayRule { name: excerpt(field).into() })
    } else {
        None
    }
}

/// The field of this name in the first kind that has one.
pub(crate) fn field_of_any_kind(name: &str) -> Option<&'static Field> {
    Kind::ALL.into_iter().flat_map(table_of).find(|field| same_name(field.name, name))
}

/// The kind that a rule's fields point to, and the field that tells, if it is not `expected`.
pub(super) fn other_kind(
    expected: Kind,
    has: impl Fn(&str) -> bool,
) -> Option<(&'static str, Finding)> {
    let first = |names: &[&'static str]| names.iter().copied().find(|name| has(name));
    let system = table_of(Kind::System).iter().map(|field| field.name).find(|name| has(name));
    let flow_only = first(&["controlBehavior", "strategy", "warmUpPeriodSec", "refResource"]);
    let (found, telling) = if has("paramIdx") {
        (Kind::ParamFlow, "paramIdx")
    } else if has("timeWindow") && (expected != Kind::Flow || flow_only.is_none()) {
        (Kind::Degrade, "timeWindow")
    } else if let Some(field) = system.filter(|_| expected == Kind::System || !has("resource")) {
        (Kind::System, field)
    } else if has("count") {
        // A breaker or hot-parameter rule may merely lack its one required field.
        let telling = match expected {
            Kind::Degrade => flow_only?,
            Kind::ParamFlow => first(&["strategy", "warmUpPeriodSec", "refResource"])?,
            _ => "count",
        };
        (Kind::Flow, telling)
    } else if has("limitApp") && has("strategy") && first(&["grade", "controlBehavior"]).is_none() {
        (Kind::Authority, "strategy")
    } else {
        return None;
    };
    let mut required = table_of(expected).iter().filter(|field| field.is_always_required());
    let needs = required.rfind(|field| !has(field.name)).map(|field| field.name);
    (found != expected).then_some((telling, Finding::OtherKind { found, expected, needs }))
}
