//! System rules: limits on all inbound calls together.

use std::sync::Arc;

use rulecast_rules::rule::{Rule, SystemSpec};

use super::check::{Attempt, Bound, Check, Draft, Held, Retry, Services};
use crate::{clock::Nanos, rules::Loaded, stats::Node};

pub(crate) struct SystemCheck {
    /// The rule that sets the lowest value of this limit.
    loaded: Arc<Loaded<SystemSpec>>,
    inbound: Arc<Node>,
    limit: Limit,
}

enum Limit {
    Rate(u64),
    Concurrency(u64),
    AverageRt(u64),
    Load(f64),
    Cpu(f64),
}

impl Check for SystemCheck {
    type Spec = SystemSpec;
    type State = ();

    const COVERS_EVERY_RESOURCE: bool = true;

    fn on_load(rules: &[Rule<SystemSpec>], services: &Services) {
        let reads_probe =
            |rule: &Rule<SystemSpec>| rule.highest_system_load.or(rule.highest_cpu_usage).is_some();
        services.probe.set_needed(rules.iter().any(reads_probe));
    }

    fn state(_: &SystemSpec, _: Option<(&SystemSpec, &())>, _: &Services) {}

    /// One check for each limit that any rule sets, in Java's order.
    fn compile(rules: &[Bound<Self>], draft: &mut Draft<'_>) -> Vec<Self> {
        let Some(gate) = draft.inbound_gate.map(|gate| &mut draft.gates[gate]) else {
            return Vec::new();
        };
        rules.iter().for_each(|(loaded, ())| loaded.mark_reached());
        let lowest = |field: fn(&SystemSpec) -> Option<f64>, limit: fn(f64) -> Limit| {
            let values =
                rules.iter().filter_map(|(loaded, ())| Some((field(&loaded.rule)?, loaded)));
            let (value, loaded) = values.min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(Self { loaded: loaded.clone(), inbound: gate.node.clone(), limit: limit(value) })
        };
        let checks = [
            lowest(|rule| rule.qps, |qps| Limit::Rate(qps as u64)),
            lowest(|rule| Some(rule.max_thread? as f64), |calls| Limit::Concurrency(calls as u64)),
            lowest(|rule| Some(rule.avg_rt? as f64), |ms| Limit::AverageRt(ms as u64)),
            lowest(|rule| rule.highest_system_load, Limit::Load),
            lowest(|rule| rule.highest_cpu_usage, Limit::Cpu),
        ];
        let checks: Vec<_> = checks.into_iter().flatten().collect();
        for (step, check) in (draft.first_step..).zip(&checks) {
            match check.limit {
                Limit::Rate(most) => gate.limit_passes(most, step),
                Limit::Concurrency(most) => gate.limit_in_flight(most, false, step),
                Limit::AverageRt(_) | Limit::Load(_) => gate.watch(),
                Limit::Cpu(_) => {}
            }
        }
        checks
    }

    fn loaded(&self) -> &Arc<Loaded<SystemSpec>> {
        &self.loaded
    }

    #[inline]
    fn admits(&self, attempt: &mut Attempt<'_>) -> bool {
        let (inbound, probe) = (&*self.inbound, &attempt.services.probe);
        match &self.limit {
            Limit::Rate(most) => inbound.has_room(attempt.call.count, *most),
            Limit::Concurrency(most) => inbound.in_flight() < *most,
            Limit::AverageRt(ms) => !inbound.is_slower_than(*ms),
            Limit::Load(most) => {
                probe.read().average.is_none_or(|load| load <= *most) || {
                    let in_flight = inbound.in_flight();
                    in_flight <= 1 || in_flight as f64 <= inbound.capacity()
                }
            }
            Limit::Cpu(most) => probe.read().cpu.is_none_or(|usage| usage <= *most),
        }
    }

    fn held(&self) -> Held {
        match self.limit {
            Limit::Rate(_) => Held::Rate,
            Limit::Concurrency(_) => Held::InFlight,
            _ => Held::Not,
        }
    }

    fn times_calls(&self) -> bool {
        matches!(self.limit, Limit::AverageRt(_) | Limit::Load(_))
    }

    fn admits_from(&self, retry: Retry) -> Option<Nanos> {
        let Limit::Rate(most) = self.limit else { return None };
        self.inbound.has_room_from(retry.count, retry.now, |_| most)
    }
}
