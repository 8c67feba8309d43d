//! Follows one key: reads on each wake-up, and puts the tracker's choice in force.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    Apply, Event, Feed, KeyStatus, Refusal, Running, Shared, Tracker,
    link::{Mailbox, Wake},
    retry::Retry,
    snapshot::SnapshotFile,
};
use crate::{
    fleet::Identity,
    key::Key,
    store::{StoreError, Stored, Version},
};

/// How often both keys are read while the tracker waits for time to tell.
const WAITING_POLL: Duration = Duration::from_secs(1);

/// What a key held, or why a store that answers would not give it.
type Reading = Result<Option<Stored>, StoreError>;

#[derive(Clone, PartialEq)]
struct Readings {
    rollout: Reading,
    stable: Reading,
}

pub(super) struct Follower<T> {
    shared: Arc<Shared<T>>,
    index: usize,
    with_rollouts: bool,
    tracker: Tracker<T>,
    apply: Apply<T>,
    snapshot: Option<SnapshotFile>,
    began: Instant,
    last: Option<Readings>,
    status: KeyStatus<T>,
    /// Whether a listener failed to take the choice in `status`.
    apply_failed: bool,
}

impl<T: Send + Sync + 'static> Follower<T> {
    pub fn new(
        shared: Arc<Shared<T>>,
        index: usize,
        feed: Feed<T>,
        identity: Option<Identity>,
        snapshot: Option<SnapshotFile>,
    ) -> Self {
        Self {
            shared,
            index,
            with_rollouts: identity.is_some(),
            tracker: Tracker::new(feed.key.clone(), feed.converter, identity, feed.fallback),
            apply: feed.apply,
            snapshot,
            began: Instant::now(),
            last: None,
            status: KeyStatus::new(feed.key),
            apply_failed: false,
        }
    }

    /// Runs until it is aborted. At `give_up` it goes on with the snapshot or the fallback.
    pub async fn run(mut self, mailbox: Arc<Mailbox>, give_up: Instant) -> Option<()> {
        self = self.off_thread(Self::restore).await?;
        let mut retry = Retry::new();
        let mut look_again = None;
        loop {
            let outcome = if self.status.settled {
                self.next_readings(&mailbox, look_again).await
            } else if let Ok(outcome) =
                timeout_at(give_up, self.next_readings(&mailbox, look_again)).await
            {
                outcome
            } else {
                self = self.off_thread(|follower| follower.settle(false)).await?;
                // The timeout may have cut a read short.
                look_again = self.shared.status.borrow().connected.then(Instant::now);
                continue;
            };
            let readings = match outcome {
                Ok(Some(readings)) => readings,
                Ok(None) => continue,
                Err(error @ StoreError::Busy(_)) => {
                    look_again = Some(Instant::now() + retry.after(&error));
                    continue;
                }
                Err(error) => {
                    mailbox.report(error);
                    // A candidate is held for a limited time, even through an outage.
                    if self.tracker.is_waiting() {
                        self = self.off_thread(|follower| follower.settle(false)).await?;
                    }
                    look_again = self.tracker.is_waiting().then(|| Instant::now() + WAITING_POLL);
                    continue;
                }
            };
            let refused = readings.stable.as_ref().err().map(|error| retry.after(error));
            if refused.is_none() {
                retry = Retry::new();
            }
            if self.last.as_ref() != Some(&readings)
                || self.tracker.is_waiting()
                || self.apply_failed
            {
                self = self.off_thread(|follower| follower.observe(readings)).await?;
            }
            let pause = self.tracker.is_waiting().then_some(WAITING_POLL).or(refused);
            look_again = pause.map(|pause| Instant::now() + pause);
        }
    }

    /// Converters, listeners and the disk may all be slow, and must not hold up the other keys.
    async fn off_thread(mut self, work: impl FnOnce(&mut Self) + Send + 'static) -> Option<Self> {
        let working = tokio::task::spawn_blocking(move || {
            work(&mut self);
            self
        });
        working.await.ok()
    }

    /// Waits for a wake-up or for `deadline`, and reads what that calls for.
    async fn next_readings(
        &self,
        mailbox: &Mailbox,
        deadline: Option<Instant>,
    ) -> Result<Option<Readings>, StoreError> {
        let wake = match deadline {
            Some(deadline) => {
                let _ = timeout_at(deadline, mailbox.next()).await;
                // Whatever set the deadline is still to be looked at.
                Wake::Both
            }
            None => mailbox.next().await,
        };
        let known = self.last.as_ref().filter(|_| !self.tracker.needs_rollout());
        let rollout = match (&wake, known) {
            (Wake::Nothing, _) => return Ok(None),
            (Wake::Value(_) | Wake::Stable, Some(last)) => last.rollout.clone(),
            _ if self.with_rollouts => self.read(&self.status.key.rollout()).await?,
            _ => Ok(None),
        };
        let stable = match (wake, known) {
            (Wake::Value(value), Some(last)) if is_newer(&value, &last.stable) => Ok(Some(value)),
            _ => self.read(&self.status.key).await?,
        };
        Ok(Some(Readings { rollout, stable }))
    }

    /// Fails only for what will pass by itself.
    async fn read(&self, key: &Key) -> Result<Reading, StoreError> {
        match self.shared.store.read(key).await {
            Err(error) if error.is_transient() || matches!(error, StoreError::BadLogin(_)) => {
                Err(error)
            }
            reading => Ok(reading),
        }
    }

    fn restore(&mut self) {
        if let Some(snapshot) = self.snapshot.as_mut().and_then(SnapshotFile::load) {
            self.tracker.restore(snapshot);
        }
    }

    fn observe(&mut self, readings: Readings) {
        let last = self.last.take();
        if last.as_ref().is_none_or(|last| last.rollout != readings.rollout)
            || self.tracker.is_waiting()
        {
            self.tracker.observe_rollout(bytes_of(&readings.rollout), self.began.elapsed());
        }
        let stable_changed = last.is_none_or(|last| last.stable != readings.stable);
        if stable_changed {
            self.tracker.observe_stable(bytes_of(&readings.stable));
        }
        self.last = Some(readings);
        self.settle(stable_changed);
        if let (Some(file), Some(snapshot)) = (&mut self.snapshot, self.tracker.snapshot()) {
            file.save(snapshot);
        }
    }

    /// Puts the tracker's choice in force, and only then tells of it.
    fn settle(&mut self, stable_changed: bool) {
        let key = self.status.key.clone();
        let choice = self.tracker.choose(self.began.elapsed());
        let mut refusals = self.tracker.refusals();
        let applied = (self.apply)(&choice);
        self.apply_failed = applied.is_err();
        if let Err(error) = applied {
            let digest = choice.running.as_ref().and_then(|running| running.digest);
            refusals.push(Refusal { key: key.clone(), digest, reason: error.to_string() });
        }
        let missing = self.tracker.is_missing();
        let new = KeyStatus { key: key.clone(), choice, missing, refusals, settled: true };
        let old = std::mem::replace(&mut self.status, new.clone());
        self.shared.status.send_modify(|status| {
            status.keys[self.index] = new.clone();
            if missing && stable_changed {
                status.warn_if_all_missing();
            }
        });

        let events = &self.shared.events;
        let troubled = |status: &KeyStatus<T>| {
            status.missing || status.refusals.iter().any(|refusal| refusal.key == key)
        };
        let label = |status: &KeyStatus<T>| status.choice.running.as_ref().map(Running::label);
        let recovered = troubled(&old) && !troubled(&new);
        if let Some(running) = new.choice.running.clone()
            && !self.apply_failed
            && (recovered || label(&old) != label(&new))
        {
            events.emit(Event::Applied(key.clone(), running));
        }
        // The end of a rollout of a key's first rules leaves none.
        let emptied = old.choice.running.is_some() && new.choice.running.is_none();
        if missing && (stable_changed || emptied) {
            events.emit(Event::Missing(key.clone()));
        }
        for refusal in new.refusals.into_iter().filter(|refusal| !old.refusals.contains(refusal)) {
            events.emit(Event::Rejected(key.clone(), refusal));
        }
    }
}

fn bytes_of(reading: &Reading) -> Result<Option<&[u8]>, String> {
    let stored = reading.as_ref().map_err(StoreError::to_string)?;
    Ok(stored.as_ref().map(|stored| &*stored.bytes))
}

/// A watch can deliver a value after a read has already seen a later one.
fn is_newer(pushed: &Stored, last: &Reading) -> bool {
    matches!(
        (&pushed.version, last),
        (Version::Revision(new), Ok(Some(Stored { version: Version::Revision(old), .. }))) if new > old
    )
}
