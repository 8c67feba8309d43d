//! How a rollout divides a fleet-wide rule between its canaries and the other instances.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use rulecast_core::{fleet::Channel, rollout::Rollout, sync::Choice};
use rulecast_rules::rule::{AnyRule, Rules};

use crate::census::Canaries;

/// A rollout, as this instance takes part in it.
#[derive(PartialEq)]
pub(crate) struct Split {
    pub rollout: Arc<Rollout>,
    pub channel: Channel,
    /// The roles of the rules that the candidate adds, changes or removes.
    changed: HashSet<u64>,
}

impl Split {
    pub fn of(choice: &Choice<Rules>) -> Option<Self> {
        let (trial, channel) = (choice.trial.as_ref()?, choice.channel());
        // A shadow takes nothing from the stable rule. Nor can a canary that has lost its guard go
        // by a rollout that still counts it in.
        if channel == Channel::Stable && (trial.selected || trial.rollout.shadow) {
            return None;
        }
        let mut by_role = HashMap::<u64, [Vec<AnyRule>; 2]>::new();
        for (side, rules) in
            [trial.stable.as_deref(), Some(&*trial.candidate)].into_iter().enumerate()
        {
            for rule in rules.into_iter().flat_map(Rules::iter) {
                by_role.entry(role_of(&rule)).or_default()[side].push(rule);
            }
        }
        let changed = by_role.into_iter().filter(|(_, [stable, candidate])| stable != candidate);
        Some(Self {
            rollout: trial.rollout.clone(),
            channel,
            changed: changed.map(|(role, _)| role).collect(),
        })
    }

    pub fn changes(&self, rule: &AnyRule) -> bool {
        self.changed.contains(&role_of(rule))
    }

    /// How many of a fleet's `instances` are on this one's side. Until the fleet has been counted
    /// for this step, it goes by the rollout's own figures.
    pub fn members(&self, instances: u64, counted: &Canaries) -> u64 {
        let Rollout { id, sequence, census, selector, .. } = &*self.rollout;
        let canaries = match (counted.get(id), census) {
            (Some(&(step, canaries)), _) if step == *sequence => canaries,
            (_, Some(census)) if census.canaries > 0 => {
                let all = census.canaries.saturating_add(census.stable);
                (instances as f64 * census.canaries as f64 / all as f64).round() as u64
            }
            _ => selector.instances.len() as u64,
        };
        let members = if self.channel == Channel::Stable {
            instances.saturating_sub(canaries)
        } else {
            canaries
        };
        members.clamp(1, instances)
    }
}

fn role_of(rule: &AnyRule) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(rule.role())
}
