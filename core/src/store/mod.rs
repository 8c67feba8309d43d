//! The contract between Rulecast and a config center.
//!
//! A store supplies only what is particular to it. It is built without I/O, connects on first use
//! on the calling Tokio runtime, and connects again on the next call after a failure. Retry,
//! last-good rules, snapshots and rollouts live above it.
//!
//! Everything that a store needs is here: the traits, [`url`] for its address, and [`connection`]
//! for failing over between servers.

mod ability;
mod changes;
pub mod connection;
mod error;
mod finding;
mod handle;
mod logins;
mod one_key;
pub mod url;
mod value;

use std::{fmt, net::IpAddr, time::Duration};

pub use async_trait::async_trait;
use tokio::sync::watch;

pub use self::{
    ability::Ability,
    changes::{Change, Changes, Notifier},
    error::StoreError,
    finding::Finding,
    handle::{Store, outlast_throttling},
    logins::Logins,
    one_key::{Locate, OneKey},
    value::{Stored, Version},
};
pub use crate::key::{Key, KeyError, is_history_text};

/// The most bytes that a presence record may take. Most take under 1,000.
pub const RECORD_LIMIT: usize = 60_000;

/// An instance's presence record, as it changes. It closes when the instance stops.
pub type Record = watch::Receiver<String>;

/// On whose behalf a store is used.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Actor<'a> {
    /// An instance at this address.
    Instance(IpAddr),
    /// An operator of this name.
    Operator(&'a str),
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

    /// Lists the keys that exist, where the credentials allow it, but no [history
    /// text](is_history_text).
    async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        Err(StoreError::Lacks(Ability::List))
    }

    /// Whether a read can show the first part of a write, as with a file that is appended to.
    fn shows_partial_writes(&self) -> bool {
        false
    }

    /// The same store as `actor` is to use it, for a center that tells its clients apart.
    fn acting_as(&self, _actor: Actor<'_>) -> Option<Store> {
        None
    }

    /// What is particular to this center, and explains why the instances of `fleet` may not run
    /// what these keys hold. Whatever cannot be found out is left out.
    async fn findings(&self, _keys: &[Key], _fleet: Option<&Key>) -> Vec<Finding> {
        Vec::new()
    }
}

/// A store that can be written.
#[async_trait]
pub trait WriteStore: ReadStore {
    /// The largest document that the store accepts, in bytes unless [`check`](Self::check) counts
    /// otherwise.
    fn size_limit(&self) -> usize;

    /// Fails, without a request, if `key` could not hold `bytes` and `spare` more of ASCII.
    fn check(&self, _key: &Key, bytes: &[u8], spare: usize) -> Result<(), StoreError> {
        let (size, limit) = (bytes.len() + spare, self.size_limit());
        if size <= limit { Ok(()) } else { Err(StoreError::TooLarge { size, limit }) }
    }

    /// How many bytes the texts of one key's history may take together.
    fn history_limit(&self) -> usize {
        16 << 20
    }

    /// Whether the server itself compares in a [`swap`](Self::swap), so that two cannot both win.
    async fn swaps_atomically(&self) -> bool {
        true
    }

    /// Where swaps are not atomic: how long a rival who has already compared may take to write.
    fn rivals_land_within(&self) -> Duration {
        Duration::from_millis(200)
    }

    /// For how long after a swap has won, reads may show the value of a rival that lost.
    fn losers_show_for(&self) -> Duration {
        Duration::ZERO
    }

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
    async fn announce(&self, fleet: &Key, instance: &str, record: Record)
    -> Result<(), StoreError>;

    /// The records of the live instances, in any order.
    async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError>;

    /// The names under which records are listed, as far as the store can tell. Some may have no
    /// live instance, or be no fleet's at all.
    async fn fleets(&self) -> Result<Vec<Key>, StoreError> {
        Ok(Vec::new())
    }
}
