//! Sentinel's data-source API, over any store.

use std::{fmt, io, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use rulecast_base::{BoxError, Converter, Property, text::decode};

use crate::{
    key::{Key, KeyError},
    store::{
        Locate, OneKey, ReadStore, Store, StoreError, WriteStore,
        url::{UrlError, take_read_only},
    },
    sync::{Feed, SourceEvent, Status, SyncOptions, Syncer},
};

/// Why a data source could not be set up, read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// The address is not valid.
    #[error(transparent)]
    Url(#[from] UrlError),
    /// The key is not valid.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The converter refused.
    #[error("{0}")]
    Convert(BoxError),
    /// The operating system gave no thread for the source.
    #[error("cannot start watching: {0}")]
    Start(#[from] io::Error),
}

/// A source of values of type `T`.
///
/// To write one of your own, keep a [`Property`] and update it when the value changes. For a
/// config center, implementing [`ReadStore`] gives retry and snapshots too.
#[async_trait]
pub trait ReadableDataSource<T>: Send + Sync {
    /// The text that the source holds now, if any.
    async fn read_source(&self) -> Result<Option<String>, SourceError>;

    /// Reads and converts, without telling the property.
    async fn load_config(&self) -> Result<Option<T>, SourceError>;

    /// The property that follows the source.
    fn property(&self) -> Property<T>;
}

/// A place to write values of type `T`.
#[async_trait]
pub trait WritableDataSource<T: Sync>: Send + Sync {
    /// Stores the value.
    async fn write(&self, value: &T) -> Result<(), SourceError>;
}

/// Follows one key of a store on a thread of its own, until it and its properties are dropped.
pub struct DataSource<T> {
    store: Store,
    key: Key,
    converter: Arc<dyn Converter<str, T>>,
    property: Property<T>,
    syncer: Arc<Syncer<T>>,
}

/// The settings of a [`DataSource`].
#[must_use]
pub struct DataSourceBuilder<T> {
    store: Store,
    key: Key,
    converter: Arc<dyn Converter<str, T>>,
    fallback: Option<T>,
    options: SyncOptions<T>,
}

impl<T: PartialEq + Send + Sync + 'static> DataSource<T> {
    /// Prepares to follow `key`.
    pub fn builder(
        store: Arc<dyn ReadStore>,
        key: Key,
        converter: impl Converter<str, T>,
    ) -> DataSourceBuilder<T> {
        let options = SyncOptions::default();
        DataSourceBuilder {
            store: Store::reading(store),
            key,
            converter: Arc::new(converter),
            fallback: None,
            options,
        }
    }

    /// The property that follows the key. It keeps this source running.
    pub fn property(&self) -> Property<T> {
        self.property.keeping(self.syncer.clone())
    }

    /// The last good value.
    pub fn value(&self) -> Option<Arc<T>> {
        self.property.value()
    }

    /// Whether there is a value, or the key is known not to exist.
    pub fn ready(&self) -> bool {
        self.status().ready()
    }

    /// What the source runs on, and what it refused.
    pub fn status(&self) -> Status<T> {
        self.syncer.status()
    }
}

impl<S: Locate> OneKey<S> {
    /// Follows `key` at `address`, which is a source URL or just `host:port`.
    /// Blocks until the first load, for 5 s at most.
    #[expect(clippy::new_ret_no_self, reason = "named as in Sentinel; all sources are one type")]
    pub fn new<T: PartialEq + Send + Sync + 'static>(
        address: &str,
        key: &str,
        converter: impl Converter<str, T>,
    ) -> Result<DataSource<T>, SourceError> {
        Self::builder(address, key, converter)?.start()
    }

    /// As [`new`](Self::new), with a fallback, an event listener or an async start.
    pub fn builder<T: PartialEq + Send + Sync + 'static>(
        address: &str,
        key: &str,
        converter: impl Converter<str, T>,
    ) -> Result<DataSourceBuilder<T>, SourceError> {
        let (address, _it_only_reads) = take_read_only(address)?;
        let (store, key) = S::locate(&address, key)?;
        Ok(DataSource::builder(Arc::new(store), Key::new(key)?, converter))
    }
}

impl<T: PartialEq + Send + Sync + 'static> DataSourceBuilder<T> {
    /// The value to use when neither the store nor a snapshot gives one.
    pub fn fallback(self, value: T) -> Self {
        Self { fallback: Some(value), ..self }
    }

    /// Where snapshots are kept; `None` keeps none. See [`SyncOptions::state_dir`].
    pub fn state_dir(mut self, directory: Option<PathBuf>) -> Self {
        self.options.state_dir = directory;
        self
    }

    /// How long starting waits for the first load; 5 s unless set.
    pub fn first_load_timeout(mut self, timeout: Duration) -> Self {
        self.options.first_load_timeout = timeout;
        self
    }

    /// Calls `listener` with each event, on a thread of its own.
    pub fn on_event(mut self, listener: impl FnMut(SourceEvent<T>) + Send + 'static) -> Self {
        self.options.on_event = Some(Box::new(listener));
        self
    }

    /// Starts following, and blocks until the first load or its timeout.
    pub fn start(self) -> Result<DataSource<T>, SourceError> {
        futures_executor::block_on(self.start_async())
    }

    /// [`start`](Self::start) without blocking, on any async runtime.
    pub async fn start_async(self) -> Result<DataSource<T>, SourceError> {
        let Self { store, key, converter, fallback, options } = self;
        let property = Property::new();
        let target = property.clone();
        let feed = Feed {
            document: None,
            location: key.clone().into(),
            converter: converter.clone(),
            fallback,
            apply: Box::new(move |choice| match &choice.running {
                Some(running) => target.update_value(running.value.clone()).map(drop),
                None => Ok(()),
            }),
        };
        let syncer = Arc::new(Syncer::start(store.clone(), vec![feed], options).await?);
        Ok(DataSource { store, key, converter, property, syncer })
    }
}

#[async_trait]
impl<T: PartialEq + Send + Sync + 'static> ReadableDataSource<T> for DataSource<T> {
    async fn read_source(&self) -> Result<Option<String>, SourceError> {
        let (store, key) = (self.store.clone(), self.key.clone());
        let Some(stored) = self.syncer.run(async move { store.read(&key).await }).await? else {
            return Ok(None);
        };
        let text = decode(&stored.bytes).map_err(|error| SourceError::Convert(error.into()))?;
        Ok(Some(text.into_owned()))
    }

    async fn load_config(&self) -> Result<Option<T>, SourceError> {
        let text = self.read_source().await?;
        text.map(|text| self.converter.convert(&text)).transpose().map_err(SourceError::Convert)
    }

    fn property(&self) -> Property<T> {
        Self::property(self)
    }
}

impl<T> fmt::Debug for DataSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DataSource({} in {})", self.key, self.store)
    }
}

/// Writes values to one key of a store, on the caller's Tokio runtime.
///
/// It keeps no history and knows nothing of rollouts; `rulecast-control` does.
pub struct DataWriter<T> {
    store: Store,
    key: Key,
    encoder: Box<dyn Converter<T, String>>,
}

impl<T> DataWriter<T> {
    /// A writer that turns values into text with `encoder`, such as `JsonConverter`.
    pub fn new(store: Arc<dyn WriteStore>, key: Key, encoder: impl Converter<T, String>) -> Self {
        Self { store: Store::writing(store), key, encoder: Box::new(encoder) }
    }
}

#[async_trait]
impl<T: Sync + 'static> WritableDataSource<T> for DataWriter<T> {
    async fn write(&self, value: &T) -> Result<(), SourceError> {
        let text = self.encoder.convert(value).map_err(SourceError::Convert)?;
        let version = self.store.read(&self.key).await?.map(|stored| stored.version);
        self.store.write(&self.key, version.as_ref(), text.as_bytes()).await?;
        Ok(())
    }
}
