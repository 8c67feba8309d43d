//! Rules in a directory: key `K` is the file `K.json`, `K.yaml` or `K.yml`.
//!
//! Directories are watched, not files, and content is compared, not timestamps. So in-place
//! writes, editors' renames and Kubernetes' symlink swaps all count, and a slow poll covers lost
//! events. A file that is still being written is not read. The texts of histories lie in `.history`.

mod files;
mod heartbeat;
mod watch;
mod writers;

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rulecast_base::{Converter, text::MAX_DOCUMENT_BYTES};
use rulecast_core::{
    DataSource, DataSourceBuilder, SourceError,
    store::{
        Changes, Finding, Key, PresenceStore, ReadStore, Record, StoreError, Stored, Version,
        WriteStore, async_trait, url::UrlError,
    },
};

use self::{files::Files, writers::Writers};

/// How often a file that changes while it is read is read again at once.
const READ_ATTEMPTS: usize = 10;

/// A directory as a store. It need not exist yet.
#[derive(Clone, Debug)]
pub struct FileStore {
    files: Arc<Files>,
    writers: Arc<Writers>,
}

impl FileStore {
    /// The store in `directory`. A relative path is fixed now, against the working directory.
    pub fn new(directory: impl AsRef<Path>) -> Result<Self, UrlError> {
        Self::in_directory(directory.as_ref(), true)
    }

    /// As [`new`](Self::new), but a write is refused while the directory is missing.
    pub fn existing(directory: impl AsRef<Path>) -> Result<Self, UrlError> {
        Self::in_directory(directory.as_ref(), false)
    }

    fn in_directory(directory: &Path, creates_root: bool) -> Result<Self, UrlError> {
        let root = absolute(directory)?;
        if root.is_file() {
            return Err(UrlError(format!("{root:?} is a file; name the directory that holds it")));
        }
        Ok(Self::over(Files { root, creates_root, only: None }))
    }

    fn over(files: Files) -> Self {
        Self { files: Arc::new(files), writers: Arc::default() }
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let store = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&store)).await;
        done.map_err(|error| StoreError::Unreachable(error.to_string()))?
    }

    fn read_complete(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        for _ in 0..READ_ATTEMPTS {
            let Some((path, stored)) = self.files.read(key)? else {
                return self.writers.check_gone(key, &self.files.candidates(key)).map(|()| None);
            };
            if self.writers.is_complete(key, &path, &stored)? {
                return Ok(Some(stored));
            }
        }
        Err(StoreError::Busy(key.clone()))
    }
}

impl fmt::Display for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.files.only.as_ref().map_or(&self.files.root, |(_, path)| path);
        write!(f, "file:{}", path.display())
    }
}

#[async_trait]
impl ReadStore for FileStore {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        let key = key.clone();
        self.blocking(move |store| store.read_complete(&key)).await
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        watch::start(self.clone(), keys).await
    }

    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        self.blocking(|store| store.files.keys()).await
    }

    async fn findings(&self, _keys: &[Key], _fleet: Option<&Key>) -> Vec<Finding> {
        let look = |Self { files, .. }: &Self| {
            let is_missing = matches!(files.root.try_exists(), Ok(false));
            Ok(is_missing.then(|| Finding::NoDirectory { path: files.root.display().to_string() }))
        };
        self.blocking(look).await.into_iter().flatten().collect()
    }

    fn shows_partial_writes(&self) -> bool {
        true
    }
}

#[async_trait]
impl WriteStore for FileStore {
    fn size_limit(&self) -> usize {
        MAX_DOCUMENT_BYTES
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        let (key, expected, bytes) = (key.clone(), expected.cloned(), bytes.to_vec());
        self.blocking(move |store| store.files.swap(&key, expected, &bytes)).await
    }
}

#[async_trait]
impl PresenceStore for FileStore {
    async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: Record,
    ) -> Result<(), StoreError> {
        heartbeat::keep_beating(self, fleet, instance, record).await
    }

    async fn fleets(&self) -> Result<Vec<Key>, StoreError> {
        self.blocking(|store| heartbeat::fleets(&store.files.root)).await
    }

    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        let fleet = fleet.clone();
        self.blocking(move |store| heartbeat::live_records(&store.files.root, &fleet)).await
    }
}

/// Sentinel's `FileRefreshableDataSource`: follows one file, whatever its name.
#[derive(Debug)]
pub enum FileDataSource {}

impl FileDataSource {
    /// Follows the file at `path`. Blocks until the first load, for 5 s at most.
    #[expect(clippy::new_ret_no_self, reason = "named as in Sentinel; all sources are one type")]
    pub fn new<T: PartialEq + Send + Sync + 'static>(
        path: impl AsRef<Path>,
        converter: impl Converter<str, T>,
    ) -> Result<DataSource<T>, SourceError> {
        Self::builder(path, converter)?.start()
    }

    /// As [`new`](Self::new), with a fallback, an event listener or an async start.
    pub fn builder<T: PartialEq + Send + Sync + 'static>(
        path: impl AsRef<Path>,
        converter: impl Converter<str, T>,
    ) -> Result<DataSourceBuilder<T>, SourceError> {
        let path = absolute(path.as_ref())?;
        let name = path.file_name().and_then(|name| Key::new(name.to_str()?).ok());
        let key = name.map_or_else(|| Key::new("file"), Ok)?;
        let root = path.parent().unwrap_or(&path).to_owned();
        let store =
            FileStore::over(Files { root, creates_root: false, only: Some((key.clone(), path)) });
        Ok(DataSource::builder(Arc::new(store), key, converter))
    }
}

fn absolute(path: &Path) -> Result<PathBuf, UrlError> {
    let path = std::path::absolute(path).map_err(|error| UrlError(format!("{path:?}: {error}")))?;
    Ok(path.components().collect())
}

fn store_error(path: &Path, error: &io::Error) -> StoreError {
    let message = format!("{}: {error}", path.display());
    match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            StoreError::Forbidden(message)
        }
        _ => StoreError::Refused(message),
    }
}

/// `None` in place of a file or directory that is not there.
fn if_present<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>, StoreError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(store_error(path, &error)),
    }
}
