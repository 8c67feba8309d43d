//! The sync loop, written once for every store: first load, watch, retry, last-good, snapshots
//! and rollouts.
//!
//! A [`Syncer`] owns a thread, so reloads go on when the service's own runtime is saturated. On
//! it, one *link* keeps a watch open and wakes one *follower* for each key. A follower reads, and
//! its [`Tracker`], which does no I/O, decides what to run.

mod event;
mod follower;
mod link;
mod presence;
mod retry;
mod snapshot;
mod status;
mod tracker;

use std::{
    env, io,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use futures_channel::oneshot;
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use rulecast_base::{Converter, ListenerPanicked};
use tokio::{runtime, sync::watch, task::JoinSet, time::Instant};

pub use self::{
    event::Event,
    presence::keep_announced,
    snapshot::Snapshot,
    status::{Channel, Choice, KeyStatus, Provenance, Refusal, Running, Status, Trial},
    tracker::{HOLD_LIMIT, LOWER_SEQUENCE_WAIT, Tracker},
};
use self::{event::Events, follower::Follower, snapshot::SnapshotFile};
use crate::{fleet::Identity, key::Key, store::Store};

/// What followers keep of the first-load timeout to put their snapshots in force.
const SETTLING_TIME: Duration = Duration::from_millis(200);
/// How long stopping waits for the companion to say goodbye.
const GOODBYE_TIME: Duration = Duration::from_millis(500);

/// Puts a choice in force. It may block.
pub type Apply<T> = Box<dyn Fn(&Choice<T>) -> Result<(), ListenerPanicked> + Send + Sync>;

/// A task that runs beside the followers. It should end soon after its channel closes.
pub type Companion<T> =
    Box<dyn FnOnce(watch::Receiver<Status<T>>) -> BoxFuture<'static, ()> + Send>;

/// One key to follow.
pub struct Feed<T> {
    /// The key.
    pub key: Key,
    /// Reads its documents.
    pub converter: Arc<dyn Converter<str, T>>,
    /// What to run when neither the store nor a snapshot gives a value.
    pub fallback: Option<T>,
    /// Takes each change.
    pub apply: Apply<T>,
}

/// The settings that all of a [`Syncer`]'s keys share.
pub struct SyncOptions<T> {
    /// Who this instance is. With an identity, it follows rollouts too.
    pub identity: Option<Identity>,
    /// Where snapshots are kept. The default is `RULECAST_STATE_DIR`, else `rulecast` in the user's
    /// state directory (`~/.local/state` on Linux).
    pub state_dir: Option<PathBuf>,
    /// How long starting waits for the first load.
    pub first_load_timeout: Duration,
    /// Is called with each event, on a thread of its own.
    pub on_event: Option<Box<dyn FnMut(Event<T>) + Send>>,
    /// Runs beside the followers.
    pub companion: Option<Companion<T>>,
}

impl<T> Default for SyncOptions<T> {
    fn default() -> Self {
        let named = env::var_os("RULECAST_STATE_DIR").filter(|directory| !directory.is_empty());
        let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("rulecast"));
        Self {
            identity: None,
            state_dir: named.map(PathBuf::from).or_else(usual),
            first_load_timeout: Duration::from_secs(5),
            on_event: None,
            companion: None,
        }
    }
}

/// Keeps some keys of one store in sync. Dropping it ends its thread, tasks and connections.
pub struct Syncer<T> {
    status: watch::Receiver<Status<T>>,
    runtime: runtime::Handle,
    stop: Option<oneshot::Sender<()>>,
    /// Closes when the thread has finished.
    stopped: Mutex<mpsc::Receiver<()>>,
}

impl<T: Send + Sync + 'static> Syncer<T> {
    /// Starts the thread and waits for the first load, or its timeout. It needs no runtime.
    pub async fn start(
        store: Store,
        feeds: Vec<Feed<T>>,
        options: SyncOptions<T>,
    ) -> io::Result<Self> {
        let keys = feeds.iter().map(|feed| KeyStatus::new(feed.key.clone())).collect();
        let source = store.to_string();
        let initial = Status { source, connected: false, connection_error: None, keys };
        let (status_sender, status) = watch::channel(initial);
        let (stop, stop_requested) = oneshot::channel();
        let (finished, stopped) = mpsc::channel();
        let (launched, launch) = oneshot::channel();
        let (loaded, first_load) = oneshot::channel();

        thread::Builder::new().name("rulecast-sync".into()).spawn(move || {
            let _finished = finished;
            let mut options = options;
            let parts = new_runtime()
                .and_then(|runtime| Ok((runtime, Events::start(options.on_event.take())?)));
            let (runtime, events) = match parts {
                Ok(parts) => parts,
                Err(error) => return drop(launched.send(Err(error))),
            };
            let _ = launched.send(Ok(runtime.handle().clone()));
            let shared = Arc::new(Shared { store, events, status: status_sender });
            runtime.block_on(supervise(shared, feeds, options, loaded, stop_requested));
            runtime.shutdown_timeout(GOODBYE_TIME);
        })?;

        let runtime = launch.await.map_err(io::Error::other)??;
        let syncer = Self { status, runtime, stop: Some(stop), stopped: Mutex::new(stopped) };
        first_load.await.map_err(io::Error::other)?;
        Ok(syncer)
    }

    /// The state of the connection and of each key.
    pub fn status(&self) -> Status<T> {
        self.status.borrow().clone()
    }

    /// Runs `task` on this syncer's runtime, which is where its store's connection lives.
    pub async fn run<R: Send + 'static>(
        &self,
        task: impl Future<Output = R> + Send + 'static,
    ) -> R {
        match self.runtime.spawn(task).await {
            Ok(result) => result,
            // The runtime outlives `self`, so the task was not cancelled.
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}

impl<T> Drop for Syncer<T> {
    fn drop(&mut self) {
        drop(self.stop.take());
        // Bounded, since a listener of this very syncer may be the one that drops it.
        let _ = self.stopped.get_mut().recv_timeout(2 * GOODBYE_TIME);
    }
}

/// What the link and the followers share.
struct Shared<T> {
    store: Store,
    events: Events<T>,
    status: watch::Sender<Status<T>>,
}

fn new_runtime() -> io::Result<runtime::Runtime> {
    runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("rulecast-apply")
        .thread_keep_alive(Duration::from_secs(1))
        .build()
}

async fn supervise<T: Send + Sync + 'static>(
    shared: Arc<Shared<T>>,
    feeds: Vec<Feed<T>>,
    options: SyncOptions<T>,
    loaded: oneshot::Sender<()>,
    stop_requested: oneshot::Receiver<()>,
) {
    let timeout = options.first_load_timeout.min(Duration::from_secs(86_400));
    let give_up = Instant::now() + timeout.saturating_sub(SETTLING_TIME);
    let mut status = shared.status.subscribe();
    let companion = options.companion.map(|companion| tokio::spawn(companion(status.clone())));

    let mut tasks = JoinSet::new();
    let mut link = link::Link::new(shared.clone(), options.identity.is_some());
    for (index, feed) in feeds.into_iter().enumerate() {
        let instance = options.identity.as_ref().map_or("", |identity| &identity.id);
        let snapshot = (options.state_dir.as_deref())
            .map(|dir| SnapshotFile::new(dir, &shared.store.to_string(), &feed.key, instance));
        let mailbox = link.mailbox_for(feed.key.clone());
        let follower =
            Follower::new(shared.clone(), index, feed, options.identity.clone(), snapshot);
        tasks.spawn(follower.run(mailbox, give_up).map(drop));
    }
    tasks.spawn(link.run());
    drop(shared);
    tasks.spawn(async move {
        let settled = status.wait_for(|status| status.keys.iter().all(|key| key.settled));
        let _ = tokio::time::timeout_at(give_up + SETTLING_TIME, settled).await;
        status.borrow().log_start();
        let _ = loaded.send(());
    });

    let _ = stop_requested.await;
    tasks.shutdown().await;
    if let Some(companion) = companion {
        let _ = tokio::time::timeout(GOODBYE_TIME, companion).await;
    }
}
