//! Tells, without a lock, that a name is not in a set. A Bloom filter with two bits in one word.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// With three names for each word, it takes one stranger in a hundred for one of them.
pub(crate) struct Sieve<const WORDS: usize>(Box<[AtomicU64; WORDS]>);

impl<const WORDS: usize> Default for Sieve<WORDS> {
    fn default() -> Self {
        Self(Box::new([const { AtomicU64::new(0) }; WORDS]))
    }
}

impl<const WORDS: usize> Sieve<WORDS> {
    #[inline]
    pub fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = Self::place(hash);
        self.0[word].load(Relaxed) & bits == bits
    }

    pub fn add(&self, hash: u64) {
        let (word, bits) = Self::place(hash);
        self.0[word].fetch_or(bits, Relaxed);
    }

    /// Replaces the set. A name that is in both is never missing. No one may add meanwhile.
    pub fn refill(&self, hashes: impl Iterator<Item = u64>) {
        let mut words = [0; WORDS];
        hashes.map(Self::place).for_each(|(word, bits)| words[word] |= bits);
        self.0.iter().zip(words).for_each(|(word, bits)| word.store(bits, Relaxed));
    }

    #[inline]
    fn place(hash: u64) -> (usize, u64) {
        ((hash >> 12) as usize % WORDS, 1 << (hash % 64) | 1 << (hash / 64 % 64))
    }
}
