//! The rules in force and the resources that have been called, within a bound on memory.
//!
//! No timer runs. A call that finds housekeeping due does one small slice of it, and the slices
//! are spaced so that every name is reviewed once in a round.

use std::sync::{
    Arc, OnceLock,
    atomic::{
        AtomicBool, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use arc_swap::ArcSwap;
use hashbrown::HashTable;
use parking_lot::{Mutex, RwLock};
use rulecast_rules::rule::Rules;

use crate::{
    book::RuleBook,
    call::Call,
    clock::{Nanos, SECOND},
    fleet::Fleet,
    meter::Meter,
    name_hash::NameHasher,
    pool::{Pool, Pools},
    resource::{Commons, OVERFLOW, PartName, Resource},
    route::Route,
    rules::Coverage,
    sieve::Sieve,
    slots::{Need, Services},
    switches::Switching,
};

/// The name under which statistics list the doubtful names that no rule covers.
pub(crate) const UNKNOWN: &str = "(unknown)";
const SHARDS: usize = 64;
const ROUND: Nanos = 5 * SECOND;
/// The tenants of each pool that one slice of housekeeping reviews.
const SLICE: usize = 8;

static STAMPS_GIVEN: AtomicU64 = AtomicU64::new(0);

/// Tells whether a route that a thread has cached is still the right one. A stamp is never used
/// twice, by any engine.
pub(crate) type Stamp = u64;
/// The stamp while the rules are being swapped, under which nothing is cached.
pub(crate) const SWAPPING: Stamp = 0;

fn new_stamp() -> Stamp {
    STAMPS_GIVEN.fetch_add(1, Relaxed) + 1
}

#[derive(Default)]
#[repr(align(64))]
struct Shard(RwLock<HashTable<(u64, Arc<Resource>)>>);

/// The progress of a round of housekeeping.
#[derive(Default)]
struct Round {
    slices_left: usize,
    pause: Nanos,
}

pub(crate) struct Registry {
    pub commons: Commons,
    pub book: ArcSwap<RuleBook>,
    stamp: AtomicU64,
    /// What the book says of these, where a request can ask without holding the book.
    minds_paths: AtomicBool,
    minds_prefixes: AtomicBool,
    has_strangers: AtomicBool,
    hasher: NameHasher,
    /// Keeps the keys of two engines apart in a thread's cache.
    pub salt: u64,
    shards: Box<[Shard]>,
    /// The names in each shard, which change under its lock.
    called: [Sieve<64>; SHARDS],
    /// The names that the rules of this book and of the one before spell out.
    ruled: Sieve<2048>,
    names: Pools<Arc<Resource>>,
    /// Names that find no room share one resource with those that match the same patterns.
    overflows: Pool<Arc<Resource>>,
    /// The resource of the names that find no room and have no rule.
    unruled: OnceLock<Arc<Resource>>,
    /// The resource of the names that find no room in `overflows` either.
    last_resort: OnceLock<Arc<Resource>>,
    unknown: OnceLock<Arc<Resource>>,
    next_slice: AtomicU64,
    /// Swapping the book takes this too, so that no name is evicted just as a rule comes to need it.
    round: Mutex<Round>,
}

/// The resource that counts a name's calls.
pub(crate) type Found<'a> = std::borrow::Cow<'a, Arc<Resource>>;

impl Registry {
    pub fn new(services: Services, max_names: usize) -> Self {
        Self {
            next_slice: AtomicU64::new(services.clock.now()),
            commons: Commons::new(services, max_names),
            book: ArcSwap::default(),
            stamp: AtomicU64::new(new_stamp()),
            minds_paths: AtomicBool::new(false),
            minds_prefixes: AtomicBool::new(false),
            has_strangers: AtomicBool::new(false),
            hasher: NameHasher::default(),
            salt: new_stamp().wrapping_mul(0x9e37_79b9),
            shards: (0..SHARDS).map(|_| Shard::default()).collect(),
            called: std::array::from_fn(|_| Sieve::default()),
            ruled: Sieve::default(),
            names: Pools::new(max_names),
            overflows: Pool::new(max_names.max(256)),
            unruled: OnceLock::new(),
            last_resort: OnceLock::new(),
            unknown: OnceLock::new(),
            round: Mutex::default(),
        }
    }

    #[inline]
    pub fn services(&self) -> &Services {
        &self.commons.services
    }

    /// Read it before anything that is to be cached under it.
    #[inline]
    pub fn stamp(&self) -> Stamp {
        self.stamp.load(Acquire)
    }

    #[inline]
    pub fn minds_paths(&self) -> bool {
        self.minds_paths.load(Relaxed)
    }

    #[inline]
    pub fn minds_prefixes(&self) -> bool {
        self.minds_prefixes.load(Relaxed)
    }

    #[inline(always)]
    pub fn hash(&self, text: &str) -> u64 {
        self.hasher.hash(text)
    }

    fn shard(&self, hash: u64) -> &RwLock<HashTable<(u64, Arc<Resource>)>> {
        &self.shards[shard_of(hash)].0
    }

    pub fn resources(&self) -> Vec<Arc<Resource>> {
        let mut all = Vec::new();
        for Shard(shard) in &self.shards {
            all.extend(shard.read().iter().map(|(_, resource)| resource.clone()));
        }
        let shared = [&self.unruled, &self.last_resort, &self.unknown];
        all.extend(shared.into_iter().filter_map(OnceLock::get).cloned());
        all
    }

    fn find(&self, hash: u64, is_wanted: impl Fn(&Coverage) -> bool) -> Option<Arc<Resource>> {
        let shard = self.shard(hash).read();
        let found = shard.find(hash, |(other, it)| *other == hash && is_wanted(&it.coverage));
        found.map(|(_, resource)| resource.clone())
    }

    /// The resource of a name that has counters of its own.
    fn own(&self, name: &str, hash: u64) -> Option<Arc<Resource>> {
        self.find(hash, |coverage| matches!(coverage, Coverage::Name(own) if **own == *name))
    }

    /// Whether any name has had to share its counters. Until then no call asks the sieves.
    #[inline]
    pub fn has_strangers(&self) -> bool {
        self.has_strangers.load(Relaxed)
    }

    /// Whether a name surely has no counters of its own, and no rule spells it out.
    #[inline]
    pub fn is_stranger(&self, hash: u64) -> bool {
        !self.called[shard_of(hash)].may_have(hash) && !self.ruled.may_have(hash)
    }

    /// The resource that counts a call, which is made if there is room.
    pub fn resolve(&self, call: &Call<'_>, hash: u64, book: &RuleBook) -> Found<'_> {
        let name = call.resource;
        if let Some(resource) = self.own(name, hash) {
            return Found::Owned(resource);
        }
        let patterns = book.patterns_matching(name);
        let need = match patterns.is_empty() {
            _ if book.names(name, hash) => Need::Named,
            true if call.is_doubtful => return self.fixed(&self.unknown, UNKNOWN, no_patterns),
            true if book.degrade.defaults().is_empty() => Need::Statistics,
            _ => Need::Covered,
        };
        if let Some(pool) = self.names.room_for(name, need) {
            let name: Arc<str> = name.into();
            return Found::Owned(self.insert(hash, name.clone(), Coverage::Name(name), pool));
        }
        if patterns.is_empty() {
            return self.fixed(&self.unruled, OVERFLOW, no_patterns);
        }
        let hash = self.hasher.hash_all(&patterns);
        let found = self.find(hash, |coverage| {
            matches!(coverage, Coverage::Patterns(texts) if texts.iter().map(|text| &**text).eq(patterns.iter().copied()))
        });
        match found {
            Some(resource) => Found::Owned(resource),
            None if self.overflows.has_room() => {
                let coverage = Coverage::Patterns(patterns.into_iter().map(Into::into).collect());
                Found::Owned(self.insert(hash, OVERFLOW.into(), coverage, &self.overflows))
            }
            None => self.fixed(&self.last_resort, OVERFLOW, || Coverage::EveryPattern),
        }
    }

    fn fixed<'a>(
        &self,
        place: &'a OnceLock<Arc<Resource>>,
        name: &str,
        coverage: fn() -> Coverage,
    ) -> Found<'a> {
        Found::Borrowed(place.get_or_init(|| {
            self.has_strangers.store(true, Relaxed);
            Resource::new(name.into(), coverage(), self.services().clock.now())
        }))
    }

    #[cold]
    fn insert(
        &self,
        hash: u64,
        name: Arc<str>,
        coverage: Coverage,
        pool: &Pool<Arc<Resource>>,
    ) -> Arc<Resource> {
        let mut shard = self.shard(hash).write();
        let entry = shard.entry(hash, |(_, it)| it.coverage == coverage, |(hash, _)| *hash);
        let entry = entry.or_insert_with(|| {
            let resource = Resource::new(name, coverage, self.services().clock.now());
            pool.add(resource.clone());
            self.called[shard_of(hash)].add(hash);
            (hash, resource)
        });
        entry.get().1.clone()
    }

    pub fn route(&self, resource: &Arc<Resource>, call: &Call<'_>, book: &RuleBook) -> Arc<Route> {
        // A rule names the related resource, though perhaps only in a later book than `book`.
        let node_of = |name: &str| {
            let (hash, name) = (self.hash(name), Arc::<str>::from(name));
            self.insert(hash, name.clone(), Coverage::Name(name), self.names.named()).node.clone()
        };
        resource.route(call, book, &self.commons, &node_of)
    }

    /// Replaces one kind's rules. The caller makes one change at a time.
    pub fn load(&self, rules: &Rules) {
        let book = self.book.load().with(rules, self.services());
        book.into_iter().for_each(|book| self.swap_rules(book));
    }

    /// Changes the meters. The caller makes one change at a time.
    pub fn change_meters(&self, change: impl FnOnce(&mut Vec<Arc<Meter>>)) {
        let mut book = RuleBook::clone(&self.book.load());
        change(Arc::make_mut(&mut book.meters));
        self.swap(RuleBook { generation: book.generation + 1, ..book });
    }

    /// Changes which rules are checked, after `prepare` has seen the new book. The caller makes one
    /// change at a time.
    pub fn switch(&self, switching: Option<Switching>, prepare: impl FnOnce(&RuleBook)) {
        let book = RuleBook::clone(&self.book.load());
        let book = RuleBook { generation: book.generation + 1, switching, ..book };
        prepare(&book);
        self.swap(book);
    }

    /// Changes who divides the fleet-wide rules. The caller makes one change at a time.
    pub fn share(&self, fleet: Arc<dyn Fleet>) {
        let book = RuleBook::clone(&self.book.load());
        self.swap(RuleBook { generation: book.generation + 1, fleet: Some(fleet), ..book });
    }

    /// Takes the rules of the engine whose twin this is, to check those that are off there.
    pub fn follow(&self, original: &RuleBook) {
        let book = original.clone();
        let switching =
            book.switching.clone().map(|switching| Switching { is_twin: true, ..switching });
        self.swap_rules(RuleBook { meters: Arc::default(), switching, ..book });
    }

    fn swap_rules(&self, book: RuleBook) {
        self.ruled.refill(self.book.load().name_hashes().chain(book.name_hashes()));
        self.swap(book);
    }

    /// No call sees half of a swap: every cached route loses its stamp before any call can see the
    /// new book.
    fn swap(&self, book: RuleBook) {
        let round = self.round.lock();
        self.stamp.store(SWAPPING, Release);
        self.minds_paths.store(book.minds_paths(), Relaxed);
        self.minds_prefixes.store(book.minds_prefixes(), Relaxed);
        let old = self.book.swap(Arc::new(book));
        self.stamp.store(new_stamp(), Release);
        drop(round);
        // Calls hold a book only to find a route. The last to let go would pay for freeing it.
        (0..100).take_while(|_| Arc::strong_count(&old) > 1).for_each(|_| std::thread::yield_now());
    }

    #[inline]
    pub fn housekeeping_is_due(&self, now: Nanos) -> bool {
        now >= self.next_slice.load(Relaxed)
    }

    /// Does one slice of housekeeping, and says so, if one is due and no one else is at it.
    pub fn keep_house(&self, now: Nanos) -> bool {
        let Some(mut round) = self.round.try_lock().filter(|_| self.housekeeping_is_due(now))
        else {
            return false;
        };
        let parts = &self.commons.parts;
        if round.slices_left == 0 {
            let tenants = self.names.longest().max(parts.longest()).max(self.overflows.len());
            let tenants = tenants.max(self.services().block_table.len());
            round.slices_left = tenants.div_ceil(SLICE).max(1);
            round.pause = ROUND / round.slices_left as Nanos;
        }
        round.slices_left -= 1;
        // After a lull the slices catch up, by the rest of this round and the whole of the next.
        let due = self.next_slice.load(Relaxed).max(now.saturating_sub(2 * ROUND));
        self.next_slice.store(due + round.pause, Relaxed);

        let (book, services) = (self.book.load(), self.services());
        let assess = |resource: &Arc<Resource>| resource.assess(&book, services, now);
        let mut made_room = self.names.review(
            SLICE,
            |resource| Some(assess(resource)),
            |resource| self.evict(&resource),
        );
        made_room |= self.overflows.review(SLICE, |resource| match assess(&resource) {
            (_, false) => Some(resource),
            (_, true) => {
                self.evict(&resource);
                None
            }
        });
        let evict_part = |part: PartName| {
            part.evict();
            self.stamp.store(new_stamp(), Release);
        };
        made_room |= parts.review(SLICE, |part| part.assess(&book, services, now), evict_part);
        services.block_table.keep_house(SLICE, now);
        self.commons.inbound.advance(now);
        if made_room {
            // A name that a thread has cached as sharing counters may now get its own.
            self.stamp.store(new_stamp(), Release);
        }
        true
    }

    fn evict(&self, resource: &Arc<Resource>) {
        let hash = match &resource.coverage {
            Coverage::Patterns(texts) => self.hasher.hash_all(texts),
            _ => self.hash(&resource.name),
        };
        let mut shard = self.shard(hash).write();
        if let Ok(entry) = shard.find_entry(hash, |(_, other)| Arc::ptr_eq(other, resource)) {
            entry.remove();
        }
        self.called[shard_of(hash)].refill(shard.iter().map(|(hash, _)| *hash));
        if shard.len() < shard.capacity() / 4 {
            shard.shrink_to_fit(|(hash, _)| *hash);
        }
        self.stamp.store(new_stamp(), Release);
        resource.node.retire();
    }
}

/// A table itself uses the lowest and the highest bits of a hash.
#[inline]
fn shard_of(hash: u64) -> usize {
    (hash >> 32) as usize % SHARDS
}

fn no_patterns() -> Coverage {
    Coverage::Patterns(Box::default())
}
