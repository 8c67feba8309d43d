use std::sync::Arc;

use serde::Serialize;

use super::{
    Field, Kind, Role, Rule, RuleError, Spec, code::code_enum, is_false, require, require_count,
    require_int,
};
use crate::read::{Diagnostic, Fields};

/// A checked circuit breaker.
pub type DegradeRule = Rule<DegradeSpec>;

const DEFAULT_MIN_REQUESTS: u32 = 5;
const DEFAULT_INTERVAL_MS: u32 = 1000;

code_enum! {
    /// What opens a breaker.
    DegradeGrade {
        /// The share of calls that take longer than `count` ms.
        #[default]
        SlowRatio = 0 ["slow-ratio", "slow-request-ratio", "rt", "DEGRADE_GRADE_RT"],
        /// The share of calls that fail.
        ErrorRatio = 1 ["error-ratio", "exception-ratio", "DEGRADE_GRADE_EXCEPTION_RATIO"],
        /// The number of calls that fail.
        ErrorCount = 2 ["error-count", "exception-count", "DEGRADE_GRADE_EXCEPTION_COUNT"],
    }
}

/// The fields of a [`DegradeRule`], and its builder.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
#[non_exhaustive]
pub struct DegradeSpec {
    /// The resource's name, or a pattern.
    pub resource: Arc<str>,
    /// Whether `resource` is a pattern. Each resource that matches has its own breaker.
    #[serde(skip_serializing_if = "is_false")]
    pub regex: bool,
    /// Kept for Java; it has no effect.
    pub limit_app: Arc<str>,
    /// What opens the breaker.
    pub grade: DegradeGrade,
    /// By grade: the ms after which a call is slow, the error ratio, or the error count.
    pub count: f64,
    /// The seconds that the breaker stays open before a probe.
    pub time_window: u32,
    /// The calls that an interval needs before it can open the breaker.
    pub min_request_amount: u32,
    /// The interval over which calls are counted.
    pub stat_interval_ms: u32,
    /// The share of slow calls above which the breaker opens.
    pub slow_ratio_threshold: f64,
}

impl DegradeRule {
    /// Opens for `open_sec` when more than `ratio` of the calls take over `slow_ms`.
    pub fn slow_ratio(resource: &str, slow_ms: u32, ratio: f64, open_sec: u32) -> DegradeSpec {
        DegradeSpec {
            resource: resource.into(),
            regex: false,
            limit_app: super::ANY_ORIGIN.into(),
            grade: DegradeGrade::SlowRatio,
            count: slow_ms.into(),
            time_window: open_sec,
            min_request_amount: DEFAULT_MIN_REQUESTS,
            stat_interval_ms: DEFAULT_INTERVAL_MS,
            slow_ratio_threshold: ratio,
        }
    }

    /// Opens for `open_sec` when more than `ratio` of the calls fail.
    pub fn error_ratio(resource: &str, ratio: f64, open_sec: u32) -> DegradeSpec {
        let grade = DegradeGrade::ErrorRatio;
        DegradeSpec { grade, count: ratio, ..Self::slow_ratio(resource, 0, 1.0, open_sec) }
    }

    /// Opens for `open_sec` when more than `errors` calls fail in one interval.
    pub fn error_count(resource: &str, errors: u32, open_sec: u32) -> DegradeSpec {
        let grade = DegradeGrade::ErrorCount;
        DegradeSpec { grade, ..Self::slow_ratio(resource, errors, 1.0, open_sec) }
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

    fn validate(&self) -> Result<(), RuleError> {
        const RATIO: &str = "is a ratio and must be from 0 to 1; write 50% as 0.5";
        require_count(self.count)?;
        require(self.grade != DegradeGrade::ErrorRatio || self.count <= 1.0, Field::Count, RATIO)?;
        require(
            self.grade != DegradeGrade::SlowRatio
                || (0.0..=1.0).contains(&self.slow_ratio_threshold),
            Field::SlowRatioThreshold,
            RATIO,
        )?;
        require_int(self.time_window, 1, Field::TimeWindow)?;
        require_int(self.min_request_amount, 1, Field::MinRequestAmount)?;
        require_int(self.stat_interval_ms, 1, Field::StatIntervalMs)
    }

    fn read(fields: &mut Fields<'_, '_>) -> Result<Self, Diagnostic> {
        let spec = Self {
            resource: fields.resource()?,
            regex: fields.get(Field::Regex)?.unwrap_or(false),
            limit_app: fields.idle_origin()?,
            grade: fields.code(Field::Grade)?,
            count: fields.count()?,
            time_window: fields
                .require(Field::TimeWindow, "the seconds that the breaker stays open")?,
            min_request_amount: fields
                .get(Field::MinRequestAmount)?
                .unwrap_or(DEFAULT_MIN_REQUESTS),
            stat_interval_ms: fields.get(Field::StatIntervalMs)?.unwrap_or(DEFAULT_INTERVAL_MS),
            slow_ratio_threshold: fields.get(Field::SlowRatioThreshold)?.unwrap_or(1.0),
        };
        fields.warn_if(
            spec.grade != DegradeGrade::SlowRatio && spec.slow_ratio_threshold != 1.0,
            Field::SlowRatioThreshold,
            "has no effect on a breaker that counts errors",
        );
        Ok(spec)
    }
}
