//! The buckets of a bounded number of values.
//!
//! A bucket lies in the table itself, so finding one misses the processor's cache once, where a
//! general cache misses it twice. And such a cache cannot know what is safe to forget: a bucket that
//! has filled up again. Failing those, a flood of one-off values evicts other one-off values.

use hashbrown::HashTable;

use crate::clock::Nanos;

/// The bit of a stored key that says that its value has come more than once.
const RECURS: u64 = 1 << 31;
/// The values among which one is evicted.
const CANDIDATES: usize = 8;

/// One value's token bucket, or its place in the queue.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    /// Kept in place of the tokens left, so that it stays right when the threshold changes.
    pub spent: u64,
    /// The last refill in ms, or the last turn in ns.
    pub stamp: u64,
    /// From when the value fares as a new one would.
    pub expires: Nanos,
}

pub(super) struct Buckets {
    /// A key is its own hash.
    table: HashTable<(u64, Bucket)>,
    capacity: usize,
}

impl Buckets {
    pub fn new(capacity: usize) -> Self {
        Self { table: HashTable::new(), capacity }
    }

    /// Lets `decide` look at a value's bucket, if it has one, and stores the bucket that it returns.
    /// Says whether it returned one.
    #[inline(always)]
    pub fn update(
        &mut self,
        key: u64,
        now: Nanos,
        decide: impl FnOnce(Option<Bucket>) -> Option<Bucket>,
    ) -> bool {
        let key = key | RECURS;
        let found = self.table.find_mut(key, |(other, _)| other | RECURS == key);
        let old = found.as_ref().map(|(_, bucket)| *bucket);
        let new = decide(old);
        match (found, new.or(old)) {
            (Some(place), Some(bucket)) => *place = (key, bucket),
            (None, Some(bucket)) => self.insert(key & !RECURS, bucket, now),
            (_, None) => {}
        }
        new.is_some()
    }

    #[inline(never)]
    fn insert(&mut self, key: u64, bucket: Bucket, now: Nanos) {
        if self.table.len() >= self.capacity {
            self.evict_near(key, now);
            // The marks that evictions leave make a table grow in the end.
            self.table.shrink_to(self.capacity + self.capacity / 2, |(key, _)| *key);
        }
        self.table.insert_unique(key, (key, bucket), |(key, _)| *key);
    }

    /// Drops the value that matters least of those next to the place of `key`.
    fn evict_near(&mut self, key: u64, now: Nanos) {
        let places = self.table.num_buckets();
        let home = key as usize % places;
        let worths = (home..places).chain(0..home).filter_map(|place| {
            let (key, Bucket { expires, .. }) = self.table.get_bucket(place)?;
            Some((*expires > now && key & RECURS != 0, *expires, place))
        });
        if let Some((.., place)) = worths.take(CANDIDATES).min()
            && let Ok(victim) = self.table.get_bucket_entry(place)
        {
            victim.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPACITY: usize = 4096;

    /// Counts a visit, to be kept for one unit of time, and gives the number that are remembered.
    fn visit(buckets: &mut Buckets, key: u64, now: Nanos) -> u64 {
        let mut spent = 0;
        buckets.update(key, now, |bucket| {
            spent = bucket.map_or(0, |bucket| bucket.spent) + 1;
            Some(Bucket { spent, stamp: now, expires: now + 1 })
        });
        spent
    }

    fn keys(seed: u64, count: usize) -> impl Iterator<Item = u64> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..count).map(move |_| random.u64(..))
    }

    #[test]
    fn nothing_is_forgotten_until_it_is_full() {
        let mut buckets = Buckets::new(CAPACITY);
        for now in 1..=3 {
            assert!(keys(1, CAPACITY).all(|key| visit(&mut buckets, key, now) == now));
        }
    }

    #[test]
    fn values_that_have_recurred_outlast_a_flood_in_which_they_do_not_come() {
        for seed in 1..=20 {
            let mut buckets = Buckets::new(CAPACITY);
            for key in keys(seed, CAPACITY / 8) {
                visit(&mut buckets, key, 0);
                // A call that is refused is a visit too.
                assert!(!buckets.update(key, 0, |_| None));
            }
            keys(0, 50 * CAPACITY).for_each(|key| assert_eq!(visit(&mut buckets, key, 0), 1));
            assert_eq!(buckets.table.len(), CAPACITY);
            assert!(keys(seed, CAPACITY / 8).all(|key| visit(&mut buckets, key, 0) == 2), "{seed}");
        }
    }

    #[test]
    fn expired_values_make_room_however_often_they_came() {
        let mut buckets = Buckets::new(CAPACITY);
        for (key, now) in keys(1, 200 * CAPACITY).zip(0..) {
            (0..2).for_each(|_| _ = visit(&mut buckets, key, now));
        }
        let mut known =
            || keys(2, CAPACITY / 4).filter(|&key| visit(&mut buckets, key, 1 << 30) > 1).count();
        assert_eq!([known(), known()], [0, CAPACITY / 4]);
        assert!(buckets.table.num_buckets() <= 2 * CAPACITY, "{}", buckets.table.num_buckets());
    }
}
