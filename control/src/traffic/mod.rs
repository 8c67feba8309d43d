//! The fleet's traffic by resource, the rules that none of it has reached, and recording it.

#[doc(hidden)]
pub mod batch;
pub(crate) mod probe;
mod record;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, hash_map::Entry},
    time::Duration,
};

use futures_util::{StreamExt, future::try_join_all, stream};
use rulecast_base::text::json;
use rulecast_core::fleet::AgentRole;
use rulecast_rules::rule::{AnyRule, Kind};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use self::probe::Report;

pub use self::{
    batch::MAX_SPAN,
    probe::{Blocks, Counts, Silence},
    record::{Gap, Limits, RecordError, Recording},
};
use crate::{Control, ControlError, Document, Instance};

const ASKED_AT_ONCE: usize = 32;
/// For the whole fleet. Instances that have not answered by then are late.
const TIME_LIMIT: Duration = Duration::from_secs(6);
/// Resources beyond this many count only towards the total.
const MAX_SUMMED: usize = 100_000;
/// How many resources an answer lists, and how many counts of blocks.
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
    /// The resources that have an open breaker, and the busiest, in order of name.
    pub resources: Vec<ResourceTraffic>,
    /// How many quieter ones there are.
    pub unlisted: usize,
    /// The stored rules that none of the instances that run them has reached.
    pub unreached: Vec<UnreachedRule>,
    /// The kinds of which that is not known, as no counted instance runs the stored rules.
    pub unjudged: Vec<Kind>,
    /// Who was blocked in the last minute, and by what, the most first.
    pub blocks: Vec<Blocks>,
    /// How many of the counted instances say whom they block.
    pub naming_blocks: usize,
}

/// The breakers of a fleet that are not closed.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct OpenBreakers {
    /// On how many instances, by resource.
    pub open: BTreeMap<String, usize>,
    /// How many instances did not say.
    pub silent: usize,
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
    /// The most calls that one instance had of one resource, in a second of the last minute.
    pub peak: u64,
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
    /// By resource, origin, cause and rule.
    blocks: BTreeMap<String, Blocks>,
    naming_blocks: usize,
    /// By kind and version, the rules that no instance with that version has reached.
    unreached: BTreeMap<Kind, HashMap<String, Vec<usize>>>,
}

impl Control {
    /// Asks every live instance's command port for its calls, and sums them.
    pub async fn traffic(&self) -> Result<FleetTraffic, ControlError> {
        let mut sums = Sums::default();
        let (answered, silent) = self.ask_fleet("", |report| sums.add(report)).await?;
        let (unreached, unjudged) = sums.unreached_rules(self).await?;
        Ok(FleetTraffic {
            live: answered + silent.values().map(Vec::len).sum::<usize>(),
            answered,
            silent,
            total: sums.total,
            resources: sums.busiest(),
            unlisted: sums.rows.len().saturating_sub(MAX_LISTED),
            unreached,
            unjudged,
            naming_blocks: sums.naming_blocks,
            blocks: sums.most_blocked(),
        })
    }

    /// Asks every live instance's command port which of its breakers are not closed.
    pub async fn open_breakers(&self) -> Result<OpenBreakers, ControlError> {
        let mut open = BTreeMap::new();
        let add = |report: Report| {
            for resource in report.resources.into_iter().filter(|one| one.has_open_breaker()) {
                if open.len() < MAX_LISTED || open.contains_key(&resource.resource) {
                    *open.entry(resource.resource).or_default() += 1;
                }
            }
        };
        let (_, silent) = self.ask_fleet("&breakers", add).await?;
        Ok(OpenBreakers { open, silent: silent.values().map(Vec::len).sum() })
    }

    /// Hands over each instance's report. Gives how many there were, and who gave none.
    async fn ask_fleet(
        &self,
        parameters: &str,
        mut each: impl FnMut(Report),
    ) -> Result<(usize, BTreeMap<Silence, Vec<String>>), ControlError> {
        let instances = self.instances().await?;
        let query = format!("layer={}{parameters}", self.layout.app());
        let mut outcomes = vec![Err(Silence::Late); instances.len()];
        let ask = async |(index, instance): (usize, Instance)| {
            let mut report = probe::ask(&query, &instance.identity.id, instance.port).await;
            if instance.agent == Some(AgentRole::Checks) {
                report = report.map(Report::without_ends);
            }
            (index, report)
        };
        let mut reports =
            stream::iter(instances.clone()).enumerate().map(ask).buffer_unordered(ASKED_AT_ONCE);
        let deadline = Instant::now() + TIME_LIMIT;
        while let Ok(Some((index, report))) = timeout_at(deadline, reports.next()).await {
            outcomes[index] = report.map(&mut each);
        }
        drop(reports);

        let mut silent: BTreeMap<Silence, Vec<String>> = BTreeMap::new();
        for (instance, outcome) in instances.iter().zip(&outcomes) {
            if let Err(why) = outcome {
                silent.entry(*why).or_default().push(instance.identity.id.clone());
            }
        }
        Ok((outcomes.iter().flatten().count(), silent))
    }
}

impl Sums {
    fn add(&mut self, report: Report) {
        for resource in report.resources {
            let open = usize::from(resource.has_open_breaker());
            let has_room =
                self.rows.len() < MAX_SUMMED || self.rows.contains_key(&resource.resource);
            let row = has_room.then(|| self.rows.entry(resource.resource).or_default());
            for row in row.into_iter().chain([&mut self.total]) {
                row.second.add(resource.second);
                row.minute.add(resource.minute);
                row.open += open;
                row.peak = row.peak.max(resource.peak);
            }
        }
        self.naming_blocks += usize::from(report.blocks.is_some());
        for new in report.blocks.into_iter().flatten() {
            let key = json(&(&new.resource, &new.origin, &new.cause, &new.rule));
            if let Some(known) = self.blocks.get_mut(&key) {
                known.last_minute = known.last_minute.saturating_add(new.last_minute);
            } else if self.blocks.len() < MAX_SUMMED {
                self.blocks.insert(key, new);
            }
        }
        for (kind, reach) in report.kinds {
            let Some(version) = reach.version else { continue };
            let mut unreached = reach.unreached;
            unreached.sort_unstable();
            match self.unreached.entry(kind).or_default().entry(version) {
                Entry::Vacant(first) => _ = first.insert(unreached),
                Entry::Occupied(everywhere) if *everywhere.get() == unreached => {}
                Entry::Occupied(everywhere) => {
                    everywhere.into_mut().retain(|place| unreached.binary_search(place).is_ok());
                }
            }
        }
    }

    /// In order of name, so that rows stay where they are from one answer to the next.
    fn busiest(&self) -> Vec<ResourceTraffic> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|(_, row)| {
            Reverse((row.open > 0, row.minute.passed.saturating_add(row.minute.blocked)))
        });
        rows.truncate(MAX_LISTED);
        rows.sort_by_key(|(resource, _)| *resource);
        rows.into_iter()
            .map(|(name, &counts)| ResourceTraffic { resource: name.clone(), counts })
            .collect()
    }

    fn most_blocked(self) -> Vec<Blocks> {
        let mut blocks: Vec<_> = self.blocks.into_values().collect();
        blocks.sort_by_key(|blocks| Reverse(blocks.last_minute));
        blocks.truncate(MAX_LISTED);
        blocks
    }

    /// Also gives the kinds that have rules of which it cannot be said.
    async fn unreached_rules(
        &self,
        control: &Control,
    ) -> Result<(Vec<UnreachedRule>, Vec<Kind>), ControlError> {
        let documents = try_join_all(Kind::ALL.map(|kind| control.get(kind))).await?;
        let (mut found, mut unjudged) = (Vec::new(), Vec::new());
        for (kind, stored) in Kind::ALL.into_iter().zip(documents) {
            let running = self.unreached.get(&kind).filter(|versions| !versions.is_empty());
            let Some(Document { digest, rules: Ok(parsed), .. }) = stored else {
                unjudged.extend(running.map(|_| kind));
                continue;
            };
            match running.and_then(|versions| versions.get(&digest.short())) {
                Some(places) => {
                    let unreached = places.iter().filter_map(|&place| parsed.value.get(place));
                    found.extend(unreached.map(|rule| UnreachedRule { kind, rule }));
                }
                None => unjudged.extend((!parsed.value.is_empty()).then_some(kind)),
            }
        }
        Ok((found, unjudged))
    }
}
