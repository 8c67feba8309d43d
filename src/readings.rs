//! Telling what each resource has added to its totals.

use std::{collections::HashMap, sync::Arc};

use rulecast_engine::Counts;

/// Each resource's totals at the last reading. A sum of totals will not do, since the engine drops
/// the counters of idle resources.
#[derive(Debug, Default)]
pub(crate) struct Readings(HashMap<Arc<str>, Counts>);

impl Readings {
    /// Takes the totals, and gives what each name has added since the last time.
    pub fn advance(
        &mut self,
        totals: impl IntoIterator<Item = (Arc<str>, Counts)>,
    ) -> HashMap<Arc<str>, Counts> {
        let earlier = std::mem::take(&mut self.0);
        // Several sets of shared counters go by the name `(overflow)`.
        for (name, total) in totals {
            let sum = self.0.entry(name).or_default();
            *sum = *sum + total;
        }
        let added = self.0.iter().map(|(name, &total)| {
            // Totals that fell belong to counters that were dropped, and have begun again.
            let before = (earlier.get(name).copied())
                .filter(|before| before.passed <= total.passed && before.blocked <= total.blocked);
            (name.clone(), total - before.unwrap_or_default())
        });
        added.collect()
    }
}
