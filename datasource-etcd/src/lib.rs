//! Rules in etcd: `etcd://[user:password@]host:2379[,...][/prefix]`.
//!
//! Key `K` is `/prefix/K`, or plain `K` without a prefix. Building this crate needs `protoc`.

mod lease;
mod session;
mod watch;

use std::{fmt, sync::Arc};

use etcd_client::{Compare, CompareOp, GetOptions, KeyValue, Txn, TxnOp};
use rulecast_core::store::{
    Changes, Key, Locate, OneKey, PresenceStore, ReadStore, Record, StoreError, Stored, Version,
    WriteStore, async_trait,
    connection::Connector,
    is_history_text,
    url::{Scheme, SourceUrl, UrlError},
};

use self::session::Dialer;

const SCHEME: Scheme =
    Scheme { name: "etcd", default_port: 2379, options: &[], secret_options: &[] };

/// etcd's default limit on a request, less room for the key and the framing.
const SIZE_LIMIT: usize = 1536 * 1024 - 4096;
/// The fewest and the most keys that one request lists.
const SHORTEST_PAGE: i64 = 16;
const LONGEST_PAGE: i64 = 2048;

/// An etcd cluster as a store. It talks to one member at a time.
pub struct EtcdStore {
    url: SourceUrl,
    prefix: String,
    connector: Connector<Dialer>,
}

impl EtcdStore {
    /// The store at `url`, whose `etcd://` may be left out. It connects on first use.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let url = SourceUrl::parse(url, SCHEME)?;
        let prefix = if url.path.is_empty() { String::new() } else { format!("/{}/", url.path) };
        let dialer = Dialer {
            credentials: url.credentials.clone(),
            tls: url.tls.clone(),
            logins: Arc::default(),
        };
        Ok(Self { connector: Connector::new(dialer, url.servers.clone()), prefix, url })
    }

    fn path(&self, key: &Key) -> String {
        format!("{}{key}", self.prefix)
    }

    /// Everything under `prefix`, a page at a time, but for most texts of histories. etcd loads
    /// even the values that it does not send, so pages are short among those, and a run is skipped.
    async fn list(&self, prefix: &str, options: GetOptions) -> Result<Vec<KeyValue>, StoreError> {
        // No UTF-8 key holds the byte 0xff.
        let options = &options.with_range([prefix.as_bytes(), &[0xff]].concat());
        let mut found: Vec<KeyValue> = Vec::new();
        let (mut after, mut limit) = (prefix.as_bytes().to_vec(), SHORTEST_PAGE);
        loop {
            let from = &[&after[..], &[0]].concat();
            let page = self.connector.query(|connection| async move {
                connection.client.get(from, options.clone().with_limit(limit)).await
            });
            let mut page = page.await?;
            found.extend(page.take_kvs());
            let Some(last) = found.last().filter(|_| page.more()) else { return Ok(found) };
            (after, limit) = match last.key_str().ok().and_then(end_of_numbered_texts) {
                Some(end) => (end.into_bytes(), SHORTEST_PAGE),
                None => (last.key().to_vec(), (limit * 2).min(LONGEST_PAGE)),
            };
        }
    }
}

/// For `K.history.N`, a name that sorts after every other such text of `K`.
fn end_of_numbered_texts(name: &str) -> Option<String> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem != name && is_history_text(name)).then(|| format!("{stem}:"))
}

impl fmt::Display for EtcdStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl fmt::Debug for EtcdStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EtcdStore({self})")
    }
}

#[async_trait]
impl ReadStore for EtcdStore {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        let path = &self.path(key);
        let found = self.connector.query(|connection| async move {
            connection.client.get(path.as_bytes(), GetOptions::new()).await
        });
        Ok(found.await?.kvs().first().map(stored))
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        let keys = &keys.iter().map(|key| (self.path(key).into_bytes(), key.clone())).collect();
        self.connector.query(|connection| watch::open(connection, keys)).await
    }

    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        let found = self.list(&self.prefix, GetOptions::new().with_keys_only()).await?;

        let names =
            found.iter().filter_map(|entry| entry.key_str().ok()?.strip_prefix(&self.prefix));
        Ok(names.filter_map(|name| Key::new(name).ok()).collect())
    }
}

#[async_trait]
impl WriteStore for EtcdStore {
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
        let revision = match expected {
            None => 0,
            Some(Version::Revision(revision)) => *revision,
            Some(_) => return Err(conflict()),
        };
        let path = self.path(key);
        let swap = &Txn::new()
            .when([Compare::mod_revision(path.clone(), CompareOp::Equal, revision)])
            .and_then([TxnOp::put(path, bytes, None)]);
        let connection = self.connector.connect().await?;
        let answer = connection.client.call(|mut etcd| async move { etcd.txn(swap.clone()).await });
        connection.request(answer).await?.succeeded().then_some(()).ok_or_else(conflict)
    }
}

#[async_trait]
impl PresenceStore for EtcdStore {
    async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: Record,
    ) -> Result<(), StoreError> {
        // The dot keeps records out of `keys`, as no key has a part that starts with one.
        let path = format!("{}/.{}", self.path(fleet), self.connector.record_name(instance));
        lease::hold(&*self.connector.connect().await?, &path, record).await
    }

    async fn fleets(&self) -> Result<Vec<Key>, StoreError> {
        let found = self.list(&self.prefix, GetOptions::new().with_keys_only()).await?;
        let names =
            found.iter().filter_map(|entry| entry.key_str().ok()?.strip_prefix(&self.prefix));
        Ok(names.filter_map(|name| Key::new(name.split_once("/.")?.0).ok()).collect())
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        let found = self.list(&format!("{}/.", self.path(fleet)), GetOptions::new()).await?;
        Ok(found.iter().filter_map(|entry| Some(entry.value_str().ok()?.to_owned())).collect())
    }
}

fn stored(entry: &KeyValue) -> Stored {
    Stored { bytes: entry.value().into(), version: Version::Revision(entry.mod_revision()) }
}

/// Sentinel's `EtcdDataSource`: follows one key.
pub type EtcdDataSource = OneKey<EtcdStore>;

impl Locate for EtcdStore {
    fn locate<'k>(address: &str, key: &'k str) -> Result<(Self, &'k str), UrlError> {
        let mut store = Self::new(address)?;
        // Java's source takes the whole key, which often starts with a slash.
        if store.prefix.is_empty() && key.starts_with('/') {
            store.prefix.push('/');
        }
        Ok((store, key.strip_prefix('/').unwrap_or(key)))
    }
}
