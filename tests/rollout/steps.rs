//! Rollouts that nothing disturbs.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use rulecast::{
    control::{ControlError, Failure, Guard, Share},
    rule::Kind,
};
use rulecast_engine::internal::shadow;
use rulecast_tests::eventually;

use crate::fleet::{Fleet, KEY, RESOURCE, SIZE, STABLE, limit, percent};

pub fn widening_keeps_the_canaries_and_promotion_makes_nobody_flap(fleet: &mut Fleet) {
    // An acknowledgement comes after the swap, so there is nothing to wait for.
    assert_eq!(fleet.start_rollout(100, 10.0), 2);
    let first = fleet.on(100);
    assert_eq!((first.len(), fleet.on(STABLE).len()), (2, 18));

    assert_eq!(fleet.carry_out(fleet.control.plan_widen(Kind::Flow, &percent(50.0))), 10);
    assert!(fleet.on(100).len() == 10 && fleet.on(100).is_superset(&first));
    assert_eq!(fleet.center.read(KEY), Some(limit(STABLE).to_json()));

    assert_eq!(fleet.carry_out(fleet.control.plan_promote(Kind::Flow)), SIZE);
    assert_eq!(fleet.center.read(KEY), Some(limit(100).to_json()));
    // The next rollout, begun at once, is where a lagging read would show.
    fleet.start_rollout(50, 100.0);
    for instance in &fleet.instances {
        eventually("its events have arrived", || instance.thresholds_so_far().ends_with(&[50]));
        assert_eq!(instance.thresholds_so_far(), [STABLE, 100, 50]);
    }
    assert!(fleet.runtime.block_on(fleet.control.status()).unwrap().problems.is_empty());
}

pub fn abort_and_rollback_restore_everyone(fleet: &mut Fleet) {
    fleet.start_rollout(100, 25.0);
    assert_eq!((fleet.abort(), fleet.on(STABLE).len()), (SIZE, SIZE));

    // Going back to the rules that a rollout began on does not bring it back.
    fleet.start_rollout(200, 25.0);
    fleet.carry_out(fleet.control.plan_publish(&limit(300)));
    assert_eq!(fleet.on(300).len(), SIZE);
    fleet.carry_out(fleet.control.plan_rollback(Kind::Flow, None));
    assert_eq!(fleet.on(STABLE).len(), SIZE);
}

pub fn a_shadow_counts_and_blocks_nothing(fleet: &mut Fleet) {
    assert_eq!(fleet.carry_out(fleet.control.plan_shadow(&limit(0), &percent(10.0))), 2);
    eventually("the shadows are counting", || {
        let status = fleet.runtime.block_on(fleet.control.status()).unwrap();
        status.kinds[0].rollout.as_ref().unwrap().health.reporting == 2
    });
    for instance in &fleet.instances {
        assert!((0..30).all(|_| instance.rulecast.entry(RESOURCE).is_ok()));
    }
    eventually("status has the counts", || {
        let status = fleet.runtime.block_on(fleet.control.status()).unwrap();
        let rule = &status.kinds[0].rollout.as_ref().unwrap().health.rules[0];
        (rule.canaries.calls, rule.baseline.blocked, rule.canaries.blocked) == (60, 0, 60)
    });
    fleet.abort();
    assert!(
        fleet.instances.iter().all(|instance| shadow(&instance.rulecast, Kind::Flow).is_none())
    );
}

pub fn the_guard_stops_a_bad_threshold_and_promotes_a_good_one(fleet: &mut Fleet) {
    let steps = vec![Share::Count(1), Share::Percent(100.0)];
    let guard = Guard { shadow: false, steps, bake: Duration::from_secs(4), ..Guard::default() };
    let run = |threshold| {
        fleet.runtime.block_on(async {
            let plan = fleet.control.plan_run(&limit(threshold), &guard).await?;
            fleet.control.run(&plan, &guard, "test", std::future::pending(), drop).await
        })
    };
    let done = AtomicBool::new(false);
    let (bad, good) = thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..30_000).take_while(|_| !done.load(Relaxed)) {
                fleet.instances.iter().for_each(|instance| _ = instance.rulecast.entry(RESOURCE));
                thread::sleep(Duration::from_millis(10));
            }
        });
        let outcomes = (run(2), run(500));
        done.store(true, Relaxed);
        outcomes
    });
    assert!(matches!(bad, Err(ControlError::Aborted(Failure::Harm { .. }))), "{bad:?}");
    good.unwrap();
    fleet.expect(&[(500, SIZE)]);
    let hurt = fleet.instances.iter().filter(|instance| instance.thresholds_so_far().contains(&2));
    assert_eq!(hurt.count(), 1);
}
