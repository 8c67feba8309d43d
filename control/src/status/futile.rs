//! Rules that cannot work: on an API group that does not exist, or where an agent only answers checks.

use std::collections::BTreeSet;

use rulecast_core::fleet::AgentRole;
use rulecast_rules::rule::{AnyRule, Grade, Kind, ResourceMode, Rules};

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
        // Where no layer has groups, the services may define theirs in code.
        if !agents.is_empty() || layers.iter().any(|rules| rules.kind() == Kind::GwApiGroup) {
            let [rules, groups] =
                [Kind::GwFlow, Kind::GwApiGroup].map(|kind| super::in_force(layers, kind));
            let names = missing_groups(&rules, &groups);
            let problem = names.map(|names| Trouble::NoSuchGroups { names });
            self.problems
                .extend(problem.map(|problem| problem.about(Some(Kind::GwFlow), Vec::new())));
        }
        self.problems.sort_by_key(|problem| problem.problem);
    }
}

/// The API groups that gateway `rules` are on and that are not among `groups`, if there are any.
pub(crate) fn missing_groups(rules: &Rules, groups: &Rules) -> Option<Vec<String>> {
    let on_a_group = |rule: &AnyRule| matches!(rule, AnyRule::GwFlow(rule) if rule.resource_mode == ResourceMode::ApiGroup);
    let name = |rule: AnyRule| rule.resource().to_owned();
    let wanted: BTreeSet<_> = rules.iter().filter(on_a_group).map(name).collect();
    let missing = &wanted - &groups.iter().map(name).collect();
    (!missing.is_empty()).then(|| missing.into_iter().collect())
}

/// The rule, by its resource, or those limits of a system rule, if they need to see calls end.
fn futile_parts(rule: AnyRule) -> Vec<String> {
    let limits_concurrency = match &rule {
        AnyRule::Flow(rule) => rule.grade == Grade::Concurrency,
        AnyRule::ParamFlow(rule) => rule.grade == Grade::Concurrency,
        AnyRule::GwFlow(rule) => rule.grade == Grade::Concurrency,
        AnyRule::Degrade(rule) => return vec![rule.resource.to_string()],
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
    // The rates on the same resource do work.
    limits_concurrency.then(|| format!("{} (concurrency)", rule.resource())).into_iter().collect()
}
