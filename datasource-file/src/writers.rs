//! Tells a finished file from one that is still being written.
//!
//! Half a JSON document is malformed, but half a YAML list is a shorter list, and applying it would
//! drop rules. So a file counts as finished when its writer has closed it.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Weak,
    time::{Duration, Instant, SystemTime},
};

use notify::{
    EventKind, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, CreateKind, ModifyKind, RenameMode},
};
use parking_lot::Mutex;
use rulecast_base::text::{decode, is_json};
use rulecast_core::store::{Key, StoreError, Stored, Version, is_history_text};

/// Only inotify reports that a writer closed a file. Elsewhere a quiet spell stands in for that.
pub(crate) const REPORTS_CLOSE: bool = cfg!(any(target_os = "linux", target_os = "android"));
/// How long after a write its close is waited for.
const CLOSE_WAIT: Duration = Duration::from_millis(if REPORTS_CLOSE { 10_000 } else { 300 });
/// Some editors move a file away, or empty it, before they write the new one.
const RETURN_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
enum Activity {
    Writing(Instant),
    /// It was closed in this state. In any other, someone has written to it unseen.
    Finished(Option<Stamp>),
    Removed(Instant),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp {
    size: u64,
    modified: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let about = fs::metadata(path).ok()?;
        Some(Self { size: about.len(), modified: about.modified().ok()? })
    }

    fn age(self) -> Option<Duration> {
        self.modified.elapsed().ok()
    }
}

/// What is known of the writers of the watched files, by real path.
#[derive(Debug, Default)]
pub(crate) struct Writers {
    activity: Mutex<HashMap<PathBuf, Activity>>,
    /// The last content of each key that was found complete.
    complete: Mutex<HashMap<Key, Version>>,
    pub watcher: Mutex<Weak<Mutex<RecommendedWatcher>>>,
}

impl Writers {
    pub fn note(&self, kind: EventKind, path: &Path) {
        let activity = match kind {
            EventKind::Create(CreateKind::File) if is_link(path) => {
                Activity::Finished(Stamp::of(path))
            }
            EventKind::Create(CreateKind::File)
            | EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Any) => {
                Activity::Writing(Instant::now())
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write))
            | EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
                Activity::Finished(Stamp::of(path))
            }
            EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From)) => {
                Activity::Removed(Instant::now())
            }
            _ => return,
        };
        self.activity.lock().insert(path.to_owned(), activity);
    }

    /// Forgets what may be out of date because events were lost.
    pub fn forget(&self) {
        self.activity.lock().clear();
    }

    /// Forgets the files that are no longer watched.
    pub fn retain(&self, watched: impl Fn(&Path) -> bool) {
        self.activity.lock().retain(|path, _| watched(path));
    }

    /// Whether `stored`, just read from `path`, is what its writer left. It is not if the file has
    /// changed since. Fails while a writer is at work.
    pub fn is_complete(&self, key: &Key, path: &Path, stored: &Stored) -> Result<bool, StoreError> {
        if self.complete.lock().get(key).is_some_and(|known| known.matches(&stored.version)) {
            return Ok(true);
        }
        self.catch_up(path.parent());
        let activity = self.activity.lock().get(path).copied();
        let stamp = Stamp::of(path);
        let age = stamp.and_then(Stamp::age);
        let busy = || Err(StoreError::Busy(key.clone()));
        let is_yaml = || !decode(&stored.bytes).is_ok_and(|text| is_json(&text));
        match activity {
            Some(Activity::Writing(since)) if since.elapsed() < CLOSE_WAIT => return busy(),
            // A file is seen to be empty before the event of its truncation is sent.
            Some(_) if stored.bytes.is_empty() && age.is_some_and(|age| age < RETURN_WAIT) => {
                return busy();
            }
            Some(Activity::Finished(closed)) if closed == stamp => {}
            // Only Rulecast writes these, and by a rename.
            _ if is_history_text(key.as_str()) => {}
            _ if is_yaml() && is_open_for_writing(path) => {
                if age.is_some_and(|age| age > CLOSE_WAIT) {
                    let held = format!("a program holds {} open for writing", path.display());
                    return Err(StoreError::Refused(held));
                }
                return busy();
            }
            _ => {}
        }
        // A write that began and ended around the read has left the file different.
        let unchanged =
            Stamp::of(path) == stamp && fs::read(path).is_ok_and(|now| *now == *stored.bytes);
        if unchanged {
            self.complete.lock().insert(key.clone(), stored.version.clone());
        }
        Ok(unchanged)
    }

    /// Fails if one of `paths` vanished so lately that it may be about to return.
    pub fn check_gone(&self, key: &Key, paths: &[PathBuf]) -> Result<(), StoreError> {
        if self.complete.lock().remove(key).is_some() {
            let directory = paths.first().and_then(|path| path.parent()?.canonicalize().ok());
            self.catch_up(directory.as_deref());
        }
        let just_left = |(path, activity): (&PathBuf, &Activity)| {
            matches!(activity, Activity::Removed(at) if at.elapsed() < RETURN_WAIT)
                && paths.iter().any(|candidate| candidate.file_name() == path.file_name())
        };
        if self.activity.lock().iter().any(just_left) {
            return Err(StoreError::Busy(key.clone()));
        }
        Ok(())
    }

    /// Waits until every event so far has been noted: notify drains its queue before it adds a watch.
    fn catch_up(&self, directory: Option<&Path>) {
        let watcher = self.watcher.lock().upgrade().filter(|_| REPORTS_CLOSE);
        if let Some((watcher, directory)) = watcher.zip(directory) {
            let _ = watcher.lock().watch(directory, RecursiveMode::NonRecursive);
        }
    }
}

/// A new link is complete at once, and no close follows.
fn is_link(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|about| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&about) > 1 {
            return true;
        }
        about.is_symlink()
    })
}

/// For a write that began before the watch: asks `/proc` about the processes that it shows us.
fn is_open_for_writing(path: &Path) -> bool {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let descriptors =
        processes.flat_map(|process| fs::read_dir(process.path().join("fd"))).flatten();
    descriptors.flatten().any(|descriptor| {
        fs::read_link(descriptor.path()).is_ok_and(|target| target == path)
            && descriptor.metadata().is_ok_and(|link| !link.permissions().readonly())
    })
}
