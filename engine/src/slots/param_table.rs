//! What hot-parameter rules remember of each value, within one bound for the whole engine.
//!
//! Values are known by a seeded 64-bit hash, so a long one costs no more than a short one. The
//! cache is scan-resistant: a flood of one-off values evicts other one-off values.

use std::{
    hash::BuildHasher,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::{HashMap, fast, quality};
use parking_lot::Mutex;
use quick_cache::{UnitWeighter, unsync};
use smallvec::SmallVec;

use crate::Arg;

const SHARDS: usize = 64;

/// The values whose concurrency a call counts towards.
pub(crate) type HeldValues = SmallVec<[u64; 2]>;

/// One value's token bucket, or its place in the queue.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    /// Kept in place of the tokens left, so that it stays right when the threshold changes.
    pub spent: u64,
    /// The last refill in ms, or the last turn in ns.
    pub stamp: u64,
}

type Buckets = unsync::Cache<u64, Bucket, UnitWeighter, fast::RandomState>;

fn new_buckets(capacity: usize) -> Buckets {
    Buckets::with(capacity.max(2) as u64, UnitWeighter, Default::default(), Default::default())
}

#[repr(align(64))]
struct Shard {
    buckets: Buckets,
    /// Never evicted: the calls in flight bound it.
    in_flight: HashMap<u64, u64>,
}

pub(crate) struct ParamTable {
    hasher: quality::RandomState,
    salts_given: AtomicU64,
    shards: Box<[Mutex<Shard>]>,
}

impl ParamTable {
    pub fn new(capacity: usize) -> Self {
        let shard = |_| {
            let buckets = new_buckets(capacity.div_ceil(SHARDS));
            Mutex::new(Shard { buckets, in_flight: HashMap::default() })
        };
        let shards = (0..SHARDS).map(shard).collect();
        Self { hasher: Default::default(), salts_given: AtomicU64::new(0), shards }
    }

    /// Frees the memory of an engine that is gone.
    pub fn forget_buckets(&self) {
        self.shards.iter().for_each(|shard| shard.lock().buckets = new_buckets(0));
    }

    /// A number to mix into values' hashes, which keeps one rule's apart from another's.
    pub(super) fn new_salt(&self) -> u64 {
        self.hasher.hash_one((self.salts_given.fetch_add(1, Relaxed), "salt"))
    }

    /// The hash of a value. An integer's is that of its usual spelling; null has none.
    #[inline]
    pub(super) fn hash(&self, value: &Arg<'_>) -> Option<u64> {
        match value {
            Arg::Null => None,
            Arg::Int(number) => Some(self.hasher.hash_one(number)),
            Arg::Text(text) => Some(match as_integer(text) {
                Some(number) => self.hasher.hash_one(number),
                None => self.hasher.hash_one(text),
            }),
            Arg::List(items) => Some(
                items.iter().fold(0, |hash, item| self.hasher.hash_one((hash, self.hash(item)))),
            ),
        }
    }

    #[inline]
    fn shard(&self, key: u64) -> &Mutex<Shard> {
        &self.shards[key as usize % SHARDS]
    }

    /// Lets `decide` look at a value's bucket, if it has one, and stores the bucket that it returns.
    #[inline]
    pub(super) fn update(
        &self,
        key: u64,
        decide: impl FnOnce(Option<Bucket>) -> Option<Bucket>,
    ) -> bool {
        let buckets = &mut self.shard(key).lock().buckets;
        if let Some(mut bucket) = buckets.get_mut(&key) {
            return decide(Some(*bucket)).map(|new| *bucket = new).is_some();
        }
        decide(None).map(|new| buckets.insert(key, new)).is_some()
    }

    /// Counts a call as in flight with this value, unless `most` already are.
    pub(super) fn hold(&self, key: u64, most: u64) -> bool {
        let in_flight = &mut self.shard(key).lock().in_flight;
        let has_room = in_flight.get(&key).copied().unwrap_or(0) < most;
        if has_room {
            *in_flight.entry(key).or_default() += 1;
        }
        has_room
    }

    pub fn release(&self, key: u64) {
        let in_flight = &mut self.shard(key).lock().in_flight;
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
