//! The fleet-wide rules: what each comes to, and how exactly the fleet holds it.

use std::collections::{BTreeMap, BTreeSet};

use rulecast_core::fleet::{BackendState, ClusterReport};
use rulecast_rules::rule::{AnyRule, Kind, Rules, Shape};
use serde::Serialize;

use super::{FleetStatus, Trouble};
use crate::Instance;

/// A stable rule in cluster mode.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct FleetLimit {
    /// Its kind.
    pub kind: Kind,
    /// The rule.
    #[cfg_attr(feature = "ts", ts(type = "Rule"))]
    pub rule: AnyRule,
    /// Its threshold for all the live instances together.
    pub total: f64,
    /// Its threshold for each of them on its own.
    pub share: f64,
    /// How exactly the total is held.
    pub accuracy: Accuracy,
}

/// How exactly a fleet holds a total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each sentence documents its variant")]
pub enum Accuracy {
    #[error("counted by the backend")]
    Counted,
    #[error("approximate: by shares, so uneven load is blocked below the total")]
    Shares,
    #[error("approximate: a share is under one call, so all instances can pass one at once")]
    TinyShares,
    #[error("approximate: some instances go by their shares")]
    Mixed,
    #[error("approximate: always by shares, as no backend can count this rule")]
    Uncountable,
}

/// A backend of the fleet-wide rules, as some instances find it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct BackendUse {
    /// Its address, unless their records have no room for it.
    pub address: Option<String>,
    /// How it is doing for them.
    pub state: BackendState,
    /// Those instances.
    pub instances: Vec<String>,
}

impl FleetStatus {
    /// Adds the fleet-wide rules of these layers, each of which outranks the next.
    pub(super) fn add_limits(&mut self, layers: &[Rules]) {
        let rules =
            Kind::ALL.into_iter().flat_map(|kind| super::in_force(layers, kind).fleet_wide());
        self.limits = rules.filter_map(|rule| limit(rule, &self.instances)).collect();
        self.backends = backends(&self.instances);

        let mut troubles = BTreeMap::new();
        for instance in &self.instances {
            for trouble in self.troubles_of(instance) {
                let problem = troubles.entry(trouble.to_string());
                let problem = problem.or_insert_with(|| trouble.about(None, Vec::new()));
                problem.instances.push(instance.identity.id.clone());
            }
        }
        self.problems.extend(troubles.into_values());
        let addresses =
            self.instances.iter().map(|one| (one.cluster.state.is_some(), &one.cluster.backend));
        let addresses: BTreeSet<_> =
            addresses.filter(|(has_one, address)| !has_one || address.is_some()).collect();
        if addresses.len() > 1 && !self.limits.is_empty() {
            self.problems.push(Trouble::SeveralBackends.about(None, Vec::new()));
        }
        self.problems.sort_by_key(|problem| problem.problem);
    }

    fn troubles_of(&self, instance: &Instance) -> impl Iterator<Item = Trouble> + use<> {
        let ClusterReport { state, reason, lacks_size, .. } = instance.cluster.clone();
        let backend = match (state, reason) {
            (Some(BackendState::Down), reason) => {
                Some(Trouble::BackendDown { reason: reason.unwrap_or_default() })
            }
            (Some(BackendState::Counting), Some(reason)) => {
                Some(Trouble::BackendDeclines { reason })
            }
            _ => None,
        };
        let has_total =
            |limit: &FleetLimit| limit.rule.fleet_wide().is_some_and(|rule| rule.is_total);
        // Only the first release says nothing of switches.
        let cannot_share = instance.switches.is_none() && self.limits.iter().any(has_total);
        let whole = lacks_size
            .then_some(Trouble::SizeUnknown)
            .or(cannot_share.then_some(Trouble::TotalsIgnored));
        backend.into_iter().chain(whole)
    }
}

fn limit(rule: AnyRule, instances: &[Instance]) -> Option<FleetLimit> {
    let (limit, size) = (rule.fleet_wide()?, instances.len().max(1) as f64);
    let total = if limit.is_total { limit.count } else { limit.count * size };
    let counts = |one: &&Instance| {
        (one.cluster.state, &one.cluster.reason) == (Some(BackendState::Counting), &None)
    };
    let in_a_window = total * f64::from(limit.window_secs) / f64::from(limit.period_secs);
    let accuracy = match instances.iter().filter(counts).count() {
        _ if limit.shape == Shape::Uncountable => Accuracy::Uncountable,
        0 if (1.0..size).contains(&in_a_window) => Accuracy::TinyShares,
        0 => Accuracy::Shares,
        counting if counting < instances.len() => Accuracy::Mixed,
        _ => Accuracy::Counted,
    };
    Some(FleetLimit { kind: rule.kind(), rule, total, share: total / size, accuracy })
}

fn backends(instances: &[Instance]) -> Vec<BackendUse> {
    let mut uses = Vec::<BackendUse>::new();
    for Instance { identity, cluster, .. } in instances {
        let Some(state) = cluster.state else { continue };
        match uses
            .iter_mut()
            .find(|known| (&known.address, known.state) == (&cluster.backend, state))
        {
            Some(known) => known.instances.push(identity.id.clone()),
            None => uses.push(BackendUse {
                address: cluster.backend.clone(),
                state,
                instances: vec![identity.id.clone()],
            }),
        }
    }
    uses
}
