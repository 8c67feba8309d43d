//! The passes of the current window, as one word that checking and counting change in one step.
//!
//! Threads that all write one word take turns at its cache line. So while the limit is far, a
//! thread takes a *lease*: it counts many tokens as taken, and then spends them from a word of its
//! own. Before any call is refused, and whenever the count is read, the unspent ones are recalled.
//! The count is therefore exact whenever it matters.

use std::sync::atomic::Ordering::Relaxed;

use super::AtomicU64;

pub(super) const LEASE: u64 = 1024;
/// Leases stop this far from the limit.
const LEASE_HEADROOM: u64 = 8 * LEASE;

/// Some of the taken tokens may be unspent.
const LEASED: u64 = 1 << 63;
/// A limit came near, so no more leases until the window moves.
const SCARCE: u64 = 1 << 62;
const COUNT: u64 = SCARCE - 1;

/// What the word says of a request.
#[derive(PartialEq, Eq)]
pub(super) enum Room {
    Ample,
    Enough,
    /// There may be enough once the leases are recalled.
    Unknown,
    Lacking,
}

#[derive(Default)]
pub(super) struct Tokens(AtomicU64);

impl Tokens {
    /// The tokens that are spent or leased.
    #[inline]
    pub fn taken(&self) -> u64 {
        self.0.load(Relaxed) & COUNT
    }

    #[inline]
    pub fn room(&self, count: u64, limit: u64) -> Room {
        room(self.0.load(Relaxed), count, limit)
    }

    /// Takes `count` tokens if that stays within `limit`.
    pub fn take(&self, count: u64, limit: u64) -> Result<(), Room> {
        let fits = |word| matches!(room(word, count, limit), Room::Ample | Room::Enough);
        let taken = self.0.fetch_update(Relaxed, Relaxed, |word| fits(word).then(|| word + count));
        taken.map(drop).map_err(|word| room(word, count, limit))
    }

    /// Takes `count` tokens and a lease, if the limit is far. The caller holds the node's lock.
    pub fn take_with_lease(&self, count: u64, limit: u64) -> bool {
        let lease = |word| {
            (room(word, count, limit) == Room::Ample).then(|| (word + count + LEASE) | LEASED)
        };
        self.0.fetch_update(Relaxed, Relaxed, lease).is_ok()
    }

    /// Takes back `unspent`, which is all that was out. The caller holds the node's lock.
    pub fn recall(&self, unspent: u64, scarce: bool) {
        let flag = if scarce { SCARCE } else { 0 };
        _ = self.0.fetch_update(Relaxed, Relaxed, |word| Some((word & !LEASED | flag) - unspent));
    }

    /// Counts tokens that were promised earlier, or spent elsewhere.
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    /// Stops counting `count` spent tokens. The caller holds the node's lock.
    pub fn forget(&self, count: u64) {
        _ = self.0.fetch_update(Relaxed, Relaxed, |word| Some((word & !SCARCE) - count));
    }
}

#[inline]
fn room(word: u64, count: u64, limit: u64) -> Room {
    match limit.checked_sub((word & COUNT) + count) {
        Some(left) if left >= LEASE_HEADROOM && word & SCARCE == 0 => Room::Ample,
        Some(_) => Room::Enough,
        None if word & LEASED != 0 => Room::Unknown,
        None => Room::Lacking,
    }
}
