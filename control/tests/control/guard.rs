//! What makes `run` abort, with instances whose reports the test decides.

use std::time::Duration;

use rulecast_base::Digest;
use rulecast_control::{ControlError, Failure, Guard, Progress, Receipt, Share};
use rulecast_core::{
    fleet::{Channel, KindReport, PresenceRecord, StepCounts},
    rollout::{Rollout, State},
    versioned,
};
use tokio::time::{Instant, sleep};

use crate::{control, identity, key, limit, publish, store::SimulatedStore};

const BAKE: Duration = Duration::from_secs(120);

/// Changes the report of an instance, so long into the test; `false` unlists it.
type Twist = fn(&mut KindReport, &SimulatedStore, Duration) -> bool;

fn stored_rollout(store: &SimulatedStore) -> Option<Rollout> {
    versioned::decode(&store.state().current(&key().rollout())?.bytes).ok()
}

/// Each instance takes 100 calls a second, and blocks `blocked[0]` of them on the stable rules and
/// `blocked[1]` on the candidate.
async fn run(
    size: usize,
    blocked: [u64; 2],
    twist: Twist,
) -> (Result<Receipt, ControlError>, Rollout, Duration) {
    let store = SimulatedStore::new(7);
    let control = control(&store);
    publish(&control, &limit(100)).await.unwrap();
    let began = Instant::now();
    let fleet = async {
        let (mut step, mut step_began) = (None, began);
        loop {
            let rollout = stored_rollout(&store);
            let sequence = rollout.as_ref().map(|rollout| rollout.sequence);
            if std::mem::replace(&mut step, sequence) != sequence {
                step_began = Instant::now();
            }
            let record = |number| {
                let canary = rollout.as_ref().filter(|rollout| rollout.selects(&identity(number)));
                let (seconds, rate) =
                    (step_began.elapsed().as_secs(), blocked[usize::from(canary.is_some())]);
                let rate_before = canary.map(|_| blocked[0] as u16 * 100);
                let mut report = KindReport {
                    runs: canary.map(|rollout| Digest::of(&rollout.candidate).short()),
                    channel: if canary.is_some() { Channel::Candidate } else { Channel::Stable },
                    sequence,
                    counts: Some(StepCounts {
                        passed: (100 - rate) * seconds,
                        blocked: rate * seconds,
                        would_block: None,
                        rate_before,
                    }),
                    ..KindReport::default()
                };
                let listed = canary.is_none() || twist(&mut report, &store, began.elapsed());
                let kinds = [("flow".into(), report)].into();
                let record =
                    PresenceRecord { identity: identity(number), kinds, ..Default::default() };
                listed.then(|| (number.to_string(), record.encode()))
            };
            store.state().records = (0..size).filter_map(record).collect();
            sleep(Duration::from_secs(1)).await;
        }
    };
    let guarded = async {
        let guard = Guard {
            steps: vec![Share::Count(1), Share::Percent(100.0)],
            bake: BAKE,
            ..Guard::default()
        };
        let plan = control.plan_run(&limit(50), &guard).await?;
        control.run(&plan, &guard, "", std::future::pending(), |_: Progress| {}).await
    };
    let outcome = tokio::select! {
        biased;
        () = fleet => unreachable!(),
        outcome = guarded => outcome,
    };
    (outcome, stored_rollout(&store).unwrap(), began.elapsed())
}

async fn aborted(blocked: [u64; 2], twist: Twist) -> (Failure, Duration) {
    match run(4, blocked, twist).await {
        (
            Err(ControlError::Aborted(failure)),
            Rollout { state: State::Aborted, message, .. },
            took,
        ) => {
            assert_eq!(message, failure.to_string());
            (failure, took)
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_fleet_that_always_blocks_some_is_promoted_also_with_nobody_left_to_compare() {
    for size in [4, 1] {
        let (outcome, rollout, took) = run(size, [30, 34], |_, _, _| true).await;
        assert!(outcome.is_ok() && rollout.state == State::Promoted, "{outcome:?}");
        assert!(took >= BAKE * size.min(2) as u32);
    }
}

#[tokio::test(start_paused = true)]
async fn a_clear_excess_aborts_at_once_and_a_narrow_one_by_the_end() {
    let (failure, took) = aborted([0, 90], |_, _, _| true).await;
    assert!(matches!(failure, Failure::BlocksMore { .. }) && took < Duration::from_secs(10));
    let (failure, _) = aborted([30, 36], |_, _, _| true).await;
    assert!(
        failure.to_string().contains("(36.0%), the stable rules 30.0%; that is 6.0 points more"),
        "{failure}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_silence_absence_or_lack_of_calls_aborts() {
    let refuses: Twist = |report, _, _| {
        (report.refused, report.reason) = (report.runs.take(), Some("too new".into()));
        true
    };
    assert!(aborted([0, 0], refuses).await.0.to_string().contains("refused: too new"));
    let silent: Twist = |report, _, _| report.runs.take().is_some();
    assert!(aborted([0, 0], silent).await.0.to_string().contains("has not answered"));
    let (failure, took) = aborted([0, 0], |_, _, time| time.as_secs() < 20).await;
    assert!(matches!(failure, Failure::Vanished { .. }) && took < BAKE);
    let idle: Twist = |report, _, _| report.counts.take().is_some();
    assert!(matches!(aborted([0, 0], idle).await.0, Failure::NoData { calls: 0, .. }));
}

#[tokio::test(start_paused = true)]
async fn an_edit_of_the_stable_key_stops_it() {
    let edits: Twist = |_, store, time| {
        if time.as_secs() == 20 {
            store.state().set(&key(), Some(b"[]"));
        }
        true
    };
    assert!(
        aborted([0, 0], edits).await.0.to_string().contains("was edited after the rollout began")
    );
}

#[tokio::test(start_paused = true)]
async fn it_outlasts_a_short_outage_and_says_when_it_could_not_abort() {
    let blip: Twist = |_, store, time| {
        store.state().is_down = (20..30).contains(&time.as_secs());
        !(30..33).contains(&time.as_secs())
    };
    assert!(run(4, [0, 0], blip).await.0.is_ok());
    let outage: Twist = |_, store, time| {
        store.state().is_down = time.as_secs() > 20;
        true
    };
    assert!(matches!(run(4, [0, 0], outage).await.0, Err(ControlError::NotAborted { .. })));
}

#[tokio::test(start_paused = true)]
async fn it_says_so_when_someone_else_promotes() {
    let promotes: Twist = |_, store, time| {
        if time.as_secs() == 20 {
            let rollout = Rollout { state: State::Promoted, ..stored_rollout(store).unwrap() };
            store.state().set(&key(), Some(rollout.candidate.as_bytes()));
            store.state().set(&key().rollout(), Some(versioned::encode(&rollout).as_bytes()));
        }
        true
    };
    let outcome = run(4, [0, 0], promotes).await.0;
    assert!(matches!(outcome, Err(ControlError::PromotedElsewhere)), "{outcome:?}");
}
