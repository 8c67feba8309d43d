//! What instances may run, judged from everything that the store has ever held.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rulecast_base::Digest;
use rulecast_control::ControlError;
use rulecast_core::{
    fleet::{Channel, KindReport, Provenance},
    history::History,
    rollout::{Rollout, State},
    sync::Choice,
    versioned,
};
use rulecast_rules::rule::Rules;

use crate::{
    identity,
    instance::Instance,
    key,
    store::{SimulatedStore, Versions, Write, clock},
};

/// Long enough for every instance to make up for lost wake-ups and stale reads.
pub const QUIET: Duration = Duration::from_secs(100);

/// How often the schedules reached each corner.
#[derive(Debug, Default)]
pub struct Seen {
    holds: usize,
    late_aborts: usize,
    fences: usize,
    bases_put_back: usize,
    recoveries: usize,
    held_back: usize,
}

impl Seen {
    pub fn rarest(&self) -> usize {
        let Self { holds, late_aborts, fences, bases_put_back, recoveries, held_back } = *self;
        [holds, late_aborts, fences, bases_put_back, recoveries, held_back]
            .into_iter()
            .min()
            .unwrap()
    }
}

pub struct Oracle {
    seed: u64,
    store: SimulatedStore,
    repeats: bool,
    /// The candidates whose abort said that it had won.
    aborted: Mutex<Vec<Digest>>,
    /// What instances did wrong. A panic in their task would only be retried.
    faults: Mutex<Vec<String>>,
    seen: Arc<Mutex<Seen>>,
}

fn digest(write: &Write) -> Option<Digest> {
    Some(Digest::of(&write.stored.as_ref()?.bytes))
}

fn is_valid(write: &Write) -> bool {
    write.stored.as_ref().is_some_and(|stored| *stored.bytes != *b"[{")
}

fn candidate(rollout: &Rollout) -> Option<Digest> {
    Some(Digest::of(&rollout.candidate))
}

impl Oracle {
    pub fn new(seed: u64, store: SimulatedStore, repeats: bool, seen: Arc<Mutex<Seen>>) -> Self {
        Self { seed, store, repeats, aborted: Mutex::default(), faults: Mutex::default(), seen }
    }

    fn writes(&self) -> Vec<Write> {
        self.store.state().past(&key()).to_vec()
    }

    fn stable_digests(&self) -> Vec<Option<Digest>> {
        self.writes().iter().filter(|write| is_valid(write)).map(digest).collect()
    }

    /// Each step of each rollout, with `None` for a wipe.
    fn steps(&self) -> Vec<(Write, Option<Rollout>)> {
        let writes = self.store.state().past(&key().rollout()).to_vec();
        let read = |write: &Write| Some(versioned::decode(&write.stored.as_ref()?.bytes).unwrap());
        writes.into_iter().map(|write| (write.clone(), read(&write))).collect()
    }

    fn rollouts(&self) -> Vec<Rollout> {
        self.steps().into_iter().filter_map(|(_, rollout)| rollout).collect()
    }

    pub fn rollout(&self) -> Option<Rollout> {
        self.steps().pop()?.1
    }

    /// Checks each choice of one instance as it is put in force.
    pub fn watch_over(self: &Arc<Self>, number: usize) -> impl Fn(&Choice<Rules>) + use<> {
        let (oracle, last) = (self.clone(), Mutex::new((None, Channel::Stable)));
        move |choice| {
            let (now, channel) =
                (choice.running.as_ref().and_then(|running| running.digest), choice.channel());
            oracle.seen.lock().holds +=
                usize::from(channel == Channel::Candidate && choice.trial.is_none());
            let (before, was) = std::mem::replace(&mut *last.lock(), (now, channel));
            if now == before {
                return;
            }
            let meant = |rollout: &Rollout| {
                candidate(rollout) == now
                    && rollout.is_open()
                    && !rollout.shadow
                    && rollout.selects(&identity(number))
            };
            let fault = match channel {
                Channel::Candidate if !oracle.rollouts().iter().any(meant) => {
                    "ran a candidate not meant for it"
                }
                Channel::Candidate => return,
                _ if now.is_none() && was != Channel::Candidate => "lost its rules",
                _ if now.is_some() && !oracle.stable_digests().contains(&now) => {
                    "ran what was never stable"
                }
                _ if was == Channel::Candidate && oracle.is_a_flap(before, now) => {
                    "flapped back during a promotion"
                }
                _ => return,
            };
            oracle
                .faults
                .lock()
                .push(format!("web-{number} {fault} at {}: {before:?} to {now:?}", clock()));
        }
    }

    /// Whether leaving `before` for `now` is going back to the base of a promotion that stands.
    fn is_a_flap(&self, before: Option<Digest>, now: Option<Digest>) -> bool {
        let (steps, writes) = (self.rollouts(), self.writes());
        let its: Vec<_> = steps.iter().filter(|rollout| candidate(rollout) == before).collect();
        let stands = self
            .rollout()
            .is_some_and(|latest| candidate(&latest) == before || latest.base == before)
            && its.iter().all(|rollout| rollout.state != State::Aborted)
            && its.iter().any(|rollout| rollout.state == State::Promoting);
        let is_only_write = self.was_written_once(now);
        !self.repeats
            && stands
            && is_only_write
            && writes.iter().all(is_valid)
            && its.last().is_some_and(|rollout| rollout.base == now)
    }

    pub fn note_abort(&self, id: Option<&str>, outcome: &Result<(), ControlError>) {
        let rollout = self.rollouts().into_iter().find(|rollout| Some(&*rollout.id) == id);
        match (outcome, rollout.and_then(|rollout| candidate(&rollout))) {
            (Err(ControlError::TooLate(_)), _) => self.seen.lock().late_aborts += 1,
            (Ok(()), Some(candidate)) if !self.repeats => {
                let stable = self.stable_digests();
                assert_ne!(
                    self.writes().last().and_then(digest),
                    Some(candidate),
                    "seed {}: an abort claimed to have won",
                    self.seed
                );
                self.aborted
                    .lock()
                    .extend(Some(candidate).filter(|_| !stable.contains(&Some(candidate))));
            }
            _ => {}
        }
    }

    /// The invariant, once nothing has happened for [`QUIET`].
    pub fn check_the_fleet(&self, instances: &[Instance]) {
        let (seed, writes) = (self.seed, self.writes());
        assert_eq!(*self.faults.lock(), [""; 0], "seed {seed}");
        let last_valid = writes.iter().rposition(is_valid);
        let (stable, loss) = match last_valid {
            Some(place) => (Some(&writes[place]), writes.get(place + 1)),
            None => (None, writes.first()),
        };
        let (trial, is_certain) = self.trial(stable, loss.is_some());
        // A document that nothing but the key held, and only briefly, may have reached nobody.
        let is_known = stable.zip(loss).is_none_or(|(stable, loss)| {
            loss.at >= stable.at + QUIET
                || self.was_written_once(digest(stable)) && self.is_recorded(digest(stable))
        });

        for instance in instances {
            let (status, number, runs) = (instance.status(), instance.number, instance.runs());
            let case = format!("seed {seed}: web-{number} has {:?}", KindReport::from(&status));
            let offered = trial
                .as_ref()
                .filter(|rollout| !rollout.shadow && rollout.selects(&identity(number)));
            let from = status.choice.stable.as_ref().map(|stable| stable.from);
            self.seen.lock().recoveries +=
                usize::from(from == Some(Provenance::History) && status.ready());
            self.seen.lock().held_back += usize::from(status.behind);
            if !status.ready() {
                assert!(loss.is_some(), "{case}");
            } else if !is_known {
                // It still must not be ready on less than the witness has.
                let is_new = number == instances.last().unwrap().number;
                assert!(
                    !is_new || runs.is_some() || instances[0].status().choice.stable.is_none(),
                    "{case}"
                );
            } else if offered.is_some() && is_certain {
                assert_eq!(runs, offered.and_then(candidate), "{case}");
            } else {
                assert!(
                    runs == stable.and_then(digest)
                        || offered.is_some_and(|rollout| runs == candidate(rollout)),
                    "{case}"
                );
            }
        }
    }

    /// The rollout that is under way on `stable`, and whether every instance can tell that it is.
    fn trial(&self, stable: Option<&Write>, is_lost: bool) -> (Option<Rollout>, bool) {
        let on_stable =
            |rollout: &Rollout| rollout.is_open() && rollout.base == stable.and_then(digest);
        let Some(rollout) = self.rollout().filter(on_stable) else { return (None, true) };
        let steps = self.steps();
        let its = steps
            .iter()
            .rev()
            .take_while(|(_, step)| step.as_ref().is_some_and(|step| step.id == rollout.id));
        let (first, _) = its.last().unwrap();
        let Some(put_back) = stable.filter(|stable| stable.revision > first.revision) else {
            let has_order = self.store.state().versions != Versions::Checksums;
            return (
                Some(rollout.clone()),
                !is_lost && (has_order || self.was_written_once(rollout.base)),
            );
        };
        self.seen.lock().bases_put_back += 1;
        let is_seen = match self.store.state().versions {
            Versions::Revisions => true,
            Versions::Dated => put_back.at > first.at,
            Versions::Checksums => false,
        };
        (Some(rollout).filter(|_| is_lost || !is_seen), false)
    }

    fn was_written_once(&self, version: Option<Digest>) -> bool {
        self.writes().iter().filter(|write| digest(write) == version).count() <= 1
    }

    /// Whether the history's latest valid version is this one, with its text.
    fn is_recorded(&self, version: Option<Digest>) -> bool {
        let state = self.store.state();
        let history =
            state.current(&key().history()).map(|stored| History::decode(&stored.bytes).unwrap());
        let history = history.unwrap_or_default();
        let is_valid =
            |digest: Option<Digest>| digest.is_some_and(|digest| digest != Digest::of("[{"));
        let last = history.versions().find(|entry| is_valid(entry.digest));
        let text = last.and_then(|entry| state.current(&key().history_slot(entry.slot?.number)));
        state.versions != Versions::Checksums && text.map(|text| Digest::of(text.bytes)) == version
    }

    /// Prints every write of the key and of its rollout.
    pub fn tell_the_past(&self) {
        let time = |write: &Write| clock() - write.at.elapsed().as_millis() as u64;
        let values =
            self.writes().into_iter().map(|write| (time(&write), format!("{:?}", digest(&write))));
        let steps = self.steps().into_iter().map(|(write, step)| {
            let step = step.map(|step| (step.sequence, step.state, step.base, candidate(&step)));
            (time(&write), format!("rollout {step:?}"))
        });
        values
            .chain(steps)
            .collect::<BTreeSet<_>>()
            .iter()
            .for_each(|(at, what)| println!("{at} {what}"));
    }

    pub fn check_the_past(&self) {
        let (seed, stable) = (self.seed, self.stable_digests());
        for candidate in self.aborted.lock().iter() {
            let offers = self
                .rollouts()
                .into_iter()
                .filter(|rollout| Digest::of(&rollout.candidate) == *candidate);
            let was_started_again =
                offers.map(|rollout| rollout.id).collect::<HashSet<_>>().len() > 1;
            assert!(
                was_started_again || !stable.contains(&Some(*candidate)),
                "seed {seed}: promoted after its abort"
            );
        }
        let sequences: Vec<_> =
            self.steps().iter().map(|(_, step)| step.as_ref().map(|step| step.sequence)).collect();
        let mut between_wipes = sequences.split(Option::is_none);
        assert!(between_wipes.all(|run| run.is_sorted_by(|a, b| a < b)), "seed {seed}");
        let is_fence = |write: &&Write| {
            write.stored.as_ref().is_some_and(|stored| stored.bytes.ends_with(b"\n\n"))
        };
        self.seen.lock().fences += self.writes().iter().filter(is_fence).count();
    }
}
