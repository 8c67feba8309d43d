//! A store that keeps every value that it has held, and when. No real one can replay a schedule.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use rulecast_base::Digest;
use rulecast_core::{
    key::Key,
    store::{
        Change, Changes, PresenceStore, ReadStore, Record, Store, StoreError, Stored, Version,
        WriteStore, async_trait,
    },
};
use tokio::{
    sync::broadcast,
    time::{Instant, sleep},
};

thread_local! {
    static BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The time of day on the paused clock of this thread's simulation.
pub fn clock() -> u64 {
    1_800_000_000_000 + BEGAN.get().map_or(0, |began| began.elapsed().as_millis() as u64)
}

/// What a store tells of a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Versions {
    /// As etcd and ZooKeeper.
    Revisions,
    /// As Nacos: swaps compare content, and reads may lag.
    Dated,
    /// The same without the time, as a store of a user's own may.
    Checksums,
}

/// One client's connection.
#[derive(Clone)]
pub struct SimulatedStore {
    state: Arc<Mutex<State>>,
    /// How far its reads may lag, where they do.
    lag: Duration,
    /// How many writes of each stable key it has seen. One server never takes such a write back.
    seen: Arc<Mutex<HashMap<Key, usize>>>,
}

pub struct State {
    pub random: fastrand::Rng,
    pub versions: Versions,
    /// Without this it compares, and writes a moment later, as r-nacos's clients must.
    pub atomic: bool,
    pub size_limit: usize,
    pub records: BTreeMap<String, String>,
    pub is_down: bool,
    /// A key that may not be written.
    pub forbidden: Option<Key>,
    pub bytes_written: usize,
    /// `None` breaks every connection.
    changes: broadcast::Sender<Option<Key>>,
    revision: i64,
    values: BTreeMap<Key, Vec<Write>>,
}

#[derive(Clone)]
pub struct Write {
    pub at: Instant,
    pub revision: i64,
    pub stored: Option<Stored>,
}

impl State {
    /// Every write of `key`, oldest first.
    pub fn past(&self, key: &Key) -> &[Write] {
        self.values.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn current(&self, key: &Key) -> Option<Stored> {
        self.past(key).last()?.stored.clone()
    }

    /// The bytes that all keys hold now.
    pub fn size(&self) -> usize {
        self.values.keys().filter_map(|key| Some(self.current(key)?.bytes.len())).sum()
    }

    pub fn set(&mut self, key: &Key, bytes: Option<&[u8]>) {
        self.revision += 1;
        self.bytes_written += bytes.map_or(0, <[u8]>::len);
        let stored = bytes.map(|bytes| {
            let checksum = Digest::of(bytes).short();
            let version = match self.versions {
                Versions::Revisions => Version::Revision(self.revision),
                Versions::Dated => Version::Dated { checksum, millis: clock() },
                Versions::Checksums => Version::Checksum(checksum),
            };
            Stored { bytes: bytes.into(), version }
        });
        let write = Write { at: Instant::now(), revision: self.revision, stored };
        self.values.entry(key.clone()).or_default().push(write);
        let _ = self.changes.send(Some(key.clone()));
    }

    /// Starts again with no data and no connections.
    pub fn wipe(&mut self) {
        for key in self.values.keys().cloned().collect::<Vec<_>>() {
            self.set(&key, None);
        }
        self.records.clear();
        let _ = self.changes.send(None);
    }

    fn holds(&self, key: &Key, expected: Option<&Version>) -> Result<(), StoreError> {
        match (self.current(key), expected) {
            (None, None) => Ok(()),
            (Some(stored), Some(expected)) if stored.version.matches(expected) => Ok(()),
            _ => Err(StoreError::Conflict(key.clone())),
        }
    }
}

impl SimulatedStore {
    pub fn new(seed: u64) -> Self {
        BEGAN.set(Some(Instant::now()));
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            versions: Versions::Revisions,
            atomic: true,
            size_limit: 1 << 20,
            records: BTreeMap::new(),
            is_down: false,
            forbidden: None,
            bytes_written: 0,
            changes: broadcast::channel(256).0,
            revision: 0,
            values: BTreeMap::new(),
        };
        Self { state: Arc::new(state.into()), lag: Duration::ZERO, seen: Arc::default() }
    }

    /// Another connection, whose reads lag by up to so much.
    pub fn connect(&self, lag: Duration) -> Store {
        Arc::new(Self { state: self.state.clone(), lag, seen: Arc::default() }).into()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// A few ms, and now and then long enough for a whole other command.
    async fn travel(&self) {
        let millis = {
            let mut state = self.state();
            let is_slow = state.atomic && state.random.u8(..25) == 0;
            state.random.u64(if is_slow { 1..600 } else { 1..10 })
        };
        sleep(Duration::from_millis(millis)).await;
    }

    async fn request<T>(
        &self,
        serve: impl FnOnce(&mut State) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.travel().await;
        let is_down = self.state().is_down;
        let answer = if is_down { Err(down()) } else { serve(&mut self.state()) };
        self.travel().await;
        answer
    }
}

fn down() -> StoreError {
    StoreError::Unreachable("down".into())
}

impl fmt::Display for SimulatedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulated")
    }
}

#[async_trait]
impl ReadStore for SimulatedStore {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        self.request(|state| {
            let lags = state.versions != Versions::Revisions;
            let lag = self.lag.mul_f64(if lags { state.random.f64() } else { 0.0 });
            let mut writes =
                state.past(key).partition_point(|write| write.at + lag <= Instant::now());
            if !key.is_reserved() {
                writes = *self
                    .seen
                    .lock()
                    .entry(key.clone())
                    .and_modify(|seen| *seen = writes.max(*seen))
                    .or_insert(writes);
            }
            Ok(state.past(key)[..writes].last().and_then(|write| write.stored.clone()))
        })
        .await
    }

    /// It loses one wake-up in ten.
    async fn watch(&self, _: &[Key]) -> Result<Changes, StoreError> {
        let changes = self.request(|state| Ok(state.changes.subscribe())).await?;
        let next = async |(store, mut changes): (Self, broadcast::Receiver<_>)| loop {
            let change = changes.recv().await.ok().flatten().map(Change::Key).ok_or_else(down);
            if change.is_err() || store.state().random.u8(..10) > 0 {
                return Some((change, (store, changes)));
            }
        };
        Ok(stream::unfold((self.clone(), changes), next).boxed())
    }

    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        self.request(|state| {
            Ok(state.values.keys().filter(|key| state.current(key).is_some()).cloned().collect())
        })
        .await
    }
}

#[async_trait]
impl WriteStore for SimulatedStore {
    fn size_limit(&self) -> usize {
        self.state().size_limit
    }

    async fn swaps_atomically(&self) -> bool {
        self.state().atomic
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        if !self.swaps_atomically().await {
            self.request(|state| state.holds(key, expected)).await?;
        }
        self.request(|state| {
            if state.forbidden.as_ref() == Some(key) {
                return Err(StoreError::Forbidden(key.to_string()));
            }
            if state.atomic {
                state.holds(key, expected)?;
            }
            state.set(key, Some(bytes));
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl PresenceStore for SimulatedStore {
    async fn announce(&self, _: &Key, id: &str, mut record: Record) -> Result<(), StoreError> {
        let mut changes = self.state().changes.subscribe();
        loop {
            let text = record.borrow_and_update().clone();
            self.request(|state| Ok(state.records.insert(id.into(), text))).await?;
            tokio::select! {
                biased;
                () = async { while let Ok(Some(_)) = changes.recv().await {} } => return Err(down()),
                changed = record.changed() => if changed.is_err() {
                    self.state().records.remove(id);
                    return Ok(());
                },
            }
        }
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        let is_ours = fleet == crate::layout().fleet();
        self.request(|state| Ok(state.records.values().filter(|_| is_ours).cloned().collect()))
            .await
    }
}
