//! What an instance tells of its calls during a rollout, and how much and how often it may.
//!
//! All the reports of one round take about a megabyte at most, and the larger a round is, the
//! faster the pauses between rounds grow. What a step writes thus follows the logarithm of its
//! age, whatever the size of the fleet.

use std::{mem::take, sync::Arc, time::Duration};

use rulecast_base::{Tally, text::json};
use serde::{Deserialize, Serialize};

use super::{Rollout, bucket};
use crate::{
    fleet::{AgentRole, Channel},
    store::RECORD_LIMIT,
    versioned::{self, Versioned},
};

/// About so many stable instances report, for the canaries to be compared with.
const PEERS: u64 = 16;
const ROUND_BYTES: u64 = 1_000_000;
/// The room that a report has however many instances there are.
const LEAST_BYTES: usize = 1000;
/// What a store adds to each write of a record.
const WRITE_OVERHEAD: usize = 200;
/// What a fleet may write while a step's age, plus [`HEAD_START`], grows by a factor of e.
const BYTES_BY_AGE: f64 = 6e6;
const HEAD_START: Duration = Duration::from_secs(10);
/// Where that leaves room, a report follows after an eighth of the step's age, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(400), Duration::from_secs(5));

/// How long a guarded canary that stops keeps its last report listed, for the guard to see it.
pub const FAREWELL: Duration = Duration::from_secs(2);

/// How many instances were live at a rollout's latest step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    /// Those that it selected.
    pub canaries: u64,
    /// The others.
    pub stable: u64,
}

/// The first release took no census, so a rollout of its making is taken to be large.
impl Default for Census {
    fn default() -> Self {
        Self { canaries: 1000, stable: 0 }
    }
}

impl Census {
    /// How many instances report.
    pub fn reporters(self) -> u64 {
        self.canaries.saturating_add(self.stable.min(PEERS)).max(1)
    }

    /// How long to wait after a report of this many bytes, so long into a step.
    pub fn pause(self, bytes: usize, age: Duration) -> Duration {
        let round = (bytes + WRITE_OVERHEAD) as f64 * self.reporters() as f64;
        let afforded = (age + HEAD_START).as_secs_f64() * round / BYTES_BY_AGE;
        let afforded = Duration::try_from_secs_f64(afforded).unwrap_or(Duration::MAX);
        (age / 8).clamp(PAUSES.0, PAUSES.1).max(afforded)
    }
}

impl Rollout {
    /// Whether the instance of this id reports even while it is not selected.
    pub fn compares_with(&self, instance: &str) -> bool {
        bucket(&self.id, instance) % self.census.unwrap_or_default().stable.max(1) < PEERS
    }
}

/// A changed rule or a resource, its calls in this step, and its first ones on the stable rules.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row(pub Arc<str>, pub Tally, pub Tally);

/// One instance's calls, since it took its present part in a step of a rollout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The instance.
    pub id: String,
    /// Tells it from other processes with that id, earlier ones too.
    pub process: u32,
    /// The id of the rollout.
    pub rollout: String,
    /// Its [step](Rollout::step).
    pub step: u64,
    /// The instance's part in it.
    pub channel: Channel,
    /// For how long it has counted, in ms. A time in which it was frozen is left out.
    pub ms: u64,
    /// For how long it counted before that, on the stable rules.
    pub before_ms: u64,
    /// Whether it is stopping, of its own accord.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaving: bool,
    /// What the instance does, if it is an agent. That limits what its figures can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentRole>,
    /// The changed rules that have had calls.
    pub rules: Vec<Row>,
    /// The other resources.
    pub resources: Vec<Row>,
}

impl Versioned for Report {}

impl Report {
    /// The record, within one instance's share of a round. If rows have to go, each process keeps
    /// others, so that a fleet still covers them all. The resources keep a third of the room.
    pub fn encode(mut self, census: Census) -> String {
        let share = ((ROUND_BYTES / census.reporters()) as usize).clamp(LEAST_BYTES, RECORD_LIMIT);
        let (mut rules, mut resources) = (take(&mut self.rules), take(&mut self.resources));
        let mut room = share.saturating_sub(versioned::encode(&self).len());
        room -= self.keep(&mut rules, room - (room / 3).min(json(&resources).len()));
        self.keep(&mut resources, room);
        versioned::encode(&Self { rules, resources, ..self })
    }

    /// Keeps the rows that fit, from a place of this process's own, and gives their size.
    fn keep(&self, rows: &mut Vec<Row>, room: usize) -> usize {
        let (first, mut size) = (self.process as usize % rows.len().max(1), 0);
        rows.rotate_left(first);
        for (place, row) in rows.iter().enumerate() {
            let more = json(row).len() + 1;
            if size + more > room {
                rows.truncate(place);
                break;
            }
            size += more;
        }
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_writes_under_100_mb_whatever_the_fleet_and_its_traffic() {
        let busy = Tally { errors: 1 << 20, latencies: vec![1 << 30; 20], ..Tally::default() };
        let row = |number| Row(format!("GET:/orders/{number}").into(), busy.clone(), busy.clone());
        for (canaries, stable) in [(1, 1), (1, 999), (20, 0), (250, 750), (1000, 0)] {
            for rows in [0, 1, 10, 1000] {
                let census = Census { canaries, stable };
                let report =
                    Report { resources: (0..rows).map(row).collect(), ..Report::default() };
                let bytes = report.encode(census).len();
                assert!(bytes <= RECORD_LIMIT);
                let (mut age, mut written) = (Duration::ZERO, 0);
                while age < Duration::from_secs(7 * 86_400) {
                    written += (bytes + WRITE_OVERHEAD) as u64 * census.reporters();
                    age += census.pause(bytes, age);
                }
                assert!(written < 80_000_000, "{census:?}, {rows} rows: {written}");
            }
        }
    }

    #[test]
    fn a_fleet_whose_reports_are_cut_covers_every_row_and_rules_come_first() {
        let rows = |prefix: &str, count| {
            let row = |number| {
                Row(format!("{prefix}{number}").into(), Tally::default(), Tally::default())
            };
            (0..count).map(row).collect()
        };
        let mut seen = std::collections::HashSet::new();
        for process in (0..100).map(|number| number * 7919) {
            let report = Report {
                process,
                rules: rows("rule", 5),
                resources: rows("other", 300),
                ..Report::default()
            };
            let record = report.encode(Census::default());
            let read: Report = versioned::decode(record.as_bytes()).unwrap();
            assert!(record.len() <= LEAST_BYTES && read.rules.len() == 5);
            seen.extend(read.resources.into_iter().map(|row| row.0));
        }
        assert_eq!(seen.len(), 300);
    }
}
