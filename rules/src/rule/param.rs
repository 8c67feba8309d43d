use std::sync::Arc;

use serde::Serialize;

use super::{
    ANY_ORIGIN, ClusterConfig, ControlBehavior, Field, Grade, Kind, Role, Rule, RuleError, Spec,
    Unused, flow::require_plain_if_regex, is_false, require, require_count, require_int,
};
use crate::read::{Diagnostic, Fields, excerpt};

/// A checked limit for each value of an argument.
pub type ParamFlowRule = Rule<ParamFlowSpec>;

/// A value with a threshold of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ParamItem {
    /// The value, as text.
    pub object: Arc<str>,
    /// Its Java type. It says how to read `object`; arguments match by value, whatever their type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_type: Option<Arc<str>>,
    /// Its threshold.
    pub count: u32,
    #[serde(flatten)]
    unused: Unused,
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

    fn read(fields: &mut Fields<'_, '_>) -> Result<Self, Diagnostic> {
        Ok(Self {
            object: fields.require(Field::Object, "the value that this item is for")?,
            class_type: fields.name(Field::ClassType)?,
            count: fields.require(Field::Count, "the threshold for this value")?,
            unused: fields.unused(),
        })
    }
}

/// The fields of a [`ParamFlowRule`], and its builder.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
#[non_exhaustive]
pub struct ParamFlowSpec {
    /// The resource's name, or a pattern.
    pub resource: Arc<str>,
    /// Whether `resource` is a pattern. Each resource that matches is limited on its own.
    #[serde(skip_serializing_if = "is_false")]
    pub regex: bool,
    /// Kept for Java; it has no effect.
    pub limit_app: Arc<str>,
    /// Which argument, from 0, or from the end when negative.
    pub param_idx: i32,
    /// What `count` counts.
    pub grade: Grade,
    /// The threshold for each value; a fraction is dropped.
    pub count: f64,
    /// The seconds over which `count` calls may pass.
    pub duration_in_sec: u32,
    /// The calls that may pass in a burst beyond `count`.
    pub burst_count: u32,
    /// [`ControlBehavior::Queue`] spaces calls evenly; any other value is a token bucket.
    pub control_behavior: ControlBehavior,
    /// A call waits less than this, or is blocked.
    pub max_queueing_time_ms: u32,
    /// Values with thresholds of their own.
    pub param_flow_item_list: Vec<ParamItem>,
    /// Whether Java asks a token server. Rulecast enforces `count` locally either way.
    pub cluster_mode: bool,
    /// The token server's settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_config: Option<Box<ClusterConfig>>,
}

impl ParamFlowRule {
    /// At most `count` calls a second for each value of argument `index`.
    pub fn qps(resource: &str, index: i32, count: u32) -> ParamFlowSpec {
        ParamFlowSpec {
            resource: resource.into(),
            regex: false,
            limit_app: ANY_ORIGIN.into(),
            param_idx: index,
            grade: Grade::Qps,
            count: count.into(),
            duration_in_sec: 1,
            burst_count: 0,
            control_behavior: ControlBehavior::Reject,
            max_queueing_time_ms: 0,
            param_flow_item_list: Vec::new(),
            cluster_mode: false,
            cluster_config: None,
        }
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
        self.param_flow_item_list.push(ParamItem {
            object,
            class_type: None,
            count,
            unused: Unused::default(),
        });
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

    fn warn_of_idle_fields(&self, fields: &mut Fields<'_, '_>) {
        let concurrency = self.grade == Grade::Concurrency;
        fields.warn_if(
            !self.queues() && self.control_behavior != ControlBehavior::Reject,
            Field::ControlBehavior,
            "has no effect: a hot-parameter rule has only queueing (2), and only by QPS",
        );
        fields.warn_if(
            !self.queues() && self.max_queueing_time_ms != 0,
            Field::MaxQueueingTimeMs,
            "has no effect without queueing (controlBehavior 2)",
        );
        fields.warn_if(
            (concurrency || self.queues()) && self.burst_count != 0,
            Field::BurstCount,
            "has no effect on a queueing or concurrency rule",
        );
        fields.warn_if(
            concurrency && self.duration_in_sec != 1,
            Field::DurationInSec,
            "has no effect on a concurrency rule",
        );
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

    fn validate(&self) -> Result<(), RuleError> {
        require_count(self.count)?;
        require_int(self.duration_in_sec, 1, Field::DurationInSec)?;
        require_int(self.burst_count, 0, Field::BurstCount)?;
        require_int(self.max_queueing_time_ms, 0, Field::MaxQueueingTimeMs)?;
        for item in &self.param_flow_item_list {
            require_int(item.count, 0, Field::ParamFlowItemList)?;
            if item.value().is_none() {
                let problem =
                    format!("holds {:?}, which is not of its classType", excerpt(&item.object));
                require(false, Field::ParamFlowItemList, &problem)?;
            }
        }
        require_plain_if_regex(self.regex, self.control_behavior, self.cluster_mode)
    }

    fn read(fields: &mut Fields<'_, '_>) -> Result<Self, Diagnostic> {
        let (cluster_mode, cluster_config) = ClusterConfig::read(fields)?;
        let spec = Self {
            resource: fields.resource()?,
            regex: fields.get(Field::Regex)?.unwrap_or(false),
            limit_app: fields.idle_origin()?,
            param_idx: fields.require(Field::ParamIdx, "which argument to limit by, from 0")?,
            grade: fields.code(Field::Grade)?,
            count: fields.count()?,
            duration_in_sec: fields.get(Field::DurationInSec)?.unwrap_or(1),
            burst_count: fields.get(Field::BurstCount)?.unwrap_or(0),
            control_behavior: fields.code(Field::ControlBehavior)?,
            max_queueing_time_ms: fields.get(Field::MaxQueueingTimeMs)?.unwrap_or(0),
            param_flow_item_list: fields.objects(Field::ParamFlowItemList, ParamItem::read)?,
            cluster_mode,
            cluster_config,
        };
        spec.warn_of_idle_fields(fields);
        Ok(spec)
    }
}
