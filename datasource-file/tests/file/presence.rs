//! Heartbeat files.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use rulecast_core::{key::Key, store::Store, sync::keep_announced};
use tokio::{sync::watch, task::JoinHandle, time};

use crate::support::{PATIENCE, Site};

fn fleet() -> Key {
    Key::new("shop.instances").unwrap()
}

fn announce(site: &Site, record: &str) -> (watch::Sender<String>, JoinHandle<()>) {
    let (sender, record) = watch::channel(record.to_owned());
    let store = Store::from(site.store());
    (sender, tokio::spawn(async move { keep_announced(&store, &fleet(), "../web", record).await }))
}

async fn expect_listed(site: &Site, expected: &[&str]) {
    let listed = async {
        loop {
            let mut records = Store::from(site.store()).records(&fleet()).await.unwrap();
            records.sort();
            if records == expected {
                return;
            }
            time::sleep(Duration::from_millis(10)).await;
        }
    };
    time::timeout(PATIENCE, listed).await.unwrap_or_else(|_| panic!("never listed {expected:?}"));
}

#[tokio::test]
async fn each_process_keeps_its_own_record_until_it_leaves() {
    let site = Site::with("flow.json", "[]");
    let (first, first_task) = announce(&site, "a");
    let (second, second_task) = announce(&site, "b");
    expect_listed(&site, &["a", "b"]).await;
    second.send_replace("c".into());
    expect_listed(&site, &["a", "c"]).await;
    drop(first);
    first_task.await.unwrap();
    assert_eq!(Store::from(site.store()).records(&fleet()).await.unwrap(), ["c"]);
    drop(second);
    second_task.await.unwrap();
    assert_eq!(fs::read_dir(site.rules()).unwrap().count(), 1);
}

#[tokio::test]
async fn a_record_waits_for_its_directory_and_returns_when_removed() {
    let site = Site::new();
    let _announced = announce(&site, "a");
    time::sleep(Duration::from_millis(200)).await;
    assert!(!site.rules().exists());
    site.write("flow.json", "[]");
    expect_listed(&site, &["a"]).await;
    fs::remove_dir_all(site.path(".shop.instances")).unwrap();
    expect_listed(&site, &["a"]).await;
}

#[tokio::test]
async fn the_record_of_a_killed_process_expires() {
    let site = Site::new();
    for (name, age) in [("live", 0), ("dead", 11), ("old", 3600)] {
        let name = format!(".shop.instances/{name}.json");
        site.write(&name, age.to_string());
        let file = File::options().write(true).open(site.path(&name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    }
    assert_eq!(Store::from(site.store()).records(&fleet()).await.unwrap(), ["0"]);
    assert!(!site.path(".shop.instances/old.json").exists());
}
