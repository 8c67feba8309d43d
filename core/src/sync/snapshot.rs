//! The last good documents of one key, kept on disk for a start while the center is down.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rulecast_base::Digest;
use serde::{Deserialize, Serialize};

use crate::{key::Key, replace_file, rollout::Rollout, versioned};

/// The documents that a [`Tracker`](super::Tracker) decides from, not what it decided.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The last good stable document; `None` if the key has never existed.
    pub(super) stable: Option<SavedDocument>,
    pub(super) rollout: Option<Arc<Rollout>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SavedDocument {
    /// Of the stored bytes, which a byte order mark makes differ from the text.
    pub digest: Digest,
    pub text: Arc<str>,
}

/// Where one snapshot lives. Failing to read or write it is logged, and stops nothing.
pub(super) struct SnapshotFile {
    path: PathBuf,
    on_disk: Option<Snapshot>,
}

impl SnapshotFile {
    pub fn new(directory: &Path, source: &str, key: &Key, instance: &str) -> Self {
        let owner = Digest::of(format!("{source}\n{key}\n{instance}")).short();
        let name = format!("{}-{owner}.json", key.as_str().replace(['/', ':'], "_"));
        Self { path: directory.join(name), on_disk: None }
    }

    pub fn load(&mut self) -> Option<Snapshot> {
        let loaded = fs::read(&self.path)
            .and_then(|bytes| versioned::decode(&bytes).map_err(io::Error::other));
        if let Err(error) = &loaded
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(path = ?self.path, %error, "ignoring the snapshot");
        }
        self.on_disk = loaded.ok();
        self.on_disk.clone()
    }

    pub fn save(&mut self, snapshot: Snapshot) {
        if self.on_disk.as_ref() == Some(&snapshot) {
            return;
        }
        match replace_file(&self.path, versioned::encode(&snapshot).as_bytes()) {
            Ok(()) => self.on_disk = Some(snapshot),
            Err(error) => tracing::warn!(path = ?self.path, %error, "cannot write the snapshot"),
        }
    }
}
