//! What hot-parameter and gateway rules remember of each value, within one bound for the engine.
//!
//! Values are known by a seeded 64-bit hash, so a long one costs no more than a short one.

use std::{
    hash::{BuildHasher, Hash},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::{HashMap, quality};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::buckets::{Bucket, Buckets, Verdict};
use crate::{arg::Arg, clock::Nanos};

const SHARDS: usize = 64;

/// The values whose concurrency a call counts towards.
pub(crate) type HeldValues = SmallVec<[u64; 2]>;

#[repr(align(64))]
struct Shard(Mutex<Buckets>);

pub(crate) struct ParamTable {
    hasher: quality::RandomState,
    salts_given: AtomicU64,
    shards: Box<[Shard]>,
}

impl ParamTable {
    pub fn new(capacity: usize) -> Self {
        let shard = |_| Shard(Mutex::new(Buckets::new(capacity.div_ceil(SHARDS).max(2))));
        let shards = (0..SHARDS).map(shard).collect();
        Self { hasher: Default::default(), salts_given: AtomicU64::new(0), shards }
    }

    /// A number to mix into values' hashes, which keeps one rule's apart from another's.
    pub(super) fn new_salt(&self) -> u64 {
        self.hasher.hash_one((self.salts_given.fetch_add(1, Relaxed), "salt"))
    }

    pub(super) fn hash_of(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    /// The hash of a value. An integer's is that of its usual spelling; null has none.
    #[inline(always)]
    pub(super) fn hash(&self, value: &Arg<'_>) -> Option<u64> {
        match value {
            Arg::Null => None,
            Arg::Int(number) => Some(self.hasher.hash_one(number)),
            Arg::Text(text) => Some(match as_integer(text) {
                Some(number) => self.hasher.hash_one(number),
                None => self.hasher.hash_one(text),
            }),
            Arg::List(items) => Some(self.hash_list(items)),
        }
    }

    #[inline(never)]
    fn hash_list(&self, items: &[Arg<'_>]) -> u64 {
        items.iter().fold(0, |hash, item| self.hasher.hash_one((hash, self.hash(item))))
    }

    /// See [`Buckets::update`].
    #[inline(always)]
    pub(super) fn update(
        &self,
        key: u64,
        now: Nanos,
        decide: impl FnOnce(Option<Bucket>) -> Option<Verdict>,
    ) -> bool {
        // A table itself uses the lowest and the highest bits of a key.
        self.shards[(key >> 32) as usize % SHARDS].0.lock().update(key, now, decide)
    }
}

/// How many calls are in flight with each value. Nothing is evicted: those calls bound it.
pub(crate) struct ValuesInFlight([Mutex<HashMap<u64, u64>>; SHARDS]);

impl ValuesInFlight {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }

    /// Counts a call as in flight with this value, unless `most` already are.
    pub(super) fn hold(&self, key: u64, most: u64) -> bool {
        let in_flight = &mut *self.0[key as usize % SHARDS].lock();
        let has_room = in_flight.get(&key).copied().unwrap_or(0) < most;
        if has_room {
            *in_flight.entry(key).or_default() += 1;
        }
        has_room
    }

    pub fn release(&self, key: u64) {
        let in_flight = &mut *self.0[key as usize % SHARDS].lock();
        match in_flight.get_mut(&key) {
            Some(calls) if *calls > 1 => *calls -= 1,
            _ => drop(in_flight.remove(&key)),
        }
    }
}

/// The integer that is spelt exactly so: `7`, but not `07` or `+7`.
#[inline]
fn as_integer(text: &str) -> Option<i64> {
    match text.as_bytes() {
        [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => text.parse().ok(),
        _ => None,
    }
}
