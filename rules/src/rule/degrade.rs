//! Circuit breakers.

use std::sync::Arc;

use super::{
    Kind, Role, Rule, RuleError, Spec, Warn,
    common::{COUNT, LIMIT_APP, REGEX, RESOURCE, is_fraction},
};
use crate::{
    finding::Finding,
    table::{
        Clause,
        Content::{Integer, Number},
        Described, Field, Unit, code_enum, record,
    },
};

/// A checked circuit breaker.
pub type DegradeRule = Rule<DegradeSpec>;

const BY_SLOW_RATIO: Clause = Clause { field: "grade", codes: &[DegradeGrade::SlowRatio as i64] };
const BY_ERROR_RATIO: Clause = Clause { field: "grade", codes: &[DegradeGrade::ErrorRatio as i64] };
const BY_ERROR_COUNT: Clause = Clause { field: "grade", codes: &[DegradeGrade::ErrorCount as i64] };

code_enum! {
    /// What opens a breaker.
    DegradeGrade = SlowRatio {
        /// The share of calls that take longer than `count` ms.
        SlowRatio = 0 "slow-ratio" ["slow-request-ratio", "rt", "DEGRADE_GRADE_RT"],
        /// The share of calls that fail.
        ErrorRatio = 1 "error-ratio" ["exception-ratio", "DEGRADE_GRADE_EXCEPTION_RATIO"],
        /// The number of calls that fail.
        ErrorCount = 2 "error-count" ["exception-count", "DEGRADE_GRADE_EXCEPTION_COUNT"],
    }
}

record! {
    /// The fields of a [`DegradeRule`], and its builder.
    #[must_use]
    pub struct DegradeSpec {
        /// The resource's name, a pattern, or `*` for each resource that has no breaker of its own.
        resource: Arc<str> = RESOURCE,
        /// Whether `resource` is a pattern. Each resource that matches has its own breaker.
        regex: bool = REGEX,
        /// Kept for Java; it has no effect.
        limit_app: Arc<str> = LIMIT_APP.only_for_java(),
        /// What opens the breaker.
        grade: DegradeGrade = Field::new("grade").role().shown_at_default(),
        /// By grade: the ms after which a call is slow, the error ratio, or the error count.
        count: f64 = COUNT.means(&[
            Unit::Milliseconds.at_least(0.0).when(&[BY_SLOW_RATIO]),
            Unit::Ratio.at_least(0.0).when(&[BY_ERROR_RATIO]),
            Unit::Errors.at_least(0.0).when(&[BY_ERROR_COUNT]),
        ]),
        /// The seconds that the breaker stays open before a probe.
        time_window: u32 = Field::new("timeWindow")
            .required("the seconds that the breaker stays open")
            .means(&[Unit::Seconds.at_least(1.0)]),
        /// The calls that an interval needs before it can open the breaker.
        min_request_amount: u32 = Field::new("minRequestAmount")
            .default(Integer(5))
            .means(&[Unit::Calls.at_least(1.0)]),
        /// The interval over which calls are counted.
        stat_interval_ms: u32 = Field::new("statIntervalMs")
            .default(Integer(1000))
            .means(&[Unit::Milliseconds.at_least(1.0)]),
        /// The share of slow calls above which the breaker opens.
        slow_ratio_threshold: f64 = Field::new("slowRatioThreshold")
            .default(Number(1.0))
            .when(&[BY_SLOW_RATIO])
            .means(&[Unit::Ratio.at_least(0.0).when(&[BY_SLOW_RATIO])]),
    }
}

impl DegradeRule {
    /// Opens for `open_sec` when more than `ratio` of the calls take over `slow_ms`.
    pub fn slow_ratio(resource: &str, slow_ms: u32, ratio: f64, open_sec: u32) -> DegradeSpec {
        let spec = Self::by(DegradeGrade::SlowRatio, resource, slow_ms.into(), open_sec);
        DegradeSpec { slow_ratio_threshold: ratio, ..spec }
    }

    /// Opens for `open_sec` when more than `ratio` of the calls fail.
    pub fn error_ratio(resource: &str, ratio: f64, open_sec: u32) -> DegradeSpec {
        Self::by(DegradeGrade::ErrorRatio, resource, ratio, open_sec)
    }

    /// Opens for `open_sec` when more than `errors` calls fail in one interval.
    pub fn error_count(resource: &str, errors: u32, open_sec: u32) -> DegradeSpec {
        Self::by(DegradeGrade::ErrorCount, resource, errors.into(), open_sec)
    }

    fn by(grade: DegradeGrade, resource: &str, count: f64, time_window: u32) -> DegradeSpec {
        DegradeSpec {
            resource: resource.into(),
            grade,
            count,
            time_window,
            ..DegradeSpec::at_defaults()
        }
    }
}

impl DegradeSpec {
    /// Takes the resource for a pattern that must match a whole name.
    pub fn regex(self) -> Self {
        Self { regex: true, ..self }
    }

    /// Sets the calls that an interval needs before it can open the breaker.
    pub fn min_requests(self, calls: u32) -> Self {
        Self { min_request_amount: calls, ..self }
    }

    /// Sets the interval over which calls are counted.
    pub fn interval_ms(self, interval: u32) -> Self {
        Self { stat_interval_ms: interval, ..self }
    }

    /// Checks the fields.
    pub fn build(self) -> Result<DegradeRule, RuleError> {
        Rule::new(self)
    }
}

impl Spec for DegradeSpec {
    const KIND: Kind = Kind::Degrade;

    fn role(&self) -> Role<'_> {
        Role { codes: [self.grade as i32, 0], ..Role::of(&self.resource, self.regex) }
    }

    fn threshold(&self) -> f64 {
        self.count
    }

    fn review(&mut self, warn: Warn<'_>) {
        if is_fraction(self.count)
            && self.grade != DegradeGrade::ErrorRatio
            && let Some(grade) = BY_ERROR_RATIO.subject(self).and_then(|(row, code)| row.code(code))
        {
            warn(COUNT.name, Finding::RatioUnderOtherGrade { count: self.count, grade });
        }
    }
}
