//! The tasks that follow one source, on the current runtime.

use std::{collections::HashMap, io, path::Path, sync::Arc, time::Duration};

use rulecast_base::Printable;
use tokio::{
    sync::watch,
    task::{JoinHandle, JoinSet},
    time::{Instant, timeout, timeout_at},
};

use super::{
    Feed, KeyStatus, Layer, LayerSwitches, Status, SwitchOptions, SyncOptions, event::Events,
    follower::Follower, keeper::Keeper, link::Link, shared::Shared, snapshot_file::SnapshotFile,
    switchboard::Switchboard, tracker::Tracker,
};
use crate::{absence, rollout::FAREWELL, store::Store, switches::Switches, versioned};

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
        let SyncOptions { layers, state_dir, clock, single_threaded, .. } = options;
        let deadline = Instant::now() + options.first_load_timeout.min(Duration::from_secs(86_400));
        let give_up = deadline.checked_sub(SETTLING_TIME).unwrap_or(deadline);
        let layer_of = |feed: &Feed<T>| {
            let name = &feed.document.as_ref()?.layer;
            layers.iter().find(|layer| *layer.layout.app() == **name)
        };
        let unread = |feed: &Feed<T>| {
            let identity = layer_of(feed).and_then(|layer| layer.identity.clone());
            KeyStatus::new(feed.document.clone(), feed.location.key.clone(), identity)
        };
        let keys = feeds.iter().map(unread).collect();
        let switched =
            layers.iter().filter(|_| options.switches.is_some()).map(|layer| &layer.layout);
        let switches =
            switched.map(|of| LayerSwitches::unread(of.app(), of.switches().clone())).collect();
        let (sender, status) = watch::channel(Status { switches, ..unconnected(&store, keys) });
        let shared = Arc::new(Shared {
            store: store.clone(),
            fleet: None,
            clock,
            single_threaded,
            events: Events::start(options.on_event)?,
            status: sender,
            listing: Default::default(),
        });

        let mut tasks = JoinSet::new();
        let mut link = Link::new(shared.clone());
        let mut by_fleet = HashMap::new();
        for feed in feeds {
            let shared =
                layer_of(&feed).map(|layer| layer.layout.fleet()).map_or(&shared, |fleet| {
                    by_fleet.entry(fleet).or_insert_with(|| shared.with_fleet(fleet))
                });
            let unread = unread(&feed);
            let mailbox = link.mailbox_for(feed.location.clone(), unread.identity.is_some());
            tasks.spawn(follower(shared, feed, unread, state_dir.as_deref()).run(mailbox, give_up));
        }
        if let Some(SwitchOptions { local, apply }) = options.switches {
            let (followers, stored) = switch_followers(&shared, &layers, state_dir.as_deref());
            for (follower, layer) in followers.into_iter().zip(&layers) {
                let mailbox = link.mailbox_for_switches(layer.layout.switches().clone());
                tasks.spawn(follower.run(mailbox, give_up));
            }
            tasks.spawn(Switchboard { shared, layers: layers.clone(), stored, apply }.run(local));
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
        let settled = status.wait_for(Status::settled);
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
        let patience = goodbye_time(&self.status.borrow());
        self.tasks.shutdown().await;
        if let Some(companion) = self.companion {
            let _ = timeout(patience, companion).await;
        }
    }
}

fn unconnected<T>(store: &Store, keys: Vec<KeyStatus<T>>) -> Status<T> {
    let (source, switches) = (store.to_string(), Vec::new());
    Status { source, connected: false, connection_error: None, keys, switches }
}

/// A follower for each layer's switches. They put nothing in force, and only report what they read.
fn switch_followers<T>(
    source: &Shared<T>,
    layers: &[Layer],
    state_dir: Option<&Path>,
) -> (Vec<Follower<Switches>>, watch::Receiver<Status<Switches>>) {
    let unread = |layer: &Layer| KeyStatus::new(None, layer.layout.switches().clone(), None);
    let (status, stored) =
        watch::channel(unconnected(&source.store, layers.iter().map(unread).collect()));
    let shared = Arc::new(Shared {
        store: source.store.clone(),
        fleet: None,
        clock: source.clock,
        single_threaded: source.single_threaded,
        events: Events::UNTOLD,
        status,
        listing: Default::default(),
    });
    let follow = |unread: KeyStatus<Switches>| {
        let feed = Feed {
            document: None,
            location: unread.key.clone().into(),
            converter: Arc::new(|text: &str| versioned::decode(text.as_bytes())),
            fallback: None,
            apply: Box::new(|_| Ok(())),
        };
        follower(&shared, feed, unread, state_dir)
    };
    (layers.iter().map(unread).map(follow).collect(), stored)
}

/// A canary takes longer to stop, since its guard has to learn that it has not crashed.
fn goodbye_time<T>(status: &Status<T>) -> Duration {
    let mut trials = status.keys.iter().filter_map(|key| key.choice.trial.as_ref());
    let is_watched = trials.any(|trial| trial.selected && trial.rollout.is_guarded());
    GOODBYE_TIME + if is_watched { FAREWELL } else { Duration::ZERO }
}

fn follower<T: Send + Sync + 'static>(
    shared: &Arc<Shared<T>>,
    feed: Feed<T>,
    unread: KeyStatus<T>,
    state_dir: Option<&Path>,
) -> Follower<T> {
    let (store, key, identity) = (&shared.store, &unread.key, unread.identity.as_deref().cloned());
    let instance = identity.as_ref().map(|identity| identity.id.clone());
    let snapshot = state_dir
        .map(|directory| SnapshotFile::new(directory, store.to_string(), key.clone(), instance));
    let partial = store.shows_partial_writes();
    let tracker = Tracker::new(key.clone(), feed.converter, identity, feed.fallback, partial);
    let keeper = Keeper::new(shared.clone(), tracker, unread, feed.apply, snapshot);
    Follower::new(shared.clone(), keeper, feed.location)
}
