//! The fleet's traffic by resource, the rules that none of it has reached, and recording it.

#[doc(hidden)]
pub mod batch;
mod probe;
mod record;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use rulecast_rules::rule::{AnyRule, Kind};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use self::probe::Report;

pub use self::{
    batch::MAX_SPAN,
    probe::{Counts, Silence},
    record::{Gap, Limits, RecordError, Recording},
};
use crate::{Control, ControlError, Instance};

const ASKED_AT_ONCE: usize = 32;
/// For the whole fleet. Instances that have not answered by then are late.
const TIME_LIMIT: Duration = Duration::from_secs(6);
/// Resources beyond this many count only towards the total.
const MAX_SUMMED: usize = 100_000;
/// The busiest resources that an answer lists.
const MAX_LISTED: usize = 2000;

/// The calls of a whole fleet, as its command ports report them.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct FleetTraffic {
    /// How many instances are listed.
    pub live: usize,
    /// How many of them are counted.
    pub answered: usize,
    /// The others, by why they are not.
    pub silent: BTreeMap<Silence, Vec<String>>,
    /// All resources together.
    pub total: Figures,
    /// The busiest resources, in order of name.
    pub resources: Vec<ResourceTraffic>,
    /// How many quieter ones there are.
    pub unlisted: usize,
    /// The stored rules that none of the instances that run them has reached.
    pub unreached: Vec<UnreachedRule>,
}

/// Calls, summed over the instances.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Figures {
    /// Those of the last second.
    pub second: Counts,
    /// Those of the last minute.
    pub minute: Counts,
    /// The instances on which a breaker is not closed.
    pub open: usize,
}

/// The calls of one resource.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct ResourceTraffic {
    /// Its name.
    pub resource: String,
    /// Its calls.
    pub counts: Figures,
}

/// A rule that no call has reached.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct UnreachedRule {
    /// Its kind.
    pub kind: Kind,
    /// The rule.
    #[cfg_attr(feature = "ts", ts(type = "Rule"))]
    pub rule: AnyRule,
}

#[derive(Default)]
struct Sums {
    total: Figures,
    rows: HashMap<String, Figures>,
    /// By kind and version, the rules that no instance with that version has reached.
    unreached: BTreeMap<Kind, HashMap<String, BTreeSet<usize>>>,
}

impl Control {
    /// Asks every live instance's command port for its calls, and sums them.
    pub async fn traffic(&self) -> Result<FleetTraffic, ControlError> {
        let instances = self.instances().await?;
        let mut outcomes = vec![Err(Silence::Late); instances.len()];
        let mut sums = Sums::default();
        let ask = async |(index, instance): (usize, Instance)| {
            (index, probe::ask(self.layout.app(), &instance.identity.id, instance.port).await)
        };
        let mut reports =
            stream::iter(instances.clone()).enumerate().map(ask).buffer_unordered(ASKED_AT_ONCE);
        let deadline = Instant::now() + TIME_LIMIT;
        while let Ok(Some((index, report))) = timeout_at(deadline, reports.next()).await {
            outcomes[index] = report.map(|report| sums.add(report));
        }
        drop(reports);

        let mut silent: BTreeMap<Silence, Vec<String>> = BTreeMap::new();
        for (instance, outcome) in instances.iter().zip(&outcomes) {
            if let Err(why) = outcome {
                silent.entry(*why).or_default().push(instance.identity.id.clone());
            }
        }
        Ok(FleetTraffic {
            live: instances.len(),
            answered: outcomes.iter().flatten().count(),
            silent,
            total: sums.total,
            resources: sums.busiest(),
            unlisted: sums.rows.len().saturating_sub(MAX_LISTED),
            unreached: sums.unreached_rules(self).await?,
        })
    }
}

impl Sums {
    fn add(&mut self, report: Report) {
        for resource in report.resources {
            let has_room =
                self.rows.len() < MAX_SUMMED || self.rows.contains_key(&resource.resource);
            let row = has_room.then(|| self.rows.entry(resource.resource).or_default());
            for row in row.into_iter().chain([&mut self.total]) {
                row.second.add(resource.second);
                row.minute.add(resource.minute);
                row.open += usize::from(resource.breaker.as_ref().is_some_and(|b| b != "closed"));
            }
        }
        for (kind, reach) in report.kinds {
            let Some(version) = reach.version else { continue };
            let unreached = BTreeSet::from_iter(reach.unreached);
            (self.unreached.entry(kind).or_default().entry(version))
                .and_modify(|everywhere| everywhere.retain(|place| unreached.contains(place)))
                .or_insert(unreached);
        }
    }

    /// In order of name, so that rows stay where they are from one answer to the next.
    fn busiest(&self) -> Vec<ResourceTraffic> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|(_, row)| Reverse(row.minute.passed.saturating_add(row.minute.blocked)));
        rows.truncate(MAX_LISTED);
        rows.sort_by_key(|(resource, _)| *resource);
        rows.into_iter()
            .map(|(name, &counts)| ResourceTraffic { resource: name.clone(), counts })
            .collect()
    }

    async fn unreached_rules(&self, control: &Control) -> Result<Vec<UnreachedRule>, ControlError> {
        let mut found = Vec::new();
        for (&kind, by_version) in &self.unreached {
            if by_version.values().all(BTreeSet::is_empty) {
                continue;
            }
            let Some(stored) = control.get(kind).await? else { continue };
            if let (Some(places), Ok(parsed)) =
                (by_version.get(&stored.digest.short()), stored.rules)
            {
                let unreached = places.iter().filter_map(|&place| parsed.value.get(place));
                found.extend(unreached.map(|rule| UnreachedRule { kind, rule }));
            }
        }
        Ok(found)
    }
}
