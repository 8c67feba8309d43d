//! Rules in ZooKeeper 3.6 or later: `zk://[user:password@]host:2181[,...][/path]`.
//!
//! Key `K` is the node `/path/K`. Credentials are for the `digest` scheme. TLS needs the `tls`
//! feature.

mod nodes;
mod presence;
mod session;
#[cfg(feature = "tls")]
mod tls;

use std::{fmt, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{StreamExt, stream};
use rulecast_base::Converter;
use rulecast_core::{
    DataSource, DataSourceBuilder, SourceError,
    connection::{Connection, Connector},
    key::Key,
    store::{
        Change, Changes, PresenceStore, ReadStore, StoreError, Stored, Version, WriteStore,
        async_trait,
    },
    url::{Scheme, SourceUrl, UrlError},
};
use zookeeper_client::{AddWatchMode, Client, Error, EventType};

use self::session::{Dialer, if_present, store_error};

const SCHEME: Scheme = Scheme { name: "zk", default_port: 2181, options: &[] };

/// Under the default `jute.maxbuffer` of 1 MiB, with room for the path and the ACL.
const SIZE_LIMIT: usize = 1_000_000;

/// A ZooKeeper ensemble as a store.
pub struct ZkStore {
    url: SourceUrl,
    /// The path of the URL, with a slash at each end.
    root: String,
    connector: Connector<Dialer>,
}

impl ZkStore {
    /// The store at `url`, whose `zk://` may be left out. It connects on first use.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let url = SourceUrl::parse(url, SCHEME)?;
        if url.tls.is_some() && cfg!(not(feature = "tls")) {
            return Err(UrlError(
                "this build has no TLS for ZooKeeper; enable it with `cargo add rulecast \
                 --features zk-tls`, or install the command with `--features zk-tls`"
                    .into(),
            ));
        }
        let root = if url.path.is_empty() { "/".to_owned() } else { format!("/{}/", url.path) };
        let connector = Connector::new(Dialer(url.clone()), url.servers.clone());
        Ok(Self { url, root, connector })
    }

    fn path(&self, key: &Key) -> String {
        format!("{}{key}", self.root)
    }

    async fn open_watch(
        &self,
        connection: Arc<Connection<Client>>,
        keys: &[Key],
    ) -> Result<Changes, StoreError> {
        let mut watches = Vec::new();
        for key in keys {
            let path = self.path(key);
            let watcher = connection.client.watch(&path, AddWatchMode::Persistent).await;
            let watcher = watcher.map_err(|error| store_error(&path, error))?;
            watches.push(Box::pin(stream::unfold((watcher, key.clone()), |mut watch| async {
                let change = match watch.0.changed().await.event_type {
                    EventType::Session => Err(session::lost()),
                    _ => Ok(Change::Key(watch.1.clone())),
                };
                Some((change, watch))
            })));
        }
        // A watcher panics if the runtime that its session ran on has shut down.
        let changes = AssertUnwindSafe(stream::select_all(watches)).catch_unwind();
        let changes = changes.map(|change| change.unwrap_or_else(|_| Err(session::lost())));
        Ok(connection.lifeline().guard(changes.chain(stream::pending())))
    }
}

impl fmt::Display for ZkStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl fmt::Debug for ZkStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ZkStore({self})")
    }
}

#[async_trait]
impl ReadStore for ZkStore {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        let path = &self.path(key);
        let found = self.connector.query(|connection| async move {
            if_present(path, connection.client.get_data(path).await)
        });
        // Unlike a node's version, its zxid does not start over when it is created again.
        Ok(found.await?.map(|(bytes, stat)| Stored {
            bytes: bytes.into(),
            version: Version::Revision(stat.mzxid),
        }))
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        self.connector.query(|connection| self.open_watch(connection, keys)).await
    }

    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        let root = &self.root;
        self.connector
            .query(|connection| async move { nodes::keys(&connection.client, root).await })
            .await
    }
}

#[async_trait]
impl WriteStore for ZkStore {
    fn size_limit(&self) -> usize {
        SIZE_LIMIT
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        // The server's answer to an oversized request is to drop the connection.
        if bytes.len() > SIZE_LIMIT {
            return Err(StoreError::TooLarge { size: bytes.len(), limit: SIZE_LIMIT });
        }
        let path = self.path(key);
        let connection = self.connector.connect().await?;
        let swap = async {
            let written = match expected {
                Some(expected) => nodes::replace(&connection.client, &path, expected, bytes).await,
                None => nodes::create(&connection.client, &path, bytes).await,
            };
            written.map_err(|error| match error {
                Error::BadVersion | Error::NodeExists | Error::NoNode => {
                    StoreError::Conflict(key.clone())
                }
                error => store_error(&path, error),
            })
        };
        connection.request(swap).await
    }
}

#[async_trait]
impl PresenceStore for ZkStore {
    async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: tokio::sync::watch::Receiver<String>,
    ) -> Result<(), StoreError> {
        let path = format!("{}/{}", self.path(fleet), self.connector.record_name(instance));
        presence::hold(&*self.connector.connect().await?, &path, record).await
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        let path = &self.path(fleet);
        let records = self.connector.query(|connection| async move {
            if_present(path, presence::records(&connection.client, path).await)
        });
        Ok(records.await?.unwrap_or_default())
    }
}

/// Sentinel's `ZookeeperDataSource`: follows one node.
#[derive(Debug)]
pub enum ZookeeperDataSource {}

impl ZookeeperDataSource {
    /// Follows `path` at `address`, which is a source URL or just `host:port`.
    /// Blocks until the first load, for 5 s at most.
    #[expect(clippy::new_ret_no_self, reason = "named as in Sentinel; all sources are one type")]
    pub fn new<T: PartialEq + Send + Sync + 'static>(
        address: &str,
        path: &str,
        converter: impl Converter<str, T>,
    ) -> Result<DataSource<T>, SourceError> {
        Self::builder(address, path, converter)?.start()
    }

    /// As [`new`](Self::new), with a fallback, an event listener or an async start.
    pub fn builder<T: PartialEq + Send + Sync + 'static>(
        address: &str,
        path: &str,
        converter: impl Converter<str, T>,
    ) -> Result<DataSourceBuilder<T>, SourceError> {
        let key = Key::new(path.trim_start_matches('/'))?;
        Ok(DataSource::builder(Arc::new(ZkStore::new(address)?), key, converter))
    }
}
