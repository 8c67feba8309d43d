//! Turns file-system events, and a poll, into wake-ups.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, ModifyKind},
};
use parking_lot::Mutex;
use rulecast_core::store::{Change, Changes, Key, StoreError};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::{FileStore, writers::REPORTS_CLOSE};

/// For lost events, and for file systems that send none.
const POLL_EVERY: Duration = Duration::from_secs(2);
/// The least time between two looks that other files' events cause, in a busy directory.
const SURVEY_SPACING: Duration = Duration::from_millis(20);

/// What the event thread and the stream share.
#[derive(Default)]
struct Inbox {
    /// The real path of each file that holds a key, or would.
    files: Mutex<HashMap<PathBuf, Key>>,
    changed: Mutex<Vec<Key>>,
    file_changed: Notify,
    /// A directory or a link came or went, so a path may now lead elsewhere.
    tree_changed: Notify,
}

impl Inbox {
    /// Whether `path` is a directory or a link, or was one above a key's file.
    fn may_redirect(&self, path: &Path) -> bool {
        fs::symlink_metadata(path).is_ok_and(|about| !about.is_file())
            || self.files.lock().keys().any(|file| file != path && file.starts_with(path))
    }
}

struct Watch {
    store: FileStore,
    keys: Vec<Key>,
    inbox: Arc<Inbox>,
    watcher: Option<Arc<Mutex<RecommendedWatcher>>>,
    directories: Mutex<HashSet<PathBuf>>,
}

pub(crate) async fn start(store: FileStore, keys: &[Key]) -> Result<Changes, StoreError> {
    let inbox = Arc::new(Inbox::default());
    let watcher = new_watcher(&store, inbox.clone())
        .inspect_err(|error| tracing::warn!(%error, "no file events; polling only"))
        .ok();
    let keys = keys.to_vec();
    let watch = Arc::new(Watch { store, keys, inbox, watcher, directories: Mutex::default() });
    watch.survey().await?;
    let changes = stream::unfold((watch, Instant::now()), |(watch, mut surveyed)| async move {
        let change = watch.next(&mut surveyed).await;
        Some((change, (watch, surveyed)))
    });
    Ok(changes.boxed())
}

fn new_watcher(
    store: &FileStore,
    inbox: Arc<Inbox>,
) -> notify::Result<Arc<Mutex<RecommendedWatcher>>> {
    let writers = store.writers.clone();
    let handler = move |event: notify::Result<Event>| {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            writers.forget();
            return inbox.tree_changed.notify_one();
        };
        let is_write = matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
        for path in &event.paths {
            let Some(key) = inbox.files.lock().get(path).cloned() else { continue };
            writers.note(event.kind, path);
            let mut changed = inbox.changed.lock();
            if !(is_write && REPORTS_CLOSE || changed.contains(&key)) {
                changed.push(key);
                inbox.file_changed.notify_one();
            }
        }
        let is_close = matches!(event.kind, EventKind::Access(AccessKind::Close(_)));
        if !is_write && !is_close && event.paths.iter().any(|path| inbox.may_redirect(path)) {
            inbox.tree_changed.notify_one();
        }
    };
    // Not opens: our own reads would wake us.
    let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
    let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds))?;
    let watcher = Arc::new(Mutex::new(watcher));
    *store.writers.watcher.lock() = Arc::downgrade(&watcher);
    Ok(watcher)
}

impl Watch {
    async fn next(self: &Arc<Self>, surveyed: &mut Instant) -> Result<Change, StoreError> {
        loop {
            let overdue = surveyed.elapsed() >= POLL_EVERY;
            if !overdue && let Some(key) = self.inbox.changed.lock().pop() {
                return Ok(Change::Key(key));
            }
            let tree_changed = async {
                sleep_until(*surveyed + SURVEY_SPACING).await;
                self.inbox.tree_changed.notified().await;
            };
            tokio::select! {
                () = self.inbox.file_changed.notified() => continue,
                () = tree_changed => {}
                () = sleep_until(*surveyed + POLL_EVERY) => {}
            }
            self.survey().await?;
            *surveyed = Instant::now();
            return Ok(Change::Any);
        }
    }

    async fn survey(self: &Arc<Self>) -> Result<(), StoreError> {
        let watch = self.clone();
        let arm = move |_: &FileStore| {
            watch.arm();
            Ok(())
        };
        self.store.blocking(arm).await
    }

    /// Finds where each key's path leads now, and watches the directories that can change that.
    fn arm(&self) {
        let mut files = HashMap::new();
        let mut wanted = HashSet::new();
        for key in &self.keys {
            let candidates = self.store.files.candidates(key);
            let Some(parent) = candidates.first().and_then(|path| path.parent()) else { continue };
            let Ok(directory) = fs::canonicalize(parent) else {
                wanted.extend(parent.ancestors().find_map(|above| fs::canonicalize(above).ok()));
                continue;
            };
            if parent.is_symlink() {
                wanted.extend(parent.parent().and_then(|above| fs::canonicalize(above).ok()));
            }
            for name in candidates.iter().filter_map(|path| path.file_name()) {
                let path = directory.join(name);
                let target = path.is_symlink().then(|| fs::canonicalize(&path).ok()).flatten();
                files.extend([Some(path), target].into_iter().flatten().map(|p| (p, key.clone())));
            }
        }
        wanted.extend(files.keys().filter_map(|path| path.parent().map(Path::to_owned)));
        self.store.writers.retain(|path| files.contains_key(path));
        *self.inbox.files.lock() = files;

        let Some(watcher) = &self.watcher else { return };
        let (mut watcher, mut watched) = (watcher.lock(), self.directories.lock());
        for gone in watched.difference(&wanted) {
            let _ = watcher.unwatch(gone);
        }
        // inotify loses a directory that is recreated, and adding a watch again costs it nothing.
        for directory in wanted.iter().filter(|&path| REPORTS_CLOSE || !watched.contains(path)) {
            if let Err(error) = watcher.watch(directory, RecursiveMode::NonRecursive) {
                tracing::debug!(?directory, %error, "cannot watch; the poll covers it");
            }
        }
        *watched = wanted;
    }
}
