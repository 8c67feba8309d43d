//! Dropping leaves nothing behind. Threads and sockets are counted in a process of their own.

use std::{fs, thread, time::Duration};

use rulecast_core::sync::keep_announced;
use rulecast_tests::{PATIENCE, wait_until};
use tokio::{runtime::Runtime, sync::watch, time::timeout};

use crate::{
    child,
    stage::{Stage, open},
};

const CYCLES: usize = 200;

pub fn instances_leave_nothing(stage: &Stage) {
    in_a_child("instances", stage, &stage.center().url());
}

pub fn stores_leave_nothing(stage: &Stage) {
    in_a_child("stores", stage, &stage.center().url());
}

pub fn abandoned_dials_leave_nothing(stage: &Stage) {
    let proxy = stage.center().proxy();
    proxy.silence();
    in_a_child("abandoned-dials", stage, &proxy.url());
}

fn in_a_child(job: &str, stage: &Stage, url: &str) {
    drop(stage.running(stage.center(), &stage.center().url()));
    assert!(child::command(job, stage, url).status().unwrap().success());
}

pub fn cycle_instances(stage: &Stage, url: &str) {
    // An instance that is started on a runtime must leave no task there either.
    on_one_runtime(async || stage.instance(url).comes_to_block("first"));
}

/// A store on a runtime that outlives it must end its tasks by itself.
pub fn cycle_stores(stage: &Stage, url: &str) {
    on_one_runtime(async || {
        let store = open(url);
        let _changes = store.watch(std::slice::from_ref(&stage.key)).await.unwrap();
        let (record, latest) = watch::channel("record".to_owned());
        tokio::join!(keep_announced(&store, &stage.fleet, "web-1", latest), async {
            assert!(store.read(&stage.key).await.unwrap().is_some());
            drop(record);
        });
    });
}

pub fn cycle_abandoned_dials(stage: &Stage, url: &str) {
    on_one_runtime(async || {
        let store = open(url);
        timeout(Duration::from_millis(5), store.read(&stage.key)).await.unwrap_err();
    });
}

/// Runs many cycles, and fails unless all their threads, descriptors and tasks end.
fn on_one_runtime(cycle: impl AsyncFn()) {
    let runtime: Runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_keep_alive(Duration::from_millis(100))
        .enable_all()
        .build()
        .unwrap();
    let cycle = || runtime.block_on(cycle());
    let tasks = || runtime.metrics().num_alive_tasks();
    let entries = |directory| fs::read_dir(directory).unwrap().count();
    let held = || (entries("/proc/self/task"), entries("/proc/self/fd"), tasks());
    // Tokio opens a pair of descriptors once for each process.
    cycle();
    thread::sleep(Duration::from_secs(1));
    let (threads, descriptors, _) = held();
    (0..CYCLES).for_each(|_| cycle());
    let released = wait_until(PATIENCE, || {
        let now = held();
        now.0 <= threads && now.1 <= descriptors && now.2 == 0
    });
    let before = (threads, descriptors, 0);
    assert!(released.is_some(), "threads, descriptors and tasks: {before:?}, then {:?}", held());
}
