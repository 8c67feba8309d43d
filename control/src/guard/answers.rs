//! Seeing that each selected instance puts a step in force, and reports on it.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use rulecast_core::rollout::Report;

use super::Failure;
use crate::{Ack, Acks};

/// Since when each instance has been awaited, in the time that the guard has been looking.
#[derive(Default)]
pub(super) struct Awaited(BTreeMap<String, Duration>);

impl Awaited {
    /// Tells whether all have answered. Fails if one has refused, or has taken too long.
    pub fn check(
        &mut self,
        acks: &Acks,
        canaries: &[&Report],
        now: Duration,
        patience: Duration,
    ) -> Result<bool, Failure> {
        let reporting: HashSet<_> = canaries.iter().map(|canary| &canary.id).collect();
        let owing =
            acks.0.iter().filter(|(id, ack)| **ack != Ack::Applied || !reporting.contains(id));
        self.0 = owing.map(|(id, _)| (id.clone(), *self.0.get(id).unwrap_or(&now))).collect();
        let overdue = self.0.iter().filter(|(_, since)| now.saturating_sub(**since) > patience);
        let instances: Vec<_> = overdue.map(|(id, _)| id.clone()).collect();
        if acks.any_refused() || instances.iter().any(|id| acks.0[id] != Ack::Applied) {
            Err(Failure::NotApplied { acks: acks.clone() })
        } else if instances.is_empty() {
            Ok(self.0.is_empty() && !acks.0.is_empty())
        } else {
            Err(Failure::Silent { instances })
        }
    }
}
