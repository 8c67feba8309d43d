//! No write is lost.

use futures_util::future::try_join_all;
use rulecast::{
    Key,
    store::{Store, StoreError, Stored},
};
use rulecast_tests::{Center, Product, Setup, eventually, is_official_nacos};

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
    let edited = comes_to_hold(stage, &store, Some(&blocking("edited-elsewhere")));
    assert_eq!(write(Some(&replaced), "unaware"), conflict);

    center.delete(key.as_str());
    comes_to_hold(stage, &store, None);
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
    race(stage, stage.center(), || stage.center().store());
}

/// A Nacos cluster on its embedded database serves the write that it has refused.
pub fn two_racing_writers_on_a_cluster(stage: &Stage) {
    let center = Center::start_with(stage.product, Setup { cluster: true, ..Setup::default() });
    // Here nothing tells which of two creators won, so the key is there first.
    drop(stage.running(&center, &format!("nacos://{}", center.address())));
    // The leader and its followers word a refusal differently.
    let mut nodes = (0..3).cycle();
    for _ in 0..3 {
        race(stage, &center, || {
            open(&format!("nacos://127.0.0.1:{}", center.port(nodes.next().unwrap())))
        });
    }
}

/// If the key is missing, the first round races to create it. The rest race to replace it.
fn race(stage: &Stage, center: &Center, mut connect: impl FnMut() -> Store) {
    let (key, left, right) = (&stage.key, connect(), connect());
    let enforces_swaps = stage.product != Product::Nacos || is_official_nacos();
    let mut stored = center.read(key.as_str());
    for round in 0..30 {
        let seen = comes_to_hold(stage, &left, stored.as_deref());
        assert_eq!(comes_to_hold(stage, &right, stored.as_deref()), seen);
        let version = seen.as_ref().map(|stored| &stored.version);
        let texts = ["left", "right"].map(|side| blocking(&format!("{side}-{round}")));
        let outcomes: [_; 2] = wait(async {
            let swaps = (
                left.swap(key, version, texts[0].as_bytes()),
                right.swap(key, version, texts[1].as_bytes()),
            );
            tokio::join!(swaps.0, swaps.1).into()
        });

        let mut winners = Vec::new();
        for (outcome, text) in outcomes.into_iter().zip(texts) {
            match outcome {
                Ok(()) => winners.push(text),
                Err(error) => assert_eq!(error, StoreError::Conflict(key.clone())),
            }
        }
        assert!(winners.len() == 1 || !enforces_swaps, "round {round} was won by {winners:?}");
        eventually("a winner's text is stored", || {
            stored = center.read(key.as_str());
            stored.as_ref().is_some_and(|text| winners.contains(text))
        });
    }
}

fn comes_to_hold(stage: &Stage, store: &Store, text: Option<&str>) -> Option<Stored> {
    let mut found = None;
    eventually("the store shows the change", || {
        found = wait(store.read(&stage.key)).unwrap();
        found.as_ref().map(|stored| &*stored.bytes) == text.map(str::as_bytes)
    });
    found
}
