//! Each thread's shortcuts to routes, so that a call takes no lock and writes no shared cache line.
//!
//! A shortcut has the thread's own *lane* on the route. Counting a reference to that still takes a
//! locked instruction. So a call that ends leaves its reference in the cache as a *spare*, and the
//! next call takes it out. The cache grows with the names that its thread calls, within a bound for
//! the whole process, and goes when its thread ends.

use std::{
    cell::RefCell,
    hint::cold_path,
    mem::take,
    ops::Deref,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use hashbrown::HashTable;

use crate::route::{Lane, Route};

/// Any thread may have this many shortcuts.
const MIN_SHORTCUTS: usize = 100;
const MAX_SHORTCUTS: usize = 28_000;
/// The shortcuts that all threads together may have beyond their minimum.
const MAX_EXTRA_SHORTCUTS: usize = 2 * MAX_SHORTCUTS;
/// When there is no room, one key in this many evicts another, so that a scan evicts little.
const REPLACE_EVERY: usize = 8;
/// The places that are tidied at a time.
const TIDIED: usize = 128;
/// The hand moves by so many places. It is odd, so the hand comes to each; and long, as evicting from
/// one stretch crowds the rest of a table, which then doubles.
const HAND_STEP: usize = 0x9e37_79b9;
const MAX_KEY_BYTES: usize = 256;
const NOWHERE: usize = usize::MAX;

static EXTRA_SHORTCUTS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CACHE: RefCell<Cache> =
        const { RefCell::new(Cache { shortcuts: HashTable::new(), refusals: 0, hand: 0 }) };
}

/// Gives `None` on a thread that is ending.
#[inline(always)]
fn with_cache<T>(action: impl FnOnce(&mut Cache) -> Option<T>) -> Option<T> {
    usually(CACHE.try_with(|cache| action(&mut *usually(cache.try_borrow_mut().ok())?)).ok())?
}

/// Has the compiler lay out the code for `Some` in a straight line.
#[inline(always)]
fn usually<T>(option: Option<T>) -> Option<T> {
    if option.is_none() {
        cold_path();
    }
    option
}

/// What decides a call's route.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    /// The ends of the hash, which are what a table uses. Between them are the flags, and the
    /// lengths of the origin and the context.
    shape: u64,
    texts: [&'a [u8]; 3],
}

impl<'a> Key<'a> {
    /// `texts` are the resource, the origin and the context. `flags` tell equal texts apart.
    #[inline(always)]
    pub fn new(hash: u64, texts: [&'a [u8]; 3], flags: [bool; 3]) -> Self {
        // A longer text than fits here makes a key that is too long to be stored or to match.
        let lengths = (texts[1].len() as u64) << 24 | (texts[2].len() as u64) << 33;
        let flags =
            u64::from(flags[0]) << 42 | u64::from(flags[1]) << 43 | u64::from(flags[2]) << 44;
        Self { shape: hash & 0xffff_e000_00ff_ffff | flags | lengths, texts }
    }

    /// Whether `text` is this key's texts, joined.
    #[inline(always)]
    fn spells(&self, text: &[u8]) -> bool {
        let [resource, origin, context] = self.texts;
        text.len() == resource.len() + origin.len() + context.len() && {
            let (head, rest) = text.split_at(resource.len());
            let (middle, tail) = rest.split_at(origin.len());
            same(head, resource) && same(middle, origin) && same(tail, context)
        }
    }
}

/// `a == b`, without a call of `memcmp` for the usual lengths.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    a.len() == b.len()
        && match b.len() {
            8..=16 => same_ends::<8>(a, b),
            65.. => a == b,
            17..=32 => same_ends::<16>(a, b),
            4..=7 => same_ends::<4>(a, b),
            0 => true,
            2..=3 => same_ends::<2>(a, b),
            33..=64 => same_ends::<32>(a, b),
            1 => a[0] == b[0],
        }
}

/// It fills one cache line.
#[repr(align(64))]
struct Shortcut {
    shape: u64,
    text: Box<[u8]>,
    /// The registry's stamp when the route was looked up.
    stamp: u64,
    lane: Weak<Lane>,
    /// `None` if the route must be freed with its engine, and so keeps the lane itself.
    kept: Option<Arc<Lane>>,
    spare: Option<Arc<Lane>>,
}

impl Shortcut {
    fn is_dead(&self) -> bool {
        self.lane.upgrade().is_none_or(|lane| lane.route().is_withdrawn())
    }
}

impl Drop for Shortcut {
    fn drop(&mut self) {
        self.lane.upgrade().iter().for_each(|lane| lane.close());
    }
}

struct Cache {
    /// By their shape. Two keys with one shape are rare enough to share a place.
    shortcuts: HashTable<Shortcut>,
    refusals: usize,
    /// The place at which tidying and evicting go on.
    hand: usize,
}

impl Cache {
    /// Says whether there is room for one more shortcut, and if so claims that.
    fn make_room(&mut self) -> bool {
        if self.claim_room() {
            return true;
        }
        self.refusals += 1;
        self.refusals.is_multiple_of(REPLACE_EVERY)
            && (0..TIDIED).any(|_| self.remove_next_if(|_| true))
            && self.claim_room()
    }

    fn claim_room(&self) -> bool {
        let claim = |total| (total < MAX_EXTRA_SHORTCUTS).then_some(total + 1);
        match self.shortcuts.len() {
            ..MIN_SHORTCUTS => true,
            MAX_SHORTCUTS.. => false,
            _ => EXTRA_SHORTCUTS.fetch_update(Relaxed, Relaxed, claim).is_ok(),
        }
    }

    /// Moves the hand on, and says whether it removed a shortcut there.
    fn remove_next_if(&mut self, is_unwanted: impl FnOnce(&Shortcut) -> bool) -> bool {
        self.hand = (self.hand + HAND_STEP) % self.shortcuts.num_buckets();
        let found = self.shortcuts.get_bucket_entry(self.hand).ok();
        let Some(unwanted) = found.filter(|found| is_unwanted(found.get())) else { return false };
        unwanted.remove();
        EXTRA_SHORTCUTS.fetch_sub((self.shortcuts.len() >= MIN_SHORTCUTS).into(), Relaxed);
        true
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        EXTRA_SHORTCUTS.fetch_sub(self.shortcuts.len().saturating_sub(MIN_SHORTCUTS), Relaxed);
    }
}

/// A lane, and the place of its shortcut. Unlike a [`HeldRoute`], an option of it fits in registers.
pub(crate) struct Cached(Arc<Lane>, usize);

/// The route that this thread cached for a key under `stamp`.
#[inline(always)]
pub(crate) fn get<'a>(key: impl FnOnce() -> Key<'a>, stamp: u64) -> Option<Cached> {
    with_cache(|cache| {
        let key = key();
        let found = cache.shortcuts.find_entry(key.shape, |it| it.shape == key.shape);
        let mut found = usually(found.ok())?;
        let (place, shortcut) = (found.bucket_index(), found.get_mut());
        if shortcut.stamp != stamp || !key.spells(&shortcut.text) {
            cold_path();
            return None;
        }
        Some(Cached(usually(shortcut.spare.take()).or_else(|| shortcut.lane.upgrade())?, place))
    })
}

/// Offers this thread's cache a route.
pub(crate) fn put(key: &Key<'_>, stamp: u64, route: &mut HeldRoute) {
    if key.texts.iter().map(|text| text.len()).sum::<usize>() > MAX_KEY_BYTES {
        return;
    }
    let (Some(lane), place) = (&route.lane, &mut route.place) else { return };
    let shape = key.shape;
    with_cache(|cache| {
        let old = match cache.shortcuts.find_entry(shape, |it| it.shape == shape) {
            Ok(found) => Some(take(&mut found.remove().0.text)).filter(|text| key.spells(text)),
            Err(_) => cache.make_room().then_some(None)?,
        };
        let kept = lane.route().may_linger.then(|| lane.clone());
        lane.open();
        if kept.is_none() {
            lane.route().keep(lane);
        }
        let text = old.unwrap_or_else(|| key.texts.concat().into());
        let shortcut =
            Shortcut { shape, text, stamp, lane: Arc::downgrade(lane), kept, spare: None };
        *place = cache.shortcuts.insert_unique(shape, shortcut, |it| it.shape).bucket_index();
        Some(())
    });
}

/// Drops the withdrawn routes in the next few places of this thread's cache.
pub(crate) fn tidy() {
    with_cache(|cache| {
        (0..TIDIED).for_each(|_| _ = cache.remove_next_if(Shortcut::is_dead));
        if cache.shortcuts.len().max(MIN_SHORTCUTS) < cache.shortcuts.num_buckets() / 8 {
            cache.shortcuts.shrink_to_fit(|it| it.shape);
        }
        Some(())
    });
}

/// A call's reference to its route, through a lane.
#[derive(Clone)]
pub(crate) struct HeldRoute {
    lane: Option<Arc<Lane>>,
    /// Where the shortcut was, on the thread that made the call.
    place: usize,
}

impl HeldRoute {
    pub fn new(route: Arc<Route>) -> Self {
        Self { lane: Some(Lane::along(route)), place: NOWHERE }
    }

    #[inline(always)]
    pub fn lane(&self) -> &Arc<Lane> {
        self.lane.as_ref().expect("it is taken only on drop")
    }

    /// Leaves the reference in this thread's cache, if that lacks a spare. It is the last use.
    #[inline(always)]
    pub fn give_back(&mut self) {
        let mut lane = self.lane.take();
        with_cache(|cache| {
            let Shortcut { kept, spare, .. } = usually(cache.shortcuts.get_bucket_mut(self.place))?;
            if spare.is_none() && kept.as_ref().map(Arc::as_ptr) == lane.as_ref().map(Arc::as_ptr) {
                *spare = lane.take();
            } else {
                cold_path();
            }
            Some(())
        });
    }

    #[inline(never)]
    fn give_back_apart(&mut self) {
        self.give_back();
    }
}

impl From<Cached> for HeldRoute {
    #[inline]
    fn from(Cached(lane, place): Cached) -> Self {
        Self { lane: Some(lane), place }
    }
}

impl Deref for HeldRoute {
    type Target = Route;

    #[inline]
    fn deref(&self) -> &Route {
        self.lane().route()
    }
}

impl Drop for HeldRoute {
    #[inline(always)]
    fn drop(&mut self) {
        if self.lane.is_some() {
            self.give_back_apart();
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_that_differ_in_any_one_byte_are_told_apart() {
        for length in 0..70 {
            let name = vec![b'a'; length];
            assert!(super::same(&name, &name.clone()));
            for at in 0..length {
                let other = [&name[..at], b"b", &name[at + 1..]].concat();
                assert!(!super::same(&name, &other) && !super::same(&name, &name[1..]));
            }
        }
    }
}
