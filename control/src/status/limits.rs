//! The fleet-wide rules: what each comes to, and how exactly the fleet holds it.

use std::collections::{BTreeMap, BTreeSet};

use rulecast_core::fleet::{BackendState, ClusterReport};
use rulecast_rules::rule::{AnyRule, Kind, Rules, Shape};
use serde::Serialize;

use super::{FleetStatus, Trouble};
use crate::Instance;

/// How many rules a problem names. The table has them all.
const RULES_NAMED: usize = 5;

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
    #[error("not enforced: all calls pass that the backend does not count")]
    Unenforced,
    #[error("not held: instances differ in their backend, and together can pass more")]
    SeveralBackends,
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
    /// The kinds whose fleet-wide rules are not known, and so not in [`limits`](Self::limits):
    /// instances enforce a version that neither the key nor its history has.
    pub fn unknown_limits(&self) -> Vec<Kind> {
        let lost = self.problems.iter().filter(|one| &*one.message.code == "lost-and-unrecorded");
        let is_lost = |&kind: &Kind| lost.clone().any(|problem| problem.kind == Some(kind));
        [Kind::Flow, Kind::ParamFlow].into_iter().filter(is_lost).collect()
    }

    /// Adds the fleet-wide rules of these layers, each of which outranks the next.
    pub(super) fn add_limits(&mut self, layers: &[Rules]) {
        let unknown = self.unknown_limits();
        let known = Kind::ALL.into_iter().filter(|kind| !unknown.contains(kind));
        let rules = known.flat_map(|kind| super::in_force(layers, kind).fleet_wide());
        let differ = differ_in_backend(&self.instances);
        self.limits = rules.filter_map(|rule| limit(rule, &self.instances, differ)).collect();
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
        if !self.limits.is_empty() && differ {
            self.problems.push(Trouble::SeveralBackends.about(None, Vec::new()));
        }
        if self.has_presence && self.instances.is_empty() && self.has_totals() {
            self.problems.push(Trouble::NobodyListed.about(None, Vec::new()));
        }
        self.problems.sort_by_key(|problem| problem.problem);
    }

    fn has_totals(&self) -> bool {
        self.limits.iter().any(|limit| limit.rule.fleet_wide().is_some_and(|rule| rule.is_total))
    }

    /// The resources of the first few rules that are not enforced.
    fn unenforced(&self) -> Vec<String> {
        let limits = self.limits.iter().filter(|limit| limit.accuracy == Accuracy::Unenforced);
        limits.take(RULES_NAMED).map(|limit| limit.rule.resource().into()).collect()
    }

    fn troubles_of(&self, instance: &Instance) -> impl Iterator<Item = Trouble> + use<> {
        let ClusterReport { state, reason, lacks_size, .. } = instance.cluster.clone();
        let backend = match (state, reason) {
            (Some(BackendState::Down), reason) => Some(Trouble::BackendDown {
                reason: reason.unwrap_or_default(),
                unenforced: self.unenforced(),
            }),
            (Some(BackendState::Counting), Some(reason)) => {
                Some(Trouble::BackendDeclines { reason, unenforced: self.unenforced() })
            }
            _ => None,
        };
        // Only the first release says nothing of switches.
        let cannot_share = instance.switches.is_none() && self.has_totals();
        let whole = lacks_size
            .then_some(Trouble::SizeUnknown)
            .or(cannot_share.then_some(Trouble::TotalsIgnored));
        backend.into_iter().chain(whole)
    }
}

fn differ_in_backend(instances: &[Instance]) -> bool {
    let addresses = instances.iter().map(|one| (one.cluster.state.is_some(), &one.cluster.backend));
    let known = addresses.filter(|(has_one, address)| !has_one || address.is_some());
    known.collect::<BTreeSet<_>>().len() > 1
}

fn limit(rule: AnyRule, instances: &[Instance], backends_differ: bool) -> Option<FleetLimit> {
    let (limit, size) = (rule.fleet_wide()?, instances.len().max(1) as f64);
    let total = if limit.is_total { limit.count } else { limit.count * size };
    let counts = |one: &&Instance| {
        (one.cluster.state, &one.cluster.reason) == (Some(BackendState::Counting), &None)
    };
    let fails = |one: &Instance| {
        one.cluster.state == Some(BackendState::Down) || one.cluster.reason.is_some()
    };
    let in_a_window = total * f64::from(limit.window_secs) / f64::from(limit.period_secs);
    let accuracy = match instances.iter().filter(counts).count() {
        _ if limit.shape == Shape::Uncountable => Accuracy::Uncountable,
        _ if limit.needs_backend() && instances.iter().any(fails) => Accuracy::Unenforced,
        _ if backends_differ => Accuracy::SeveralBackends,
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
