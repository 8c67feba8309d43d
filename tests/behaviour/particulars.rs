//! What only some servers can be made to show.

use std::{
    thread,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use rulecast::{
    nacos::NacosStore,
    store::{Key, ReadStore, StoreError},
};
use rulecast_tests::{Center, Setup, eventually};

use crate::stage::{Stage, blocking, open, wait};

pub fn a_listing_of_several_pages(stage: &Stage) {
    let store = open(&format!("{}-many", stage.center().url()));
    let keys: Vec<_> = (0..2100).map(|number| Key::new(&format!("{number:04}")).unwrap()).collect();
    let creations = stream::iter(&keys).map(|key| store.swap(key, None, b"[]"));
    wait(creations.buffer_unordered(50).try_collect::<()>()).unwrap();
    assert_eq!(wait(store.keys()).unwrap(), keys);
}

pub fn throttling_is_outlasted(stage: &Stage) {
    let center = Center::start_with(stage.product, Setup { throttled: true, ..Setup::default() });
    let bare = NacosStore::new(&center.url()).unwrap();
    let reads = wait(join_all((0..20).map(|_| bare.read(&stage.key))));
    assert!(reads.iter().any(|read| matches!(read, Err(StoreError::Throttled(_)))), "{reads:?}");

    let (instance, store) = (stage.running(&center, &center.url()), center.store());
    let mut stored = wait(store.read(&stage.key)).unwrap().unwrap();
    for number in 0..5 {
        let rules = blocking(&format!("update-{number}"));
        stored = wait(store.write(&stage.key, Some(&stored.version), rules.as_bytes())).unwrap();
        let text = format!("{}.{number}", stage.key.history()).parse().unwrap();
        wait(store.write(&text, None, rules.as_bytes())).unwrap();
    }
    instance.comes_to_block("update-4");
    assert_eq!((instance.rejections(), instance.disconnections()), (0, 0));
}

pub fn an_outdated_server_is_named(stage: &Stage) {
    let center = Center::start_with(stage.product, Setup { outdated: true, ..Setup::default() });
    // The server hangs up as it refuses, and an attempt that sees only that is repeated at once.
    eventually("a read names the version", || {
        wait(center.store().read(&stage.key)).unwrap_err().to_string().contains("3.6")
    });

    let proxy = center.proxy();
    let instance = stage.instance(&proxy.url());
    instance.comes_to("say why", |instance| instance.describe().contains("3.6"));
    let (before, began) = (proxy.accepted(), Instant::now());
    thread::sleep(Duration::from_secs(6));
    // The client connects once more for each session, to close it.
    let sessions = (proxy.accepted() - before).div_ceil(2);
    assert!(sessions as u64 <= began.elapsed().as_secs() / 5 + 3, "{sessions} sessions");
}
