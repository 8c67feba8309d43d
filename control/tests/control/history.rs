use std::time::Duration;

use rulecast_control::{Cause, ControlError, Share, Target, Unusable};
use rulecast_rules::rule::{FlowRule, Kind, Rules};
use tokio::time::{sleep, timeout};

use crate::{codes, control, instance::Instance, key, limit, publish, store::SimulatedStore};

/// A hundred entries.
const FULL_INDEX: usize = 22_000;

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
async fn a_publish_writes_its_document_three_times_at_most_and_an_index() {
    let store = SimulatedStore::new(2);
    let (control, size) = (control(&store), many(110, 100).to_json().len());
    for count in 100..230 {
        if count % 2 == 0 {
            store.state().set(&key(), Some(many(110, count + 500).to_json().as_bytes()));
        }
        store.state().bytes_written = 0;
        publish(&control, &many(110, count)).await.unwrap();
        let written = store.state().bytes_written;
        assert!(written <= 3 * size + 2 * FULL_INDEX, "{written} bytes for {size}");
    }
    assert!(store.state().size() <= 103 * size);
}

#[tokio::test(start_paused = true)]
async fn a_document_is_stored_without_its_defaults_if_it_is_long_or_has_no_room() {
    let (store, full_size) = (SimulatedStore::new(2), many(1000, 1).to_json().len());
    let control = control(&store);
    for (rules, room, is_full) in
        [(1000, 2 * full_size, true), (1000, full_size, false), (10_001, 8 << 20, false)]
    {
        store.state().size_limit = room;
        let rules = many(rules, room as u32);
        publish(&control, &rules).await.unwrap();
        let expected = if is_full { rules.to_json() } else { rules.to_short_json() };
        assert!(*store.state().current(&key()).unwrap().bytes == *expected.as_bytes(), "{room}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_oldest_of_large_texts_make_room() {
    let store = SimulatedStore::new(2);
    store.state().size_limit = 8 << 20;
    let control = control(&store);
    for count in 1..=7 {
        let padded = limit(count).to_json() + &" ".repeat(5 << 20);
        store.state().set(&key(), Some(padded.as_bytes()));
        publish(&control, &limit(100 + count)).await.unwrap();
    }
    assert!(store.state().size() < 17 << 20);
    let too_old = control.plan_rollback(Kind::Flow, Some(1)).await;
    assert!(matches!(too_old, Err(ControlError::Unrestorable { reason: Unusable::TextGone, .. })));
    control.apply(&control.plan_rollback(Kind::Flow, None).await.unwrap(), "").await.unwrap();
    assert_eq!(control.get(Kind::Flow).await.unwrap().unwrap().rules.unwrap().value, limit(7));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_one_is_set_aside_and_the_operator_is_told() {
    let store = SimulatedStore::new(3);
    store.state().set(&key().history(), Some(b"{"));
    let control = control(&store);
    assert!(matches!(control.history(Kind::Flow).await, Err(ControlError::DamagedHistory { .. })));
    assert_eq!(codes(&publish(&control, &limit(1)).await.unwrap().notes), ["history-set-aside"]);
    assert_eq!(*store.state().current(&key().damaged_history()).unwrap().bytes, *b"{");
    assert_eq!(control.history(Kind::Flow).await.unwrap()[0].cause, Cause::Publish);
}

#[tokio::test(start_paused = true)]
async fn one_of_a_later_format_blocks_no_publish_and_is_not_written_over() {
    let (store, later) = (SimulatedStore::new(3), br#"{"format":3}"#);
    store.state().set(&key().history(), Some(later));
    assert_eq!(codes(&publish(&control(&store), &limit(1)).await.unwrap().notes), ["not-recorded"]);
    assert_eq!(*store.state().current(&key().history()).unwrap().bytes, *later);
}

#[tokio::test(start_paused = true)]
async fn a_long_reason_is_cut_with_a_mark_and_a_note() {
    let control = control(&SimulatedStore::new(3));
    let plan = control.plan_publish(&limit(1)).await.unwrap();
    assert_eq!(
        codes(&control.apply(&plan, &"因".repeat(200)).await.unwrap().notes),
        ["reason-cut"]
    );
    assert_eq!(control.history(Kind::Flow).await.unwrap()[0].message, "因".repeat(166) + "…");
}

#[tokio::test(start_paused = true)]
async fn without_atomic_swaps_the_loser_is_told_and_every_write_is_recorded() {
    let mut overwritten = 0;
    for seed in 0..200 {
        let store = SimulatedStore::new(seed);
        store.state().atomic = false;
        publish(&control(&store), &limit(1)).await.unwrap();
        let (seen, rival) = (store.state().current(&key()).unwrap(), store.connect(Duration::ZERO));
        let control = control(&store);
        // The history makes two commands take turns, so every other rival writes just the key.
        let (ours, theirs) = (limit(2), limit(3));
        let (a, b) = tokio::join!(publish(&control, &ours), async {
            if seed % 2 == 0 {
                return publish(&control, &theirs).await.map(drop);
            }
            sleep(Duration::from_millis(250 + seed)).await;
            Ok(rival
                .write(&key(), Some(&seen.version), theirs.to_json().as_bytes())
                .await
                .map(drop)?)
        });
        assert!(a.is_ok() != b.is_ok(), "seed {seed}: {a:?} {b:?}");

        let history = control.history(Kind::Flow).await.unwrap();
        let has = |text: &[u8]| {
            history.iter().any(|entry| entry.text.as_deref().map(str::as_bytes) == Some(text))
        };
        for write in store.state().past(&key()).iter().map(|write| write.stored.as_ref().unwrap()) {
            let is_a_strangers_lost_write =
                seed % 2 == 1 && a.is_ok() && *write.bytes == *theirs.to_json().as_bytes();
            assert!(has(&write.bytes) || is_a_strangers_lost_write, "seed {seed}");
        }
        let standing = history.iter().rfind(|entry| !entry.overwritten).unwrap();
        assert_eq!(standing.rules(Kind::Flow), Ok(limit(if a.is_ok() { 2 } else { 3 })));
        overwritten += history.iter().filter(|entry| entry.overwritten).count();
    }
    assert!(overwritten >= 3, "{overwritten}");
}

#[tokio::test(start_paused = true)]
async fn a_publish_that_loses_a_race_has_not_aborted_the_rollout() {
    let mut lost = 0;
    for seed in 0..100 {
        let store = SimulatedStore::new(seed);
        let control = control(&store);
        publish(&control, &limit(1)).await.unwrap();
        let _canary = Instance::loaded(store.connect(Duration::ZERO), 0).await;
        sleep(Duration::from_secs(2)).await;
        let start = control.plan_start(&limit(2), &Target::share(Share::Count(1))).await;
        control.apply(&start.unwrap(), "").await.unwrap();

        let plan = control.plan_publish(&limit(3)).await.unwrap();
        let (outcome, ()) = tokio::join!(control.apply(&plan, ""), async {
            sleep(Duration::from_millis(3 * seed)).await;
            store.state().set(&key(), Some(b"[]"));
        });
        let steps = store.state().past(&key().rollout()).len();
        match outcome {
            Ok(receipt) => {
                assert_eq!((steps, codes(&receipt.notes)), (2, vec!["rollout-was-aborted"]))
            }
            Err(error) => assert!(error.is_conflict() && steps == 1, "seed {seed}: {error}"),
        }
        lost += usize::from(steps == 1);
    }
    assert!((10..90).contains(&lost), "{lost}");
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
            .map(|write| str::from_utf8(&write.stored.as_ref().unwrap().bytes).unwrap());
        assert_eq!(recorded, written.collect::<Vec<_>>(), "seed {seed}");
    }
}
