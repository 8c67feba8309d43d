//! The tasks that follow one source, on the current runtime.

use std::{io, sync::Arc, time::Duration};

use rulecast_base::Printable;
use tokio::{
    sync::watch,
    task::{JoinHandle, JoinSet},
    time::{Instant, timeout, timeout_at},
};

use super::{
    Feed, KeyStatus, Status, SyncOptions, event::Events, follower::Follower, keeper::Keeper,
    link::Link, shared::Shared, snapshot_file::SnapshotFile, tracker::Tracker,
};
use crate::{absence, store::Store};

/// What followers keep of the first-load timeout to put their snapshots in force.
const SETTLING_TIME: Duration = Duration::from_millis(200);
/// How long the warning that no key exists waits to say where they may be.
const SEARCH_TIME: Duration = Duration::from_secs(1);
/// How long stopping waits for the companion to say goodbye.
pub(super) const GOODBYE_TIME: Duration = Duration::from_millis(500);

/// The link and the followers of one source. Dropping it ends them.
pub struct Following<T> {
    store: Store,
    status: watch::Receiver<Status<T>>,
    deadline: Instant,
    tasks: JoinSet<()>,
    companion: Option<JoinHandle<()>>,
}

impl<T: Send + Sync + 'static> Following<T> {
    /// Spawns the tasks.
    pub fn start(store: Store, feeds: Vec<Feed<T>>, options: SyncOptions<T>) -> io::Result<Self> {
        let SyncOptions { identity, fleet, state_dir, clock, single_threaded, .. } = options;
        let deadline = Instant::now() + options.first_load_timeout.min(Duration::from_secs(86_400));
        let give_up = deadline.checked_sub(SETTLING_TIME).unwrap_or(deadline);
        let source = store.to_string();
        let unread =
            |feed: &Feed<T>| KeyStatus::new(feed.document.clone(), feed.location.key.clone());
        let keys = feeds.iter().map(unread).collect();
        let (sender, status) = watch::channel(Status {
            source: source.clone(),
            connected: false,
            connection_error: None,
            keys,
        });
        let shared = Arc::new(Shared {
            store: store.clone(),
            fleet,
            clock,
            single_threaded,
            events: Events::start(options.on_event)?,
            status: sender,
            listing: Default::default(),
        });

        let mut tasks = JoinSet::new();
        let mut link = Link::new(shared.clone(), identity.is_some());
        for feed in feeds {
            let (unread, key) = (unread(&feed), &feed.location.key);
            let instance = identity.as_ref().map(|identity| identity.id.clone());
            let snapshot = (state_dir.as_deref()).map(|directory| {
                SnapshotFile::new(directory, source.clone(), key.clone(), instance)
            });
            let partial = store.shows_partial_writes();
            let tracker =
                Tracker::new(key.clone(), feed.converter, identity.clone(), feed.fallback, partial);
            let keeper = Keeper::new(shared.clone(), tracker, unread, feed.apply, snapshot);
            let mailbox = link.mailbox_for(feed.location.clone());
            tasks.spawn(Follower::new(shared.clone(), keeper, feed.location).run(mailbox, give_up));
        }
        tasks.spawn(link.run());
        let companion = options.companion.map(|companion| tokio::spawn(companion(status.clone())));
        Ok(Self { store, status, deadline, tasks, companion })
    }

    /// The state of the connection and of each key, as it changes.
    pub fn status(&self) -> watch::Receiver<Status<T>> {
        self.status.clone()
    }

    /// Waits for the first load or its timeout, and logs how it went.
    pub async fn first_load(&self) {
        let mut status = self.status();
        let settled = status.wait_for(|status| status.keys.iter().all(|key| key.settled));
        let _ = timeout_at(self.deadline, settled).await;
        let status = status.borrow().clone();
        status.log_start();
        if !status.connected || !status.keys.iter().all(|key| key.missing) {
            return;
        }
        let keys: Vec<_> = status.keys.into_iter().map(|key| key.key).collect();
        let deadline = self.deadline.min(Instant::now() + SEARCH_TIME);
        let findings = timeout_at(deadline, absence::explain(&self.store, &keys)).await;
        let hints = findings.iter().flatten().map(ToString::to_string);
        let hint = hints.reduce(|all, one| format!("{all}; {one}"));
        tracing::warn!(
            source = %status.source,
            keys = keys.iter().map(|key| key.as_str()).collect::<Vec<_>>().join(", "),
            "none of these keys exists: {}",
            Printable(hint.as_deref().unwrap_or("are the app and the environment right?")),
        );
    }

    /// Ends the tasks, and gives the companion a moment to say goodbye.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        if let Some(companion) = self.companion {
            let _ = timeout(GOODBYE_TIME, companion).await;
        }
    }
}
