//! Taking what the rollout key holds, and doubting a read that may be stale.

use std::{sync::Arc, time::Duration};

use rulecast_base::Digest;

use super::{Canary, KnownRollout, Reading, Tracker};
use crate::{
    fleet::{Channel, Provenance},
    rollout::Rollout,
    sync::{Refusal, Running},
};

/// How long a lower sequence number must persist to be a restored backup and not a stale read.
const LOWER_SEQUENCE_WAIT: Duration = Duration::from_secs(10);
/// How long a rollout must stay missing to be deleted, and not yet unknown to a lagging server.
const DELETION_WAIT: Duration = Duration::from_secs(2);

impl<T: 'static> Tracker<T> {
    /// Takes a reading of the rollout key.
    pub fn observe_rollout(&mut self, reading: &Reading, now: Duration) {
        let lower_since = self.lower_sequence_since.take().unwrap_or(now);
        let refusal = |digest, reason| Refusal { key: self.key.rollout(), digest, reason };
        let decoded = match reading {
            Ok(None) => Ok(None),
            Ok(Some(stored)) => Rollout::read(stored).map(Some).map_err(|error| {
                refusal(Some(Digest::of(&stored.bytes)), format!("the rollout is ignored: {error}"))
            }),
            Err(error) => Err(refusal(None, error.to_string())),
        };
        self.rollout_refusal = None;
        match decoded {
            Err(refusal) => self.rollout_refusal = Some(refusal),
            Ok(None) if self.rollout.is_some() && now < lower_since + DELETION_WAIT => {
                self.lower_sequence_since = Some(lower_since);
            }
            Ok(None) => self.rollout = None,
            Ok(Some(rollout))
                if self.sequence().is_some_and(|known| rollout.sequence < known)
                    && now < lower_since + LOWER_SEQUENCE_WAIT =>
            {
                self.lower_sequence_since = Some(lower_since);
            }
            Ok(Some(rollout)) => _ = self.accept_rollout(Arc::new(rollout), Provenance::Center),
        }
    }

    /// Takes note of whether the guard of the rollout that has this id is heard, and tells
    /// whether that is news.
    pub fn hear_guard(&mut self, rollout: &str, is_heard: bool) -> bool {
        let heard = is_heard.then(|| rollout.to_owned());
        std::mem::replace(&mut self.heard, heard.clone()) != heard
    }

    pub(super) fn accept_rollout(
        &mut self,
        document: Arc<Rollout>,
        from: Provenance,
    ) -> &mut KnownRollout<T> {
        // A canary stays one while it waits to hear a guard that has just taken over.
        let takes_over =
            |canary: &Canary<T>| canary.rollout.id == document.id && !canary.rollout.is_guarded();
        if self.canary.as_ref().is_some_and(takes_over) {
            self.heard = Some(document.id.clone());
        } else if !document.is_guarded() || !self.is_selected(&document) {
            self.heard = None;
        }
        let last = self.rollout.take();
        let superseded =
            last.as_ref().is_some_and(|last| last.superseded && last.document.id == document.id);
        let candidate = document.is_open().then(|| {
            let digest = Digest::of(&document.candidate);
            match last.and_then(|last| last.candidate) {
                Some(Ok(same)) if same.digest == Some(digest) => Ok(Running { from, ..same }),
                _ => (self.convert(&document.candidate, digest, Channel::Candidate, from))
                    .map_err(|refusal| Refusal { key: self.key.rollout(), ..refusal }),
            }
        });
        self.rollout.insert(KnownRollout { document, candidate, superseded })
    }
}
