//! Follows one document: reads on each wake-up, and hands what it read to the tracker.

use std::{sync::Arc, time::Duration};

use rulecast_base::{Digest, Kind};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until, timeout_at},
};

use super::{
    Status,
    hearing::Hearing,
    keeper::Keeper,
    link::{Mailbox, Wake},
    retry::Retry,
    shared::Shared,
    tracker::Reading,
};
use crate::{
    Location,
    history::History,
    key::Key,
    store::{StoreError, Stored, Version},
    unless_forbidden,
};

/// The pauses between listings of the fleet double within these bounds.
const PEER_PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// How long an empty fleet is doubted. Instances are listed again within this after a wipe.
const RELISTING_TIME: Duration = Duration::from_secs(8);

#[derive(Clone, PartialEq)]
struct Readings {
    rollout: Reading,
    stable: Reading,
    /// Whether `stable` was read from the alias.
    aliased: bool,
}

/// A [`Keeper`], whose work is done off the runtime's thread: converters, listeners and the disk
/// may all be slow, and must not hold up the other documents.
struct OffThread<T>(Arc<Mutex<Keeper<T>>>, Arc<Shared<T>>);

impl<T: Send + Sync + 'static> OffThread<T> {
    async fn run<R: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Keeper<T>) -> R + Send + 'static,
    ) -> R {
        let mut keeper = self.0.clone().lock_owned().await;
        if self.1.single_threaded {
            return work(&mut keeper);
        }
        tokio::task::spawn_blocking(move || work(&mut keeper)).await.unwrap_or_default()
    }

    async fn ask<R>(&self, question: impl FnOnce(&Keeper<T>) -> R) -> R {
        question(&*self.0.lock().await)
    }

    /// Tells the tracker whether the guard is heard, whenever a guarded rollout selects this instance.
    async fn listen_for_guards(&self, key: Key) {
        let mut status = self.1.status.subscribe();
        let guarded = |status: &Status<T>| {
            let trial = status.keys.iter().find(|known| known.key == key)?.choice.trial.as_ref()?;
            (trial.selected && trial.rollout.is_guarded()).then(|| trial.rollout.id.clone())
        };
        while let Ok(Some(id)) =
            status.wait_for(|now| guarded(now).is_some()).await.map(|now| guarded(&now))
        {
            let mut hearing = Hearing::new(&self.1.store, &key, &id);
            let listen = async {
                loop {
                    let (is_heard, id) = (hearing.listen().await, id.clone());
                    self.run(move |keeper| {
                        if keeper.tracker.hear_guard(&id, is_heard) {
                            keeper.settle();
                            if !is_heard {
                                tracing::warn!(key = %keeper.status.key, "the rollout's guard is silent; back on the stable rules");
                            }
                        }
                    })
                    .await;
                }
            };
            let ended = status.wait_for(|now| guarded(now).as_ref() != Some(&id));
            tokio::select! {
                _ = async { ended.await.map(drop) } => {}
                () = listen => {}
            }
        }
    }
}

pub(super) struct Follower<T> {
    shared: Arc<Shared<T>>,
    keeper: Arc<OffThread<T>>,
    location: Location,
    kind: Option<Kind>,
    with_rollouts: bool,
    last: Option<Readings>,
    /// The history that has been searched to its end.
    searched: Option<Digest>,
    /// When to list the fleet next, if at all, and the pause after that.
    next_listing: (Option<Instant>, Duration),
}

impl<T: Send + Sync + 'static> Follower<T> {
    pub fn new(shared: Arc<Shared<T>>, keeper: Keeper<T>, location: Location) -> Self {
        Self {
            kind: keeper.status.document.as_ref().map(|document| document.kind),
            with_rollouts: keeper.tracker.takes_rollouts(),
            keeper: Arc::new(OffThread(Arc::new(keeper.into()), shared.clone())),
            shared,
            location,
            last: None,
            searched: None,
            next_listing: (None, PEER_PAUSES.0),
        }
    }

    /// Never ends. At `give_up` it goes on with the snapshot or the fallback.
    pub async fn run(mut self, mailbox: Arc<Mailbox>, give_up: Instant) {
        let keeper = self.keeper.clone();
        keeper.run(Keeper::restore).await;
        let giving_up = async {
            sleep_until(give_up).await;
            if !keeper.ask(|keeper| keeper.status.settled).await {
                keeper.run(Keeper::settle).await;
            }
        };
        let listening = keeper.listen_for_guards(self.location.key.clone());
        tokio::join!(giving_up, listening, self.follow(&mailbox));
    }

    async fn follow(&mut self, mailbox: &Mailbox) {
        let mut retry = Retry::new();
        let mut look_again = None;
        loop {
            let wake = match look_again {
                Some(deadline) => {
                    let _ = timeout_at(deadline, mailbox.next()).await;
                    // Whatever set the deadline is still to be looked at.
                    Wake::Both
                }
                None => mailbox.next().await,
            };
            let pause = match self.catch_up(wake).await {
                Ok(()) => {
                    retry = Retry::new();
                    None
                }
                Err(error @ (StoreError::Unreachable(_) | StoreError::BadLogin(_))) => {
                    mailbox.report(error);
                    // A candidate is held for a limited time, even through an outage.
                    if self.keeper.ask(|keeper| keeper.tracker.is_waiting()).await {
                        self.keeper.run(Keeper::settle).await;
                    }
                    None
                }
                Err(error) => Some(retry.after(&error)),
            };
            let pause = pause.into_iter().chain(self.keeper.ask(Keeper::patience).await).min();
            let after_pause = pause.map(|pause| Instant::now() + pause);
            let listing = self.next_listing.0.filter(|due| *due > Instant::now());
            look_again = after_pause.into_iter().chain(listing).min();
        }
    }

    /// Reads what `wake` calls for, and puts the result in force. An error calls for another try.
    async fn catch_up(&mut self, wake: Wake) -> Result<(), StoreError> {
        let Some(readings) = self.read(wake).await? else { return Ok(()) };
        let refused = match (&readings.stable, &readings.rollout) {
            (Ok(_), Ok(_) | Err(StoreError::Forbidden(_))) => None,
            // Credentials that leave out the switches or the gateway kinds are an ordinary set-up,
            // and cost no retries.
            (Err(StoreError::Forbidden(_)), _)
                if self.location.key.is_reserved() || self.kind.is_some_and(Kind::is_gateway) =>
            {
                None
            }
            (Err(error), _) | (_, Err(error)) => Some(error.clone()),
        };
        let last = self.last.replace(readings.clone());
        let new_rollout = last.as_ref().is_none_or(|last| last.rollout != readings.rollout);
        let new_stable = last.is_none_or(|last| last.stable != readings.stable);
        if new_rollout || new_stable || self.keeper.ask(Keeper::patience).await.is_some() {
            let Readings { rollout, stable, .. } = readings;
            self.keeper.run(move |keeper| keeper.observe(&rollout, &stable, new_stable)).await;
        }
        if new_stable {
            (self.searched, self.next_listing) = (None, (Some(Instant::now()), PEER_PAUSES.0));
        }
        if self.keeper.ask(|keeper| keeper.tracker.has_lost_its_key()).await {
            self.recover().await?;
        }
        refused.map_or(Ok(()), Err)
    }

    async fn read(&self, wake: Wake) -> Result<Option<Readings>, StoreError> {
        let store = &self.shared.store;
        let needs_rollout = self.keeper.ask(|keeper| keeper.tracker.needs_rollout()).await;
        let known = self.last.as_ref().filter(|_| !needs_rollout);
        let rollout = match (&wake, known) {
            (Wake::Nothing, _) => return Ok(None),
            (Wake::Value(_) | Wake::Stable, Some(last)) => last.rollout.clone(),
            _ if self.with_rollouts => answered(store.read(&self.location.key.rollout()).await)?,
            _ => Ok(None),
        };
        if let (Wake::Value(value), Some(last)) = (wake, known)
            && is_newer(&value, last)
        {
            return Ok(Some(Readings { rollout, stable: Ok(Some(value)), aliased: false }));
        }
        let found = answered(self.location.read(store).await)?;
        let aliased = matches!(&found, Ok(Some((key, _))) if *key != self.location.key);
        let stable = found.map(|found| found.map(|(_, stored)| stored));
        Ok(Some(Readings { rollout, stable, aliased }))
    }

    /// With the key deleted or broken, looks for a later version in the history, and then at what
    /// the other instances enforce.
    async fn recover(&mut self) -> Result<(), StoreError> {
        let found = answered(self.search_history().await)?.unwrap_or(false);
        let (due, pause) = self.next_listing;
        let is_due = found || due.is_some_and(|due| due <= Instant::now());
        if self.keeper.ask(|keeper| keeper.tracker.wants_peers(is_due)).await {
            // The fleet may be listed in another store, whose outage must not keep anyone from starting.
            let listing = self.shared.peers().await;
            let (has_failed, peers) = (listing.is_err(), listing.unwrap_or_default());
            if has_failed && self.keeper.ask(|keeper| keeper.tracker.knows_it_is_behind()).await {
                self.next_listing.0 = Some(Instant::now() + pause);
                return Ok(());
            }
            let enforced = peers.enforced(self.kind);
            let behind = self.keeper.run(|keeper| keeper.compare_with(enforced)).await;
            let doubtful =
                self.shared.fleet.is_some() && peers.is_empty() && pause <= RELISTING_TIME;
            let due = (behind || doubtful || has_failed).then(|| Instant::now() + pause);
            self.next_listing = (due, PEER_PAUSES.1.min(pause * 2));
        } else if found || !self.keeper.ask(|keeper| keeper.status.settled).await {
            self.keeper.run(Keeper::settle).await;
        }
        Ok(())
    }

    /// Offers the tracker each version that is later than its own, until it takes one.
    async fn search_history(&mut self) -> Result<bool, StoreError> {
        let (store, key) = (&self.shared.store, &self.location.key);
        let Some(stored) = unless_forbidden(store.read(&key.history()).await)? else {
            return Ok(false);
        };
        let mut searched = Some(Digest::of(&stored.bytes));
        if self.searched == searched {
            return Ok(false);
        }
        let history = History::decode(&stored.bytes).unwrap_or_default();
        let mut found = false;
        for entry in history.versions() {
            let (Some(digest), millis) = (entry.digest, entry.millis()) else { continue };
            if found || !self.keeper.ask(|keeper| keeper.tracker.predates(entry)).await {
                break;
            }
            match unless_forbidden(entry.document(store, key).await)? {
                Some(bytes) => {
                    let offer = move |keeper: &mut Keeper<T>| {
                        keeper.tracker.recover(&bytes, digest, millis)
                    };
                    found = self.keeper.run(offer).await;
                }
                // A text is written just after its entry, so it may yet appear.
                None if entry.slot.is_some() => searched = None,
                None => {}
            }
        }
        self.searched = searched;
        Ok(found)
    }
}

/// Sets apart what says nothing about the key, and will pass or needs another connection.
fn answered<V>(read: Result<V, StoreError>) -> Result<Result<V, StoreError>, StoreError> {
    match read {
        Err(error) if error.is_transient() || matches!(error, StoreError::BadLogin(_)) => {
            Err(error)
        }
        read => Ok(read),
    }
}

/// A watch can deliver a value after a read has already seen a later one, or its deletion.
fn is_newer(pushed: &Stored, last: &Readings) -> bool {
    let Ok(Some(read)) = &last.stable else { return false };
    let versions = (&pushed.version, &read.version);
    !last.aliased
        && matches!(versions, (Version::Revision(new), Version::Revision(old)) if new > old)
}
