//! Listening for a rollout's guard. A canary takes a guarded candidate only once it has heard the
//! guard, and gives it up when it no longer does, whether the guard or the center has gone.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    key::Key,
    rollout::{Beat, GUARD_SILENCE},
    store::Store,
};

/// The pauses between listings double within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));

pub(super) struct Hearing<'a> {
    store: &'a Store,
    guards: Key,
    rollout: &'a str,
    beats: Vec<Beat>,
    pause: Duration,
}

impl<'a> Hearing<'a> {
    pub fn new(store: &'a Store, key: &Key, rollout: &'a str) -> Self {
        Self { store, guards: key.guards(), rollout, beats: Vec::new(), pause: Duration::ZERO }
    }

    /// Waits for a beat, and says so; or else, with `false`, for as long as a guard may be silent.
    pub async fn listen(&mut self) -> bool {
        tokio::select! {
            () = sleep_until(Instant::now() + GUARD_SILENCE) => false,
            () = self.new_beat() => true,
        }
    }

    async fn new_beat(&mut self) {
        loop {
            sleep(self.pause).await;
            self.pause = (self.pause * 2).clamp(PAUSES.0, PAUSES.1);
            let Ok(records) = self.store.records(&self.guards).await else { continue };
            let beats = Beat::of(self.rollout, &records);
            if beats.iter().any(|beat| !self.beats.contains(beat)) {
                (self.beats, self.pause) = (beats, PAUSES.1);
                return;
            }
        }
    }
}
