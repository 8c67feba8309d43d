//! The passes of the current window, as one word that checking and counting change in one step.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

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
    /// It takes a recall of the leases to tell, or to keep their calls within their own limits.
    Unknown,
    Lacking,
}

pub(super) struct Tokens {
    word: AtomicU64,
    /// The lowest limit under which credit is out. Routes may differ in their limits on one node.
    ceiling: AtomicU64,
}

impl Tokens {
    pub fn new() -> Self {
        Self { word: AtomicU64::new(0), ceiling: AtomicU64::new(u64::MAX) }
    }

    /// The tokens that are spent or leased.
    #[inline]
    pub fn taken(&self) -> u64 {
        self.word.load(Relaxed) & COUNT
    }

    #[inline]
    pub fn room(&self, count: u64, limit: u64) -> Room {
        self.room_in(self.word.load(Acquire), count, limit)
    }

    #[inline]
    fn room_in(&self, word: u64, count: u64, limit: u64) -> Room {
        let taken = (word & COUNT).saturating_add(count);
        match word & LEASED {
            0 if taken > limit => Room::Lacking,
            LEASED if taken > self.tightened(limit) => Room::Unknown,
            _ => Room::Enough,
        }
    }

    #[inline]
    fn tightened(&self, limit: u64) -> u64 {
        limit.min(self.ceiling.load(Relaxed))
    }

    /// Takes `count` tokens if that stays within `limit`, and says whether there was room.
    #[inline]
    pub fn take(&self, count: u64, limit: u64) -> Room {
        let mut room = Room::Enough;
        _ = self.word.fetch_update(Relaxed, Acquire, |word| {
            room = self.room_in(word, count, limit);
            (room == Room::Enough).then(|| word.wrapping_add(count))
        });
        room
    }

    pub fn room_to_lease(&self, limit: u64) -> u64 {
        room_to_lease(self.word.load(Relaxed), self.tightened(limit))
    }

    /// Takes `count` tokens for a lease, if there is room. The caller holds the node's lock.
    pub fn lease(&self, count: u64, limit: u64) -> bool {
        let limit = self.tightened(limit);
        self.ceiling.store(limit, Relaxed);
        let lease = |word| (room_to_lease(word, limit) >= count).then(|| (word + count) | LEASED);
        self.word.fetch_update(Release, Relaxed, lease).is_ok()
    }

    /// Replaces `leased`, which is all that was out, by `spent`. The caller holds the node's lock.
    pub fn recall(&self, leased: u64, spent: u64, scarce: bool) {
        let flag = if scarce { SCARCE } else { 0 };
        let recall = |word| Some((word & !LEASED | flag) + spent - leased);
        _ = self.word.fetch_update(Relaxed, Relaxed, recall);
        self.ceiling.store(u64::MAX, Relaxed);
    }

    /// Counts tokens that were promised earlier. The caller holds the node's lock.
    pub fn add(&self, count: u64) {
        self.word.fetch_add(count, Relaxed);
    }

    /// The caller holds the node's lock.
    pub fn give_back(&self, count: u64) {
        self.word.fetch_sub(count, Relaxed);
    }

    /// Moves the window past `count` spent tokens. The caller holds the node's lock.
    pub fn forget(&self, count: u64) {
        _ = self.word.fetch_update(Relaxed, Relaxed, |word| Some((word & !SCARCE) - count));
    }
}

fn room_to_lease(word: u64, limit: u64) -> u64 {
    if word & SCARCE == 0 { limit.saturating_sub(word & COUNT) } else { 0 }
}
