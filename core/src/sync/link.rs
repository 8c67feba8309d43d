//! Keeps one watch open, and turns what it says into wake-ups for the followers.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, interval, sleep},
};

use super::{SourceEvent, retry::Retry, shared::Shared};
use crate::{
    Location,
    key::Key,
    store::{Change, Changes, StoreError, Stored},
};

/// Watches miss events, so everything is read again this often.
const RECONCILE_EVERY: Duration = Duration::from_secs(30);
/// How often everything is read where watching is forbidden.
const POLL_EVERY: Duration = Duration::from_secs(5);
/// A watch that lasted this long starts the pauses over when it breaks.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);

/// What a follower has to do. Wake-ups that arrive while it is busy merge.
#[derive(Default)]
pub(super) enum Wake {
    #[default]
    Nothing,
    /// The stable key was given this value.
    Value(Stored),
    /// Read the stable key.
    Stable,
    /// Read the rollout, then the stable key.
    Both,
}

pub(super) struct Mailbox {
    location: Location,
    /// The key of the rollout, if the follower takes part in those.
    rollout: Option<Key>,
    /// Whether it is for switches, which credentials that are older than those may not cover.
    is_optional: bool,
    pending: Mutex<Wake>,
    arrived: Notify,
    failures: mpsc::Sender<StoreError>,
}

impl Mailbox {
    fn post(&self, wake: Wake) {
        let mut pending = self.pending.lock();
        *pending = match (&*pending, wake) {
            (Wake::Both, _) => Wake::Both,
            (Wake::Stable, Wake::Value(_)) => Wake::Stable,
            (_, wake) => wake,
        };
        self.arrived.notify_one();
    }

    pub async fn next(&self) -> Wake {
        self.arrived.notified().await;
        std::mem::take(&mut self.pending.lock())
    }

    /// Tells the link that the store is unreachable. It wakes everyone once it has a new watch.
    pub fn report(&self, error: StoreError) {
        let _ = self.failures.try_send(error);
    }
}

pub(super) struct Link<T> {
    shared: Arc<Shared<T>>,
    mailboxes: Vec<Arc<Mailbox>>,
    failures: (mpsc::Sender<StoreError>, mpsc::Receiver<StoreError>),
}

impl<T: Send + Sync + 'static> Link<T> {
    pub fn new(shared: Arc<Shared<T>>) -> Self {
        Self { shared, mailboxes: Vec::new(), failures: mpsc::channel(1) }
    }

    pub fn mailbox_for(&mut self, location: Location, with_rollouts: bool) -> Arc<Mailbox> {
        self.add_mailbox(location, with_rollouts, false)
    }

    pub fn mailbox_for_switches(&mut self, key: Key) -> Arc<Mailbox> {
        self.add_mailbox(key.into(), false, true)
    }

    fn add_mailbox(
        &mut self,
        location: Location,
        with_rollouts: bool,
        is_optional: bool,
    ) -> Arc<Mailbox> {
        let mailbox = Arc::new(Mailbox {
            rollout: with_rollouts.then(|| location.key.rollout()),
            location,
            is_optional,
            pending: Mutex::default(),
            arrived: Notify::new(),
            failures: self.failures.0.clone(),
        });
        self.mailboxes.push(mailbox.clone());
        mailbox
    }

    pub async fn run(mut self) {
        let mut retry = Retry::new();
        loop {
            let error = match self.open().await {
                Ok(changes) => {
                    self.set_connection(None);
                    let opened = Instant::now();
                    let error = self.relay(changes).await;
                    if opened.elapsed() > HEALTHY_AFTER {
                        retry = Retry::new();
                    }
                    error
                }
                Err(error) => error,
            };
            let mut pause = retry.after(&error);
            // Credentials may cover reading and not watching. Each attempt is then a poll.
            if matches!(error, StoreError::Forbidden(_)) {
                self.mailboxes.iter().for_each(|mailbox| mailbox.post(Wake::Both));
                pause = POLL_EVERY;
            }
            self.set_connection(Some(error));
            sleep(pause).await;
        }
    }

    /// Credentials that cover only some of the keys still get the most vital of them.
    async fn open(&self) -> Result<Changes, StoreError> {
        let (mut keys, mut beside, mut optional) = (Vec::new(), Vec::new(), Vec::new());
        for Mailbox { location, rollout, is_optional, .. } in self.mailboxes.iter().map(Arc::as_ref)
        {
            if *is_optional { &mut optional } else { &mut keys }.push(location.key.clone());
            beside.extend(location.alias.clone());
            beside.extend(rollout.clone());
        }
        let mut lesser = vec![keys.len(), keys.len() + beside.len()];
        keys.extend(beside.into_iter().chain(optional));
        loop {
            lesser.retain(|&length| length < keys.len());
            match (self.shared.store.watch(&keys).await, lesser.pop()) {
                (Err(StoreError::Forbidden(_)), Some(length)) => keys.truncate(length),
                (outcome, _) => return outcome,
            }
        }
    }

    /// Passes changes on until the watch breaks.
    async fn relay(&mut self, mut changes: Changes) -> StoreError {
        let _from_the_last_watch = self.failures.1.try_recv();
        // Its first tick is immediate: the read that follows every new watch.
        let mut reconcile = interval(RECONCILE_EVERY);
        reconcile.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let change = tokio::select! {
                biased;
                _ = reconcile.tick() => Change::Any,
                Some(error) = self.failures.1.recv() => return error,
                change = changes.next() => match change {
                    Some(Ok(change)) => change,
                    Some(Err(error)) => return error,
                    None => return StoreError::Unreachable("the watch ended".into()),
                },
            };
            for mailbox in &self.mailboxes {
                mailbox.post(match &change {
                    Change::Any => Wake::Both,
                    Change::Key(key) | Change::Value(key, _)
                        if Some(key) == mailbox.rollout.as_ref() =>
                    {
                        Wake::Both
                    }
                    Change::Value(key, value) if *key == mailbox.location.key => {
                        Wake::Value(value.clone())
                    }
                    Change::Key(key) | Change::Value(key, _)
                        if mailbox.location.keys().any(|own| own == key) =>
                    {
                        Wake::Stable
                    }
                    _ => continue,
                });
            }
        }
    }

    /// Records the state, and announces it if it is news: one outage is one event.
    fn set_connection(&self, error: Option<StoreError>) {
        let cause = |error: &Option<StoreError>| error.as_ref().map(std::mem::discriminant);
        let news = self.shared.status.send_if_modified(|status| {
            let news = error.is_none() || cause(&status.connection_error) != cause(&error);
            status.connected = error.is_none();
            status.connection_error.clone_from(&error);
            news
        });
        if news {
            self.shared
                .events
                .emit(error.map_or(SourceEvent::Connected, SourceEvent::Disconnected));
        }
    }
}
