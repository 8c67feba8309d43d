//! Thousands of seeded schedules of the real commands and the real sync loop. Operators race, are
//! killed, and run every command twice; keys are edited, broken, deleted and wiped; documents
//! repeat; and instances join and are replaced at any point.
//!
//! The invariant: every ready instance, new ones included, runs the stable rules or a candidate
//! meant for it. `RULECAST_TEST_SEED` runs one schedule alone, and prints its writes.

mod oracle;

use std::{
    cell::{Cell, RefCell},
    env,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use rulecast_control::{Control, ControlError, Plan, Share, Target};
use rulecast_core::rollout::State;
use rulecast_rules::rule::{Kind, Rules};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use self::oracle::{Oracle, QUIET, Seen};
use crate::{
    control, identity,
    instance::Instance,
    key, limit,
    store::{SimulatedStore, Versions},
};

const SCHEDULES: u64 = 2000;
const FIRST_INSTANCES: usize = 3;
const ACTS: usize = 3;
const COMMANDS_AN_ACT: usize = 4;
/// How far an instance's reads may lag, where they do.
const LAG: Duration = Duration::from_secs(2);

#[test]
fn the_invariant_holds_in_every_schedule() {
    let seen = Arc::new(Mutex::new(Seen::default()));
    let chosen = env::var("RULECAST_TEST_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let fails = |&seed: &u64| {
        // The sync loop takes the jitter of its pauses from here.
        fastrand::seed(seed);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let run =
            || runtime.unwrap().block_on(async { World::new(seed, seen.clone()).run().await });
        catch_unwind(AssertUnwindSafe(run)).is_err()
    };
    let seeds = chosen.map_or(0..SCHEDULES, |seed| seed..seed + 1);
    assert_eq!(seeds.filter(fails).take(10).collect::<Vec<_>>(), [0; 0]);
    // The schedules must reach the corners that they are for.
    let seen = seen.lock();
    assert!(chosen.is_some() || seen.rarest() >= 10, "{seen:?}");
}

#[derive(Clone, Debug)]
enum Command {
    Start(Rules, Target),
    Shadow(Rules, Target),
    Widen(Target),
    Promote,
    Abort,
    Publish(Rules),
    Rollback,
}

struct World {
    seed: u64,
    store: SimulatedStore,
    oracle: Arc<Oracle>,
    operators: usize,
    /// Without repeats every document has a threshold of its own, so a digest tells its origin.
    next_count: Option<Cell<u32>>,
    instances: RefCell<Vec<Instance>>,
    started: Cell<usize>,
    /// A volume that all instances share, in some schedules.
    state_dir: Option<TempDir>,
}

impl World {
    fn new(seed: u64, seen: Arc<Mutex<Seen>>) -> Self {
        let store = SimulatedStore::new(seed);
        store.state().versions =
            [Versions::Revisions, Versions::Dated, Versions::Checksums][seed as usize % 3];
        let repeats = seed % 2 == 1;
        Self {
            seed,
            oracle: Arc::new(Oracle::new(seed, store.clone(), repeats, seen)),
            store,
            operators: if seed % 5 < 2 { 1 } else { 2 },
            next_count: (!repeats).then(|| Cell::new(1)),
            instances: RefCell::default(),
            started: Cell::new(0),
            state_dir: seed.is_multiple_of(23).then(|| TempDir::new().unwrap()),
        }
    }

    fn roll(&self, below: u64) -> u64 {
        self.store.state().random.u64(..below)
    }

    fn some_rules(&self) -> Rules {
        limit(
            self.next_count
                .as_ref()
                .map_or_else(|| 1 + self.roll(3) as u32, |next| next.replace(next.get() + 1)),
        )
    }

    async fn run(&self) {
        if self.roll(8) > 0 {
            self.twice(Command::Publish(self.some_rules())).await;
        }
        (0..FIRST_INSTANCES).for_each(|_| self.join());
        for _ in 0..ACTS {
            sleep(Duration::from_secs(1)).await;
            join_all((0..self.operators).map(|_| self.operate())).await;
            self.finish_a_killed_promotion().await;
            if self.roll(2) == 0 {
                self.check_when_quiet().await;
            }
            match self.roll(8) {
                0 => self.store.state().set(&key(), None),
                1 => self.store.state().set(&key(), Some(b"[{")),
                2 => self.store.state().wipe(),
                _ => {}
            }
            self.join();
            self.check_when_quiet().await;
        }
        self.oracle.check_the_past();
    }

    /// Starts an instance, which may replace another. The first stays, as a witness of the past.
    fn join(&self) {
        let number = self.started.replace(self.started.get() + 1);
        let mut instances = self.instances.borrow_mut();
        if instances.len() > FIRST_INSTANCES {
            let leaving = 1 + self.roll(FIRST_INSTANCES as u64) as usize;
            instances.remove(leaving);
        }
        let state_dir = self.state_dir.as_ref().map(|directory| directory.path().into());
        let on_apply = self.oracle.watch_over(number);
        instances.push(Instance::start(self.store.connect(LAG), number, state_dir, on_apply));
    }

    async fn check_when_quiet(&self) {
        sleep(QUIET).await;
        if env::var_os("RULECAST_TEST_SEED").is_some() {
            self.oracle.tell_the_past();
        }
        self.oracle.check_the_fleet(&self.instances.borrow());
    }

    async fn operate(&self) {
        for _ in 0..COMMANDS_AN_ACT {
            sleep(Duration::from_millis([1, 30, 300, 3000][self.roll(4) as usize])).await;
            let target = match self.roll(3) {
                0 => Target { labels: identity(0).labels, ..Target::default() },
                _ => Target::share(Share::Count(1 + self.roll(3) as usize)),
            };
            let command = match self.roll(24) {
                0..=5 => Command::Start(self.some_rules(), target),
                6 => Command::Shadow(self.some_rules(), target),
                7..=8 => Command::Widen(target),
                9..=13 => Command::Promote,
                14..=16 => Command::Abort,
                17 => Command::Publish(self.some_rules()),
                18..=19 => Command::Rollback,
                20 => {
                    self.join();
                    continue;
                }
                _ => {
                    self.edit_by_hand().await;
                    continue;
                }
            };
            self.twice(command).await;
        }
    }

    /// Writes the key as the center's own UI does and, where documents repeat, often undoes that.
    async fn edit_by_hand(&self) {
        let edit = self.some_rules().to_json();
        let before = self.store.state().current(&key());
        self.store.state().set(&key(), Some(edit.as_bytes()));
        if let Some(before) = before.filter(|_| self.next_count.is_none() && self.roll(2) == 0) {
            sleep(Duration::from_millis(1 + self.roll(3000))).await;
            self.store.state().set(&key(), Some(&before.bytes));
        }
    }

    /// The first run may be killed. An operator who is alone can count on the second.
    async fn twice(&self, command: Command) {
        let writes = || [key(), key().rollout()].map(|key| self.store.state().past(&key).len());
        let pause = || sleep(Duration::from_millis(50));
        pause().await;
        let before = writes();
        let killed_after = if self.roll(3) == 0 { self.roll(600) } else { 1_000_000 };
        let first = timeout(Duration::from_millis(killed_after), self.carry_out(&command)).await;
        let between = writes();
        let is_alone = self.operators == 1;
        // A rival gets the chance to find what a killed command has left.
        if !is_alone && first.is_err() {
            sleep(Duration::from_millis(self.roll(3000))).await;
        }
        pause().await;
        let second = self.carry_out(&command).await;
        if !is_alone {
            return;
        }
        let case = format!("seed {}: {command:?} gave {first:?}, then {second:?}", self.seed);
        if matches!(first, Ok(Ok(()))) && !matches!(command, Command::Widen(_)) {
            assert_eq!(writes(), between, "{case}");
        }
        assert!(second.is_ok() || between == before && !matches!(first, Ok(Ok(()))), "{case}");
        assert!(writes()[0] <= before[0] + 1, "{case}");
    }

    async fn plan(&self, control: &Control, command: &Command) -> Result<Plan, ControlError> {
        match command {
            Command::Start(rules, target) => control.plan_start(rules, target).await,
            Command::Shadow(rules, target) => control.plan_shadow(rules, target).await,
            Command::Widen(target) => control.plan_widen(Kind::Flow, target).await,
            Command::Promote => control.plan_promote(Kind::Flow).await,
            Command::Abort => control.plan_abort(Kind::Flow).await,
            Command::Publish(rules) => control.plan_publish(rules).await,
            Command::Rollback => control.plan_rollback(Kind::Flow, None).await,
        }
    }

    async fn carry_out(&self, command: &Command) -> Result<(), ControlError> {
        let control = control(&self.store);
        let plan = self.plan(&control, command).await?;
        let outcome = control.apply(&plan, "").await.map(drop);
        if matches!(command, Command::Abort) {
            let id = serde_json::to_value(&plan).unwrap()["rollout"].clone();
            self.oracle.note_abort(id.as_str(), &outcome);
        }
        outcome
    }

    async fn finish_a_killed_promotion(&self) {
        sleep(Duration::from_secs(1)).await;
        if self.oracle.rollout().is_some_and(|rollout| rollout.state == State::Promoting) {
            match self.carry_out(&Command::Promote).await {
                Err(ControlError::Superseded(_) | ControlError::NoStableBase(_)) => {
                    self.carry_out(&Command::Abort).await
                }
                finished => finished,
            }
            .unwrap_or_else(|error| panic!("seed {}: {error}", self.seed));
            assert!(!self.oracle.rollout().unwrap().is_open(), "seed {}", self.seed);
        }
    }
}
