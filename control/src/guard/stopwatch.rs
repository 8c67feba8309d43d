//! Counting only the time in which a step was watched.

use std::{collections::HashMap, time::Duration};

use rulecast_core::rollout::Report;
use tokio::time::Instant;

/// A longer time between two looks at the fleet is one in which the guard saw nothing.
const LONGEST_BLINK: Duration = Duration::from_secs(5);

/// For how long a step has been watched: the guard must have been looking, and the canaries counting.
pub(super) struct Stopwatch {
    pub step: u64,
    looked_at: Instant,
    pub looking: Duration,
    counting: Duration,
    /// How long each canary had counted at the last look, by process.
    counted_ms: HashMap<u32, u64>,
    /// The same, when the step was first ready to pass.
    at_the_end: Option<HashMap<u32, u64>>,
}

impl Stopwatch {
    pub fn new(step: u64) -> Self {
        let (looking, counting, counted_ms) = Default::default();
        Self { step, looked_at: Instant::now(), looking, counting, counted_ms, at_the_end: None }
    }

    /// Takes a look at the canaries, and tells whether it follows closely on the last.
    pub fn advance(&mut self, canaries: &[&Report], was_blind: bool) -> bool {
        let since = std::mem::replace(&mut self.looked_at, Instant::now()).elapsed();
        let is_unbroken = !was_blind && since <= LONGEST_BLINK;
        if is_unbroken {
            self.looking += since;
        }
        let mut added = Duration::ZERO;
        for canary in canaries {
            // What a canary counted before this guard began is evidence, but not time.
            let more = match self.counted_ms.insert(canary.process, canary.ms) {
                Some(earlier) => Duration::from_millis(canary.ms.saturating_sub(earlier)),
                None => Duration::from_millis(canary.ms),
            };
            added += more.min(self.looking);
        }
        self.counting += added / canaries.len().max(1) as u32;
        is_unbroken
    }

    /// Whether each canary has reported since this was first asked. One that has crashed stays
    /// listed for a while, with its last report.
    pub fn all_are_alive(&mut self, canaries: &[&Report]) -> bool {
        let then = self.at_the_end.get_or_insert_with(|| self.counted_ms.clone());
        canaries.iter().all(|canary| then.get(&canary.process) != Some(&canary.ms))
    }

    pub fn watched(&self) -> Duration {
        self.looking.min(self.counting)
    }
}
