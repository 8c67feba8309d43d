//! A rule's counters, as the engine calls them.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, OnceLock, Weak},
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use rulecast_engine::internal::{Claim, Decision, Quota, Value};

use crate::{counter::Counter, link::Link, terms::Terms};

/// The values and origins that have a counter at a time, for all rules together. The backend
/// forgets nothing when one is evicted.
const MOST_VALUES: usize = 65_536;
/// The counters that catch up at a time. All at once would keep a backend that is just back from
/// answering in time, and so take it down again.
const CATCHING_UP: usize = 32;

/// The counters of one engine.
pub(crate) struct Counters {
    link: Arc<Link>,
    /// By the rule's name, so that a rule keeps its counters when its terms change.
    rules: Mutex<HashMap<String, Weak<RuleCounters>>>,
    values: Arc<OnceLock<Cache<u64, Arc<Counter>>>>,
}

struct RuleCounters {
    /// Keeps its values apart from those of other rules.
    salt: u64,
    /// The counter of a rule that has no values.
    only: Arc<Counter>,
}

struct RuleQuota {
    terms: Arc<Terms>,
    counters: Arc<RuleCounters>,
    values: Arc<OnceLock<Cache<u64, Arc<Counter>>>>,
    link: Arc<Link>,
    asks_backend: bool,
}

impl Counters {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, rules: Mutex::default(), values: Arc::default() }
    }

    /// The quota of the rule that has this `name` whatever its terms.
    pub fn quota(&self, name: String, terms: Terms, asks_backend: bool) -> Arc<dyn Quota> {
        let (terms, link, mut rules) = (Arc::new(terms), self.link.clone(), self.rules.lock());
        let counters = rules.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let only = Counter::new(link.clone(), asks_backend.then(Box::default), &terms, None);
            Arc::new(RuleCounters { salt: fastrand::u64(..), only })
        });
        if rules.len() == rules.capacity() {
            rules.retain(|_, counters| counters.strong_count() > 0);
        }
        rules.insert(name, Arc::downgrade(&counters));
        Arc::new(RuleQuota { terms, counters, values: self.values.clone(), link, asks_backend })
    }

    /// Has every counter [catch up](Counter::catch_up), in the background.
    pub fn catch_up(&self) {
        let rules: Vec<_> = self.rules.lock().values().filter_map(Weak::upgrade).collect();
        let values = self.values.get().into_iter().flat_map(Cache::iter).map(|(_, value)| value);
        let all: Vec<_> = rules.iter().map(|rule| rule.only.clone()).chain(values).collect();
        self.link.spawn(stream::iter(all).for_each_concurrent(CATCHING_UP, Counter::catch_up));
    }
}

impl RuleQuota {
    fn counter_of(&self, value: &Value<'_>) -> Arc<Counter> {
        let values = self.values.get_or_init(|| Cache::new(MOST_VALUES));
        let create = || {
            let backend = self.link.backend.as_ref().filter(|_| self.asks_backend);
            let name = backend.and_then(|backend| backend.name_of(value.arg, &self.terms));
            Ok::<_, Infallible>(Counter::new(self.link.clone(), name, &self.terms, value.threshold))
        };
        let Ok(counter) = values.get_or_insert_with(&(value.hash ^ self.counters.salt), create);
        counter
    }
}

impl Quota for RuleQuota {
    fn take(&self, claim: &Claim<'_>) -> Decision {
        match &claim.value {
            None => self.counters.only.take(&self.terms, claim),
            Some(value) => self.counter_of(value).take(&self.terms, claim),
        }
    }
}
