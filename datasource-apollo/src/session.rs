//! A connection to one config service: the namespace's latest release, and the watch on it.
//!
//! Apollo serves only whole namespaces, so reads that are asked for together share one request, and
//! each new release is compared with the last to tell which watched keys have changed.
//!
//! A long poll announces releases, but only those with a higher id than the one that it was given,
//! and ids go back when the database is restored. So each poll that ends without news is followed by
//! one from the start, and the release is also read at intervals, which shows a dead socket too.

use std::{
    convert::Infallible,
    sync::{Arc, Once},
    time::Duration,
};

use parking_lot::Mutex;
use rulecast_core::store::{
    Change, Changes, Key, Notifier, StoreError,
    connection::{Connector, Dial, Lifeline},
    outlast_throttling,
};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    release::Release,
    service::{Config, Notification, Served, Service},
    settings::{DEFAULT_CLUSTER, Settings},
};

const READ_EVERY: Duration = Duration::from_secs(10);
/// The least time from one poll that brings no news to the next.
const POLL_SPACING: Duration = Duration::from_secs(1);
/// For how long a release that has just woken a watch answers the reads that it causes. A later
/// release wakes the watch again.
const WAKING_TIME: Duration = Duration::from_millis(250);

pub struct Session {
    service: Service,
    /// Held during a read of the release.
    reading: tokio::sync::Mutex<Reading>,
    seen: Mutex<Seen>,
    following: Once,
}

struct Reading {
    /// Those who asked before this time need no further request.
    serves_until: Instant,
    /// The cluster or the branch that has been found not to stand in for a mistyped one.
    checked: Option<String>,
    messages: Option<Value>,
}

struct Seen {
    release: Arc<Release>,
    watches: Vec<(Vec<Key>, Notifier)>,
}

/// The latest release, by way of whichever config service answers.
pub async fn latest<D: Dial<Client = Arc<Session>>>(
    connector: &Connector<D>,
) -> Result<Arc<Release>, StoreError> {
    let asked = Instant::now();
    connector.query(|connection| async move { connection.client.read(asked).await }).await
}

impl Session {
    pub async fn open(service: Service) -> Result<Arc<Self>, StoreError> {
        let release = Arc::new(Release::of(Default::default(), service.settings.format));
        let mut reading = Reading { serves_until: Instant::now(), checked: None, messages: None };
        let first = fetch(&service, &mut reading, &release).await?.map_or(release, Arc::new);
        if first.release_key.is_none() {
            service.require_apollo().await?;
        }
        let seen = Mutex::new(Seen { release: first, watches: Vec::new() });
        Ok(Arc::new(Self { service, reading: reading.into(), seen, following: Once::new() }))
    }

    async fn read(&self, asked: Instant) -> Result<Arc<Release>, StoreError> {
        let mut reading = self.reading.lock().await;
        if asked >= reading.serves_until {
            self.refresh(&mut reading).await?;
        }
        Ok(self.seen.lock().release.clone())
    }

    /// Reads the release, and tells whether it has woken a watch.
    async fn refresh(&self, reading: &mut Reading) -> Result<bool, StoreError> {
        let old = self.seen.lock().release.clone();
        let Some(new) = fetch(&self.service, reading, &old).await? else { return Ok(false) };
        let (mut seen, mut has_woken) = (self.seen.lock(), false);
        seen.watches.retain(|(keys, notifier)| {
            let changed = keys.iter().filter(|key| old.get(key) != new.get(key));
            changed
                .inspect(|_| has_woken = true)
                .all(|key| notifier.send(Ok(Change::Key(key.clone()))))
        });
        seen.release = Arc::new(new);
        Ok(has_woken)
    }

    pub fn watch(self: &Arc<Self>, keys: &[Key], lifeline: &Lifeline) -> Changes {
        let (notifier, changes) = Notifier::channel();
        self.seen.lock().watches.push((keys.into(), notifier));
        self.following.call_once(|| {
            let (session, on_failure) = (self.clone(), lifeline.clone());
            lifeline.spawn(async move {
                let Err(reason) = tokio::select! {
                    failure = session.keep_polling() => failure,
                    failure = session.keep_reading() => failure,
                };
                on_failure.cut(reason);
            });
        });
        lifeline.guard(changes)
    }

    async fn keep_polling(&self) -> Result<Infallible, StoreError> {
        let mut last = Notification::NONE.id;
        loop {
            let began = Instant::now();
            let news = outlast_throttling(|| self.service.poll(last)).await?;
            let Notification { id, messages } = news.unwrap_or(Notification::NONE);
            last = id;
            if id == Notification::NONE.id {
                sleep_until(began + POLL_SPACING).await;
                continue;
            }
            tracing::debug!(notification = id, "Apollo has a release");
            let hear = || async {
                let mut reading = self.reading.lock().await;
                reading.messages.clone_from(&messages);
                if self.refresh(&mut reading).await? {
                    reading.serves_until = Instant::now() + WAKING_TIME;
                }
                Ok(())
            };
            outlast_throttling(hear).await?;
        }
    }

    async fn keep_reading(&self) -> Result<Infallible, StoreError> {
        loop {
            sleep(READ_EVERY).await;
            outlast_throttling(|| self.read(Instant::now())).await?;
        }
    }
}

/// The release that follows `known`, if there is one.
async fn fetch(
    service: &Service,
    reading: &mut Reading,
    known: &Release,
) -> Result<Option<Release>, StoreError> {
    let (Settings { cluster, format, .. }, began) = (&*service.settings, Instant::now());
    let served = service.config(cluster, known.release_key.as_deref(), reading.messages.as_ref());
    let release = match served.await? {
        Served::Unchanged => None,
        Served::Nothing => Some(Release::of(Default::default(), *format)),
        Served::Config(config) => {
            if reading.checked.as_ref() != Some(&config.cluster) {
                require_own_cluster(service, &config).await?;
                reading.checked = Some(config.cluster.clone());
            }
            let mut release = Release::of(config.configurations, *format);
            release.release_key = Some(config.release_key);
            release.branch = Some(config.cluster).filter(|of| !of.eq_ignore_ascii_case(cluster));
            Some(release)
        }
    };
    if let Some(new) = release.as_ref().filter(|new| new.branch != known.branch) {
        match &new.branch {
            Some(branch) => tracing::warn!(?branch, "following a gray release of Apollo"),
            None => tracing::info!("Apollo's gray release has ended"),
        }
    }
    reading.serves_until = began;
    Ok(release)
}

/// Apollo serves the cluster `default` in the place of one that has no release, or does not exist.
/// The answer does not always tell: a gray release names its branch, and a public namespace names
/// the cluster that was asked for. So it is compared with what `default` gets.
async fn require_own_cluster(service: &Service, config: &Config) -> Result<(), StoreError> {
    let Settings { app, cluster, namespace, .. } = &*service.settings;
    if cluster.eq_ignore_ascii_case(DEFAULT_CLUSTER) {
        return Ok(());
    }
    let is_the_defaults = config.cluster == DEFAULT_CLUSTER
        || matches!(
            service.config(DEFAULT_CLUSTER, Some(&config.release_key), None).await?,
            Served::Unchanged
        );
    if !is_the_defaults {
        return Ok(());
    }
    Err(StoreError::Refused(format!(
        "{app} has no cluster {cluster}, or no release of {namespace} there, and Apollo offers the \
         cluster default in its place; mend the name, release the namespace in that cluster, or \
         add cluster=default to the source"
    )))
}
