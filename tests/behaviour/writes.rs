//! No write is lost.

use rulecast_core::store::{Store, StoreError, Stored, write_confirmed};
use rulecast_tests::{Product, eventually, is_official_nacos};

use crate::stage::{Stage, blocking, wait};

pub fn a_stale_version_is_a_conflict(stage: &Stage) {
    let (center, key) = (stage.center(), &stage.key);
    let store = center.store();
    let write = |seen: Option<&Stored>, resource| {
        let version = seen.map(|stored| &stored.version);
        wait(write_confirmed(&*store, key, version, blocking(resource).as_bytes()))
    };
    let conflict = Err(StoreError::Conflict(key.clone()));

    let created = write(None, "created").unwrap();
    assert_eq!(write(None, "created-again"), conflict);
    let replaced = write(Some(&created), "replaced").unwrap();
    assert_eq!(write(Some(&created), "stale"), conflict);

    stage.publish(center, "edited-elsewhere");
    let edited = comes_to_hold(stage, &*store, Some(&blocking("edited-elsewhere")));
    assert_eq!(write(Some(&replaced), "unaware"), conflict);

    center.delete(key.as_str());
    comes_to_hold(stage, &*store, None);
    assert_eq!(write(edited.as_ref(), "revived"), conflict);
    assert_eq!(center.read(key.as_str()), None);
}

/// The first round races to create the key, and the rest to replace it.
pub fn two_racing_writers(stage: &Stage) {
    let (center, key) = (stage.center(), &stage.key);
    let (left, right) = (center.store(), center.store());
    let enforces_swaps = stage.product != Product::Nacos || is_official_nacos();
    for round in 0..30 {
        let seen = wait(left.read(key)).unwrap();
        assert_eq!(wait(right.read(key)).unwrap(), seen);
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
            center.read(key.as_str()).is_some_and(|text| winners.contains(&text))
        });
    }
}

fn comes_to_hold(stage: &Stage, store: &dyn Store, text: Option<&str>) -> Option<Stored> {
    let mut found = None;
    eventually("the store shows the change", || {
        found = wait(store.read(&stage.key)).unwrap();
        found.as_ref().map(|stored| &*stored.bytes) == text.map(str::as_bytes)
    });
    found
}
