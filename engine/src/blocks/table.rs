//! All the block counters of one engine.
//!
//! A route holds the counter of each step that has blocked one of its calls, so the bounds on names
//! are the bounds on counters. Housekeeping drops one that no route holds, once it is a minute old.

use std::{collections::BTreeMap, mem, sync::Arc};

use parking_lot::Mutex;

use super::{BlockCounter, BlockLog, BlockStats, Cause, summary::Summarizer};
use crate::{
    arg::Arg,
    clock::{Clock, Nanos},
    stats::STATISTICS_MEMORY,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BlockKey {
    pub resource: Arc<str>,
    pub origin: Option<Arc<str>>,
    /// The address of the rule or the slot, which no other can have while the counter lives.
    pub cause: usize,
}

pub(crate) struct BlockTable {
    entries: Mutex<Entries>,
    summarizer: Arc<Summarizer>,
}

#[derive(Default)]
struct Entries {
    /// A tree, since growing a hash table would stall one call.
    counters: BTreeMap<BlockKey, Arc<BlockCounter>>,
    /// Where housekeeping goes on; `None` for the start.
    next_review: Option<BlockKey>,
}

impl BlockTable {
    pub fn new(clock: Clock, detail: BlockLog) -> Self {
        Self { entries: Mutex::default(), summarizer: Arc::new(Summarizer::new(clock, detail)) }
    }

    pub fn set_log(&self, detail: BlockLog) {
        self.summarizer.set_detail(detail);
    }

    pub fn len(&self) -> usize {
        self.entries.lock().counters.len()
    }

    /// The counter with this key, which is made if there is none.
    pub fn counter(&self, key: BlockKey, cause: Arc<dyn Cause>, now: Nanos) -> Arc<BlockCounter> {
        let new = |key: &BlockKey| {
            BlockCounter::new(key.resource.clone(), key.origin.clone(), cause, now)
        };
        self.entries.lock().counters.entry(key).or_insert_with_key(|key| new(key).into()).clone()
    }

    /// Counts a block, and sees to it that the log hears of it. `value` is the argument at fault.
    pub fn report(
        &self,
        counter: &Arc<BlockCounter>,
        count: u32,
        value: Option<&Arg<'_>>,
        now: Nanos,
    ) {
        let (detail, mut unlogged) = (self.summarizer.detail(), counter.unlogged.lock());
        if mem::replace(&mut unlogged.has_gap, detail == BlockLog::Off) {
            unlogged.logged = counter.counts.total_blocked();
        }
        counter.counts.advance(now);
        counter.counts.count_blocked(count);
        match value.filter(|_| detail == BlockLog::Values) {
            Some(value) => unlogged.values.add(value),
            None => counter.hush(now),
        }
        if detail != BlockLog::Off && !mem::replace(&mut unlogged.is_listed, true) {
            drop(unlogged);
            self.summarizer.list(counter, now);
        }
    }

    pub fn stats(&self, now: Nanos) -> Vec<BlockStats> {
        // Calls may be waiting for the lock, so the counts are read without it.
        let counters: Vec<_> = self.entries.lock().counters.values().cloned().collect();
        counters.iter().map(|counter| counter.stats(now)).collect()
    }

    /// Reviews the next few counters.
    pub fn keep_house(&self, few: usize, now: Nanos) {
        let Entries { counters, next_review } = &mut *self.entries.lock();
        let mut reviewed = match next_review.take() {
            Some(key) => counters.range(key..),
            None => counters.range::<BlockKey, _>(..),
        };
        let is_over = |(_, counter): &(_, &Arc<BlockCounter>)| {
            Arc::strong_count(counter) == 1 && counter.counts.is_idle_for(STATISTICS_MEMORY, now)
        };
        let over = reviewed.by_ref().take(few).filter(is_over);
        let over: Vec<_> = over.map(|(key, _)| key.clone()).collect();
        *next_review = reviewed.next().map(|(key, _)| key.clone());
        over.iter().for_each(|key| drop(counters.remove(key)));
    }

    /// Logs a summary that is due on a manual clock, for which no thread can wait.
    pub fn log_if_due(&self, now: Nanos) {
        self.summarizer.log_if_due(now);
    }
}

impl Drop for BlockTable {
    fn drop(&mut self) {
        self.summarizer.finish();
    }
}
