//! Telling canaries that crash from those that a deploy stops. The latter say so in a last report.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rulecast_core::{fleet::Channel, rollout::Report};
use tokio::time::Instant;

/// How long a canary may be unlisted before it counts as gone. A center's restart unlists it.
const ABSENCE: Duration = Duration::from_secs(5);
/// Crashes are harm once they are more than one in so many canaries.
const ONE_IN: usize = 10;

/// An instance's id and, once it has reported as a canary, its process.
type Canary = (String, Option<u32>);

#[derive(Default)]
pub(super) struct RollCall {
    /// When each was last listed.
    known: BTreeMap<Canary, Instant>,
    /// Until then nobody is missed, as instances need a while to find a center that has come back.
    amnesty: Option<Instant>,
    /// The rest is of the current step. These are the most canaries that it has had at once.
    most: usize,
    crashed: BTreeSet<String>,
    /// Whether any canary has lived to report.
    any_reported: bool,
    /// Those that went before they reported. One may have been stopping when it was chosen.
    stillborn: BTreeSet<String>,
    called_at: Option<Instant>,
}

impl RollCall {
    pub fn begin_step(&mut self) {
        *self = Self {
            known: std::mem::take(&mut self.known),
            amnesty: self.amnesty,
            ..Self::default()
        };
    }

    /// Takes note of new canaries, which a candidate may kill before the next call.
    pub fn expect(&mut self, ids: &[String]) {
        let now = Instant::now();
        self.known.extend(ids.iter().map(|id| ((id.clone(), None), now)));
    }

    pub fn excuse_for(&mut self, time: Duration) {
        self.amnesty = Instant::now().checked_add(time);
    }

    /// Takes the ids of the live instances that are selected, and the reports. Fails with the
    /// canaries that have crashed, if they are too many.
    pub fn call(&mut self, selected: &[String], reports: &[Report]) -> Result<(), Vec<String>> {
        let now = Instant::now();
        self.called_at = Some(now);
        self.expect(selected);
        for Report { id, process, channel, leaving, .. } in reports {
            let canary = (id.clone(), Some(*process));
            if *channel == Channel::Candidate {
                self.known.remove(&(id.clone(), None));
                self.any_reported = true;
            }
            if *channel == Channel::Candidate && !leaving {
                self.known.insert(canary, now);
            } else {
                self.known.remove(&canary);
            }
        }
        self.most = self.most.max(selected.len());

        let is_excused = self.amnesty.is_some_and(|until| now < until);
        let gone = self.known.extract_if(.., |_, listed| !is_excused && now - *listed > ABSENCE);
        for ((id, process), _) in gone {
            if process.is_some() { &mut self.crashed } else { &mut self.stillborn }.insert(id);
        }
        if self.crashed.len() * ONE_IN > self.most {
            Err(self.crashed.iter().cloned().collect())
        } else if !self.any_reported && self.stillborn.len() > 1 {
            Err(self.stillborn.iter().cloned().collect())
        } else {
            Ok(())
        }
    }

    /// Whether anyone is unlisted, and not yet known to have crashed.
    pub fn misses_anyone(&self) -> bool {
        self.known.values().any(|listed| Some(*listed) < self.called_at)
    }
}
