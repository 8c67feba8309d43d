use std::time::Duration;

use rulecast_control::{Cause, ControlError};
use rulecast_core::store::StoreError;
use rulecast_rules::rule::{FlowRule, Kind, Rules};
use tokio::time::timeout;

use crate::{control, key, limit, publish, store::SimulatedStore};

fn many(rules: u32, count: u32) -> Rules {
    let rule = |number| FlowRule::qps(&format!("r{number}"), count.into()).build().unwrap();
    (0..rules).map(rule).collect::<Vec<_>>().into()
}

#[tokio::test(start_paused = true)]
async fn it_keeps_the_last_hundred_under_their_numbers() {
    let control = control(&SimulatedStore::new(1));
    for count in 1..=130 {
        publish(&control, &limit(count)).await.unwrap();
    }
    let history = control.history(Kind::Flow).await.unwrap();
    assert_eq!((history.len(), history[0].number), (100, 31));
    assert_eq!(history[0].rules(Kind::Flow), Ok(limit(31)));
}

#[tokio::test(start_paused = true)]
async fn where_only_one_document_fits_it_is_the_one_to_roll_back_to() {
    let store = SimulatedStore::new(2);
    store.state().size_limit = many(200, 1).to_json().len() * 3 / 2;
    let control = control(&store);
    for count in 1..=4 {
        publish(&control, &many(200, count)).await.unwrap();
    }
    let too_old = control.plan_rollback(Kind::Flow, Some(1)).await;
    assert!(matches!(too_old, Err(ControlError::Unrestorable { number: 1, .. })));
    control.apply(&control.plan_rollback(Kind::Flow, None).await.unwrap(), "").await.unwrap();
    assert_eq!(control.get(Kind::Flow).await.unwrap().unwrap().rules.unwrap().value, many(200, 3));
    assert_eq!(control.history(Kind::Flow).await.unwrap().len(), 5);

    let too_large = control.plan_publish(&many(400, 1)).await;
    assert!(matches!(too_large, Err(ControlError::Store(StoreError::TooLarge { .. }))));
}

#[tokio::test(start_paused = true)]
async fn one_that_cannot_be_opened_blocks_no_publish_and_is_not_written_over() {
    for damaged in [&b"{"[..], br#"{"format":2}"#] {
        let store = SimulatedStore::new(3);
        store.state().set(&key().history(), Some(damaged));
        publish(&control(&store), &limit(1)).await.unwrap();
        assert_eq!(&*store.state().current(&key().history()).unwrap().bytes, damaged);
        assert!(matches!(
            control(&store).history(Kind::Flow).await,
            Err(ControlError::Unreadable { .. })
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn rollback_passes_over_a_deletion_and_a_broken_edit() {
    let store = SimulatedStore::new(4);
    let control = control(&store);
    publish(&control, &limit(1)).await.unwrap();
    for edit in [None, Some(&b"[{"[..])] {
        store.state().set(&key(), edit);
        control.apply(&control.plan_rollback(Kind::Flow, None).await.unwrap(), "").await.unwrap();
        assert_eq!(&*store.state().current(&key()).unwrap().bytes, limit(1).to_json().as_bytes());
    }
    let history = control.history(Kind::Flow).await.unwrap();
    let texts: Vec<_> = history.iter().map(|revision| revision.text.as_deref()).collect();
    assert_eq!((texts.len(), texts[1], texts[3]), (5, None, Some("[{")));
}

#[tokio::test(start_paused = true)]
async fn a_killed_publish_is_in_the_history_exactly_if_it_was_made() {
    for seed in 0..300 {
        let store = SimulatedStore::new(seed);
        let control = control(&store);
        for count in 1..=4 {
            let killed_after = Duration::from_millis(store.state().random.u64(..200));
            let _ = timeout(killed_after, publish(&control, &limit(count))).await;
        }
        let history = control.history(Kind::Flow).await.unwrap();
        assert_eq!(history.len(), store.state().past(&key()).len(), "seed {seed}");
        assert!(history.iter().all(|revision| revision.cause == Cause::Publish), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn racing_publishers_lose_no_write_and_leave_the_history_in_order() {
    for seed in 0..300 {
        let store = SimulatedStore::new(seed);
        let control = control(&store);
        let operator = async |first: u32| {
            for count in first..first + 4 {
                let outcome = publish(&control, &limit(count)).await;
                assert!(outcome.is_ok() || outcome.unwrap_err().is_conflict());
            }
        };
        tokio::join!(operator(10), operator(20), operator(30));
        let history = control.history(Kind::Flow).await.unwrap();
        let recorded: Vec<_> = history.into_iter().map(|revision| revision.text.unwrap()).collect();
        let state = store.state();
        let written = state
            .past(&key())
            .iter()
            .map(|(_, stored)| str::from_utf8(&stored.as_ref().unwrap().bytes).unwrap());
        assert_eq!(recorded, written.collect::<Vec<_>>(), "seed {seed}");
    }
}
