//! Rules in Nacos 2.x or 3.x: `nacos://[user:password@]host:8848[,...][/namespace][?group=G]`.
//!
//! Key `K` is the dataId `K` in the group, which is `SENTINEL_GROUP` unless given. The client is
//! this crate's own: Nacos speaks JSON over two gRPC methods, and logs in over HTTP.

mod config;
mod http;
mod listener;
mod lost_race;
mod naming;
mod rpc;
mod session;
mod settings;
mod transport;
mod wire;

use std::{fmt, sync::Arc};

use rulecast_base::Converter;
use rulecast_core::{
    DataSource, DataSourceBuilder, SourceError,
    connection::Connector,
    key::Key,
    store::{
        Changes, PresenceStore, ReadStore, StoreError, Stored, Version, WriteStore, async_trait,
    },
    url::UrlError,
};

use self::{session::Dialer, settings::Settings};

/// Nacos takes requests of 10 MiB, and quoting a JSON document can double it.
const SIZE_LIMIT: usize = (5 << 20) - 8192;

/// One group in one namespace of a Nacos cluster, as a store.
pub struct NacosStore {
    settings: Arc<Settings>,
    connector: Connector<Dialer>,
}

impl NacosStore {
    /// The store at `url`, whose `nacos://` may be left out. It connects on first use.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let settings = Arc::new(Settings::parse(url)?);
        let connector = Connector::new(Dialer(settings.clone()), settings.url.servers.clone());
        Ok(Self { settings, connector })
    }
}

impl fmt::Display for NacosStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.url.fmt(f)
    }
}

impl fmt::Debug for NacosStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NacosStore({self})")
    }
}

#[async_trait]
impl ReadStore for NacosStore {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        let read = self.connector.query(|connection| async move {
            let found = config::read(&connection.client.rpc, key).await?;
            connection.client.listener.saw(key, found.as_ref());
            Ok(found)
        });
        read.await
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        let watch = self.connector.query(|connection| async move {
            let changes = connection.client.listener.watch(&connection.client.rpc, keys).await?;
            Ok(connection.lifeline().guard(changes))
        });
        watch.await
    }

    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        let keys = self.connector.query(|connection| async move {
            // Trouble on the HTTP port is no reason to give up the watches on the gRPC port.
            Ok(connection.client.rpc.http.data_ids().await)
        });
        Ok(keys.await??.iter().filter_map(|data_id| Key::new(data_id).ok()).collect())
    }
}

#[async_trait]
impl WriteStore for NacosStore {
    fn size_limit(&self) -> usize {
        SIZE_LIMIT
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        let content = str::from_utf8(bytes)
            .map_err(|_| StoreError::Refused("Nacos stores only UTF-8 text".into()))?;
        // r-nacos ignores the md5 of a write, and Nacos ignores it when the key has been deleted.
        let found = self.read(key).await?.map(|stored| stored.version);
        if !Version::is_expected(found.as_ref(), expected) {
            return Err(StoreError::Conflict(key.clone()));
        }
        let connection = self.connector.connect().await?;
        let rpc = &connection.client.rpc;
        match connection.request(config::publish(rpc, key, expected, content)).await? {
            Ok(()) if expected.is_some() => Ok(()),
            Ok(()) => connection.request(lost_race::check_creation(rpc, key, content)).await,
            Err(rejection) => {
                Err(lost_race::settle_refusal(rpc, key, expected, content, rejection).await)
            }
        }
    }
}

#[async_trait]
impl PresenceStore for NacosStore {
    async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: tokio::sync::watch::Receiver<String>,
    ) -> Result<(), StoreError> {
        let name = self.connector.record_name(instance);
        naming::hold(&*self.connector.connect().await?, fleet, &name, record).await
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        self.connector
            .query(|connection| async move { naming::records(&connection.client.rpc, fleet).await })
            .await
    }
}

/// Sentinel's `NacosDataSource`: follows one dataId.
#[derive(Debug)]
pub enum NacosDataSource {}

impl NacosDataSource {
    /// Follows `data_id` at `address`, a source URL such as `host:8848?group=DEFAULT_GROUP`.
    /// Blocks until the first load, for 5 s at most.
    #[expect(clippy::new_ret_no_self, reason = "named as in Sentinel; all sources are one type")]
    pub fn new<T: PartialEq + Send + Sync + 'static>(
        address: &str,
        data_id: &str,
        converter: impl Converter<str, T>,
    ) -> Result<DataSource<T>, SourceError> {
        Self::builder(address, data_id, converter)?.start()
    }

    /// As [`new`](Self::new), with a fallback, an event listener or an async start.
    pub fn builder<T: PartialEq + Send + Sync + 'static>(
        address: &str,
        data_id: &str,
        converter: impl Converter<str, T>,
    ) -> Result<DataSourceBuilder<T>, SourceError> {
        Ok(DataSource::builder(Arc::new(NacosStore::new(address)?), Key::new(data_id)?, converter))
    }
}
