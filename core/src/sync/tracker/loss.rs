//! Doing without a key that is deleted or broken: the history, and what other instances enforce.

use rulecast_base::Digest;

use super::{Stable, Tracker};
use crate::{fleet::Provenance, history::IndexEntry, sync::peers::PeerVersions};

/// The order of a version from the history. Nothing tells whether the key was edited after a rollout
/// began, so such a version counts as later than every rollout, and joins none.
const RECOVERED: u64 = u64::MAX;

impl<T: 'static> Tracker<T> {
    /// Whether this version of the history is later than the one in force. Clocks decide only where
    /// the store's order of writes is not known.
    pub fn predates(&self, entry: &IndexEntry) -> bool {
        let Some(Stable { document, .. }) = &self.stable else { return true };
        let orders = document.order.filter(|&own| own != RECOVERED).zip(entry.order);
        entry.digest != Some(document.digest)
            && orders.map_or(self.seen_at < entry.millis(), |(own, its)| own < its)
    }

    /// Takes a version from the history, if it is valid.
    pub fn recover(&mut self, bytes: &[u8], digest: Digest, millis: u64) -> bool {
        let Ok(mut stable) = self.open_bytes(bytes, digest, Provenance::History) else {
            return false;
        };
        stable.document.order = Some(RECOVERED);
        (self.stable, self.seen_at) = (Some(stable), millis);
        true
    }

    /// Whether to look at what the other instances enforce: for the first time, or `again`.
    pub fn wants_peers(&self, again: bool) -> bool {
        self.is_guessing() && (again || self.lacks.is_none())
    }

    pub fn observe_peers(&mut self, peers: &PeerVersions) {
        self.lacks = Some(match &self.stable {
            Some(own) => peers.outdates(&own.document.digest.short(), own.running.from),
            // The canaries of a key's first rules have nothing that this instance lacks.
            None => peers.has_stable() || peers.any && self.rollout_under_way().is_none(),
        });
    }

    pub fn knows_it_is_behind(&self) -> bool {
        self.lacks == Some(true)
    }

    /// Whether the key is lost, and this run has never read a valid document from it.
    fn is_guessing(&self) -> bool {
        let from = self.stable.as_ref().map(|stable| stable.running.from);
        self.lost && !matches!(from, Some(Provenance::Center | Provenance::Gray))
    }

    /// Whether other instances may enforce a document that this one cannot get.
    pub fn is_behind(&self) -> bool {
        self.is_guessing() && self.lacks.unwrap_or(self.stable.is_none() && self.missing)
    }
}
