//! The keys that one connection listens to.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use futures_util::Stream;
use parking_lot::Mutex;
use rulecast_core::store::{Change, Key, StoreError, Stored};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, broadcast},
    time::{sleep, timeout},
};
use tokio_stream::{StreamExt, wrappers::BroadcastStream};

use crate::rpc::Rpc;

const RELISTEN_EVERY: Duration = Duration::from_secs(60);
/// Lets the read that a push causes go first, and a burst of pushes share one request.
const RELISTEN_AFTER_PUSH: Duration = Duration::from_millis(50);
const RELISTEN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Listener {
    /// The md5 that each key was last read with; empty for one that is missing or unread.
    seen: Mutex<HashMap<Key, String>>,
    changes: broadcast::Sender<Key>,
    pushed: Notify,
}

impl Default for Listener {
    fn default() -> Self {
        Self { seen: Mutex::default(), changes: broadcast::Sender::new(64), pushed: Notify::new() }
    }
}

impl Listener {
    pub async fn watch(
        &self,
        rpc: &Rpc,
        keys: &[Key],
    ) -> Result<impl Stream<Item = Result<Change, StoreError>> + use<>, StoreError> {
        let changes = BroadcastStream::new(self.changes.subscribe());
        // The caller reads next, so what has changed so far is of no interest.
        listen(rpc, keys.iter().map(|key| (key.clone(), String::new())).collect()).await?;
        for key in keys {
            self.seen.lock().entry(key.clone()).or_default();
        }
        let keys = keys.to_vec();
        Ok(changes.filter_map(move |key| match key {
            Ok(key) => keys.contains(&key).then_some(Ok(Change::Key(key))),
            Err(_overrun) => Some(Ok(Change::Any)),
        }))
    }

    /// Notes the outcome of a read.
    pub fn saw(&self, key: &Key, found: Option<&Stored>) {
        if let Some(seen) = self.seen.lock().get_mut(key) {
            *seen = found.and_then(|stored| stored.version.checksum()).unwrap_or_default().into();
        }
    }

    pub fn pushed(&self, data_id: Option<&str>) {
        self.wake(data_id);
        self.pushed.notify_one();
    }

    /// Listens again on a timer, which finds lost pushes, and after each push, as r-nacos
    /// forgets a key's listeners when it is deleted.
    pub async fn keep_listening(&self, rpc: &Rpc) -> Result<Infallible, StoreError> {
        let silent = |_| StoreError::Unreachable("Nacos stopped answering".into());
        loop {
            if timeout(RELISTEN_EVERY, self.pushed.notified()).await.is_ok() {
                sleep(RELISTEN_AFTER_PUSH).await;
            }
            let seen = self.seen.lock().clone();
            let answer = match timeout(RELISTEN_TIMEOUT, listen(rpc, seen)).await.map_err(silent)? {
                // The subscriptions stand, and a new connection would only add to the load.
                Err(StoreError::Throttled(_)) => continue,
                answer => answer?,
            };
            for config in answer["changedConfigs"].as_array().into_iter().flatten() {
                self.wake(config["dataId"].as_str());
            }
        }
    }

    fn wake(&self, data_id: Option<&str>) {
        if let Some(key) = data_id.and_then(|data_id| Key::new(data_id).ok()) {
            let _unwatched = self.changes.send(key);
        }
    }
}

/// Subscribes to the keys. The answer lists those whose md5 is another by now.
async fn listen(rpc: &Rpc, keys: HashMap<Key, String>) -> Result<Value, StoreError> {
    if keys.is_empty() {
        return Ok(Value::Null);
    }
    let (tenant, group) = (&rpc.settings.namespace, &rpc.settings.group);
    let contexts: Vec<_> = keys
        .iter()
        .map(|(key, md5)| json!({ "tenant": tenant, "group": group, "dataId": key, "md5": md5 }))
        .collect();
    let request = json!({ "listen": true, "configListenContexts": contexts });
    rpc.call("ConfigBatchListenRequest", &request).await?.parse()
}
