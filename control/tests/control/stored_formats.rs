//! The documents in `fixtures/format-1` are what users have stored. They never change, and every
//! later version must open them whole.

use std::{fs, time::Duration};

use rulecast_base::Digest;
use rulecast_control::{Cause, ControlError, Share, Target};
use rulecast_core::{
    fleet::{Channel, PresenceRecord, Provenance},
    rollout::State,
    versioned,
};
use rulecast_rules::rule::Kind;
use tokio::time::{sleep, timeout};

use crate::{control, instance::Instance, key, limit, publish, store::SimulatedStore};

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
    store
        .state()
        .records
        .insert("web-1".into(), String::from_utf8(fixture!("record").into()).unwrap());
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
    assert_eq!(rollout.health.rules[0].verdict, rulecast_control::Verdict::TooFewCalls);

    control.apply(&control.plan_promote(Kind::Flow).await.unwrap(), "").await.unwrap();
    assert_eq!(control.get(Kind::Flow).await.unwrap().unwrap().rules.unwrap().value, limit(50));
}

#[tokio::test(start_paused = true)]
async fn a_history_opens_whole_before_and_after_its_first_write() {
    let store = stored();
    let control = control(&store);
    let released: serde_json::Value = serde_json::from_slice(fixture!("history")).unwrap();
    let expected = [
        (Cause::Publish, limit(100)),
        (Cause::External, limit(7)),
        (Cause::Promote, limit(200)),
        (Cause::Rollback { to: 1 }, limit(100)),
    ];
    for format in [1, 2] {
        let index = store.state().current(&key().history()).unwrap().bytes;
        assert!(index.starts_with(format!(r#"{{"format":{format},"#).as_bytes()));
        let history = control.history(Kind::Flow).await.unwrap();
        for (place, (cause, rules)) in expected.iter().enumerate() {
            assert_eq!(
                (history[place].cause, &history[place].rules(Kind::Flow).unwrap()),
                (*cause, rules)
            );
            let shown = serde_json::to_value(&history[place]).unwrap();
            for (field, value) in released["entries"][place].as_object().unwrap() {
                assert_eq!(&shown[field], value, "{field} in format {format}");
            }
        }
        publish(&control, &limit(9)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_migration_that_is_killed_loses_nothing() {
    for millis in (0..600).step_by(7) {
        let control = control(&stored());
        let _ = timeout(Duration::from_millis(millis), publish(&control, &limit(9))).await;
        publish(&control, &limit(9)).await.unwrap();
        let history = control.history(Kind::Flow).await.unwrap();
        let versions: Vec<_> =
            history.iter().filter_map(|entry| entry.rules(Kind::Flow).ok()).collect();
        assert_eq!(versions, [100, 7, 200, 100, 9].map(limit), "after {millis} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_history_serves_a_new_instance_whose_key_is_deleted() {
    let store = stored();
    store.state().set(&key(), None);
    let instance = Instance::loaded(store.connect(Duration::ZERO), 2).await;
    assert!(instance.status().ready());
    assert_eq!(instance.rules(), Some(limit(100)));
}

#[tokio::test(start_paused = true)]
async fn a_canarys_snapshot_brings_it_back_as_a_canary() {
    let (store, directory) = (stored(), tempfile::tempdir().unwrap());
    store.state().is_down = true;
    let owner = Digest::of("simulated\nshop-flow-prod\nweb-1").short();
    let released = directory.path().join(format!("shop-flow-prod-{owner}.json"));
    fs::write(&released, fixture!("snapshot")).unwrap();

    // The first start moves it to the file that all instances share.
    for _ in 0..2 {
        let instance = Instance::start(
            store.connect(Duration::ZERO),
            1,
            Some(directory.path().into()),
            |_| {},
        );
        sleep(Duration::from_secs(6)).await;
        let running = instance.status().choice.running.unwrap();
        assert_eq!((running.channel, running.from), (Channel::Candidate, Provenance::Snapshot));
        assert_eq!(*running.value, limit(50));
        assert!(!released.exists() && fs::read_dir(&directory).unwrap().count() == 1);
    }
}

#[tokio::test(start_paused = true)]
async fn abort_replaces_a_damaged_rollout_but_never_one_of_a_later_format() {
    let store = stored();
    let control = control(&store);
    let start = async || control.plan_start(&limit(9), &Target::share(Share::Count(1))).await;

    store.state().set(&key().rollout(), Some(br#"{"format":2}"#));
    assert!(matches!(start().await, Err(ControlError::LaterFormat { .. })));
    assert!(matches!(control.plan_abort(Kind::Flow).await, Err(ControlError::LaterFormat { .. })));
    publish(&control, &limit(8)).await.unwrap();

    store.state().set(&key().rollout(), Some(b"{"));
    control.apply(&control.plan_abort(Kind::Flow).await.unwrap(), "").await.unwrap();
    let rollout = control.status().await.unwrap().kinds.remove(0).rollout.unwrap();
    let known =
        versioned::decode::<PresenceRecord>(fixture!("record")).unwrap().kinds["flow"].sequence;
    assert!(rollout.state == State::Aborted && Some(rollout.sequence) > known);
    assert!(start().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_record_with_a_kind_of_a_later_version_is_listed() {
    let store = stored();
    let record = r#"{"format":1,"id":"web-2","kinds":{"quota":{"d":"0123456789ab"},"flow":{}}}"#;
    store.state().records.insert("web-2".into(), record.into());
    let listed = control(&store).instances().await.unwrap();
    assert_eq!(listed[1].unknown_kinds["quota"].runs.as_deref(), Some("0123456789ab"));
}
