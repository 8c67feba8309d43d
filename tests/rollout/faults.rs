//! Rollouts amid other writers, outages and kills.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicIsize, Ordering::Relaxed},
    },
    time::Duration,
};

use rulecast::{
    control::{Control, ControlError, Plan, ProblemType},
    rule::Kind,
    store::{
        Changes, Key, PresenceStore, ReadStore, Store, StoreError, Stored, Version, WriteStore,
        async_trait,
    },
};
use rulecast_tests::eventually;
use tokio::sync::{Notify, watch};

use crate::fleet::{Fleet, KEY, SIZE, STABLE, layout, limit, percent};

pub fn a_direct_edit_wins(fleet: &mut Fleet) {
    fleet.start_rollout(100, 50.0);
    fleet.center.write(KEY, r#"[{"resource":"createOrder","count":7}]"#);
    fleet.expect(&[(7, SIZE)]);

    let status = fleet.runtime.block_on(fleet.control.status()).unwrap();
    assert_eq!(status.problems[0].problem, ProblemType::Superseded);
    let promotion = fleet.runtime.block_on(fleet.control.plan_promote(Kind::Flow));
    assert!(matches!(promotion, Err(ControlError::Superseded(_))));
    fleet.carry_out(fleet.control.plan_rollback(Kind::Flow, None));
    assert_eq!(fleet.on(STABLE).len(), SIZE);
}

pub fn a_canary_restarted_in_an_outage_is_a_canary(fleet: &mut Fleet) {
    fleet.start_rollout(100, 10.0);
    let canaries = fleet.on(100);
    let restarted = [canaries.first(), fleet.on(STABLE).first()].map(|number| *number.unwrap());
    fleet.center.kill();
    for number in restarted {
        drop(fleet.instances.remove(number));
        fleet.instances.insert(number, fleet.instance(number, Duration::from_secs(2)));
    }
    eventually("the same canaries", || fleet.on(100) == canaries && fleet.on(STABLE).len() == 18);

    fleet.center.restart();
    fleet.wait_until_listed();
    assert_eq!(fleet.on(100), canaries);
    fleet.abort();
    fleet.expect(&[(STABLE, SIZE)]);
}

pub fn one_of_two_racing_operators_gets_a_conflict(fleet: &mut Fleet) {
    let rival = Control::new(fleet.center.store(), layout(), "rival");
    let ours = &fleet.control;
    for round in 1..=5 {
        let thresholds = [10 * round, 10 * round + 1];
        let outcomes = fleet.runtime.block_on(async {
            let first = ours.plan_start(&limit(thresholds[0]), &percent(10.0)).await.unwrap();
            let second = rival.plan_start(&limit(thresholds[1]), &percent(10.0)).await.unwrap();
            let (first, second) = (ours.apply(&first, ""), rival.apply(&second, ""));
            tokio::join!(first, second)
        });
        let winner = match outcomes {
            (Ok(_), Err(lost)) if lost.is_conflict() => thresholds[0],
            (Err(lost), Ok(_)) if lost.is_conflict() => thresholds[1],
            other => panic!("{other:?}"),
        };
        fleet.expect(&[(winner, 2), (STABLE, 18)]);
        fleet.abort();
    }
}

pub fn a_killed_command_finishes_when_run_again(fleet: &mut Fleet) {
    let mut stable = STABLE;
    let mut thresholds = 1..;
    for command in ["promote", "publish", "abort a promotion"] {
        for writes in 0.. {
            let (candidate, published) = (thresholds.next().unwrap(), thresholds.next().unwrap());
            fleet.start_rollout(candidate, 25.0);
            let (control, rules) = (&fleet.control, limit(published));
            let plan = async || match command {
                "promote" => control.plan_promote(Kind::Flow).await,
                "publish" => control.plan_publish(&rules).await,
                _ => control.plan_abort(Kind::Flow).await,
            };
            let end = match command {
                "promote" => candidate,
                "publish" => published,
                _ => {
                    let promotion = fleet.runtime.block_on(control.plan_promote(Kind::Flow));
                    assert!(killed(fleet, 1, &promotion.unwrap()));
                    stable
                }
            };
            let was_killed = killed(fleet, writes, &fleet.runtime.block_on(plan()).unwrap());
            for instance in &fleet.instances {
                assert!([stable, candidate, end].map(Some).contains(&instance.threshold()));
            }
            fleet.carry_out(plan());
            fleet.expect(&[(end, SIZE)]);
            stable = end;
            if !was_killed {
                assert!(writes >= 2, "{command}");
                break;
            }
        }
    }
    let history = fleet.runtime.block_on(fleet.control.history(Kind::Flow)).unwrap();
    assert!(history.iter().all(|revision| revision.author == "operator"), "{history:?}");
}

/// Applies the plan, and drops the command where it would make one more than so many writes.
fn killed(fleet: &Fleet, writes: isize, plan: &Plan) -> bool {
    let store = Arc::new(Mortal {
        store: fleet.center.store(),
        writes: writes.into(),
        died: Notify::new(),
    });
    let control = Control::new(store.clone(), layout(), "operator");
    fleet.runtime.block_on(async {
        tokio::select! {
            finished = control.apply(plan, "") => finished.map(|_| false).unwrap(),
            () = store.died.notified() => true,
        }
    })
}

/// A real store that passes on only so many writes.
struct Mortal {
    store: Store,
    writes: AtomicIsize,
    died: Notify,
}

impl fmt::Display for Mortal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}

#[async_trait]
impl ReadStore for Mortal {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        self.store.read(key).await
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        self.store.watch(keys).await
    }
}

#[async_trait]
impl WriteStore for Mortal {
    fn size_limit(&self) -> usize {
        self.store.size_limit().unwrap()
    }

    fn check(&self, key: &Key, bytes: &[u8], spare: usize) -> Result<(), StoreError> {
        self.store.check(key, bytes, spare)
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        if self.writes.fetch_sub(1, Relaxed) <= 0 {
            self.died.notify_one();
            std::future::pending::<()>().await;
        }
        self.store.swap(key, expected, bytes).await
    }
}

#[async_trait]
impl PresenceStore for Mortal {
    async fn announce(
        &self,
        fleet: &Key,
        id: &str,
        record: watch::Receiver<String>,
    ) -> Result<(), StoreError> {
        self.store.announce(fleet, id, record).await
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        self.store.records(fleet).await
    }
}
