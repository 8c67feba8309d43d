//! Rules in Redis or Valkey: `redis://[user:password@]host:6379[,...][/db][?prefix=P]`.
//!
//! Key `K` is the string `PK`, and each write is published whole on the channel of that name.
//! [`connection`] has the rest of the URL, for TLS, Redis Sentinel and Cluster.

pub mod connection;
mod listing;
mod presence;
mod value;
mod watch;

use std::{fmt, sync::Arc};

use rulecast_core::store::{
    Changes, Key, Locate, OneKey, PresenceStore, ReadStore, Record, StoreError, Stored, Version,
    WriteStore, async_trait, connection::Connector, url::UrlError,
};

use self::connection::{session::Dialer, settings::Settings};

/// Redis hangs up on a subscriber that stays 8 MiB behind, and a script holds up all its clients.
const SIZE_LIMIT: usize = 4 << 20;
/// The least that a server's limits can be set to. Past them, it hangs up.
const ALWAYS_FITS: usize = 1 << 20;

/// Redis or Valkey as a store: one node, a master that sentinels name, or a Cluster.
pub struct RedisStore {
    settings: Arc<Settings>,
    connector: Connector<Dialer>,
}

impl RedisStore {
    /// The store at `url`, whose `redis://` may be left out. It connects on first use.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let settings = Arc::new(Settings::parse(url)?);
        let connector = Connector::new(Dialer(settings.clone()), settings.url.servers.clone());
        Ok(Self { settings, connector })
    }

    fn name(&self, key: impl fmt::Display) -> String {
        format!("{}{key}", self.settings.prefix())
    }
}

/// The name of a key that a script can use together with `name`. The braces put it in the same
/// slot of a Cluster, and keep it out of listings. An ACL for all that starts with `name` covers it.
fn beside(name: &str, purpose: &str) -> String {
    format!("{name}.{purpose}{{{name}}}")
}

impl fmt::Display for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.url.fmt(f)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RedisStore({self})")
    }
}

#[async_trait]
impl ReadStore for RedisStore {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        let name = &self.name(key);
        self.connector.query(|connection| async move { value::read(&connection, name).await }).await
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        let keys = &keys.iter().map(|key| (self.name(key).into_bytes(), key.clone())).collect();
        self.connector.query(|connection| watch::open(connection, keys)).await
    }

    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        let prefix = self.settings.prefix();
        self.connector.query(|connection| listing::keys(connection, prefix, "string")).await
    }
}

#[async_trait]
impl WriteStore for RedisStore {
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
        let expected = expected.map(|seen| seen.checksum().ok_or_else(conflict)).transpose()?;
        let clock = &self.name(".clock");
        let tick = |connection: Arc<_>| async move { value::tick(&connection, clock).await };
        let millis = self.connector.query(tick).await?;
        let (connection, name) = (self.connector.connect().await?, self.name(key));
        let swap = value::swap(&connection, &name, expected, bytes, millis);
        match connection.request(swap).await {
            Err(StoreError::Unreachable(problem)) if bytes.len() > ALWAYS_FITS => {
                Err(StoreError::Unreachable(format!(
                    "{problem}; {} bytes may be over its proto-max-bulk-len or \
                     client-query-buffer-limit",
                    bytes.len()
                )))
            }
            swapped => swapped?.then_some(()).ok_or_else(conflict),
        }
    }
}

#[async_trait]
impl PresenceStore for RedisStore {
    async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: Record,
    ) -> Result<(), StoreError> {
        let (connection, field) =
            (self.connector.connect().await?, self.connector.record_name(instance));
        presence::Fleet::new(&self.name(fleet)).hold(&connection, &field, record).await
    }

    async fn fleets(&self) -> Result<Vec<Key>, StoreError> {
        let prefix = self.settings.prefix();
        self.connector.query(|connection| listing::keys(connection, prefix, "hash")).await
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        let fleet = &presence::Fleet::new(&self.name(fleet));
        self.connector.query(|connection| async move { fleet.records(&connection).await }).await
    }
}

/// Sentinel's `RedisDataSource`: follows one key. It takes no channel, as it notices a `SET`.
pub type RedisDataSource = OneKey<RedisStore>;

impl Locate for RedisStore {
    fn locate<'k>(address: &str, key: &'k str) -> Result<(Self, &'k str), UrlError> {
        Ok((Self::new(address)?, key))
    }
}
