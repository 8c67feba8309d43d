//! Limits on the rate and the concurrency of a resource.

use std::sync::Arc;

use super::{
    ANY_ORIGIN, ClusterConfig, FleetWide, Kind, OTHER_ORIGINS, Role, Rule, RuleError, Shape, Spec,
    Warn,
    cluster::{self, CLUSTER_CONFIG, CLUSTER_MODE},
    common::{COUNT, LIMIT_APP, REGEX, RESOURCE, WRONG_SEPARATORS, warn_if_under_one_call},
};
use crate::{
    finding::Finding,
    table::{Clause, Content::Integer, Described, Field, Unit, code_enum, record},
};

/// A checked limit on the rate or the concurrency of a resource.
pub type FlowRule = Rule<FlowSpec>;

pub(super) const BY_RATE: Clause = Clause { field: "grade", codes: &[Grade::Qps as i64] };
pub(super) const BY_CONCURRENCY: Clause =
    Clause { field: "grade", codes: &[Grade::Concurrency as i64] };
const INDIRECT: Clause =
    Clause { field: "strategy", codes: &[Strategy::Relate as i64, Strategy::Chain as i64] };
const WARMS_UP: Clause = Clause {
    field: "controlBehavior",
    codes: &[ControlBehavior::WarmUp as i64, ControlBehavior::WarmUpQueue as i64],
};
const QUEUES: Clause = Clause {
    field: "controlBehavior",
    codes: &[ControlBehavior::Queue as i64, ControlBehavior::WarmUpQueue as i64],
};

code_enum! {
    /// What a threshold counts.
    Grade = Qps {
        /// Calls in flight.
        Concurrency = 0 "concurrency" ["thread", "threads", "FLOW_GRADE_THREAD"],
        /// Calls a second.
        Qps = 1 "qps" ["FLOW_GRADE_QPS"],
    }
}

code_enum! {
    /// Whose traffic a flow rule looks at.
    Strategy = Direct {
        /// The resource's own.
        Direct = 0 "direct" ["STRATEGY_DIRECT"],
        /// That of the resource `refResource`.
        Relate = 1 "relate" ["related", "STRATEGY_RELATE"],
        /// The resource's own that came through the context `refResource`.
        Chain = 2 "chain" ["STRATEGY_CHAIN"],
    }
}

code_enum! {
    /// What happens to calls over a QPS threshold.
    ControlBehavior = Reject {
        /// They are blocked.
        Reject = 0 "reject" ["default", "CONTROL_BEHAVIOR_DEFAULT"],
        /// They are blocked, and a cold resource starts at a third of the threshold.
        WarmUp = 1 "warm-up" ["CONTROL_BEHAVIOR_WARM_UP"],
        /// Calls are spaced evenly, and wait for their turn.
        Queue = 2 "queue" [
            "queueing", "throttle", "throttling", "rate-limiter",
            "CONTROL_BEHAVIOR_RATE_LIMITER",
        ],
        /// Calls are spaced evenly at a rate that warms up.
        WarmUpQueue = 3 "warm-up-queue" [
            "warm-up-queueing", "warm-up-throttle", "warm-up-rate-limiter",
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

record! {
    /// The fields of a [`FlowRule`], and its builder.
    #[must_use]
    pub struct FlowSpec {
        /// The resource's name, or a pattern.
        resource: Arc<str> = RESOURCE,
        /// Whether `resource` is a pattern. Each resource that matches is limited on its own.
        regex: bool = REGEX,
        /// The origin that the rule is for, `default` for all together, or `other`.
        limit_app: Arc<str> = LIMIT_APP.role(),
        /// What `count` counts.
        grade: Grade = Field::new("grade").role(),
        /// The threshold.
        count: f64 = COUNT
            .goes_with(&["limitApp", "strategy"])
            .means(&[
                Unit::CallsPerSecond.at_least(0.0).when(&[BY_RATE]),
                Unit::CallsInFlight.at_least(0.0).when(&[BY_CONCURRENCY]),
            ]),
        /// Whose traffic is counted.
        strategy: Strategy = Field::new("strategy").role(),
        /// The related resource, or the context of a chain.
        ref_resource: Option<Arc<str>> = Field::new("refResource")
            .required("the related resource, or the context of a chain")
            .when(&[INDIRECT])
            .role(),
        /// What happens over the threshold. A concurrency rule always rejects.
        control_behavior: ControlBehavior = Field::new("controlBehavior").when(&[BY_RATE]),
        /// How long warming up takes.
        warm_up_period_sec: u32 = Field::new("warmUpPeriodSec")
            .default(Integer(10))
            .when(&[BY_RATE, WARMS_UP])
            .means(&[Unit::Seconds.at_least(1.0).when(&[BY_RATE, WARMS_UP])]),
        /// The longest wait in the queue.
        max_queueing_time_ms: u32 = Field::new("maxQueueingTimeMs")
            .default(Integer(500))
            .when(&[BY_RATE, QUEUES])
            .means(&[Unit::Milliseconds.at_least(1.0).when(&[BY_RATE, QUEUES])]),
        /// Whether the limit is for the whole fleet.
        cluster_mode: bool = CLUSTER_MODE,
        /// How the fleet shares it.
        cluster_config: Option<Box<ClusterConfig>> = CLUSTER_CONFIG,
    }
}

impl FlowRule {
    /// At most `count` calls a second.
    pub fn qps(resource: &str, count: f64) -> FlowSpec {
        FlowSpec { resource: resource.into(), count, ..FlowSpec::at_defaults() }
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
}

impl Spec for FlowSpec {
    const KIND: Kind = Kind::Flow;

    #[inline]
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

    fn fleet_wide(&self) -> Option<FleetWide> {
        let config = cluster::in_effect(self.cluster_mode, self.cluster_config.as_deref())?;
        let shape = match (self.grade, self.strategy, self.control_behavior) {
            (Grade::Concurrency, ..) | (_, Strategy::Relate, _) => Shape::Uncountable,
            (.., ControlBehavior::Reject) => Shape::Rate,
            _ => Shape::ShapedRate,
        };
        Some(FleetWide::of(config, self.count, 1, shape))
    }

    fn validate(&self) -> Result<(), RuleError> {
        require_plain_if_regex(self.regex, self.control_behavior, self.cluster_mode)
    }

    fn review(&mut self, warn: Warn<'_>) {
        cluster::review(&mut self.cluster_mode, self.cluster_config.as_deref(), warn);
        if !self.behavior().queues() && !self.fleet_wide().is_some_and(FleetWide::admits_a_call) {
            warn_if_under_one_call(COUNT.name, self.count, warn);
        }
        let origin = &*self.limit_app;
        if origin == ANY_ORIGIN || origin == OTHER_ORIGINS {
            return;
        }
        let separates = |c: &char| [',', '，'].contains(c) || WRONG_SEPARATORS.contains(c);
        if let Some(separator) = origin.chars().find(separates) {
            warn(LIMIT_APP.name, Finding::SeveralOrigins { separator });
        }
        if [ANY_ORIGIN, OTHER_ORIGINS].iter().any(|word| origin.eq_ignore_ascii_case(word)) {
            warn(LIMIT_APP.name, Finding::MiscasedOrigin);
        }
    }

    fn overrides(&self, other: &Self) -> bool {
        let counts_all = self.strategy == Strategy::Direct && &*self.limit_app == ANY_ORIGIN;
        let counts_as_much = match other.strategy {
            Strategy::Direct | Strategy::Chain if counts_all => true,
            _ => {
                (self.strategy, self.role().reference) == (other.strategy, other.role().reference)
                    && [ANY_ORIGIN, &other.limit_app].contains(&&*self.limit_app)
            }
        };
        self.count < other.count
            && self.grade == other.grade
            && counts_as_much
            && !self.behavior().queues()
            && other.behavior() == ControlBehavior::Reject
            && !(self.cluster_mode || other.cluster_mode)
    }
}

/// Java drops any other regex rule, and a shared document must mean the same to both.
pub(super) fn require_plain_if_regex(
    regex: bool,
    behavior: ControlBehavior,
    cluster_mode: bool,
) -> Result<(), RuleError> {
    if regex && (behavior != ControlBehavior::Reject || cluster_mode) {
        return Err(RuleError::new(REGEX.name, Finding::PatternNeedsPlainRule));
    }
    Ok(())
}
