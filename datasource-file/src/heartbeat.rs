//! Presence: each instance keeps touching a file in a hidden directory beside the rules.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rulecast_base::Digest;
use rulecast_core::store::{Key, RECORD_LIMIT, Record, StoreError};

use crate::{FileStore, if_present, store_error};

const BEAT_EVERY: Duration = Duration::from_secs(3);
const DEAD_AFTER: Duration = Duration::from_secs(10);
const SWEPT_AFTER: Duration = Duration::from_secs(600);

fn directory(root: &Path, fleet: &Key) -> PathBuf {
    root.join(format!(".{fleet}"))
}

/// One instance's file, removed on drop.
struct Heartbeat(PathBuf);

impl Drop for Heartbeat {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
        // This fails, as it should, while other instances have files in it.
        let _ = self.0.parent().map(fs::remove_dir);
    }
}

pub(crate) async fn keep_beating(
    store: &FileStore,
    fleet: &Key,
    instance: &str,
    mut record: Record,
) -> Result<(), StoreError> {
    let unique = format!("{instance} {} {:?}", std::process::id(), SystemTime::now());
    let name = format!("{}.json", Digest::of(unique).short());
    let heartbeat = Heartbeat(directory(&store.files.root, fleet).join(name));
    loop {
        let (path, text) = (heartbeat.0.clone(), record.borrow_and_update().clone());
        let write = move |_: &FileStore| {
            if_present(&path, beat(&path, &text))?
                .ok_or_else(|| StoreError::Unreachable("the directory does not exist".into()))
        };
        store.blocking(write).await?;
        if let Ok(Err(_closed)) = tokio::time::timeout(BEAT_EVERY, record.changed()).await {
            return Ok(());
        }
    }
}

/// Never creates the source's own directory: a mistyped one must stay missing.
fn beat(path: &Path, record: &str) -> io::Result<()> {
    match path.parent().map(fs::create_dir) {
        Some(Err(error)) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let draft = path.with_extension("new");
    fs::write(&draft, record)?;
    fs::rename(draft, path)
}

pub(crate) fn fleets(root: &Path) -> Result<Vec<Key>, StoreError> {
    let entries = if_present(root, fs::read_dir(root))?.into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter_map(|name| Key::new(name.strip_prefix('.')?).ok()).collect())
}

pub(crate) fn live_records(root: &Path, fleet: &Key) -> Result<Vec<String>, StoreError> {
    let directory = directory(root, fleet);
    let mut records = Vec::new();
    for entry in if_present(&directory, fs::read_dir(&directory))?.into_iter().flatten() {
        let path = entry.map_err(|error| store_error(&directory, &error))?.path();
        let Some(about) = if_present(&path, fs::metadata(&path))? else { continue };
        let age = about.modified().ok().and_then(|at| at.elapsed().ok()).unwrap_or_default();
        if age > SWEPT_AFTER {
            let _ = fs::remove_file(&path);
        } else if age < DEAD_AFTER && about.is_file() && path.extension() == Some("json".as_ref()) {
            let mut record = Vec::new();
            let read = File::open(&path)
                .and_then(|file| file.take(RECORD_LIMIT as u64).read_to_end(&mut record));
            records.extend(if_present(&path, read)?.and_then(|_| String::from_utf8(record).ok()));
        }
    }
    Ok(records)
}
