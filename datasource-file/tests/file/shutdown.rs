//! Dropping a source leaves nothing behind.

use std::{
    fs,
    sync::{Arc, Mutex, mpsc::RecvTimeoutError},
};

use rulecast_core::DataSource;
use rulecast_rules::RuleConverter;

use crate::support::{Flow, Followed, PATIENCE, Site, counts, eventually, key, limit};

#[test]
fn the_store_and_the_listener_are_released_and_the_file_stays() {
    let site = Site::with("flow.json", limit(1));
    let store = site.store();
    let builder = DataSource::builder(store.clone(), key(), RuleConverter::new()).state_dir(None);
    let followed = Followed::start(builder);
    followed.expect_applied(&[1]);
    drop(followed.source);
    eventually(|| Arc::strong_count(&store) == 1);
    assert_eq!(followed.events.recv_timeout(PATIENCE).err(), Some(RecvTimeoutError::Disconnected));
    assert_eq!(fs::read_to_string(site.path("flow.json")).unwrap(), limit(1));
}

#[test]
fn a_listener_can_drop_its_own_source() {
    let site = Site::with("flow.json", limit(1));
    let Followed { source, events } = site.follow();
    let property = source.property();
    let slot = Mutex::new(Some(source));
    property.add_listener(move |rules: &Flow| {
        slot.lock().unwrap().take_if(|_| counts(rules) == [2]);
    });
    drop(property);
    site.write("flow.json", limit(2));
    eventually(|| events.try_recv().err() == Some(std::sync::mpsc::TryRecvError::Disconnected));
}

#[cfg(target_os = "linux")]
#[test]
fn no_thread_or_descriptor_is_left() {
    // The counts are the whole process's, so this test runs itself again, alone.
    const ALONE: &str = "RULECAST_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let alone = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "shutdown::no_thread_or_descriptor_is_left"])
            .env(ALONE, "1")
            .output();
        let report = String::from_utf8(alone.unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let held = || ["/proc/self/task", "/proc/self/fd"].map(|of| fs::read_dir(of).unwrap().count());
    let site = Site::with("flow.json", limit(1));
    // With its `signal` feature, Tokio's first runtime opens a socket pair for the whole process.
    drop(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let before = held();
    for _ in 0..50 {
        assert_eq!(site.follow().counts().unwrap(), [1]);
    }
    eventually(|| held() == before);
}
