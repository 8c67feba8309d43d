//! Puts a tracker's choice in force, and only then tells of it and saves it. All of this may block.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    Apply, KeyStatus, Refusal, Running, SourceEvent,
    peers::PeerVersions,
    shared::Shared,
    snapshot_file::SnapshotFile,
    tracker::{Reading, Tracker},
};

/// How soon a choice is put in force again after that failed.
const APPLY_AGAIN: Duration = Duration::from_secs(1);

pub(super) struct Keeper<T> {
    pub tracker: Tracker<T>,
    pub status: KeyStatus<T>,
    shared: Arc<Shared<T>>,
    apply: Apply<T>,
    snapshot: Option<SnapshotFile>,
    began: Instant,
    apply_failed: bool,
    /// Whether the key's latest reading has yet to be told of.
    has_news: bool,
    was_behind: bool,
}

impl<T: Send + Sync + 'static> Keeper<T> {
    pub fn new(
        shared: Arc<Shared<T>>,
        tracker: Tracker<T>,
        status: KeyStatus<T>,
        apply: Apply<T>,
        snapshot: Option<SnapshotFile>,
    ) -> Self {
        let began = Instant::now();
        Self {
            tracker,
            status,
            shared,
            apply,
            snapshot,
            began,
            apply_failed: false,
            has_news: false,
            was_behind: false,
        }
    }

    pub fn restore(&mut self) {
        if let Some(snapshot) = self.snapshot.as_mut().and_then(SnapshotFile::load) {
            self.tracker.restore(snapshot);
        }
    }

    /// How long it can go without another reading, if not for ever.
    pub fn patience(&self) -> Option<Duration> {
        self.tracker.patience(self.began.elapsed()).or(self.apply_failed.then_some(APPLY_AGAIN))
    }

    pub fn observe(&mut self, rollout: &Reading, stable: &Reading, is_news: bool) {
        let now = self.began.elapsed();
        self.has_news |= is_news;
        self.tracker.observe_rollout(rollout, now);
        self.tracker.observe_stable(stable, now, (self.shared.clock)());
        // A first load whose key is lost goes on to the history.
        if self.status.settled || !self.tracker.has_lost_its_key() {
            self.settle();
        }
    }

    /// Tells whether this instance is behind the others.
    pub fn compare_with(&mut self, peers: PeerVersions) -> bool {
        self.tracker.observe_peers(&peers);
        self.settle();
        self.status.behind
    }

    pub fn settle(&mut self) {
        let old = self.status.clone();
        let choice = self.tracker.choose(self.began.elapsed());
        let digest = choice.running.as_ref().and_then(|running| running.digest);
        let failure = match catch_unwind(AssertUnwindSafe(|| (self.apply)(&choice))) {
            Ok(applied) => {
                self.status.choice = choice;
                applied.err().map(|error| error.to_string())
            }
            Err(_) => Some("putting it in force panicked".into()),
        };
        self.apply_failed = failure.is_some();
        let failure = failure.map(|reason| Refusal { key: old.key.clone(), digest, reason });
        self.status.refusals = self.tracker.refusals().into_iter().chain(failure).collect();
        self.status.missing = self.tracker.is_missing();
        self.status.behind = self.tracker.is_behind();
        self.status.settled = true;
        self.publish_status();
        self.tell_changes_from(&old);
        self.save();
    }

    fn publish_status(&self) {
        self.shared.status.send_modify(|status| {
            let own = status.keys.iter_mut().filter(|known| known.key == self.status.key);
            own.for_each(|known| *known = self.status.clone());
        });
    }

    fn tell_changes_from(&mut self, old: &KeyStatus<T>) {
        let (new, events) = (&self.status, &self.shared.events);
        let key = || new.key.clone();
        let troubled = |status: &KeyStatus<T>| {
            status.missing || status.refusals.iter().any(|refusal| refusal.key == new.key)
        };
        let label = |status: &KeyStatus<T>| status.choice.running.as_ref().map(Running::label);
        if let Some(running) = new.choice.running.clone()
            && !self.apply_failed
            && (troubled(old) && !troubled(new) || label(old) != label(new))
        {
            events.emit(SourceEvent::Applied(key(), running));
        }
        // The end of a rollout of a key's first rules leaves none.
        let emptied = old.choice.running.is_some() && new.choice.running.is_none();
        if (std::mem::take(&mut self.has_news) || emptied) && new.missing {
            events.emit(SourceEvent::Missing(key()));
        }
        for refusal in new.refusals.iter().filter(|refusal| !old.refusals.contains(refusal)) {
            events.emit(SourceEvent::Rejected(key(), refusal.clone()));
        }
        // Until the others have been looked at, it only goes by the worst case.
        let is_behind = new.behind && self.tracker.knows_it_is_behind();
        if !std::mem::replace(&mut self.was_behind, is_behind) && is_behind {
            events.emit(SourceEvent::Behind(key()));
        }
    }

    fn save(&mut self) {
        let Some((file, snapshot)) = self.snapshot.as_mut().zip(self.tracker.snapshot()) else {
            return;
        };
        let error = file.save(snapshot).err().map(|error| error.to_string());
        if error != self.status.snapshot_error {
            if let Some(error) = &error {
                tracing::warn!(key = %self.status.key, %error, "cannot write the snapshot");
            }
            self.status.snapshot_error = error;
            self.publish_status();
        }
    }
}
