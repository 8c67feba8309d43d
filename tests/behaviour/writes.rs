//! No write is lost.

use std::ops::Range;

use futures_util::future::{join, try_join_all};
use rulecast::store::{Key, Store, StoreError, Stored};
use rulecast_tests::{Center, Setup, eventually};

use crate::stage::{Stage, blocking, open, wait};

pub fn a_stale_version_is_a_conflict(stage: &Stage) {
    let (center, key) = (stage.center(), &stage.key);
    let store = center.store();
    let write = |seen: Option<&Stored>, resource| {
        let version = seen.map(|stored| &stored.version);
        wait(store.write(key, version, blocking(resource).as_bytes()))
    };
    let conflict = Err(StoreError::Conflict(key.clone()));

    let created = write(None, "created").unwrap();
    assert_eq!(write(None, "created-again"), conflict);
    let replaced = write(Some(&created), "replaced").unwrap();
    assert_eq!(write(Some(&created), "stale"), conflict);

    stage.publish(center, "edited-elsewhere");
    let edited = comes_to_hold(key, &store, Some(&blocking("edited-elsewhere")));
    assert_eq!(write(Some(&replaced), "unaware"), conflict);

    center.delete(key.as_str());
    comes_to_hold(key, &store, None);
    assert_eq!(write(edited.as_ref(), "revived"), conflict);
    assert_eq!(center.read(key.as_str()), None);
}

pub fn a_later_write_never_has_a_lower_order(stage: &Stage) {
    let (store, keys) = (stage.center().store(), [stage.key.clone(), stage.key.rollout()]);
    let order = |key| wait(store.read(key)).unwrap().unwrap().version.order().unwrap();
    let mut orders = Vec::new();
    for (round, key) in keys.iter().cycle().take(12).enumerate() {
        let seen = wait(store.read(key)).unwrap().map(|stored| stored.version);
        // Each key returns to bytes that it has held before.
        wait(store.write(key, seen.as_ref(), format!("[{}]", round % 4).as_bytes())).unwrap();
        orders.push(order(key));
    }
    assert!(orders.is_sorted(), "{orders:?}");
    // Nacos on MySQL keeps whole seconds.
    assert!(orders.is_sorted_by(|a, b| a < b) || orders.iter().all(|order| order % 1000 == 0));
    assert_eq!(order(&keys[0]), orders[10], "a write of another key moved it");
}

pub fn history_texts_are_kept_but_not_listed(stage: &Stage) {
    let (store, history) = (stage.center().store(), stage.key.history());
    let slots = (1..=40).map(|slot| slot.to_string()).chain(["damaged".into()]);
    let texts: Vec<Key> = slots.map(|slot| format!("{history}.{slot}").parse().unwrap()).collect();
    let listed = [stage.key.clone(), history, stage.key.rollout()];
    let writes = texts.iter().chain(&listed).map(|key| store.write(key, None, b"- not: [JSON"));
    wait(try_join_all(writes)).unwrap();

    let mut keys = wait(store.keys()).unwrap();
    keys.retain(|key| key.as_str().starts_with(stage.key.as_str()));
    keys.sort();
    assert_eq!(keys, listed);
    assert_eq!(stage.center().read(texts[0].as_str()).unwrap(), "- not: [JSON");
}

pub fn two_racing_writers(stage: &Stage) {
    let center = stage.center();
    race(center, &vec![stage.key.clone(); 20], [center.store(), center.store()]);
}

pub fn two_racing_creators(stage: &Stage) {
    let center = stage.center();
    race(center, &new_keys(stage, 0..8), [center.store(), center.store()]);
}

/// A Nacos cluster on its embedded database serves the write that it has refused, and its leader
/// and followers word a refusal differently.
pub fn two_racing_writers_on_a_cluster(stage: &Stage) {
    let center = Center::start_with(stage.product, Setup { cluster: true, ..Setup::default() });
    drop(stage.running(&center, &center.url()));
    for node in 0..3 {
        let rivals = [node, (node + 1) % 3].map(|node| open(&center.url_of(node)));
        let keys = [vec![stage.key.clone(); 10], new_keys(stage, node * 4..node * 4 + 4)];
        race(&center, &keys.concat(), rivals);
    }
}

/// Keys that do not exist yet, each twice: a race to create a key must leave it replaceable.
fn new_keys(stage: &Stage, numbers: Range<usize>) -> Vec<Key> {
    numbers.flat_map(|number| vec![format!("{}-{number}", stage.key).parse().unwrap(); 2]).collect()
}

/// One round for each of `keys`. Exactly one rival is told that it won, and its text is stored.
fn race(center: &Center, keys: &[Key], [left, right]: [Store; 2]) {
    for (round, key) in keys.iter().enumerate() {
        let stored = center.read(key.as_str());
        let seen = [&left, &right].map(|store| comes_to_hold(key, store, stored.as_deref()));
        let [left_saw, right_saw] = seen.map(|stored| stored.map(|stored| stored.version));
        let text = |side| blocking(&format!("{side}-{}", fastrand::u64(..)));
        let texts = ["left", "right"].map(text);
        let outcomes = wait(join(
            left.write(key, left_saw.as_ref(), texts[0].as_bytes()),
            right.write(key, right_saw.as_ref(), texts[1].as_bytes()),
        ));
        let winner = match outcomes {
            (Ok(_), Err(error)) if error.is_conflict() => &texts[0],
            (Err(error), Ok(_)) if error.is_conflict() => &texts[1],
            outcomes => panic!("round {round}, on {key}: {outcomes:?}"),
        };
        eventually("the winner's text is stored", || {
            center.read(key.as_str()).as_ref() == Some(winner)
        });
    }
}

fn comes_to_hold(key: &Key, store: &Store, text: Option<&str>) -> Option<Stored> {
    let mut found = None;
    eventually("the store shows the change", || {
        found = wait(store.read(key)).unwrap();
        found.as_ref().map(|stored| &*stored.bytes) == text.map(str::as_bytes)
    });
    found
}
