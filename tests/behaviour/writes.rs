//! No write is lost.

use rulecast_core::store::{Store, StoreError, Stored};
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
