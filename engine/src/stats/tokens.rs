//! The passes of the current window, as one word that checking and counting change in one step.

use std::sync::atomic::Ordering::Relaxed;

use super::AtomicU64;

/// Some of the taken tokens may be the unspent credit of a [`Lease`](super::Lease).
const LEASED: u64 = 1 << 63;
/// A limit has needed exact counts, so no more leases until the window moves.
const SCARCE: u64 = 1 << 62;
const COUNT: u64 = SCARCE - 1;

/// What the word says of a request.
#[derive(PartialEq, Eq)]
pub(super) enum Room {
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
    #[inline]
    pub fn take(&self, count: u64, limit: u64) -> Result<(), Room> {
        let take = |word| (room(word, count, limit) == Room::Enough).then(|| word + count);
        let taken = self.0.fetch_update(Relaxed, Relaxed, take);
        taken.map(drop).map_err(|word| room(word, count, limit))
    }

    pub fn room_to_lease(&self, limit: u64) -> u64 {
        room_to_lease(self.0.load(Relaxed), limit)
    }

    /// Takes `count` tokens for a lease, if there is room. The caller holds the node's lock.
    pub fn lease(&self, count: u64, limit: u64) -> bool {
        let lease = |word| (room_to_lease(word, limit) >= count).then(|| (word + count) | LEASED);
        self.0.fetch_update(Relaxed, Relaxed, lease).is_ok()
    }

    /// Replaces `leased`, which is all that was out, by `spent`. The caller holds the node's lock.
    pub fn recall(&self, leased: u64, spent: u64, scarce: bool) {
        let flag = if scarce { SCARCE } else { 0 };
        let recall = |word| Some((word & !LEASED | flag) + spent - leased);
        _ = self.0.fetch_update(Relaxed, Relaxed, recall);
    }

    /// Counts tokens that were promised earlier, or spent elsewhere.
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    /// The caller holds the node's lock.
    pub fn give_back(&self, count: u64) {
        self.0.fetch_sub(count, Relaxed);
    }

    /// Moves the window past `count` spent tokens. The caller holds the node's lock.
    pub fn forget(&self, count: u64) {
        _ = self.0.fetch_update(Relaxed, Relaxed, |word| Some((word & !SCARCE) - count));
    }
}

#[inline]
fn room(word: u64, count: u64, limit: u64) -> Room {
    match (word & COUNT) + count <= limit {
        true => Room::Enough,
        false if word & LEASED != 0 => Room::Unknown,
        false => Room::Lacking,
    }
}

fn room_to_lease(word: u64, limit: u64) -> u64 {
    if word & SCARCE == 0 { limit.saturating_sub(word & COUNT) } else { 0 }
}
