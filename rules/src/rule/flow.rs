use std::sync::Arc;

use serde::Serialize;

use super::{
    ANY_ORIGIN, ClusterConfig, Field, Kind, OTHER_ORIGINS, Role, Rule, RuleError, Spec,
    code::code_enum, is_false, require, require_count, require_int,
};
use crate::read::{Diagnostic, Fields};

/// A checked limit on the rate or the concurrency of a resource.
pub type FlowRule = Rule<FlowSpec>;

const DEFAULT_WARM_UP_SEC: u32 = 10;
const DEFAULT_QUEUEING_MS: u32 = 500;

code_enum! {
    /// What a threshold counts.
    Grade {
        /// Calls in flight.
        Concurrency = 0 ["concurrency", "thread", "threads", "FLOW_GRADE_THREAD"],
        /// Calls a second.
        #[default]
        Qps = 1 ["qps", "FLOW_GRADE_QPS"],
    }
}

code_enum! {
    /// Whose traffic a flow rule looks at.
    Strategy {
        /// The resource's own.
        #[default]
        Direct = 0 ["direct", "STRATEGY_DIRECT"],
        /// That of the resource `refResource`.
        Relate = 1 ["relate", "related", "STRATEGY_RELATE"],
        /// The resource's own that came through the context `refResource`.
        Chain = 2 ["chain", "STRATEGY_CHAIN"],
    }
}

code_enum! {
    /// What happens to calls over a QPS threshold.
    ControlBehavior {
        /// They are blocked.
        #[default]
        Reject = 0 ["reject", "default", "CONTROL_BEHAVIOR_DEFAULT"],
        /// They are blocked, and a cold resource starts at a third of the threshold.
        WarmUp = 1 ["warm-up", "CONTROL_BEHAVIOR_WARM_UP"],
        /// Calls are spaced evenly, and wait for their turn.
        Queue = 2 [
            "queue", "queueing", "throttle", "throttling", "rate-limiter",
            "CONTROL_BEHAVIOR_RATE_LIMITER",
        ],
        /// Calls are spaced evenly at a rate that warms up.
        WarmUpQueue = 3 [
            "warm-up-queue", "warm-up-queueing", "warm-up-throttle", "warm-up-rate-limiter",
            "CONTROL_BEHAVIOR_WARM_UP_RATE_LIMITER",
        ],
    }
}

impl ControlBehavior {
    /// Whether the rate warms up.
    pub fn warms_up(self) -> bool {
        matches!(self, Self::WarmUp | Self::WarmUpQueue)
    }

    /// Whether calls may wait.
    pub fn queues(self) -> bool {
        matches!(self, Self::Queue | Self::WarmUpQueue)
    }
}

/// The fields of a [`FlowRule`], and its builder.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
#[non_exhaustive]
pub struct FlowSpec {
    /// The resource's name, or a pattern.
    pub resource: Arc<str>,
    /// Whether `resource` is a pattern. Each resource that matches is limited on its own.
    #[serde(skip_serializing_if = "is_false")]
    pub regex: bool,
    /// The origin that the rule is for, `default` for all together, or `other`.
    pub limit_app: Arc<str>,
    /// What `count` counts.
    pub grade: Grade,
    /// The threshold.
    pub count: f64,
    /// Whose traffic is counted.
    pub strategy: Strategy,
    /// The related resource, or the context of a chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ref_resource: Option<Arc<str>>,
    /// What happens over the threshold. A concurrency rule always rejects.
    pub control_behavior: ControlBehavior,
    /// How long warming up takes.
    pub warm_up_period_sec: u32,
    /// The longest wait in the queue.
    pub max_queueing_time_ms: u32,
    /// Whether Java asks a token server. Rulecast enforces `count` locally either way.
    pub cluster_mode: bool,
    /// The token server's settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_config: Option<Box<ClusterConfig>>,
}

impl FlowRule {
    /// At most `count` calls a second.
    pub fn qps(resource: &str, count: f64) -> FlowSpec {
        FlowSpec {
            resource: resource.into(),
            regex: false,
            limit_app: ANY_ORIGIN.into(),
            grade: Grade::Qps,
            count,
            strategy: Strategy::Direct,
            ref_resource: None,
            control_behavior: ControlBehavior::Reject,
            warm_up_period_sec: DEFAULT_WARM_UP_SEC,
            max_queueing_time_ms: DEFAULT_QUEUEING_MS,
            cluster_mode: false,
            cluster_config: None,
        }
    }

    /// At most `count` calls in flight.
    pub fn concurrency(resource: &str, count: u32) -> FlowSpec {
        FlowSpec { grade: Grade::Concurrency, ..Self::qps(resource, count.into()) }
    }
}

impl FlowSpec {
    /// Takes the resource for a pattern that must match a whole name.
    pub fn regex(self) -> Self {
        Self { regex: true, ..self }
    }

    /// Limits one origin, or with `other` each origin that no other rule names.
    pub fn origin(self, origin: &str) -> Self {
        Self { limit_app: origin.into(), ..self }
    }

    /// Blocks this resource while `other` is over the threshold.
    pub fn relate(self, other: &str) -> Self {
        Self { strategy: Strategy::Relate, ref_resource: Some(other.into()), ..self }
    }

    /// Limits only the calls that came through `context`.
    pub fn chain(self, context: &str) -> Self {
        Self { strategy: Strategy::Chain, ref_resource: Some(context.into()), ..self }
    }

    /// Raises the rate from a third of the threshold to all of it, over `seconds` of traffic.
    pub fn warm_up(self, seconds: u32) -> Self {
        let queues = self.control_behavior.queues();
        let behavior = if queues { ControlBehavior::WarmUpQueue } else { ControlBehavior::WarmUp };
        Self { control_behavior: behavior, warm_up_period_sec: seconds, ..self }
    }

    /// Spaces calls evenly, making each wait up to `max_wait_ms`.
    pub fn queue(self, max_wait_ms: u32) -> Self {
        let warms_up = self.control_behavior.warms_up();
        let behavior = if warms_up { ControlBehavior::WarmUpQueue } else { ControlBehavior::Queue };
        Self { control_behavior: behavior, max_queueing_time_ms: max_wait_ms, ..self }
    }

    /// Checks the fields.
    pub fn build(self) -> Result<FlowRule, RuleError> {
        Rule::new(self)
    }

    /// The behaviour in effect, which for a concurrency rule is always to reject.
    pub fn behavior(&self) -> ControlBehavior {
        if self.grade == Grade::Qps { self.control_behavior } else { ControlBehavior::Reject }
    }

    fn warn_of_idle_fields(&self, fields: &mut Fields<'_, '_>) {
        fields.warn_if(
            self.behavior() != self.control_behavior,
            Field::ControlBehavior,
            "has no effect: queueing and warm-up do not apply to a concurrency rule (grade 0)",
        );
        fields.warn_if(
            !self.control_behavior.warms_up() && self.warm_up_period_sec != DEFAULT_WARM_UP_SEC,
            Field::WarmUpPeriodSec,
            "has no effect without warm-up (controlBehavior 1 or 3)",
        );
        fields.warn_if(
            !self.control_behavior.queues() && self.max_queueing_time_ms != DEFAULT_QUEUEING_MS,
            Field::MaxQueueingTimeMs,
            "has no effect without queueing (controlBehavior 2 or 3)",
        );
        fields.warn_if(
            self.strategy == Strategy::Direct && self.ref_resource.is_some(),
            Field::RefResource,
            "has no effect with the direct strategy (0)",
        );
        fields.warn_if(
            self.limit_app.contains(','),
            Field::LimitApp,
            "is one origin with a comma in its name: write a flow rule for each origin",
        );
        let miscased = |word| &*self.limit_app != word && self.limit_app.eq_ignore_ascii_case(word);
        fields.warn_if(
            miscased(ANY_ORIGIN) || miscased(OTHER_ORIGINS),
            Field::LimitApp,
            "is one origin's name: \"default\" and \"other\" are special only in lower case",
        );
    }
}

impl Spec for FlowSpec {
    const KIND: Kind = Kind::Flow;

    fn role(&self) -> Role<'_> {
        let direct = self.strategy == Strategy::Direct;
        let role = Role::of(&self.resource, self.regex);
        Role {
            origin: &self.limit_app,
            reference: self.ref_resource.as_deref().filter(|_| !direct).unwrap_or(role.reference),
            codes: [self.grade as i32, self.strategy as i32],
            ..role
        }
    }

    fn threshold(&self) -> f64 {
        self.count
    }

    fn validate(&self) -> Result<(), RuleError> {
        require_count(self.count)?;
        require(!self.limit_app.trim().is_empty(), Field::LimitApp, "must not be blank")?;
        require(
            self.strategy == Strategy::Direct || !self.role().reference.trim().is_empty(),
            Field::RefResource,
            "is required with the relate (1) and chain (2) strategies",
        )?;
        let behavior = self.behavior();
        require_int(self.warm_up_period_sec, behavior.warms_up().into(), Field::WarmUpPeriodSec)?;
        require_int(self.max_queueing_time_ms, behavior.queues().into(), Field::MaxQueueingTimeMs)?;
        require_plain_if_regex(self.regex, self.control_behavior, self.cluster_mode)
    }

    fn read(fields: &mut Fields<'_, '_>) -> Result<Self, Diagnostic> {
        let (cluster_mode, cluster_config) = ClusterConfig::read(fields)?;
        let spec = Self {
            resource: fields.resource()?,
            regex: fields.get(Field::Regex)?.unwrap_or(false),
            limit_app: fields.origin()?,
            grade: fields.code(Field::Grade)?,
            count: fields.count()?,
            strategy: fields.code(Field::Strategy)?,
            ref_resource: fields.name(Field::RefResource)?,
            control_behavior: fields.code(Field::ControlBehavior)?,
            warm_up_period_sec: fields.get(Field::WarmUpPeriodSec)?.unwrap_or(DEFAULT_WARM_UP_SEC),
            max_queueing_time_ms: fields
                .get(Field::MaxQueueingTimeMs)?
                .unwrap_or(DEFAULT_QUEUEING_MS),
            cluster_mode,
            cluster_config,
        };
        spec.warn_of_idle_fields(fields);
        Ok(spec)
    }
}

/// Java drops any other regex rule, and a shared document must mean the same to both.
pub(super) fn require_plain_if_regex(
    regex: bool,
    behavior: ControlBehavior,
    cluster_mode: bool,
) -> Result<(), RuleError> {
    require(
        !regex || (behavior == ControlBehavior::Reject && !cluster_mode),
        Field::Regex,
        "needs controlBehavior 0 and no clusterMode",
    )
}
