//! A center in memory, on the runtime's paused clock. No real one can run a week in a moment.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use rulecast::store::{
    Change, Changes, Key, PresenceStore, ReadStore, Record, Store, StoreError, Stored, Version,
    WriteStore, async_trait,
};
use tokio::{
    sync::{broadcast, watch},
    time::sleep,
};

const LATENCY: Duration = Duration::from_millis(5);

pub struct State {
    values: HashMap<Key, Stored>,
    /// By fleet, and then by the number of the announcement.
    records: HashMap<Key, BTreeMap<u64, String>>,
    changes: broadcast::Sender<Key>,
    counter: u64,
    /// The bytes of all keys and values that have been written.
    pub written: usize,
}

/// One process's connection.
#[derive(Clone)]
pub struct Center {
    state: Arc<Mutex<State>>,
    /// Whether the center is down, and whether this connection is cut.
    outages: [watch::Sender<bool>; 2],
    is_frozen: Arc<AtomicBool>,
}

impl Center {
    pub fn new() -> Self {
        let (values, records, changes) = (HashMap::new(), HashMap::new(), broadcast::channel(64).0);
        let state = State { values, records, changes, counter: 0, written: 0 };
        Self {
            state: Arc::new(state.into()),
            outages: Default::default(),
            is_frozen: Arc::default(),
        }
    }

    pub fn connect(&self) -> Self {
        Self {
            state: self.state.clone(),
            outages: [self.outages[0].clone(), Default::default()],
            is_frozen: Arc::default(),
        }
    }

    pub fn store(&self) -> Store {
        Arc::new(self.clone()).into()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn set_down(&self, is_down: bool) {
        self.outages[0].send_replace(is_down);
    }

    /// Keeps this connection's records as they are.
    pub fn freeze(&self) {
        self.is_frozen.store(true, Relaxed);
    }

    /// Ends this connection for good, as a kill does.
    pub fn cut(&self) {
        self.outages[1].send_replace(true);
    }

    async fn broken(&self) -> StoreError {
        let [mut center, mut own] = self.outages.each_ref().map(watch::Sender::subscribe);
        tokio::select! {
            _ = center.wait_for(|is_down| *is_down) => {}
            _ = own.wait_for(|is_cut| *is_cut) => {}
        }
        StoreError::Unreachable("down".into())
    }

    async fn request<T>(&self, serve: impl FnOnce(&mut State) -> T) -> Result<T, StoreError> {
        sleep(LATENCY).await;
        match self.outages.iter().any(|outage| *outage.borrow()) {
            true => Err(self.broken().await),
            false => Ok(serve(&mut self.state())),
        }
    }
}

impl fmt::Display for Center {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulated")
    }
}

#[async_trait]
impl ReadStore for Center {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        self.request(|state| state.values.get(key).cloned()).await
    }

    async fn watch(&self, _: &[Key]) -> Result<Changes, StoreError> {
        let changes = self.request(|state| state.changes.subscribe()).await?;
        let next = async |(center, mut changes): (Self, broadcast::Receiver<_>)| {
            let change = tokio::select! {
                error = center.broken() => Err(error),
                key = changes.recv() => Ok(key.map_or(Change::Any, Change::Key)),
            };
            Some((change, (center, changes)))
        };
        Ok(stream::unfold((self.clone(), changes), next).boxed())
    }
}

#[async_trait]
impl WriteStore for Center {
    fn size_limit(&self) -> usize {
        1 << 20
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        let swap = |state: &mut State| {
            if state.values.get(key).map(|stored| &stored.version) != expected {
                return Err(StoreError::Conflict(key.clone()));
            }
            state.counter += 1;
            state.written += key.as_str().len() + bytes.len();
            let version = Version::Revision(state.counter as i64);
            state.values.insert(key.clone(), Stored { bytes: bytes.into(), version });
            let _ = state.changes.send(key.clone());
            Ok(())
        };
        self.request(swap).await?
    }
}

/// A record, which goes when its announcement ends in any way.
struct Listed<'a>(&'a Center, &'a Key, u64);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.state().records.entry(self.1.clone()).or_default().remove(&self.2);
    }
}

#[async_trait]
impl PresenceStore for Center {
    async fn announce(&self, fleet: &Key, id: &str, mut record: Record) -> Result<(), StoreError> {
        let number = self.request(|state| (state.counter += 1, state.counter).1).await?;
        let _listed = Listed(self, fleet, number);
        loop {
            let text = record.borrow_and_update().clone();
            self.request(|state| {
                if self.is_frozen.load(Relaxed) {
                    return;
                }
                state.written += fleet.as_str().len() + id.len() + text.len();
                state.records.entry(fleet.clone()).or_default().insert(number, text);
            })
            .await?;
            tokio::select! {
                biased;
                error = self.broken() => return Err(error),
                changed = record.changed() => if changed.is_err() { return Ok(()) },
            }
        }
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        self.request(|state| {
            state.records.get(fleet).into_iter().flat_map(BTreeMap::values).cloned().collect()
        })
        .await
    }
}
