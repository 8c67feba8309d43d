//! The documents in `fixtures/format-1` are what users have stored. They never change, and every
//! later version must open them whole.

use std::{sync::Arc, time::Duration};

use rulecast_control::{Cause, ControlError, Share, Target};
use rulecast_core::{
    fleet::Report,
    rollout::State,
    sync::{Channel, Provenance, Tracker},
    versioned,
};
use rulecast_rules::rule::Kind;

use crate::{control, identity, key, limit, publish, store::SimulatedStore};

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("../fixtures/format-1/", $name, ".json"))
    };
}

fn stored() -> SimulatedStore {
    let store = SimulatedStore::new(1);
    store.state().set(&key(), Some(fixture!("stable")));
    store.state().set(&key().rollout(), Some(fixture!("rollout")));
    store.state().set(&key().history(), Some(fixture!("history")));
    store.state().records = vec![versioned::decode(fixture!("record")).unwrap()];
    store
}

#[tokio::test(start_paused = true)]
async fn a_rollout_and_its_records_open_and_can_be_finished() {
    let control = control(&stored());
    let status = control.status().await.unwrap();
    let rollout = status.kinds[0].rollout.as_ref().unwrap();
    assert!(rollout.under_way && status.problems.is_empty(), "{status:?}");
    assert_eq!((&*rollout.canaries, &*rollout.message), (&["web-1".into()][..], "after the sale"));
    assert_eq!(rollout.changes[0].to_string(), "createOrder count 100 -> 50");
    assert!(rollout.health.canaries.blocked > 0);

    control.apply(&control.plan_promote(Kind::Flow).await.unwrap(), "").await.unwrap();
    assert_eq!(control.get(Kind::Flow).await.unwrap().unwrap().rules.unwrap().value, limit(50));
}

#[tokio::test(start_paused = true)]
async fn a_history_opens_whole() {
    let history = control(&stored()).history(Kind::Flow).await.unwrap();
    let read = history.iter().map(|revision| (revision.cause, revision.rules(Kind::Flow).unwrap()));
    let expected = [
        (Cause::Publish, limit(100)),
        (Cause::External, limit(7)),
        (Cause::Promote, limit(200)),
        (Cause::Rollback { to: 1 }, limit(100)),
    ];
    assert_eq!(read.collect::<Vec<_>>(), expected);
}

#[test]
fn a_canarys_snapshot_brings_it_back_as_a_canary() {
    let mut tracker = Tracker::new(key(), Arc::new(Kind::Flow), Some(identity(1)), None);
    tracker.restore(versioned::decode(fixture!("snapshot")).unwrap());
    let running = tracker.choose(Duration::ZERO).running.unwrap();
    assert_eq!((running.channel, running.from), (Channel::Candidate, Provenance::Snapshot));
    assert_eq!(*running.value, limit(50));
}

#[tokio::test(start_paused = true)]
async fn abort_replaces_a_damaged_rollout_but_never_one_of_a_later_format() {
    let store = stored();
    let control = control(&store);
    let start = async || control.plan_start(&limit(9), &Target::share(Share::Count(1))).await;

    store.state().set(&key().rollout(), Some(br#"{"format":2}"#));
    assert!(matches!(start().await, Err(ControlError::Unreadable { .. })));
    assert!(matches!(control.plan_abort(Kind::Flow).await, Err(ControlError::Unreadable { .. })));
    publish(&control, &limit(8)).await.unwrap();

    store.state().set(&key().rollout(), Some(b"{"));
    control.apply(&control.plan_abort(Kind::Flow).await.unwrap(), "").await.unwrap();
    let rollout = control.status().await.unwrap().kinds.remove(0).rollout.unwrap();
    let known =
        versioned::decode::<Report>(fixture!("record")).unwrap().kinds[&Kind::Flow].sequence;
    assert!(rollout.state == State::Aborted && Some(rollout.sequence) > known);
    assert!(start().await.is_ok());
}
