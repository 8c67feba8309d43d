//! Rules in Apollo: `apollo://host:8080[,...]/APP_ID[/NAMESPACE][?cluster=C&portal=URL]`.
//!
//! Key `K` is the item `K` of the namespace, which is `application` unless given. Reads go to a
//! config service, and writes to the portal's Open API. Apollo has no presence.

mod discovery;
mod items;
mod portal;
mod release;
mod service;
mod session;
mod settings;
mod turn;
mod write;

use std::{fmt, sync::Arc, time::Duration};

use rulecast_core::store::{
    Ability, Actor, Changes, Finding, Key, Locate, OneKey, ReadStore, Store, StoreError, Stored,
    Version, WriteStore, async_trait, connection::Connector, url::UrlError,
};
use tokio::time::timeout;

use self::{
    discovery::Dialer,
    portal::Portal,
    release::{CONTENT, Release},
    service::Reader,
    settings::Settings,
    write::Writer,
};

/// Findings only explain, so nobody waits long for them.
const FINDINGS_WITHIN: Duration = Duration::from_secs(3);
/// What the texts of one history may take. Apollo stores the whole namespace again with each
/// release, and each of its clients then downloads it.
const HISTORY_LIMIT: usize = 100_000;
/// How many items one of Rulecast's own documents may be split into.
const MAX_PARTS: usize = 50;

/// One namespace of one app in one Apollo cluster, as a store.
#[derive(Clone)]
pub struct ApolloStore {
    settings: Arc<Settings>,
    connector: Arc<Connector<Dialer>>,
    /// The connection that gives neither an address nor a label, which gray releases go by.
    for_operators: Arc<Connector<Dialer>>,
    writer: Option<Arc<Writer>>,
    /// The operator on whose behalf it is used, if it is one.
    author: Option<String>,
}

impl ApolloStore {
    /// The store at `url`, whose `apollo://` may be left out. What the URL does not say is taken
    /// from `APP_ID` and the `APOLLO_*` variables. It connects on first use.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let settings = Arc::new(Settings::parse(url, |name| std::env::var(name).ok())?);
        let for_operators = Dialer::connector(&settings, Reader::Operator);
        let writer = Portal::new(&settings).map(|portal| Writer::new(portal, &for_operators));
        let connector = Dialer::connector(&settings, Reader::Instance(None));
        Ok(Self { settings, connector, for_operators, writer: writer.map(Arc::new), author: None })
    }

    fn writer(&self) -> Result<&Arc<Writer>, StoreError> {
        self.writer.as_ref().ok_or(StoreError::Lacks(Ability::Write))
    }

    async fn release(&self) -> Result<Arc<Release>, StoreError> {
        let served = session::latest(&self.connector).await?;
        match &self.writer {
            // A gray release for the address `*` is served to operators too.
            Some(writer) if self.author.is_some() && served.branch.is_some() => {
                Ok(Arc::new(Release::of(writer.portal.latest().await?.items, served.format)))
            }
            _ => Ok(served),
        }
    }

    /// The keys that a gray release gives other values.
    async fn gray_keys(&self, keys: &[Key]) -> Option<Vec<Finding>> {
        let (branch, items) = self.writer.as_ref()?.portal.gray_release().await.ok()??;
        let main = self.release().await.ok()?;
        let gray = Release::of(items, main.format);
        let differing = keys.iter().filter(|key| gray.get(key) != main.get(key));
        Some(
            differing
                .map(|key| Finding::Gray { key: key.clone(), branch: branch.clone() })
                .collect(),
        )
    }
}

/// It can be written if it has a portal.
impl From<ApolloStore> for Store {
    fn from(store: ApolloStore) -> Self {
        let store = Arc::new(store);
        if store.writer.is_some() { Self::writing(store) } else { Self::reading(store) }
    }
}

impl fmt::Display for ApolloStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

impl fmt::Debug for ApolloStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ApolloStore({self})")
    }
}

#[async_trait]
impl ReadStore for ApolloStore {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        self.release().await?.get(key)
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        let connection = self.connector.connect().await?;
        Ok(connection.client.watch(keys, connection.lifeline()))
    }

    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        Ok(self.release().await?.keys())
    }

    fn acting_as(&self, actor: Actor<'_>) -> Option<Store> {
        let (connector, author) = match actor {
            Actor::Instance(ip) => {
                (Dialer::connector(&self.settings, Reader::Instance(Some(ip))), None)
            }
            Actor::Operator(name) => (self.for_operators.clone(), Some(name.to_owned())),
            _ => return None,
        };
        Some(Self { connector, author, ..self.clone() }.into())
    }

    async fn findings(&self, keys: &[Key], _fleet: Option<&Key>) -> Vec<Finding> {
        let find = async {
            let release = self.release().await.ok()?;
            // A file that is a single document has no member that any key could name.
            if release.is_one_document() && keys.iter().all(|key| key.as_str() != CONTENT) {
                let (key, near) = (keys.first()?.clone(), Key::new(CONTENT).ok()?);
                return Some(vec![Finding::NearKey { key, near }]);
            }
            self.gray_keys(keys).await
        };
        timeout(FINDINGS_WITHIN, find).await.ok().flatten().unwrap_or_default()
    }
}

#[async_trait]
impl WriteStore for ApolloStore {
    fn size_limit(&self) -> usize {
        self.settings.value_limit
    }

    fn check(&self, key: &Key, bytes: &[u8], spare: usize) -> Result<(), StoreError> {
        let Settings { namespace, format, value_limit, .. } = &*self.settings;
        if format.is_member(key) {
            return Err(StoreError::Refused(format!(
                "{key} would be a part of the file {namespace}, and Rulecast writes only a whole \
                 one: name it with --key KIND={CONTENT}, or use a properties namespace"
            )));
        }
        let length = text(bytes)?.encode_utf16().count() + spare;
        let limit = value_limit.saturating_mul(if key.is_reserved() { MAX_PARTS } else { 1 });
        if length <= limit { Ok(()) } else { Err(StoreError::TooLong { length, limit }) }
    }

    fn history_limit(&self) -> usize {
        HISTORY_LIMIT
    }

    /// Rulecast's writers take turns, but a person in the portal takes none.
    async fn swaps_atomically(&self) -> bool {
        false
    }

    fn rivals_land_within(&self) -> Duration {
        Duration::ZERO
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        let (writer, text) = (self.writer()?.clone(), text(bytes)?.to_owned());
        let (key, expected, author) = (key.clone(), expected.cloned(), self.author.clone());
        // A swap that was dropped half-way would leave a draft, and keep other writers waiting.
        let swap = tokio::spawn(async move {
            writer.swap(&key, expected.as_ref(), &text, author.as_deref()).await
        });
        swap.await.unwrap_or_else(|_| Err(StoreError::Unreachable("the write was cut off".into())))
    }
}

fn text(bytes: &[u8]) -> Result<&str, StoreError> {
    str::from_utf8(bytes).map_err(|_| StoreError::Refused("Apollo stores only UTF-8 text".into()))
}

/// Sentinel's `ApolloDataSource`: follows one item.
///
/// The address is a source URL, as in `host:8080/shop/application`. As in Java, it may be just a
/// namespace's name; `APOLLO_META` and `APP_ID` then say the rest.
pub type ApolloDataSource = OneKey<ApolloStore>;

impl Locate for ApolloStore {
    fn locate<'k>(address: &str, item: &'k str) -> Result<(Self, &'k str), UrlError> {
        let store = match address.contains([':', '/']) {
            true => Self::new(address)?,
            false => Self::new(&format!("apollo:///{}/{address}", settings::APP_FROM_VARIABLE))?,
        };
        Ok((store, item))
    }
}
