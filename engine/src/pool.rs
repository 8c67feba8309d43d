//! The bounds on how many names get counters of their own.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use enum_map::{EnumMap, enum_map};
use parking_lot::Mutex;

use crate::{panics::contain, slots::Need};

/// A longer name gets counters of its own only if a rule names it.
pub(crate) const MAX_NAME_BYTES: usize = 1024;

/// A bounded set of tenants, in the order in which housekeeping reviews them.
pub(crate) struct Pool<T> {
    limit: usize,
    size: AtomicUsize,
    /// Set once it is half full. Until then idle tenants stay, and so keep their totals.
    was_crowded: AtomicBool,
    was_full: AtomicBool,
    queue: Mutex<VecDeque<T>>,
}

impl<T> Pool<T> {
    pub fn new(limit: usize) -> Self {
        let (size, was_crowded, was_full, queue) = Default::default();
        Self { limit, size, was_crowded, was_full, queue }
    }

    pub fn len(&self) -> usize {
        self.size.load(Relaxed)
    }

    /// Racing callers may each be told of the last place.
    pub fn has_room(&self) -> bool {
        let has_room = self.len() < self.limit;
        if !has_room && !self.was_full.load(Relaxed) && !self.was_full.swap(true, Relaxed) {
            let limit = self.limit;
            contain(|| tracing::warn!(limit, "too many distinct names; new ones share counters"));
        }
        has_room
    }

    pub fn add(&self, tenant: T) {
        if self.size.fetch_add(1, Relaxed) >= self.limit / 2 {
            self.was_crowded.store(true, Relaxed);
        }
        self.queue.lock().push_back(tenant);
    }

    pub fn evicts_idle(&self) -> bool {
        self.was_crowded.load(Relaxed)
    }

    /// Shows `keep` the next few tenants. Those that it gives back go to the end of the queue.
    /// Says whether the pool lost any.
    pub fn review(&self, tenants: usize, mut keep: impl FnMut(T) -> Option<T>) -> bool {
        let mut shrank = false;
        for _ in 0..tenants.min(self.len()) {
            let Some(tenant) = self.queue.lock().pop_front() else { break };
            let kept = keep(tenant);
            shrank |= kept.is_none();
            self.size.fetch_sub(kept.is_none().into(), Relaxed);
            let mut queue = self.queue.lock();
            queue.extend(kept);
            if queue.len() < queue.capacity() / 8 {
                queue.shrink_to_fit();
            }
        }
        shrank
    }
}

/// A pool for each [`Need`], so that names without a rule never take the room of those with one.
pub(crate) struct Pools<T>(EnumMap<Need, Pool<T>>);

impl<T> Pools<T> {
    pub fn new(max_names: usize) -> Self {
        Self(enum_map! {
            Need::Statistics => Pool::new(max_names),
            Need::Covered => Pool::new(max_names.saturating_mul(2)),
            Need::Named => Pool::new(usize::MAX),
        })
    }

    /// The pool for a new name, if it may have counters of its own.
    pub fn room_for(&self, name: &str, need: Need) -> Option<&Pool<T>> {
        let fits = need == Need::Named || name.len() <= MAX_NAME_BYTES;
        Some(&self.0[need]).filter(|pool| fits && pool.has_room())
    }

    pub fn named(&self) -> &Pool<T> {
        &self.0[Need::Named]
    }

    pub fn longest(&self) -> usize {
        self.0.values().map(Pool::len).max().unwrap_or(0)
    }

    /// Reviews the next few tenants of each pool. `assess` gives a tenant's need under the current
    /// rules and whether it is idle, or `None` if it must go. Says whether any pool lost one.
    pub fn review(
        &self,
        tenants: usize,
        assess: impl Fn(&T) -> Option<(Need, bool)>,
        evict: impl Fn(T),
    ) -> bool {
        let mut shrank = false;
        for (pool_need, pool) in &self.0 {
            shrank |= pool.review(tenants, |tenant| {
                match assess(&tenant) {
                    Some((need, true)) if self.0[need].evicts_idle() => evict(tenant),
                    Some((need, _)) if need == pool_need => return Some(tenant),
                    Some((need, _)) if self.0[need].has_room() => self.0[need].add(tenant),
                    // A limit reads its counters, so it waits here for room.
                    Some((Need::Covered, _)) => return Some(tenant),
                    _ => evict(tenant),
                }
                None
            });
        }
        shrank
    }
}
