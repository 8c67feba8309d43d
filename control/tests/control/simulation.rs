//! The rollout invariant, over thousands of schedules of the real commands and the real tracker:
//! an instance runs only the stable rules or a candidate meant for it, never flaps back during a
//! promotion, and ends on the center's final state.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use rulecast_base::Digest;
use rulecast_control::{ControlError, Share, Target};
use rulecast_core::{
    fleet::{Identity, Report},
    key::Key,
    rollout::{Rollout, State},
    sync::{Channel, Tracker},
    versioned,
};
use rulecast_rules::rule::{Kind, Rules};
use tokio::time::{Instant, sleep, timeout};

use crate::{control, identity, key, limit, publish, store::SimulatedStore};

const SCHEDULES: u64 = 2000;
const INSTANCES: usize = 4;
const OPERATORS: usize = 2;
const COMMANDS: usize = 8;
/// How far an instance's reads may lag, where they do.
const LAG: Duration = Duration::from_secs(2);
const RECONCILE: Duration = Duration::from_secs(30);

#[test]
fn the_invariant_holds_in_every_schedule() {
    let mut seen = Seen::default();
    for seed in 0..SCHEDULES {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(World::new(seed, &mut seen).run());
    }
    // The schedules must reach the corners that they are for.
    let Seen { holds, late_aborts, fences, unfinished_promotions } = seen;
    assert!(holds.min(late_aborts).min(fences).min(unfinished_promotions) >= 10, "{seen:?}");
}

#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    holds: usize,
    late_aborts: usize,
    fences: usize,
    unfinished_promotions: usize,
}

struct World<'a> {
    seed: u64,
    store: SimulatedStore,
    /// Every document gets a threshold of its own, so that a digest tells where it came from.
    next_count: Cell<u32>,
    running: RefCell<[Option<Digest>; INSTANCES]>,
    /// The candidates whose abort said that it had won.
    aborted: RefCell<Vec<Digest>>,
    seen: RefCell<&'a mut Seen>,
}

impl<'a> World<'a> {
    fn new(seed: u64, seen: &'a mut Seen) -> Self {
        let store = SimulatedStore::new(seed);
        let report = |number| Report { identity: identity(number), ..Report::default() };
        store.state().records = (0..INSTANCES).map(report).collect();
        store.state().by_checksum = seed % 2 == 1;
        let (running, aborted) = Default::default();
        Self { seed, store, next_count: Cell::new(1), running, aborted, seen: RefCell::new(seen) }
    }

    fn roll(&self, below: u64) -> u64 {
        self.store.state().random.u64(..below)
    }

    fn fresh_rules(&self) -> Rules {
        limit(self.next_count.replace(self.next_count.get() + 1))
    }

    fn stable_digests(&self) -> Vec<Option<Digest>> {
        let state = self.store.state();
        state
            .past(&key())
            .iter()
            .map(|(_, stored)| Some(Digest::of(&stored.as_ref()?.bytes)))
            .collect()
    }

    fn rollouts(&self) -> Vec<Rollout> {
        let state = self.store.state();
        let stored = state.past(&key().rollout()).iter().filter_map(|(_, stored)| stored.as_ref());
        stored.map(|stored| versioned::decode(&stored.bytes).unwrap()).collect()
    }

    async fn run(&self) {
        let story = async {
            if self.roll(8) > 0 {
                publish(&control(&self.store), &self.fresh_rules()).await.unwrap();
            }
            join_all((0..OPERATORS).map(|_| self.operate())).await;
            self.finish_what_was_killed().await;
            sleep(3 * RECONCILE).await;
        };
        tokio::select! {
            biased;
            () = story => self.check_the_end(),
            _ = join_all((0..INSTANCES).map(|number| Instance::new(self, number).run())) => {}
        }
    }

    async fn operate(&self) {
        for _ in 0..COMMANDS {
            sleep(Duration::from_millis([0, 30, 300, 3000][self.roll(4) as usize])).await;
            let killed_after = if self.roll(4) == 0 { self.roll(300) } else { 1_000_000 };
            let _ = timeout(Duration::from_millis(killed_after), self.command()).await;
        }
    }

    async fn command(&self) -> Result<(), ControlError> {
        let control = control(&self.store);
        let target = match self.roll(3) {
            0 => Target { labels: identity(0).labels, ..Target::default() },
            _ => Target::share(Share::Count(1 + self.roll(3) as usize)),
        };
        let plan = match self.roll(20) {
            0..=5 => control.plan_start(&self.fresh_rules(), &target).await,
            6 => control.plan_shadow(&self.fresh_rules(), &target).await,
            7..=8 => control.plan_widen(Kind::Flow, &target).await,
            9..=13 => control.plan_promote(Kind::Flow).await,
            14..=16 => return self.abort().await,
            17 => control.plan_publish(&self.fresh_rules()).await,
            18 => control.plan_rollback(Kind::Flow, None).await,
            _ => {
                let in_the_centers_ui = self.fresh_rules().to_json();
                self.store.state().set(&key(), Some(in_the_centers_ui.as_bytes()));
                return Ok(());
            }
        };
        control.apply(&plan?, "").await.map(drop)
    }

    async fn abort(&self) -> Result<(), ControlError> {
        let control = control(&self.store);
        let plan = control.plan_abort(Kind::Flow).await?;
        let outcome = control.apply(&plan, "").await;
        let id = serde_json::to_value(&plan).unwrap()["rollout"].clone();
        match (&outcome, self.rollouts().iter().find(|rollout| id == *rollout.id)) {
            (Ok(_), Some(rollout))
                if !self.stable_digests().contains(&Some(Digest::of(&rollout.candidate))) =>
            {
                self.aborted.borrow_mut().push(Digest::of(&rollout.candidate));
            }
            (Ok(_), Some(rollout)) => {
                let still_stable =
                    self.stable_digests().pop().flatten() == Some(Digest::of(&rollout.candidate));
                assert!(!still_stable, "seed {}: an abort claimed to have won", self.seed);
            }
            (Err(ControlError::TooLate(_)), _) => self.seen.borrow_mut().late_aborts += 1,
            _ => {}
        }
        outcome.map(drop)
    }

    async fn finish_what_was_killed(&self) {
        sleep(Duration::from_secs(1)).await;
        if self.rollouts().last().is_some_and(|rollout| rollout.state == State::Promoting) {
            self.seen.borrow_mut().unfinished_promotions += 1;
            let control = control(&self.store);
            match control.plan_promote(Kind::Flow).await {
                Ok(plan) => _ = control.apply(&plan, "").await.unwrap(),
                Err(ControlError::Superseded(_)) => self.abort().await.unwrap(),
                Err(error) => panic!("seed {}: {error}", self.seed),
            }
            assert!(!self.rollouts().last().unwrap().is_open(), "seed {}", self.seed);
        }
    }

    fn check_the_end(&self) {
        let (seed, stable, rollouts) = (self.seed, self.stable_digests(), self.rollouts());
        let last = stable.last().copied().flatten();
        for (number, running) in self.running.borrow().iter().enumerate() {
            let trial = rollouts.last().filter(|rollout| {
                rollout.is_open()
                    && !rollout.shadow
                    && rollout.base == last
                    && rollout.selects(&identity(number))
            });
            let expected = trial.map(|rollout| Digest::of(&rollout.candidate)).or(last);
            assert_eq!(*running, expected, "seed {seed}: web-{number} did not converge");
        }
        for candidate in self.aborted.borrow().iter() {
            assert!(!stable.contains(&Some(*candidate)), "seed {seed}: promoted after its abort");
        }
        assert!(rollouts.is_sorted_by(|a, b| a.sequence < b.sequence), "seed {seed}");
        let state = self.store.state();
        let is_fence = |bytes: &[u8]| bytes.ends_with(b"\n\n");
        let written = state.past(&key()).iter().filter_map(|(_, stored)| stored.as_ref());
        self.seen.borrow_mut().fences += written.filter(|stored| is_fence(&stored.bytes)).count();
    }
}

/// Reads as the sync loop does, on wake-ups that are late, merged or lost.
struct Instance<'w, 'a> {
    world: &'w World<'a>,
    number: usize,
    identity: Identity,
    tracker: Tracker<Rules>,
    began: Instant,
    /// How many writes of the stable key it has seen. One server never takes a write back.
    stable_writes: usize,
}

impl<'w, 'a> Instance<'w, 'a> {
    fn new(world: &'w World<'a>, number: usize) -> Self {
        let tracker = Tracker::new(key(), Arc::new(Kind::Flow), Some(identity(number)), None);
        Self {
            world,
            number,
            identity: identity(number),
            tracker,
            began: Instant::now(),
            stable_writes: 0,
        }
    }

    async fn run(mut self) {
        let mut changes = self.world.store.state().changes.subscribe();
        let mut woken_by: Option<Key> = None;
        loop {
            self.read(woken_by != Some(key()) || self.tracker.needs_rollout()).await;
            self.decide();
            // A snapshot has no memory of a hold, so a restart in one may go back until it has read.
            if self.world.roll(30) == 0 && !self.tracker.is_waiting() {
                self.restart();
            }
            let pause = if self.tracker.is_waiting() { Duration::from_secs(1) } else { RECONCILE };
            let next = async {
                loop {
                    let changed = changes.recv().await.ok();
                    if changed != Some(key().history()) && self.world.roll(10) > 0 {
                        return changed;
                    }
                }
            };
            woken_by = timeout(pause, next).await.ok().flatten();
        }
    }

    async fn read(&mut self, with_rollout: bool) {
        let store = &self.world.store;
        if with_rollout {
            store.travel().await;
            let writes = store.state().visible(&key().rollout(), LAG);
            let stored = store.state().after(&key().rollout(), writes);
            self.tracker.observe_rollout(
                Ok(stored.as_ref().map(|stored| &*stored.bytes)),
                self.began.elapsed(),
            );
        }
        store.travel().await;
        self.stable_writes = self.stable_writes.max(store.state().visible(&key(), LAG));
        let stored = store.state().after(&key(), self.stable_writes);
        self.tracker.observe_stable(Ok(stored.as_ref().map(|stored| &*stored.bytes)));
    }

    fn restart(&mut self) {
        let snapshot = self.tracker.snapshot();
        self.tracker = Self::new(self.world, self.number).tracker;
        snapshot.into_iter().for_each(|snapshot| self.tracker.restore(snapshot));
        let before = self.world.running.borrow()[self.number];
        self.decide();
        assert_eq!(self.world.running.borrow()[self.number], before, "seed {}", self.world.seed);
    }

    fn decide(&mut self) {
        let World { seed, running, seen, .. } = self.world;
        let choice = self.tracker.choose(self.began.elapsed());
        let now = choice.running.as_ref().and_then(|running| running.digest);
        let before = std::mem::replace(&mut running.borrow_mut()[self.number], now);
        let channel = choice.running.map(|running| running.channel);
        seen.borrow_mut().holds +=
            usize::from(channel == Some(Channel::Candidate) && choice.trial.is_none());
        if now == before {
            return;
        }
        let (stable, rollouts) = (self.world.stable_digests(), self.world.rollouts());
        let offering =
            |digest| move |rollout: &&Rollout| Some(Digest::of(&rollout.candidate)) == digest;
        let allowed = match channel {
            Some(Channel::Candidate) => (rollouts.iter().filter(offering(now))).any(|rollout| {
                rollout.is_open() && !rollout.shadow && rollout.selects(&self.identity)
            }),
            Some(_) => stable.contains(&now),
            None => self.stable_writes == 0,
        };
        assert!(allowed, "seed {seed}: web-{} runs what is not meant for it", self.number);

        let left: Vec<_> = rollouts.iter().filter(offering(before)).collect();
        let is_being_promoted = rollouts
            .last()
            .is_some_and(|latest| offering(before)(&latest) || latest.base == before)
            && left.iter().all(|rollout| rollout.state != State::Aborted);
        let since_promotion = stable.iter().skip_while(|&&digest| digest != before);
        let was_rolled_back = since_promotion.into_iter().any(|&digest| digest == now);
        let flapped = left.last().is_some_and(|rollout| rollout.base == now)
            && is_being_promoted
            && !was_rolled_back;
        assert!(!flapped, "seed {seed}: web-{} flapped back", self.number);
    }
}
