//! Lost keys, where a schedule or a clock must be just so.

use std::{sync::Arc, time::Duration};

use rulecast_control::{Cause, Control, ControlError, Share, Target};
use rulecast_core::store::Store;
use rulecast_rules::rule::Kind;
use tokio::time::sleep;

use crate::{
    control,
    instance::Instance,
    key, layout, limit, publish,
    store::{SimulatedStore, clock},
};

const QUIET: Duration = Duration::from_secs(100);

async fn instance(store: &SimulatedStore, number: usize) -> Instance {
    let instance = Instance::loaded(store.connect(Duration::ZERO), number).await;
    sleep(QUIET).await;
    instance
}

async fn edit(store: &SimulatedStore, count: Option<u32>) {
    let text = count.map(|count| limit(count).to_json());
    store.state().set(&key(), text.as_ref().map(String::as_bytes));
    sleep(QUIET).await;
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_of_a_hand_edit_outranks_the_history() {
    let (store, volume) = (SimulatedStore::new(1), tempfile::tempdir().unwrap());
    publish(&control(&store), &limit(1)).await.unwrap();
    let start =
        || Instance::start(store.connect(Duration::ZERO), 0, Some(volume.path().into()), |_| {});
    let first_run = start();
    edit(&store, Some(2)).await;
    edit(&store, None).await;
    drop(first_run);
    let restarted = start();
    sleep(QUIET).await;
    let new = instance(&store, 1).await;
    assert!(restarted.status().ready() && restarted.rules() == Some(limit(2)));
    assert!(!new.status().ready());
}

#[tokio::test(start_paused = true)]
async fn an_operators_fast_clock_does_not_let_a_deletion_change_the_rules() {
    let store = SimulatedStore::new(2);
    let ahead = Control::new(store.connect(Duration::ZERO), layout(), "")
        .with_clock(|| clock() + 3_600_000);
    publish(&ahead, &limit(1)).await.unwrap();
    let running = instance(&store, 0).await;
    edit(&store, Some(2)).await;
    edit(&store, None).await;
    assert_eq!(running.rules(), Some(limit(2)));
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_presence_store_keeps_nobody_from_starting() {
    let (store, presence) = (SimulatedStore::new(3), SimulatedStore::new(3));
    presence.state().is_down = true;
    let split = store.connect(Duration::ZERO).with_presence_in(&Store::from(Arc::new(presence)));
    let instance = Instance::loaded(split.unwrap(), 0).await;
    assert!(instance.status().ready());
    let mut source = instance.source();
    assert!(
        tokio::time::timeout(QUIET, source.wait_for(|status| !status.connected)).await.is_err()
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_publish_after_a_wipe_is_not_undone_to_no_rules() {
    let store = SimulatedStore::new(4);
    let control = control(&store);
    publish(&control, &limit(1)).await.unwrap();
    let _running = instance(&store, 0).await;
    store.state().wipe();
    sleep(QUIET).await;
    publish(&control, &limit(2)).await.unwrap();
    let rollback = control.plan_rollback(Kind::Flow, None).await;
    assert!(matches!(rollback, Err(ControlError::NoEarlierVersion(_))), "{rollback:?}");
}

#[tokio::test(start_paused = true)]
async fn a_rollout_of_first_rules_cannot_go_on_once_the_key_has_had_others() {
    let store = SimulatedStore::new(5);
    let (control, _canary) = (control(&store), instance(&store, 0).await);
    let start = control.plan_start(&limit(1), &Target::share(Share::Count(1))).await;
    control.apply(&start.unwrap(), "").await.unwrap();
    edit(&store, Some(2)).await;
    edit(&store, None).await;
    assert!(matches!(control.plan_promote(Kind::Flow).await, Err(ControlError::NoStableBase(_))));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_refused_takes_no_credit_for_a_later_edit() {
    let store = SimulatedStore::new(6);
    let control = control(&store);
    publish(&control, &limit(1)).await.unwrap();
    store.state().forbidden = Some(key());
    publish(&control, &limit(2)).await.unwrap_err();
    edit(&store, Some(2)).await;
    assert_eq!(control.history(Kind::Flow).await.unwrap()[1].cause, Cause::External);
}
