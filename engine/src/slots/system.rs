//! System rules: limits on all inbound calls together.

use std::sync::Arc;

use rulecast_rules::rule::SystemSpec;

use super::LoadProbe;
use crate::{
    chain::Attempt,
    registry::Registry,
    rules::Loaded,
    stats::{Gate, Node},
};

pub(crate) struct SystemCheck {
    /// The rule that sets the lowest value of this limit.
    pub loaded: Arc<Loaded<SystemSpec>>,
    inbound: Arc<Node>,
    limit: Limit,
}

enum Limit {
    Rate(u64),
    Concurrency(u64),
    AverageRt(u64),
    Load(f64, Arc<dyn LoadProbe>),
    Cpu(f64, Arc<dyn LoadProbe>),
}

impl SystemCheck {
    /// One check for each limit that any rule sets, in Java's order.
    pub fn all(
        rules: &[Arc<Loaded<SystemSpec>>],
        registry: &Registry,
    ) -> impl Iterator<Item = Self> {
        rules.iter().for_each(|loaded| loaded.mark_reached());
        let probe = || registry.services.probe.clone();
        let lowest = |field: fn(&SystemSpec) -> Option<f64>, limit: &dyn Fn(f64) -> Limit| {
            let values = rules.iter().filter_map(|loaded| Some((field(&loaded.rule)?, loaded)));
            let (value, loaded) = values.min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(Self {
                loaded: loaded.clone(),
                inbound: registry.inbound.clone(),
                limit: limit(value),
            })
        };
        let checks = [
            lowest(|rule| rule.qps, &|qps| Limit::Rate(qps as u64)),
            lowest(|rule| Some(rule.max_thread? as f64), &|calls| Limit::Concurrency(calls as u64)),
            lowest(|rule| Some(rule.avg_rt? as f64), &|ms| Limit::AverageRt(ms as u64)),
            lowest(|rule| rule.highest_system_load, &|load| Limit::Load(load, probe())),
            lowest(|rule| rule.highest_cpu_usage, &|usage| Limit::Cpu(usage, probe())),
        ];
        checks.into_iter().flatten()
    }

    /// Has the inbound gate hold this limit against racing callers.
    pub fn limit(&self, gate: &mut Gate, step: usize) {
        match self.limit {
            Limit::Rate(most) => gate.limit_passes(most, step),
            Limit::Concurrency(most) => gate.limit_in_flight(most, false, step),
            _ => {}
        }
    }

    #[inline]
    pub fn admits(&self, attempt: &Attempt<'_>) -> bool {
        let inbound = &*self.inbound;
        match &self.limit {
            Limit::Rate(most) => inbound.has_room(attempt.call.count, *most),
            Limit::Concurrency(most) => inbound.in_flight_under_limit() < *most,
            Limit::AverageRt(ms) => !inbound.is_slower_than(*ms),
            Limit::Load(most, probe) => {
                probe.read().average.is_none_or(|load| load <= *most) || {
                    let in_flight = inbound.in_flight();
                    in_flight <= 1 || in_flight as f64 <= inbound.capacity()
                }
            }
            Limit::Cpu(most, probe) => probe.read().cpu.is_none_or(|usage| usage <= *most),
        }
    }
}
