//! Taking what the stable key holds.

use std::time::Duration;

use rulecast_base::Digest;

use super::{Reading, Stable, Tracker};
use crate::{
    fleet::Provenance,
    rollout::Rollout,
    snapshot::SavedDocument,
    store::{StoreError, Version},
};

/// How long a text that may be the first part of a longer one must stay as it is.
const QUIET_TIME: Duration = Duration::from_secs(1);

impl<T: 'static> Tracker<T> {
    /// Takes a reading of the stable key, made at `millis` since 1970.
    pub fn observe_stable(&mut self, reading: &Reading, now: Duration, millis: u64) {
        let (unfinished, last_refusal) = (self.unfinished.take(), self.stable_refusal.take());
        self.missing = matches!(reading, Ok(None));
        self.lost = self.missing;
        let stored = match reading {
            Ok(Some(stored)) => stored,
            Ok(None) => return,
            Err(error) => {
                self.lost = !matches!(error, StoreError::Forbidden(_));
                return self.stable_refusal = Some(self.refusal(None, error));
            }
        };
        let (digest, order) = (Digest::of(&stored.bytes), stored.version.order());
        let is_this = |stable: &Stable<T>| stable.document.digest == digest;
        let read = if let Some(same) = self.stable.take_if(|stable| is_this(stable)) {
            Ok((same, now))
        } else if let Some(waiting) = unfinished.filter(|(stable, _)| is_this(stable)) {
            Ok(waiting)
        } else if let Some(refusal) = last_refusal.filter(|refusal| refusal.digest == Some(digest))
        {
            Err(refusal)
        } else {
            let opened = self.open_bytes(&stored.bytes, digest, Provenance::Center);
            opened.map(|new| {
                let wait = if self.may_be_unfinished(&new) { QUIET_TIME } else { Duration::ZERO };
                (new, now + wait)
            })
        };
        match read {
            Ok((stable, due)) if now < due => self.unfinished = Some((stable, due)),
            Ok((mut stable, _)) => {
                let is_gray = matches!(stored.version, Version::Gray(_));
                stable.document.order = order;
                stable.running.from = if is_gray { Provenance::Gray } else { Provenance::Center };
                // The key itself may still be at the base of the rollout.
                if !is_gray {
                    self.note_supersession_by(&stable.document);
                }
                (self.stable, self.seen_at, self.lacks) = (Some(stable), millis, None);
            }
            Err(refusal) => (self.stable_refusal, self.lost) = (Some(refusal), true),
        }
    }

    fn may_be_unfinished(&self, new: &Stable<T>) -> bool {
        let watched = self.stable.as_ref().filter(|old| old.running.from == Provenance::Center);
        watched.filter(|_| self.shows_partial_writes).is_some_and(|old| {
            self.converter.may_be_unfinished(
                &new.document.text,
                &new.running.value,
                &old.running.value,
            )
        })
    }

    fn note_supersession_by(&mut self, new: &SavedDocument) {
        let read = self.stable.as_ref().filter(|old| old.running.from == Provenance::Center);
        let old = read.map(|old| old.document.digest);
        let Some(known) = &mut self.rollout else { return };
        let Rollout { base, since, .. } = *known.document;
        let is_stale_read = new.order.zip(since).is_some_and(|(order, since)| order < since);
        known.superseded |=
            old.is_some() && old == base && Some(new.digest) != base && !is_stale_read;
    }
}
