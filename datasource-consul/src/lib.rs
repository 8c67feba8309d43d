//! Rules in Consul's key-value store: `consul://host:8500[,...][/prefix][?token=T]`.
//!
//! Key `K` is `prefix/K`, or plain `K` without a prefix.

mod agent;
mod kv;
mod session;
mod settings;
mod watch;

use std::{fmt, sync::Arc};

use rulecast_core::store::{
    Changes, Key, Locate, OneKey, PresenceStore, ReadStore, Record, StoreError, Stored, Version,
    WriteStore, async_trait, connection::Connector, url::UrlError,
};

use self::{
    agent::{Dialer, Open},
    kv::{CONSISTENT, Entry},
    settings::Settings,
};

/// Consul's default limit on a value.
const SIZE_LIMIT: usize = 512 << 10;

/// Consul as a store. It talks to one agent at a time.
pub struct ConsulStore {
    settings: Arc<Settings>,
    connector: Connector<Dialer>,
}

impl ConsulStore {
    /// The store at `url`, whose `consul://` may be left out. It connects on first use.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let settings = Arc::new(Settings::parse(url)?);
        let connector = Connector::new(Dialer(settings.clone()), settings.url.servers.clone());
        Ok(Self { settings, connector })
    }

    fn path(&self, key: &Key) -> String {
        format!("{}{key}", self.settings.prefix)
    }

    /// The dot keeps records out of `keys`, and out of every prefix that a watch waits on.
    fn records_of(&self, fleet: &Key) -> String {
        format!("{}.{fleet}/", self.settings.prefix)
    }
}

impl fmt::Display for ConsulStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.url.fmt(f)
    }
}

impl fmt::Debug for ConsulStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConsulStore({self})")
    }
}

#[async_trait]
impl ReadStore for ConsulStore {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        let path = &self.path(key);
        let get = |open: Arc<Open>| async move { kv::get(&open.client, path, &[CONSISTENT]).await };
        Ok(self.connector.query(get).await?.stored())
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        self.connector.query(|open| watch::open(open, &self.settings.prefix, keys)).await
    }

    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        let prefix = &self.settings.prefix;
        let list = |open: Arc<Open>| async move { kv::list(&open.client, prefix, "keys").await };
        let names: Vec<String> = self.connector.query(list).await?;
        Ok(names.iter().filter_map(|name| Key::new(name.strip_prefix(prefix)?).ok()).collect())
    }
}

#[async_trait]
impl WriteStore for ConsulStore {
    fn size_limit(&self) -> usize {
        SIZE_LIMIT
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        let conflict = || StoreError::Conflict(key.clone());
        let index = match expected {
            None => 0,
            Some(Version::Revision(index)) => *index,
            Some(_) => return Err(conflict()),
        };
        let (open, path) = (self.connector.connect().await?, self.path(key));
        let swapped = open.request(kv::swap(&open.client, &path, index, bytes)).await?;
        swapped.then_some(()).ok_or_else(conflict)
    }
}

#[async_trait]
impl PresenceStore for ConsulStore {
    async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: Record,
    ) -> Result<(), StoreError> {
        let path = self.records_of(fleet) + &self.connector.record_name(instance);
        session::hold(&*self.connector.connect().await?, &path, record).await
    }

    async fn fleets(&self) -> Result<Vec<Key>, StoreError> {
        let prefix = &self.settings.prefix;
        let list = |open: Arc<Open>| async move { kv::list(&open.client, prefix, "keys").await };
        let names: Vec<String> = self.connector.query(list).await?;
        let records = names.iter().filter_map(|name| name.strip_prefix(prefix)?.strip_prefix('.'));
        Ok(records.filter_map(|record| Key::new(record.split('/').next()?).ok()).collect())
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        let prefix = &self.records_of(fleet);
        let list = |open: Arc<Open>| async move { kv::list(&open.client, prefix, "recurse").await };
        let entries: Vec<Entry> = self.connector.query(list).await?;
        // `consul kv import` brings back records that no session holds.
        let live = entries.into_iter().filter(|entry| entry.session.is_some());
        Ok(live.filter_map(|entry| String::from_utf8(entry.value).ok()).collect())
    }
}

/// Sentinel's `ConsulDataSource`: follows one key.
pub type ConsulDataSource = OneKey<ConsulStore>;

impl Locate for ConsulStore {
    fn locate<'k>(address: &str, key: &'k str) -> Result<(Self, &'k str), UrlError> {
        Ok((Self::new(address)?, key.strip_prefix('/').unwrap_or(key)))
    }
}
