//! Records that disappear with their instances.

use std::process::Stdio;

use rulecast_core::{
    store::{RECORD_LIMIT, Store},
    sync::keep_announced,
};
use rulecast_tests::{PATIENCE, wait_until};
use tokio::sync::watch;

use crate::{
    child,
    stage::{RUNTIME, Stage, open, wait},
};

/// Keeps a record listed until the sender is dropped.
pub fn announce(stage: &Stage, url: &str, id: &'static str, text: &str) -> watch::Sender<String> {
    let (record, latest) = watch::channel(text.to_owned());
    let (store, fleet) = (open(url), stage.fleet.clone());
    RUNTIME.spawn(async move { keep_announced(&store, &fleet, id, latest).await });
    record
}

#[track_caller]
pub fn comes_to_list(stage: &Stage, store: &Store, expected: &[&str]) {
    let mut listed = Ok(Vec::new());
    wait_until(PATIENCE, || {
        listed = wait(store.records(&stage.fleet));
        listed.as_mut().is_ok_and(|listed| {
            listed.sort();
            listed == expected
        })
    });
    assert_eq!(listed.unwrap(), expected);
}

pub fn records_follow_their_instances(stage: &Stage) {
    let (url, store) = (stage.center().url(), stage.center().store());
    assert_eq!(wait(store.records(&stage.fleet)), Ok(Vec::new()));
    let first = announce(stage, &url, "web-1", "a");
    let second = announce(stage, &url, "主机/2", "b");
    comes_to_list(stage, &store, &["a", "b"]);

    for text in [r#"{"原因":"a=b,c"}"#, &"z".repeat(RECORD_LIMIT)] {
        second.send_replace(text.into());
        comes_to_list(stage, &store, &["a", text]);
    }
    drop(second);
    comes_to_list(stage, &store, &["a"]);
    drop(first);
    comes_to_list(stage, &store, &[]);
}

pub fn namesakes_keep_their_own_records(stage: &Stage) {
    let (url, store) = (stage.center().url(), stage.center().store());
    let old = announce(stage, &url, "web-1", "old");
    let _new = announce(stage, &url, "web-1", "new");
    comes_to_list(stage, &store, &["new", "old"]);
    drop(old);
    comes_to_list(stage, &store, &["new"]);
}

pub fn a_dead_instance_disappears(stage: &Stage) {
    let store = stage.center().store();
    let mut serve = child::command("serve", stage, &stage.center().url());
    let mut process = serve.stdin(Stdio::piped()).spawn().unwrap();
    let listed = wait_until(PATIENCE, || wait(store.records(&stage.fleet)).unwrap().len() == 1);
    process.kill().unwrap();
    process.wait().unwrap();
    assert!(listed.is_some(), "the instance was never listed");
    comes_to_list(stage, &store, &[]);
}
