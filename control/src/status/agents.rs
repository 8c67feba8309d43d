//! The rules that cannot work where an agent only answers checks.

use rulecast_core::fleet::AgentRole;
use rulecast_rules::rule::{AnyRule, Grade, Kind, Rules};

use super::{FleetStatus, Trouble};

impl FleetStatus {
    /// Names them in these layers, each of which outranks the next.
    pub(super) fn add_futile_rules(&mut self, layers: &[Rules]) {
        let agents = self.instances.iter().filter(|one| one.agent == Some(AgentRole::Checks));
        let agents: Vec<_> = agents.map(|one| one.identity.id.clone()).collect();
        for kind in Kind::ALL.into_iter().filter(|_| !agents.is_empty()) {
            let in_force = super::in_force(layers, kind);
            let mut rules: Vec<_> = in_force.iter().flat_map(futile_parts).collect();
            rules.sort();
            rules.dedup();
            if !rules.is_empty() {
                self.problems.push(Trouble::NeedsEnds { rules }.about(Some(kind), agents.clone()));
            }
        }
        self.problems.sort_by_key(|problem| problem.problem);
    }
}

/// The rule's resource, or those limits of a system rule, if they need to see calls end.
fn futile_parts(rule: AnyRule) -> Vec<String> {
    let needs_ends = match &rule {
        AnyRule::Flow(rule) => rule.grade == Grade::Concurrency,
        AnyRule::ParamFlow(rule) => rule.grade == Grade::Concurrency,
        AnyRule::GwFlow(rule) => rule.grade == Grade::Concurrency,
        AnyRule::Degrade(_) => true,
        AnyRule::System(rule) => {
            let limits = [
                rule.avg_rt.and(Some("avgRt")),
                rule.highest_system_load.and(Some("highestSystemLoad")),
                rule.max_thread.and(Some("maxThread")),
            ];
            return limits.into_iter().flatten().map(Into::into).collect();
        }
        _ => false,
    };
    needs_ends.then(|| rule.resource().into()).into_iter().collect()
}
