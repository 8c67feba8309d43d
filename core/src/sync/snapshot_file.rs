//! Where one key's snapshot lives. All instances of a source share the file, so a pod that replaces
//! another on a volume finds it, and the directory does not grow with the pods.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use rulecast_base::Digest;

use crate::{
    clock,
    key::Key,
    replace_file,
    snapshot::{self, Snapshot},
    versioned,
};

/// When another instance's file of release 0.1 is removed. Until then that instance may need it.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

/// Where snapshots are kept unless a setting says otherwise: `RULECAST_STATE_DIR`, else `rulecast` in
/// the user's state directory (`~/.local/state` on Linux).
pub fn default_state_dir() -> Option<PathBuf> {
    let named = env::var_os("RULECAST_STATE_DIR").filter(|directory| !directory.is_empty());
    let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("rulecast"));
    named.map(PathBuf::from).or_else(usual)
}

pub(super) struct SnapshotFile {
    directory: PathBuf,
    source: String,
    key: Key,
    /// This instance's id, if it takes part in rollouts.
    instance: Option<String>,
    on_disk: Option<Snapshot>,
    /// Files that this one replaces, to be removed once it is written.
    replaced: Vec<PathBuf>,
}

impl SnapshotFile {
    pub fn new(directory: &Path, source: String, key: Key, instance: Option<String>) -> Self {
        Self {
            directory: directory.into(),
            source,
            key,
            instance,
            on_disk: None,
            replaced: Vec::new(),
        }
    }

    fn path_of(&self, source: &str, owner: &str) -> PathBuf {
        let owner = Digest::of(format!("{source}\n{}\n{owner}", self.key));
        self.directory.join(snapshot::file_name(&self.key, owner))
    }

    /// A follower that reads no rollouts has a file apart, as its snapshots lack them.
    fn shared_path(&self, source: &str) -> PathBuf {
        self.path_of(source, if self.instance.is_some() { "\n" } else { "" })
    }

    /// The newest snapshot of this key in this store, under whichever servers it was taken.
    pub fn load(&mut self) -> Option<Snapshot> {
        let own = self.shared_path(&self.source);
        // Release 0.1 has a file for each instance, which only its name ties to a source.
        let released = self.path_of(&self.source, self.instance.as_deref().unwrap_or_default());
        let mut newest: Option<Snapshot> = None;
        for path in snapshot::files_of(&self.key, &self.directory).unwrap_or_default() {
            let is_named_ours = path == own || path == released;
            let snapshot = match Snapshot::read(&path) {
                Ok(snapshot) => snapshot,
                Err(error) if is_named_ours => {
                    tracing::warn!(?path, %error, "ignoring the snapshot");
                    continue;
                }
                Err(_) => continue,
            };
            let is_ours = is_named_ours
                || snapshot.is_from(&self.source)
                    && snapshot
                        .source
                        .as_ref()
                        .is_some_and(|source| path == self.shared_path(source));
            let age = Duration::from_millis(clock::system().saturating_sub(snapshot.seen_at));
            if path == own {
                self.on_disk = Some(snapshot.clone());
            } else if is_ours || snapshot.source.is_none() && age > ABANDONED_AFTER {
                self.replaced.push(path);
            }
            if is_ours && newest.as_ref().is_none_or(|known| known.seen_at < snapshot.seen_at) {
                newest = Some(snapshot);
            }
        }
        newest
    }

    pub fn save(&mut self, snapshot: Snapshot) -> io::Result<()> {
        if snapshot.stable.is_none() && self.key.is_reserved() {
            // Readiness does not wait for switches, so that there are none is not worth a file.
            return Ok(());
        }
        let snapshot = Snapshot { source: Some(self.source.clone()), ..snapshot };
        let is_saved =
            |saved: &Snapshot| *saved == Snapshot { seen_at: saved.seen_at, ..snapshot.clone() };
        if !self.on_disk.as_ref().is_some_and(is_saved) {
            let path = self.shared_path(&self.source);
            replace_file(&path, versioned::encode(&snapshot).as_bytes())
                .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
            self.on_disk = Some(snapshot);
        }
        self.replaced.drain(..).for_each(|path| _ = fs::remove_file(path));
        Ok(())
    }
}
