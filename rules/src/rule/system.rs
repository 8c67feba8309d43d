use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::{Field, Kind, Role, Rule, RuleError, Spec, require};
use crate::read::{Diagnostic, Fields};

/// A checked limit on all inbound traffic together. Of several, the lowest of each limit holds.
pub type SystemRule = Rule<SystemSpec>;

/// The fields of a [`SystemRule`], and its builder. A document writes `None` as -1.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
#[non_exhaustive]
pub struct SystemSpec {
    /// The one-minute load average above which calls beyond the estimated capacity are blocked.
    #[serde(serialize_with = "or_minus_one")]
    pub highest_system_load: Option<f64>,
    /// The CPU usage, from 0 to 1, above which calls are blocked.
    #[serde(serialize_with = "or_minus_one")]
    pub highest_cpu_usage: Option<f64>,
    /// Inbound calls a second.
    #[serde(serialize_with = "or_minus_one")]
    pub qps: Option<f64>,
    /// The average response time, in ms, above which calls are blocked.
    #[serde(serialize_with = "or_minus_one")]
    pub avg_rt: Option<i64>,
    /// Inbound calls in flight.
    #[serde(serialize_with = "or_minus_one")]
    pub max_thread: Option<i64>,
}

fn or_minus_one<T, S>(limit: &Option<T>, serializer: S) -> Result<S::Ok, S::Error>
where
    T: Copy + From<i8> + Serialize,
    S: Serializer,
{
    limit.unwrap_or(T::from(-1)).serialize(serializer)
}

impl SystemRule {
    /// A rule with no limit yet.
    pub fn builder() -> SystemSpec {
        SystemSpec::default()
    }
}

impl SystemSpec {
    /// Limits the load average.
    pub fn load(self, load: f64) -> Self {
        Self { highest_system_load: Some(load), ..self }
    }

    /// Limits the CPU usage, from 0 to 1.
    pub fn cpu(self, usage: f64) -> Self {
        Self { highest_cpu_usage: Some(usage), ..self }
    }

    /// Limits the inbound calls a second.
    pub fn qps(self, qps: f64) -> Self {
        Self { qps: Some(qps), ..self }
    }

    /// Limits the average response time.
    pub fn avg_rt_ms(self, ms: u32) -> Self {
        Self { avg_rt: Some(ms.into()), ..self }
    }

    /// Limits the inbound calls in flight.
    pub fn concurrency(self, calls: u32) -> Self {
        Self { max_thread: Some(calls.into()), ..self }
    }

    /// Checks the fields.
    pub fn build(self) -> Result<SystemRule, RuleError> {
        Rule::new(self)
    }

    fn limits(&self) -> [(Field, Option<f64>); 5] {
        [
            (Field::HighestSystemLoad, self.highest_system_load),
            (Field::HighestCpuUsage, self.highest_cpu_usage),
            (Field::Qps, self.qps),
            (Field::AvgRt, self.avg_rt.map(|ms| ms as f64)),
            (Field::MaxThread, self.max_thread.map(|calls| calls as f64)),
        ]
    }
}

impl Spec for SystemSpec {
    const KIND: Kind = Kind::System;

    fn role(&self) -> Role<'_> {
        let set = self.limits().iter().fold(0, |bits, (_, limit)| bits * 2 + limit.iter().len());
        Role { codes: [set as i32, 0], ..Role::of("", false) }
    }

    fn threshold(&self) -> f64 {
        self.limits().iter().filter_map(|(_, limit)| *limit).sum()
    }

    fn validate(&self) -> Result<(), RuleError> {
        for (field, limit) in self.limits() {
            require(limit.is_none_or(|n| n.is_finite() && n >= 0.0), field, "must be 0 or more")?;
        }
        require(
            self.highest_cpu_usage.is_none_or(|usage| usage <= 1.0),
            Field::HighestCpuUsage,
            "is a ratio and must be from 0 to 1; write 80% as 0.8",
        )
    }

    fn read(fields: &mut Fields<'_, '_>) -> Result<Self, Diagnostic> {
        let spec = Self {
            highest_system_load: fields.get(Field::HighestSystemLoad)?.filter(|n| *n >= 0.0),
            highest_cpu_usage: fields.get(Field::HighestCpuUsage)?.filter(|n| *n >= 0.0),
            qps: fields.get(Field::Qps)?.filter(|n| *n >= 0.0),
            avg_rt: fields.get(Field::AvgRt)?.filter(|n| *n >= 0),
            max_thread: fields.get(Field::MaxThread)?.filter(|n| *n >= 0),
        };
        if !spec.limits().iter().any(|(field, _)| fields.has(*field)) {
            return Err(fields.missing(
                Field::Qps,
                "or one of maxThread, avgRt, highestSystemLoad and highestCpuUsage",
            ));
        }
        fields.idle_origin()?;
        fields.get::<bool>(Field::Regex)?;
        let named = fields.get::<Arc<str>>(Field::Resource)?.is_some();
        fields.warn_if(
            named,
            Field::Resource,
            "has no effect: a system rule covers all inbound calls",
        );
        fields.warn_if(spec == Self::default(), Field::Qps, "and every other limit are unset");
        Ok(spec)
    }
}
