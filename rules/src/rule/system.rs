//! Limits on all inbound traffic together.

use super::{Kind, Role, Rule, RuleError, Spec, Warn, common::warn_if_under_one_call};
use crate::{
    finding::Finding,
    table::{
        Content::{Integer, Number},
        Described, Field, Unit, contents, record,
    },
};

/// A checked limit on all inbound traffic together. Of several, the lowest of each limit holds.
pub type SystemRule = Rule<SystemSpec>;

record! {
    /// The fields of a [`SystemRule`], and its builder. A document writes `None` as -1.
    #[must_use]
    pub struct SystemSpec {
        /// The load average above which calls beyond the estimated capacity are blocked.
        highest_system_load: Option<f64> = Field::new("highestSystemLoad")
            .unset_as(Number(-1.0))
            .means(&[Unit::Load.at_least(0.0)])
            .role(),
        /// The CPU usage, from 0 to 1, above which calls are blocked.
        highest_cpu_usage: Option<f64> = Field::new("highestCpuUsage")
            .unset_as(Number(-1.0))
            .means(&[Unit::Ratio.at_least(0.0)])
            .role(),
        /// Inbound calls a second.
        qps: Option<f64> = Field::new("qps")
            .unset_as(Number(-1.0))
            .means(&[Unit::CallsPerSecond.at_least(0.0)])
            .role(),
        /// The average response time, in ms, above which calls are blocked.
        avg_rt: Option<i64> = Field::new("avgRt")
            .unset_as(Integer(-1))
            .means(&[Unit::Milliseconds.at_least(0.0)])
            .role(),
        /// Inbound calls in flight.
        max_thread: Option<i64> = Field::new("maxThread")
            .unset_as(Integer(-1))
            .means(&[Unit::CallsInFlight.at_least(0.0)])
            .role(),
    }
}

impl Default for SystemSpec {
    fn default() -> Self {
        Self::at_defaults()
    }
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

    fn limits(&self) -> impl Iterator<Item = Option<f64>> {
        contents(self).map(|(_, cell)| cell.get().number())
    }
}

impl Spec for SystemSpec {
    const KIND: Kind = Kind::System;

    fn role(&self) -> Role<'_> {
        let set = self.limits().fold(0, |bits, limit| bits * 2 + i32::from(limit.is_some()));
        Role { codes: [set, 0], ..Role::of("", false) }
    }

    fn threshold(&self) -> f64 {
        self.limits().flatten().sum()
    }

    fn review(&mut self, warn: Warn<'_>) {
        warn_if_under_one_call("qps", self.qps.unwrap_or_default(), warn);
        if self.limits().all(|limit| limit.is_none()) {
            warn("qps", Finding::NoLimit);
        }
    }

    fn overrides(&self, other: &Self) -> bool {
        let both = || self.limits().zip(other.limits()).filter_map(|(own, its)| Some((own, its?)));
        both().next().is_some() && both().all(|(own, its)| own.is_some_and(|own| own < its))
    }
}
