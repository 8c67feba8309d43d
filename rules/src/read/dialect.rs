//! Recognises a rule that was written for another kind or another Sentinel.
//!
//! Read loosely, such a rule would load and then do something that nobody meant.

use rulecast_base::text::{excerpt, same_name};

use super::Finding;
use crate::{
    rule::{Kind, api_group::PATHS, table_of},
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

/// Whether an unknown field shows a rule to be of another kind, or may do so.
pub(super) fn hints_at_a_kind(name: &str) -> bool {
    let mut of_gateways = GATEWAY_FIELDS.iter().chain([&PATHS]);
    of_gateways.any(|field| same_name(field, name)) || field_of_any_kind(name).is_some()
}

/// What a rule is, if this unknown field gives it away.
pub(super) fn foreign(field: &str) -> Option<Finding> {
    let is_foreign = GO_AND_RUST_FIELDS.iter().any(|name| same_name(name, field));
    is_foreign.then(|| Finding::GoOrRustDialect { name: excerpt(field).into() })
}

/// The field of this name in the first kind that has one. Those of gateways are left out: in another
/// kind, `burst` is more likely a slip for `burstCount`.
pub(crate) fn field_of_any_kind(name: &str) -> Option<&'static Field> {
    let kinds = Kind::ALL.into_iter().filter(|kind| !kind.is_gateway());
    kinds.flat_map(table_of).find(|field| same_name(field.name, name))
}

/// The kind that a rule's fields point to, and the field that tells, if it is not `expected`.
pub(super) fn other_kind(
    expected: Kind,
    has: impl Fn(&str) -> bool,
) -> Option<(&'static str, Finding)> {
    let first = |names: &[&'static str]| names.iter().copied().find(|name| has(name));
    let system = table_of(Kind::System).iter().map(|field| field.name).find(|name| has(name));
    let flow_only = first(&["controlBehavior", "strategy", "warmUpPeriodSec", "refResource"]);
    let (found, telling) = if has(PATHS) {
        (Kind::GwApiGroup, PATHS)
    } else if let Some(field) = first(&GATEWAY_FIELDS) {
        (Kind::GwFlow, field)
    } else if has("paramIdx") {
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
            Kind::GwFlow => return None,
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
