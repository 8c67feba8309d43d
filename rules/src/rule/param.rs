//! Limits for each value of an argument.

use std::{collections::HashSet, sync::Arc};

use rulecast_base::text::excerpt;

use super::{
    ClusterConfig, ControlBehavior, FleetWide, Grade, Kind, Role, Rule, RuleError, Shape, Spec,
    Warn,
    cluster::{self, CLUSTER_CONFIG, CLUSTER_MODE},
    common::{COUNT, LIMIT_APP, REGEX, RESOURCE, warn_if_under_one_call},
    flow::{BY_CONCURRENCY, BY_RATE, require_plain_if_regex},
    names::has_strays,
};
use crate::{
    finding::Finding,
    table::{Clause, Content::Integer, Described, Field, Type, Unit, record},
};

/// A checked limit for each value of an argument.
pub type ParamFlowRule = Rule<ParamFlowSpec>;

const EXCEPTIONS: &str = "paramFlowItemList";
pub(super) const QUEUES: Clause =
    Clause { field: "controlBehavior", codes: &[ControlBehavior::Queue as i64] };
pub(super) const REJECTS: Clause = Clause {
    field: "controlBehavior",
    codes: &[
        ControlBehavior::Reject as i64,
        ControlBehavior::WarmUp as i64,
        ControlBehavior::WarmUpQueue as i64,
    ],
};
pub(super) const CONTROL_BEHAVIOR: Field = Field::new("controlBehavior")
    .when(&[BY_RATE])
    .idle_codes(&[ControlBehavior::WarmUp as i64, ControlBehavior::WarmUpQueue as i64]);

record! {
    /// A value with a threshold of its own.
    #[derive(Eq)]
    pub struct ParamItem {
        /// The value, as text.
        object: Arc<str> = Field::new("object")
            .holding(Type::Text)
            .required("the value that this item is for")
            .role(),
        /// Its Java type. It says how to read `object`; arguments of any type match by value.
        class_type: Option<Arc<str>> = Field::new("classType"),
        /// Its threshold.
        count: u32 = Field::new("count")
            .required("the threshold for this value")
            .means(&[Unit::Calls.at_least(0.0)]),
    }
}

impl ParamItem {
    /// The value in its usual spelling: `007` as an `int` is `7`. `None` if it is not of its type.
    pub fn value(&self) -> Option<String> {
        let class = self.class_type.as_deref().unwrap_or_default();
        let text = self.object.trim();
        match class.strip_prefix("java.lang.").unwrap_or(class) {
            "int" | "Integer" | "long" | "Long" | "short" | "Short" | "byte" | "Byte" => {
                text.parse::<i64>().ok().map(|number| number.to_string())
            }
            "float" | "Float" | "double" | "Double" => {
                text.parse::<f64>().ok().map(|number| number.to_string())
            }
            "boolean" | "Boolean" => Some(text.eq_ignore_ascii_case("true").to_string()),
            "char" => self.object.chars().next().map(String::from),
            _ => Some(self.object.to_string()),
        }
    }
}

record! {
    /// The fields of a [`ParamFlowRule`], and its builder.
    #[must_use]
    pub struct ParamFlowSpec {
        /// The resource's name, or a pattern.
        resource: Arc<str> = RESOURCE,
        /// Whether `resource` is a pattern. Each resource that matches is limited on its own.
        regex: bool = REGEX,
        /// Kept for Java; it has no effect.
        limit_app: Arc<str> = LIMIT_APP.only_for_java(),
        /// Which argument, from 0, or from the end when negative.
        param_idx: i32 =
            Field::new("paramIdx").required("which argument to limit by, from 0").role(),
        /// What `count` counts.
        grade: Grade = Field::new("grade").role(),
        /// The threshold for each value; a fraction is dropped.
        count: f64 = COUNT
            .goes_with(&["paramIdx", "durationInSec"])
            .means(&[
                Unit::Calls.at_least(0.0).when(&[BY_RATE]),
                Unit::CallsInFlight.at_least(0.0).when(&[BY_CONCURRENCY]),
            ]),
        /// The seconds over which `count` calls may pass.
        duration_in_sec: u32 = Field::new("durationInSec")
            .default(Integer(1))
            .when(&[BY_RATE])
            .means(&[Unit::Seconds.at_least(1.0)]),
        /// The calls that may pass in a burst beyond `count`.
        burst_count: u32 = Field::new("burstCount")
            .default(Integer(0))
            .when(&[BY_RATE, REJECTS])
            .means(&[Unit::Calls.at_least(0.0)]),
        /// [`ControlBehavior::Queue`] spaces calls evenly; any other value is a token bucket.
        control_behavior: ControlBehavior = CONTROL_BEHAVIOR,
        /// A call waits less than this, or is blocked.
        max_queueing_time_ms: u32 = Field::new("maxQueueingTimeMs")
            .default(Integer(0))
            .when(&[BY_RATE, QUEUES])
            .means(&[Unit::Milliseconds.at_least(0.0)]),
        /// Values with thresholds of their own.
        param_flow_item_list: Vec<ParamItem> =
            Field::new(EXCEPTIONS).goes_with(&["paramIdx", "grade", "durationInSec"]),
        /// Whether the limit is for the whole fleet.
        cluster_mode: bool = CLUSTER_MODE,
        /// How the fleet shares it.
        cluster_config: Option<Box<ClusterConfig>> = CLUSTER_CONFIG,
    }
}

impl ParamFlowRule {
    /// At most `count` calls a second for each value of argument `index`.
    pub fn qps(resource: &str, index: i32, count: u32) -> ParamFlowSpec {
        let (resource, count) = (resource.into(), count.into());
        ParamFlowSpec { resource, param_idx: index, count, ..ParamFlowSpec::at_defaults() }
    }

    /// At most `count` calls in flight for each value of argument `index`.
    pub fn concurrency(resource: &str, index: i32, count: u32) -> ParamFlowSpec {
        ParamFlowSpec { grade: Grade::Concurrency, ..Self::qps(resource, index, count) }
    }
}

impl ParamFlowSpec {
    /// Takes the resource for a pattern that must match a whole name.
    pub fn regex(self) -> Self {
        Self { regex: true, ..self }
    }

    /// Counts over `seconds` in place of one.
    pub fn duration(self, seconds: u32) -> Self {
        Self { duration_in_sec: seconds, ..self }
    }

    /// Allows a burst of `calls` beyond the threshold.
    pub fn burst(self, calls: u32) -> Self {
        Self { burst_count: calls, ..self }
    }

    /// Spaces each value's calls evenly, making them wait less than `max_wait_ms`.
    pub fn queue(self, max_wait_ms: u32) -> Self {
        Self { control_behavior: ControlBehavior::Queue, max_queueing_time_ms: max_wait_ms, ..self }
    }

    /// Gives `value` a threshold of its own.
    pub fn item(mut self, value: impl ToString, count: u32) -> Self {
        let object = value.to_string().into();
        self.param_flow_item_list.push(ParamItem { object, count, ..ParamItem::at_defaults() });
        self
    }

    /// Checks the fields.
    pub fn build(self) -> Result<ParamFlowRule, RuleError> {
        Rule::new(self)
    }

    /// Whether calls wait for their turn.
    pub fn queues(&self) -> bool {
        self.grade == Grade::Qps && self.control_behavior == ControlBehavior::Queue
    }
}

impl Spec for ParamFlowSpec {
    const KIND: Kind = Kind::ParamFlow;

    fn role(&self) -> Role<'_> {
        Role { codes: [self.grade as i32, self.param_idx], ..Role::of(&self.resource, self.regex) }
    }

    fn threshold(&self) -> f64 {
        self.count
    }

    fn fleet_wide(&self) -> Option<FleetWide> {
        let config = cluster::in_effect(self.cluster_mode, self.cluster_config.as_deref())?;
        let shape = match self.grade {
            Grade::Concurrency => Shape::Uncountable,
            _ if self.queues() || self.burst_count > 0 => Shape::ShapedRate,
            _ => Shape::Rate,
        };
        Some(FleetWide::of(config, self.count.trunc(), self.duration_in_sec, shape))
    }

    fn validate(&self) -> Result<(), RuleError> {
        if let Some(item) = self.param_flow_item_list.iter().find(|item| item.value().is_none()) {
            let value = excerpt(&item.object).into();
            return Err(RuleError::new(EXCEPTIONS, Finding::NotOfClassType { value }));
        }
        require_plain_if_regex(self.regex, self.control_behavior, self.cluster_mode)
    }

    fn review(&mut self, warn: Warn<'_>) {
        cluster::review(&mut self.cluster_mode, self.cluster_config.as_deref(), warn);
        if !self.fleet_wide().is_some_and(FleetWide::admits_a_call) {
            warn_if_under_one_call(COUNT.name, self.count, warn);
        }
        let mut seen = HashSet::new();
        for value in self.param_flow_item_list.iter().filter_map(ParamItem::value) {
            if has_strays(&value) {
                warn(EXCEPTIONS, Finding::ExceptionWithStray { value: excerpt(&value).into() });
            }
            if let Some(value) = seen.replace(value) {
                warn(EXCEPTIONS, Finding::ExceptionTwice { value: excerpt(&value).into() });
            }
        }
    }

    fn overrides(&self, other: &Self) -> bool {
        let is_plain = |rule: &Self| {
            rule.param_flow_item_list.is_empty() && !rule.queues() && !rule.cluster_mode
        };
        let subject = |rule: &Self| (rule.param_idx, rule.grade, rule.duration_in_sec);
        self.count.trunc() < other.count.trunc()
            && self.burst_count <= other.burst_count
            && subject(self) == subject(other)
            && is_plain(self)
            && is_plain(other)
    }
}
