//! A store that keeps every value that it has held, and when. No real one can replay a schedule.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use rulecast_base::Digest;
use rulecast_core::{
    fleet::Report,
    key::Key,
    store::{
        Changes, PresenceStore, ReadStore, StoreError, Stored, Version, WriteStore, async_trait,
    },
};
use tokio::{
    sync::{broadcast, watch},
    time::{Instant, sleep},
};

#[derive(Clone)]
pub struct SimulatedStore(Arc<Mutex<State>>);

pub struct State {
    pub random: fastrand::Rng,
    /// As Nacos does: swaps compare content, and reads may lag.
    pub by_checksum: bool,
    pub size_limit: usize,
    pub records: Vec<Report>,
    pub is_down: bool,
    pub changes: broadcast::Sender<Key>,
    values: HashMap<Key, Vec<(Instant, Option<Stored>)>>,
}

impl State {
    /// Every value of `key`, oldest first.
    pub fn past(&self, key: &Key) -> &[(Instant, Option<Stored>)] {
        self.values.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn current(&self, key: &Key) -> Option<Stored> {
        self.after(key, self.past(key).len())
    }

    /// The value after so many writes.
    pub fn after(&self, key: &Key, writes: usize) -> Option<Stored> {
        self.past(key).get(writes.checked_sub(1)?)?.1.clone()
    }

    /// How many writes a reader sees that lags by up to `most`.
    pub fn visible(&mut self, key: &Key, most: Duration) -> usize {
        let lag = most.mul_f64(if self.by_checksum { self.random.f64() } else { 0.0 });
        self.past(key).partition_point(|(at, _)| *at + lag <= Instant::now())
    }

    pub fn set(&mut self, key: &Key, bytes: Option<&[u8]>) {
        let revision = self.past(key).len() as i64;
        let stored = bytes.map(|bytes| Stored {
            bytes: bytes.into(),
            version: match self.by_checksum {
                true => Version::Checksum(Digest::of(bytes).short()),
                false => Version::Revision(revision),
            },
        });
        self.values.entry(key.clone()).or_default().push((Instant::now(), stored));
        let _ = self.changes.send(key.clone());
    }
}

impl SimulatedStore {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: fastrand::Rng::with_seed(seed),
            by_checksum: false,
            size_limit: 1 << 20,
            records: Vec::new(),
            is_down: false,
            changes: broadcast::channel(64).0,
            values: HashMap::new(),
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// A few ms, and now and then long enough for a whole other command.
    pub async fn travel(&self) {
        let millis = {
            let random = &mut self.state().random;
            if random.u8(..25) == 0 { random.u64(..600) } else { random.u64(1..10) }
        };
        sleep(Duration::from_millis(millis)).await;
    }

    async fn request<T>(
        &self,
        serve: impl FnOnce(&mut State) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.travel().await;
        let is_down = self.state().is_down;
        let answer = if is_down {
            Err(StoreError::Unreachable("down".into()))
        } else {
            serve(&mut self.state())
        };
        self.travel().await;
        answer
    }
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
            let writes = state.visible(key, Duration::from_millis(15));
            Ok(state.after(key, writes))
        })
        .await
    }

    async fn watch(&self, _: &[Key]) -> Result<Changes, StoreError> {
        unreachable!("commands do not watch")
    }
}

#[async_trait]
impl WriteStore for SimulatedStore {
    fn size_limit(&self) -> usize {
        self.state().size_limit
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        self.request(|state| {
            if state.current(key).as_ref().map(|stored| &stored.version) != expected {
                return Err(StoreError::Conflict(key.clone()));
            }
            state.set(key, Some(bytes));
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl PresenceStore for SimulatedStore {
    async fn announce(
        &self,
        _: &Key,
        _: &str,
        _: watch::Receiver<String>,
    ) -> Result<(), StoreError> {
        unreachable!("commands do not announce")
    }

    async fn records(&self, _: &Key) -> Result<Vec<String>, StoreError> {
        self.request(|state| Ok(state.records.iter().cloned().map(Report::encode).collect())).await
    }
}
