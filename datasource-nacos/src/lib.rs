//! Rules in Nacos 2.x or 3.x: `nacos://[user:password@]host:8848[,...][/namespace][?group=G]`.
//!
//! Key `K` is the dataId `K` in the group, which is `SENTINEL_GROUP` unless given. The client is
//! this crate's own: Nacos speaks JSON over two gRPC methods, and logs in over HTTP.

mod access_key;
mod catalog;
mod config;
mod findings;
mod http;
mod listener;
mod lost_race;
mod naming;
mod rpc;
mod session;
mod settings;
mod wire;
mod write;

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use futures_util::future::join_all;
use rulecast_core::store::{
    Actor, Changes, Finding, Key, Locate, OneKey, PresenceStore, ReadStore, Record, Store,
    StoreError, Stored, Version, WriteStore, async_trait, connection::Connector, url::UrlError,
};
use tokio::time::timeout;

use self::{http::Account, session::Dialer, settings::Settings};

/// Nacos takes requests of 10 MiB, and quoting a JSON document can double it.
const SIZE_LIMIT: usize = (5 << 20) - 8192;
/// Findings only explain, so nobody waits long for them.
const FINDINGS_WITHIN: Duration = Duration::from_secs(3);
/// Nacos's column for the author holds this many characters on the embedded database.
const AUTHOR_LIMIT: usize = 128;

/// One group in one namespace of a Nacos cluster, as a store.
#[derive(Clone)]
pub struct NacosStore {
    settings: Arc<Settings>,
    account: Arc<Account>,
    connector: Arc<Connector<Dialer>>,
    /// The connection that gives no address, and so is never served a beta.
    for_operators: Arc<Connector<Dialer>>,
    /// Whom Nacos records as the author of a write.
    author: Option<String>,
}

impl NacosStore {
    /// The store at `url`, whose `nacos://` may be left out. It connects on first use.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let (settings, account) = (Arc::new(Settings::parse(url)?), Arc::default());
        let connector = connector(&settings, &account, None);
        let author = settings.url.credentials.as_ref().map(|login| author(&login.username));
        Ok(Self { settings, account, for_operators: connector.clone(), connector, author })
    }
}

fn connector(
    settings: &Arc<Settings>,
    account: &Arc<Account>,
    ip: Option<IpAddr>,
) -> Arc<Connector<Dialer>> {
    let dialer = Dialer { settings: settings.clone(), account: account.clone(), ip };
    Arc::new(Connector::new(dialer, settings.url.servers.clone()))
}

/// A name as every database of Nacos can hold it. MySQL's takes no character of four bytes.
fn author(name: &str) -> String {
    name.chars().filter(|c| c.len_utf8() < 4).take(AUTHOR_LIMIT).collect()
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
        // Trouble on the HTTP port is no reason to give up the watches on the gRPC port.
        let data_ids = catalog::data_ids(&self.connector.connect().await?.client.rpc.http).await?;
        Ok(data_ids.iter().filter_map(|data_id| Key::new(data_id).ok()).collect())
    }

    fn acting_as(&self, actor: Actor<'_>) -> Option<Store> {
        let mut own = self.clone();
        match actor {
            Actor::Instance(ip) => {
                own.connector = connector(&self.settings, &self.account, Some(ip))
            }
            Actor::Operator(name) => {
                (own.connector, own.author) = (self.for_operators.clone(), Some(author(name)));
            }
            _ => return None,
        }
        Some(Arc::new(own).into())
    }

    async fn findings(&self, keys: &[Key], _fleet: Option<&Key>) -> Vec<Finding> {
        let Ok(connection) = self.connector.connect().await else { return Vec::new() };
        let about = |key| timeout(FINDINGS_WITHIN, findings::about(&connection.client, key));
        join_all(keys.iter().map(about)).await.into_iter().flatten().flatten().collect()
    }
}

#[async_trait]
impl WriteStore for NacosStore {
    fn size_limit(&self) -> usize {
        SIZE_LIMIT
    }

    /// r-nacos ignores the md5 that comes with a write.
    async fn swaps_atomically(&self) -> bool {
        self.connector.connect().await.is_ok_and(|connection| connection.client.is_official)
    }

    fn losers_show_for(&self) -> Duration {
        lost_race::MENDED_WITHIN
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        write::swap(self, key, expected, bytes).await
    }
}

#[async_trait]
impl PresenceStore for NacosStore {
    async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: Record,
    ) -> Result<(), StoreError> {
        let name = self.connector.record_name(instance);
        naming::hold(&*self.connector.connect().await?, fleet, &name, record).await
    }

    async fn fleets(&self) -> Result<Vec<Key>, StoreError> {
        self.connector
            .query(|connection| async move { naming::fleets(&connection.client.rpc).await })
            .await
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        self.connector
            .query(|connection| async move { naming::records(&connection.client.rpc, fleet).await })
            .await
    }
}

/// Sentinel's `NacosDataSource`: follows one dataId. The address gives the namespace and the
/// group, as in `host:8848/dev?group=DEFAULT_GROUP`.
pub type NacosDataSource = OneKey<NacosStore>;

impl Locate for NacosStore {
    fn locate<'k>(address: &str, data_id: &'k str) -> Result<(Self, &'k str), UrlError> {
        Ok((Self::new(address)?, data_id))
    }
}
