//! Rules in ZooKeeper 3.6 or later: `zk://[user:password@]host:2181[,...][/path]`.
//!
//! Key `K` is the node `/path/K`. Credentials are for the `digest` scheme. TLS needs the `tls`
//! feature.

mod acl;
mod nodes;
mod presence;
mod session;
#[cfg(feature = "tls")]
mod tls;

use std::{fmt, iter, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rulecast_core::store::{
    Change, Changes, Key, Locate, OneKey, PresenceStore, ReadStore, Record, StoreError, Stored,
    Version, WriteStore, async_trait,
    connection::{Connection, Connector},
    url::{Scheme, SourceUrl, UrlError},
};
use zookeeper_client::{AddWatchMode, Client, Error, EventType};

use self::session::{Dialer, if_present, store_error};

const SCHEME: Scheme = Scheme { name: "zk", default_port: 2181, options: &[], secret_options: &[] };

/// Under the default `jute.maxbuffer` of 1 MiB, with room for the path and the ACL.
const SIZE_LIMIT: usize = 1_000_000;

/// A ZooKeeper ensemble as a store.
pub struct ZkStore {
    url: SourceUrl,
    /// The path of the URL, with a slash at each end.
    root: String,
    /// The node that was last read, which shows that the credentials were good then.
    last_read: Mutex<Option<String>>,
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
        let connector = Connector::new(Dialer::new(url.clone()), url.servers.clone());
        Ok(Self { url, root, last_read: Mutex::default(), connector })
    }

    fn path(&self, key: &Key) -> String {
        format!("{}{key}", self.root)
    }

    fn user(&self) -> Option<&str> {
        self.url.credentials.as_ref().map(|credentials| &*credentials.username)
    }

    /// Why `path` was denied. ZooKeeper takes any password, so a wrong one shows only in that it
    /// opens neither the source's own node nor the one that was last read.
    async fn denial(&self, client: &Client, path: &str) -> StoreError {
        let top = format!("/{}", self.url.path);
        let last_read = self.last_read.lock().clone();
        for witness in iter::once(&top).chain(&last_read) {
            if client.get_acl(witness).await.err() != Some(Error::NoAuth) {
                return store_error(path, Error::NoAuth);
            }
        }
        StoreError::BadLogin(format!("{top} is closed to this user name and password"))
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
            let found = connection.client.get_data(path).await;
            match found {
                Ok(_) => *self.last_read.lock() = Some(path.clone()),
                Err(Error::NoAuth) => return Err(self.denial(&connection.client, path).await),
                Err(_) => {}
            }
            if_present(path, found)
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
        let client = &connection.client;
        let swap = async {
            let written = match expected {
                Some(expected) => nodes::replace(client, &path, expected, bytes).await,
                None => match acl::inherited(client, &path, self.user()).await {
                    Ok(Some(inherited)) => nodes::create(client, &path, bytes, &inherited).await,
                    Ok(None) => return Err(acl::hidden(&path)),
                    Err(error) => Err(error),
                },
            };
            match written {
                Err(Error::BadVersion | Error::NodeExists | Error::NoNode) => {
                    Err(StoreError::Conflict(key.clone()))
                }
                Err(Error::NoAuth) => Err(self.denial(client, &path).await),
                written => written.map_err(|error| store_error(&path, error)),
            }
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
        record: Record,
    ) -> Result<(), StoreError> {
        let (fleet, name) = (self.path(fleet), self.connector.record_name(instance));
        let connection = self.connector.connect().await?;
        let place = presence::place(&connection.client, &fleet, &name, self.user());
        let path = connection.request(place).await?;
        presence::hold(&connection, &path, record).await
    }

    async fn fleets(&self) -> Result<Vec<Key>, StoreError> {
        let root = &self.root;
        self.connector
            .query(|connection| async move { presence::fleets(&connection.client, root).await })
            .await
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        let path = &self.path(fleet);
        self.connector
            .query(|connection| async move { presence::records(&connection.client, path).await })
            .await
    }
}

/// Sentinel's `ZookeeperDataSource`: follows the node at one path.
pub type ZookeeperDataSource = OneKey<ZkStore>;

impl Locate for ZkStore {
    fn locate<'k>(address: &str, path: &'k str) -> Result<(Self, &'k str), UrlError> {
        Ok((Self::new(address)?, path.trim_start_matches('/')))
    }
}
