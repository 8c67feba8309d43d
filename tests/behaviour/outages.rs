//! A center's outage is not the service's, and every instance converges after it.

use std::time::{Duration, Instant};

use rulecast_core::store::StoreError;
use rulecast_tests::{Center, Feature, Setup, eventually};
use tempfile::TempDir;

use crate::{
    instance::{ENV, Instance},
    presence::{announce, comes_to_list},
    stage::{ALWAYS, Stage, wait},
};

/// The 5 s that set-up may wait, and some for a busy machine.
const SET_UP_WITHIN: Duration = Duration::from_secs(8);
const NOTICES_SILENCE_WITHIN: Duration = Duration::from_secs(30);

pub fn down_at_start(stage: &Stage) {
    let (center, state) = (Center::start(stage.product), TempDir::new().unwrap());
    let start = |state: Option<&TempDir>| {
        let began = Instant::now();
        let instance = Instance::start(&center.url(), &stage.app, ENV, state.map(TempDir::path));
        assert!(began.elapsed() < SET_UP_WITHIN, "set-up took {:?}", began.elapsed());
        instance
    };
    let earlier = start(Some(&state));
    stage.publish_to(&center, &earlier, "saved");
    drop(earlier);
    center.kill();

    let (with_snapshot, without) = (start(Some(&state)), start(None));
    assert!(with_snapshot.ready() && with_snapshot.blocks("saved"));
    assert!(!without.blocks(ALWAYS));
    // A directory that is not there is only a key that is not there.
    if stage.product.has(Feature::Network) {
        assert!(!without.ready());
        let read = wait(center.store().read(&stage.key));
        let Err(StoreError::Unreachable(reason)) = read else { panic!("{read:?}") };
        assert!(reason.contains(&center.address()), "{reason}");
        assert_eq!(reason.contains("gRPC port"), stage.product.has(Feature::NacosApi), "{reason}");
    }

    center.restart();
    without.comes_to_block("saved");
    stage.publish_to(&center, &with_snapshot, "fresh");
    without.comes_to_block("fresh");
    without.comes_to("find the other kinds missing", Instance::ready);
}

pub fn kill_and_restart(stage: &Stage) {
    let center = Center::start(stage.product);
    let instance = stage.running(&center, &center.url());
    for (before, after) in [("first", "second"), ("second", "third")] {
        center.kill();
        instance.comes_to("notice", |instance| !instance.connected() || instance.misses_its_key());
        assert!(instance.ready() && instance.blocks(before));
        center.restart();
        stage.publish_to(&center, &instance, after);
    }
    stage.comes_to_list_one(&center);
}

/// Revisions go back, so a watch that resumed from the last one would stay silent.
pub fn restored_backup(stage: &Stage) {
    let center = Center::start(stage.product);
    let instance = stage.running(&center, &center.url());
    center.kill();
    let backup = center.backup();
    center.restart();
    (0..30).for_each(|number| stage.publish(&center, &format!("lost-{number}")));
    instance.comes_to_block("lost-29");

    center.kill();
    center.restore(&backup);
    center.restart();
    instance.comes_to_block("first");
    stage.publish_to(&center, &instance, "after");
}

/// The change is made, and on etcd compacted away, while the instance cannot reach the center.
pub fn a_change_while_cut_off(stage: &Stage) {
    let center = Center::start(stage.product);
    let proxy = center.proxy();
    let instance = stage.running(&center, &proxy.url());
    for (killed, before, after) in [(false, "first", "second"), (true, "second", "third")] {
        proxy.refuse();
        if killed {
            center.kill();
            center.restart();
        }
        stage.publish(&center, "skipped");
        stage.publish(&center, after);
        center.write("unrelated", after);
        center.compact();
        instance.comes_to("notice", |instance| !instance.connected());
        assert!(instance.blocks(before));
        proxy.resume();
        instance.comes_to_block(after);
    }
    stage.publish_to(&center, &instance, "watched-again");
}

pub fn a_connection_goes_silent(stage: &Stage) {
    let center = stage.center();
    let proxy = center.proxy();
    let instance = stage.running(center, &proxy.url());
    proxy.silence();
    proxy.resume();
    stage.publish(center, "unheard");
    assert!(instance.blocks(ALWAYS));
    let took = eventually("the instance converges", || instance.blocks("unheard"));
    assert!(took < NOTICES_SILENCE_WITHIN, "{took:?}");
    assert_eq!(instance.disconnections(), 1);
}

/// The record's absence shows that the session, lease or registration has expired.
pub fn a_silence_outlasts_the_session(stage: &Stage) {
    let center = stage.center();
    let (proxy, store) = (center.proxy(), center.store());
    let instance = stage.running(center, &proxy.url());
    let count = || wait(store.records(&stage.fleet)).unwrap().len();
    eventually("the instance is listed", || count() == 1);

    proxy.silence();
    stage.publish(center, "unheard");
    comes_to_list(stage, &store, &[]);
    instance.comes_to("notice", |instance| !instance.connected());
    assert!(instance.ready() && instance.blocks("first"));

    proxy.resume();
    instance.comes_to_block("unheard");
    eventually("the instance is listed again", || count() == 1);
    stage.publish_to(center, &instance, "heard");
}

pub fn several_addresses(stage: &Stage) {
    let center = stage.center();
    let [silent, one, other] = [(); 3].map(|()| center.proxy());
    let all = [&silent, &one, &other].map(|proxy| proxy.address()).join(",");
    let url = one.url().replace(&one.address(), &all);
    silent.silence();
    let instance = stage.running(center, &url);
    for (down, up, resource) in [(&one, &other, "by-other"), (&other, &one, "by-one")] {
        up.resume();
        down.refuse();
        stage.publish_to(center, &instance, resource);
    }
}

/// Losing each in turn loses both the leader and the node that the instance uses.
pub fn each_of_three_nodes_is_lost(stage: &Stage) {
    let center = Center::start_with(stage.product, Setup { cluster: true, ..Setup::default() });
    let (instance, store) = (stage.running(&center, &center.url()), center.store());
    let other_fleet = Stage::new(stage.product, Default::default(), "other".into());
    let record = announce(&other_fleet, &center.url(), "web-1", "");
    for node in 0..3 {
        center.kill_node(node);
        let text = format!("without-{node}");
        stage.publish_to(&center, &instance, &text);
        record.send_replace(text.clone());
        comes_to_list(&other_fleet, &store, &[&text]);
        center.restart();
    }
    assert!(instance.disconnections() > 0);
}
