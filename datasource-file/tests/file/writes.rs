//! Compare-and-swap.

use std::fs;

use rulecast_core::{
    key::Key,
    store::{Store, StoreError},
};
use rulecast_datasource_file::FileStore;
use tokio::task::JoinSet;

use crate::support::{Site, key};

#[tokio::test]
async fn a_write_needs_the_version_that_is_there() {
    let site = Site::new();
    let store = Store::from(site.store());
    let conflict = Err(StoreError::Conflict(key()));
    let first = store.write(&key(), None, b"[1]").await.unwrap();
    assert_eq!(store.swap(&key(), None, b"[2]").await, conflict);
    site.write("flow.json", "[3]");
    assert_eq!(store.swap(&key(), Some(&first.version), b"[2]").await, conflict);
    assert_eq!(fs::read(site.path("flow.json")).unwrap(), b"[3]");
    fs::remove_file(site.path("flow.json")).unwrap();
    assert_eq!(store.swap(&key(), Some(&first.version), b"[2]").await, conflict);
    assert_eq!(fs::read_dir(site.rules()).unwrap().count(), 0);
}

#[tokio::test]
async fn racing_writers_lose_no_write_and_see_no_part_of_one() {
    let site = Site::with("flow.json", "[0]");
    let mut writers = JoinSet::new();
    for _ in 0..6 {
        let store = Store::from(site.store());
        writers.spawn(async move {
            let mut written = 0;
            while written < 10 {
                let seen = store.read(&key()).await.unwrap().unwrap();
                let total: u32 = str::from_utf8(&seen.bytes[1..seen.bytes.len() - 1])
                    .map(|digits| digits.parse().unwrap())
                    .unwrap();
                let next = format!("[{}]", total + 1);
                match store.swap(&key(), Some(&seen.version), next.as_bytes()).await {
                    Ok(()) => written += 1,
                    Err(error) => assert_eq!(error, StoreError::Conflict(key())),
                }
            }
        });
    }
    writers.join_all().await;
    assert_eq!(fs::read(site.path("flow.json")).unwrap(), b"[60]");
}

#[tokio::test]
async fn a_document_over_the_limit_is_not_written() {
    let site = Site::new();
    let written = Store::from(site.store()).write(&key(), None, &vec![b' '; 17 << 20]).await;
    assert_eq!(written, Err(StoreError::TooLarge { size: 17 << 20, limit: 16 << 20 }));
    assert!(!site.rules().exists());
}

#[cfg(unix)]
#[tokio::test]
async fn a_write_keeps_the_name_the_link_and_the_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let site = Site::with("real", "[1]");
    fs::set_permissions(site.path("real"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real", site.path("flow.yml")).unwrap();
    let store = Store::from(site.store());
    let seen = store.read(&key()).await.unwrap().unwrap();
    store.swap(&key(), Some(&seen.version), b"[2]").await.unwrap();
    assert_eq!(fs::read(site.path("real")).unwrap(), b"[2]");
    assert_eq!(fs::metadata(site.path("real")).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(site.path("flow.yml").is_symlink() && !site.path("flow.json").exists());
}

#[tokio::test]
async fn only_documents_are_listed() {
    let site = Site::new();
    assert_eq!(Store::from(site.store()).keys().await.unwrap(), []);
    for name in ["a.json", "a.yml", "b.yaml", ".c.json", "a.json~", "notes.txt"] {
        site.write(name, "[]");
    }
    assert_eq!(
        Store::from(site.store()).keys().await.unwrap(),
        ["a", "b"].map(|key| Key::new(key).unwrap())
    );
}

#[tokio::test]
async fn a_file_and_a_directory_are_not_taken_for_each_other() {
    let site = Site::with("flow.json/inner", "[]");
    let error = Store::from(site.store()).read(&key()).await.unwrap_err();
    assert!(error.to_string().ends_with("not a regular file"), "{error}");
    let error = FileStore::new(site.path("flow.json/inner")).unwrap_err();
    assert!(error.to_string().contains("name the directory"), "{error}");
}
