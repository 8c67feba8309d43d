//! A store of any abilities, as the rest of Rulecast uses it.

use std::{fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};

use super::{
    Ability, Actor, Changes, Finding, PresenceStore, ReadStore, Record, StoreError, Stored,
    Version, WriteStore, is_history_text,
};
use crate::key::Key;

/// How long a write waits for reads to catch up with it.
const CONFIRM_WITHIN: Duration = Duration::from_secs(5);
const READING_BACK: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(2))
    .with_max_delay(Duration::from_millis(50))
    .without_max_times();
/// The pauses between the attempts of a request that is throttled.
const THROTTLING: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(1))
    .with_total_delay(Some(Duration::from_secs(20)))
    .without_max_times()
    .with_jitter();

/// A config center or a directory. Clones share its connection.
///
/// What the store cannot do fails with [`StoreError::Lacks`]. A throttled request is repeated, and
/// a panic in the store becomes an error.
#[derive(Clone)]
pub struct Store {
    reader: Arc<dyn ReadStore>,
    writer: Option<Arc<dyn WriteStore>>,
    presence: Option<Arc<dyn PresenceStore>>,
    /// Takes the place of `presence`.
    presence_elsewhere: Option<Arc<dyn PresenceStore>>,
}

/// A store that does everything.
impl<S: WriteStore + PresenceStore> From<Arc<S>> for Store {
    fn from(store: Arc<S>) -> Self {
        Self { presence: Some(store.clone()), ..Self::writing(store) }
    }
}

impl Store {
    /// A store that can only be read and watched.
    pub fn reading(reader: Arc<dyn ReadStore>) -> Self {
        Self { reader, writer: None, presence: None, presence_elsewhere: None }
    }

    /// A store that can be written too, but has no presence.
    pub fn writing(store: Arc<dyn WriteStore>) -> Self {
        Self { writer: Some(store.clone()), ..Self::reading(store) }
    }

    /// The same store, without the abilities that write to it.
    pub fn read_only(self) -> Self {
        Self { writer: None, presence: None, ..self }
    }

    /// The same store, with its instances listed in `other`.
    pub fn with_presence_in(self, other: &Self) -> Result<Self, StoreError> {
        Ok(Self { presence_elsewhere: Some(other.presence()?.clone()), ..self })
    }

    /// The same store, as `actor` is to use it.
    pub fn acting_as(&self, actor: Actor<'_>) -> Self {
        let Some(own) = self.reader.acting_as(actor) else { return self.clone() };
        Self {
            reader: own.reader,
            writer: self.writer.as_ref().and(own.writer),
            presence: self.presence.as_ref().and(own.presence),
            presence_elsewhere: self.presence_elsewhere.clone(),
        }
    }

    /// Whether the store has this ability. It may have to ask the server.
    pub async fn can(&self, ability: Ability) -> bool {
        match (ability, &self.writer) {
            (Ability::List, _) => !matches!(self.keys().await, Err(StoreError::Lacks(_))),
            (Ability::Presence, _) => self.presence().is_ok(),
            (Ability::Write, writer) => writer.is_some(),
            (Ability::AtomicSwap, Some(writer)) => writer.swaps_atomically().await,
            (Ability::AtomicSwap, None) => false,
        }
    }

    fn writer(&self) -> Result<&Arc<dyn WriteStore>, StoreError> {
        self.writer.as_ref().ok_or(StoreError::Lacks(Ability::Write))
    }

    fn presence(&self) -> Result<&Arc<dyn PresenceStore>, StoreError> {
        let presence = self.presence_elsewhere.as_ref().or(self.presence.as_ref());
        presence.ok_or(StoreError::Lacks(Ability::Presence))
    }

    /// See [`ReadStore::read`].
    pub async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        request(|| self.reader.read(key)).await
    }

    /// See [`ReadStore::watch`].
    pub async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        let changes = AssertUnwindSafe(request(|| self.reader.watch(keys)).await?).catch_unwind();
        Ok(changes.map(|change| change.unwrap_or_else(|_| Err(panicked()))).boxed())
    }

    /// See [`ReadStore::keys`].
    pub async fn keys(&self) -> Result<Vec<Key>, StoreError> {
        let mut keys = request(|| self.reader.keys()).await?;
        keys.retain(|key| !is_history_text(key.as_str()));
        Ok(keys)
    }

    /// See [`ReadStore::shows_partial_writes`].
    pub fn shows_partial_writes(&self) -> bool {
        self.reader.shows_partial_writes()
    }

    /// See [`ReadStore::findings`].
    pub async fn findings(&self, keys: &[Key], fleet: Option<&Key>) -> Vec<Finding> {
        AssertUnwindSafe(self.reader.findings(keys, fleet)).catch_unwind().await.unwrap_or_default()
    }

    /// See [`WriteStore::size_limit`].
    pub fn size_limit(&self) -> Result<usize, StoreError> {
        Ok(self.writer()?.size_limit())
    }

    /// See [`WriteStore::check`].
    pub fn check(&self, key: &Key, bytes: &[u8], spare: usize) -> Result<(), StoreError> {
        self.writer()?.check(key, bytes, spare)
    }

    /// See [`WriteStore::history_limit`].
    pub fn history_limit(&self) -> Result<usize, StoreError> {
        Ok(self.writer()?.history_limit())
    }

    /// Checks the size, and then does [`WriteStore::swap`] and no more. See [`write`](Self::write).
    pub async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<(), StoreError> {
        let writer = self.writer()?;
        writer.check(key, bytes, 0)?;
        request(|| writer.swap(key, expected, bytes)).await
    }

    /// Swaps, and returns the value once it has been read back.
    ///
    /// A write whose answer was lost counts as done if it reads back. Where the store cannot swap
    /// atomically, reading back waits until a rival's write would have landed too.
    pub async fn write(
        &self,
        key: &Key,
        expected: Option<&Version>,
        bytes: &[u8],
    ) -> Result<Stored, StoreError> {
        let unanswered = match self.swap(key, expected, bytes).await {
            Ok(()) => None,
            Err(error @ StoreError::Unreachable(_)) => Some(error),
            Err(error) => return Err(error),
        };
        let writer = self.writer()?;
        let settled = if writer.swaps_atomically().await {
            Instant::now() + writer.losers_show_for()
        } else {
            sleep(writer.rivals_land_within()).await;
            Instant::now()
        };
        let deadline = Instant::now() + CONFIRM_WITHIN;
        let read_back = || async {
            match self.read(key).await? {
                Some(stored) if *stored.bytes == *bytes => Ok(stored),
                Some(stored) if !Version::is_expected(Some(&stored.version), expected) => {
                    Err(match unanswered {
                        None => StoreError::Overwritten(key.clone()),
                        Some(_) => StoreError::Conflict(key.clone()),
                    })
                }
                _ => Err(StoreError::Unreachable(format!("the write to {key} did not read back"))),
            }
        };
        let may_change = |error: &StoreError| {
            Instant::now() < if error.is_conflict() { settled } else { deadline }
        };
        match (read_back.retry(READING_BACK).when(may_change).await, unanswered) {
            (Err(error), Some(unanswered)) if !error.is_conflict() => Err(unanswered),
            (outcome, _) => outcome,
        }
    }

    /// See [`PresenceStore::announce`].
    pub async fn announce(
        &self,
        fleet: &Key,
        instance: &str,
        record: Record,
    ) -> Result<(), StoreError> {
        contained(self.presence()?.announce(fleet, instance, record)).await
    }

    /// See [`PresenceStore::fleets`].
    pub async fn fleets(&self) -> Result<Vec<Key>, StoreError> {
        let presence = self.presence()?;
        request(|| presence.fleets()).await
    }

    /// See [`PresenceStore::records`].
    pub async fn records(&self, fleet: &Key) -> Result<Vec<String>, StoreError> {
        let presence = self.presence()?;
        request(|| presence.records(fleet)).await
    }
}

/// The store's address, without credentials.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reader.fmt(f)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({self})")
    }
}

async fn request<T, F>(attempt: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    outlast_throttling(|| contained(attempt())).await
}

/// Makes a request, again while the server throttles it, for 20 s at most.
///
/// [`Store`] does this for each call. A store needs it for a step that follows one with an effect.
pub async fn outlast_throttling<T, F>(attempt: impl FnMut() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    attempt.retry(THROTTLING).when(|error| matches!(error, StoreError::Throttled(_))).await
}

/// Turns a panic into an outage, from which every caller recovers by trying again.
async fn contained<T>(work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(panicked()))
}

fn panicked() -> StoreError {
    StoreError::Unreachable("the store's client panicked".into())
}
