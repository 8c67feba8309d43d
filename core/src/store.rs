//! The contract between Rulecast and a config center.
//!
//! A store supplies only what is particular to it. It is built without I/O, connects on first use
//! on the calling Tokio runtime, and connects again on the next call after a failure. Retry,
//! last-good rules, snapshots and rollouts live above it.

use std::{fmt, sync::Arc, time::Duration};

pub use async_trait::async_trait;
use futures_util::stream::BoxStream;
use tokio::{sync::watch, time::Instant};

use crate::key::Key;

/// The most bytes that a presence record may take. Nacos allows 1,024 with the field's name.
pub const RECORD_LIMIT: usize = 1000;

/// How long [`write_confirmed`] waits for reads to catch up with a write.
const CONFIRM_WITHIN: Duration = Duration::from_secs(5);

/// What a store compares in a compare-and-swap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    /// A number that the store gives each write.
    Revision(i64),
    /// A checksum of the content.
    Checksum(String),
}

/// A value as a store holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The exact bytes.
    pub bytes: Arc<[u8]>,
    /// The version to pass to [`WriteStore::swap`].
    pub version: Version,
}

/// A wake-up from a watch. Spurious ones are harmless.
#[derive(Clone, Debug)]
pub enum Change {
    /// Any of the watched keys may have changed.
    Any,
    /// This key may have been created, changed or deleted.
    Key(Key),
    /// This key was given this value, which saves a read. Only for stores whose
    /// [`Version::Revision`] rises with every write for as long as one watch lasts.
    Value(Key, Stored),
}

/// The wake-ups of one watch. An error or the end of the stream means that the watch is broken.
pub type Changes = BoxStream<'static, Result<Change, StoreError>>;

/// Why a store could not do what was asked. No message holds a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// No server answered. The outcome of a write is unknown.
    #[error("unreachable: {0}")]
    Unreachable(String),
    /// The server refused the credentials, or they lack a permission.
    #[error("forbidden: {0}")]
    Forbidden(String),
    /// The value is no longer the version that the writer saw.
    #[error("conflict: {0} was changed by someone else")]
    Conflict(Key),
    /// The value is larger than the store or Rulecast accepts.
    #[error("{size} bytes is over the limit of {limit}")]
    TooLarge {
        /// The size of the value in bytes.
        size: usize,
        /// The most bytes allowed.
        limit: usize,
    },
    /// The value is being written just now; a wake-up follows when it is complete.
    #[error("{0} is still being written")]
    Busy(Key),
    /// The store works, but cannot serve this request.
    #[error("{0}")]
    Refused(String),
}

/// A store that can be read and watched.
///
/// `Display` gives its address, without credentials.
#[async_trait]
pub trait ReadStore: fmt::Display + Send + Sync + 'static {
    /// Reads a key from the store itself, never from a cache. A missing key is `None`.
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError>;

    /// Watches keys, which need not exist. Every change after this returns yields a wake-up, or
    /// breaks the stream; so does a connection that has gone silent.
    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError>;

    /// Lists the keys that exist, where the store and the credentials allow it.
    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        Err(StoreError::Refused(format!("{self} cannot list its keys")))
    }
}

/// A store that can be written.
#[async_trait]
pub trait WriteStore: ReadStore {
    /// The largest value, in bytes, that the store accepts.
    fn size_limit(&self) -> usize;

    /// Writes `bytes` if the key is still at `expected`, or still missing when that is `None`.
    /// Otherwise fails with [`StoreError::Conflict`].
    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError>;
}

/// A store that knows which instances are alive.
#[async_trait]
pub trait PresenceStore: Send + Sync + 'static {
    /// Keeps the latest `record` listed under `fleet` for as long as this process lives.
    ///
    /// Withdraws the record and returns `Ok` when the sender is dropped. Fails when the record
    /// may have been lost, and is then called again. Two processes that claim one `instance`
    /// each keep their own record.
    async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: watch::Receiver<String>,
    ) -> Result<(), StoreError>;

    /// The records of the live instances, in any order.
    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError>;
}

/// A store that does everything, as the four built-in ones do.
pub trait Store: WriteStore + PresenceStore {}

impl<S: WriteStore + PresenceStore> Store for S {}

/// Checks the size, swaps, and returns the value once it has been read back.
///
/// A write whose answer was lost counts as done if it reads back. One that another writer has
/// replaced before it could be read back is a conflict.
pub async fn write_confirmed(
    store: &dyn WriteStore,
    key: &Key,
    expected: Option<&Version>,
    bytes: &[u8],
) -> Result<Stored, StoreError> {
    let limit = store.size_limit();
    if bytes.len() > limit {
        return Err(StoreError::TooLarge { size: bytes.len(), limit });
    }
    let unanswered = match store.swap(key, expected, bytes).await {
        Ok(()) => None,
        Err(error @ StoreError::Unreachable(_)) => Some(error),
        Err(error) => return Err(error),
    };
    let deadline = Instant::now() + CONFIRM_WITHIN;
    let mut pause = Duration::from_millis(2);
    loop {
        let failure = match store.read(key).await {
            Ok(Some(stored)) if *stored.bytes == *bytes => return Ok(stored),
            Ok(Some(stored)) if Some(&stored.version) != expected => {
                return Err(StoreError::Conflict(key.clone()));
            }
            Ok(_) => StoreError::Unreachable(format!("the write to {key} did not read back")),
            Err(error) => error,
        };
        if Instant::now() >= deadline {
            return Err(unanswered.unwrap_or(failure));
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}
