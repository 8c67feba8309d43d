//! The buckets of a bounded number of values.
//!
//! A bucket lies in the table itself, so finding one misses the processor's cache only once. When the
//! table is full, it forgets the part that is worth least.

use hashbrown::HashTable;

use crate::clock::{Nanos, SECOND};

/// One part in this many is forgotten at a time, which spreads the cost of ranking them all.
const FORGOTTEN: usize = 8;
/// A value has come lately until new ones have taken one part in this many of the table.
const LATELY: usize = 16;
/// The bits of a stored key that hold its standing.
const STANDING: u64 = 3 << 30;

/// The most that a value has done since it was new.
#[repr(u64)]
enum Standing {
    CameOnce = 0,
    CameAgain = 1 << 30,
    WasRefused = 2 << 30,
}

/// One value's token bucket, or its place in the queue.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    /// Kept in place of the tokens left, so that it stays right when the threshold changes.
    pub spent: u64,
    /// The last refill in ms, or the last turn in ns.
    pub stamp: u64,
}

/// What becomes of a call, and of its value's bucket.
pub(super) struct Verdict {
    pub passes: bool,
    pub bucket: Bucket,
    /// From when the value would fare as a new one does.
    pub expires: Nanos,
}

/// Two fill a cache line.
#[repr(align(32))]
struct Tenant {
    /// With its standing. A key is its own hash.
    key: u64,
    bucket: Bucket,
    last_second: u32,
    /// The table's `arrivals` when the value last came.
    came: u32,
}

pub(super) struct Buckets {
    table: HashTable<Tenant>,
    capacity: usize,
    /// Counts the new values, and wraps around.
    arrivals: u32,
}

impl Buckets {
    pub fn new(capacity: usize) -> Self {
        Self { table: HashTable::new(), capacity, arrivals: 0 }
    }

    /// Lets `decide` look at a value's bucket, if it has one, and says whether the call passes.
    /// `None` refuses it, and leaves no trace.
    #[inline(always)]
    pub fn update(
        &mut self,
        key: u64,
        now: Nanos,
        decide: impl FnOnce(Option<Bucket>) -> Option<Verdict>,
    ) -> bool {
        let key = key & !STANDING;
        let found = self.table.find_mut(key, |tenant| tenant.key & !STANDING == key);
        let verdict = decide(found.as_ref().map(|tenant| tenant.bucket));
        let Some(Verdict { passes, bucket, expires }) = verdict else { return false };
        let last_second = u32::try_from(expires / SECOND).unwrap_or(u32::MAX);
        let tenant = |key| Tenant { key, bucket, last_second, came: self.arrivals };
        match found {
            Some(old) => {
                let standing = if passes { Standing::CameAgain } else { Standing::WasRefused };
                *old = tenant(old.key.max(key | standing as u64));
            }
            None => self.insert(tenant(key | Standing::CameOnce as u64), now),
        }
        passes
    }

    #[inline(never)]
    fn insert(&mut self, tenant: Tenant, now: Nanos) {
        if self.table.len() >= self.capacity {
            self.make_room(now / SECOND);
        }
        self.arrivals = self.arrivals.wrapping_add(1);
        self.table.insert_unique(tenant.key, tenant, |tenant| tenant.key);
    }

    #[cold]
    fn make_room(&mut self, second: u64) {
        let (arrivals, lately) = (self.arrivals, self.capacity / LATELY);
        // The weightiest reason to keep a value has the highest bit, and its key settles ties.
        let worth = |tenant: &Tenant| {
            let idle = arrivals.wrapping_sub(tenant.came);
            u64::from(u64::from(tenant.last_second) >= second) << 63
                | u64::from(idle as usize <= lately) << 62
                | (tenant.key & STANDING) << 30
                | u64::from(!idle) << 28
                | tenant.key >> 36
        };
        let mut worths: Vec<_> = self.table.iter().map(worth).collect();
        let (_, &mut bar, _) = worths.select_nth_unstable(self.capacity / FORGOTTEN);
        self.table.retain(|tenant| worth(tenant) > bar);
        // Undoes the growth that the tombstones of forgotten values cause in the end.
        self.table.shrink_to(self.capacity + self.capacity / 2, |tenant| tenant.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPACITY: usize = 4096;

    /// Counts a call that matters for a second, and gives the number of those that are remembered.
    fn call(buckets: &mut Buckets, key: u64, second: u64, passes: bool) -> u64 {
        let mut spent = 0;
        buckets.update(key, second * SECOND, |bucket| {
            spent = bucket.map_or(0, |bucket| bucket.spent) + 1;
            let (bucket, expires) = (Bucket { spent, stamp: 0 }, (second + 1) * SECOND);
            Some(Verdict { passes, bucket, expires })
        });
        spent
    }

    fn keys(seed: u64, count: usize) -> impl Iterator<Item = u64> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..count).map(move |_| random.u64(..))
    }

    /// Has each key call twice, and be refused the second time unless it `passes`.
    fn twice(buckets: &mut Buckets, keys: impl Iterator<Item = u64>, passes: bool) {
        for key in keys {
            call(buckets, key, 0, true);
            call(buckets, key, 0, passes);
        }
    }

    fn forgotten(buckets: &mut Buckets, keys: impl Iterator<Item = u64>, second: u64) -> usize {
        keys.filter(|&key| call(buckets, key, second, true) == 1).count()
    }

    #[test]
    fn nothing_is_forgotten_until_it_is_full() {
        let mut buckets = Buckets::new(CAPACITY);
        let lost = [0, 9, 99].map(|second| forgotten(&mut buckets, keys(1, CAPACITY), second));
        assert_eq!(lost, [CAPACITY, 0, 0]);
    }

    #[test]
    fn values_that_came_again_outlast_a_flood_of_those_that_come_once() {
        for seed in 1..=3 {
            let mut buckets = Buckets::new(CAPACITY);
            twice(&mut buckets, keys(seed, CAPACITY * 3 / 4), true);
            assert_eq!(forgotten(&mut buckets, keys(0, 50 * CAPACITY), 0), 50 * CAPACITY);
            assert!((CAPACITY * 7 / 8..=CAPACITY).contains(&buckets.table.len()));
            assert_eq!(forgotten(&mut buckets, keys(seed, CAPACITY * 3 / 4), 0), 0, "seed {seed}");
        }
    }

    #[test]
    fn values_that_were_refused_outlast_a_flood_of_those_that_come_twice() {
        for seed in 1..=3 {
            let mut buckets = Buckets::new(CAPACITY);
            twice(&mut buckets, keys(seed, CAPACITY * 3 / 4), false);
            twice(&mut buckets, keys(0, 50 * CAPACITY), true);
            assert_eq!(forgotten(&mut buckets, keys(seed, CAPACITY * 3 / 4), 0), 0, "seed {seed}");
        }
    }

    #[test]
    fn a_value_that_keeps_coming_stays_in_any_flood() {
        for flood_passes in [true, false] {
            let mut buckets = Buckets::new(CAPACITY);
            for (key, turn) in keys(0, 200 * CAPACITY).zip(1..) {
                twice(&mut buckets, [key].into_iter(), flood_passes);
                if turn % 200 == 0 {
                    assert_eq!(call(&mut buckets, 7, 0, true), turn / 200);
                }
            }
            assert!(buckets.table.num_buckets() <= 2 * CAPACITY);
        }
    }

    #[test]
    fn a_new_value_has_time_to_come_again_in_a_full_table() {
        let mut buckets = Buckets::new(CAPACITY);
        twice(&mut buckets, keys(1, 10 * CAPACITY), true);
        let lost = [0, 0].map(|second| forgotten(&mut buckets, keys(2, CAPACITY / LATELY), second));
        assert_eq!(lost, [CAPACITY / LATELY, 0]);
    }

    #[test]
    fn expired_values_make_room_whatever_their_standing() {
        let mut buckets = Buckets::new(CAPACITY);
        twice(&mut buckets, keys(1, 10 * CAPACITY), false);
        let lost = [2, 2].map(|second| forgotten(&mut buckets, keys(2, CAPACITY * 3 / 4), second));
        assert_eq!(lost, [CAPACITY * 3 / 4, 0]);
    }
}
