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
    called_at: Option<Instant>,
    resumed_at: Option<Instant>,
    step: Losses,
}

#[derive(Default)]
struct Losses {
    most_canaries: usize,
    crashed: BTreeSet<String>,
    /// Those that went before they reported. One may have been stopping when it was chosen.
    stillborn: BTreeSet<String>,
}

impl RollCall {
    pub fn begin_step(&mut self) {
        self.step = Losses::default();
    }

    /// Starts over after a time in which the guard saw nothing. Whoever left then may have said so.
    pub fn resume(&mut self) {
        self.known.clear();
        self.resumed_at = Some(Instant::now());
    }

    /// Takes note of new canaries, which a candidate may kill before the next call.
    pub fn expect(&mut self, ids: &[String]) {
        let now = Instant::now();
        self.known.extend(ids.iter().map(|id| ((id.clone(), None), now)));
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
            }
            if *channel == Channel::Candidate && !leaving {
                self.known.insert(canary, now);
            } else {
                self.known.remove(&canary);
            }
        }

        let Losses { most_canaries, crashed, stillborn } = &mut self.step;
        *most_canaries = selected.len().max(*most_canaries);
        for ((id, process), _) in self.known.extract_if(.., |_, listed| now - *listed > ABSENCE) {
            match process {
                Some(_) => crashed.insert(id),
                None => stillborn.insert(id),
            };
        }
        match (crashed.len() + stillborn.len().saturating_sub(1)) * ONE_IN > *most_canaries {
            true => Err(crashed.union(stillborn).cloned().collect()),
            false => Ok(()),
        }
    }

    /// Whether anyone may be unlisted who is not yet known to have gone.
    pub fn misses_anyone(&self) -> bool {
        self.resumed_at.is_some_and(|at| at.elapsed() < ABSENCE)
            || self.known.values().any(|listed| Some(*listed) < self.called_at)
    }
}
