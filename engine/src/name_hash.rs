//! The hash of a name. It is the same in all tables, so a call works it out once.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::LazyLock,
};

use foldhash::fast::RandomState;

/// One for the process, so that a hash is right for every engine.
static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A copy of the process's hasher, which is quicker to reach.
#[derive(Clone)]
pub(crate) struct NameHasher(RandomState);

impl Default for NameHasher {
    fn default() -> Self {
        Self(SEED.clone())
    }
}

impl NameHasher {
    #[inline(always)]
    pub fn hash(&self, text: &str) -> u64 {
        // `hash_one` would add a round for the length, which `write` mixes in already.
        let mut hasher = self.0.build_hasher();
        hasher.write(text.as_bytes());
        hasher.finish()
    }

    pub fn hash_all(&self, texts: &[impl Hash]) -> u64 {
        self.0.hash_one(texts)
    }
}
