//! Each thread's shortcuts to routes, so that a call takes no lock and writes no shared cache line.
//!
//! Counting a reference to a route is such a write. So a call that ends leaves its reference in the
//! cache as a *spare*, and the next call takes it out. The cache grows with the names that its
//! thread calls, within a bound for the whole process, and goes when its thread ends.

use std::{
    cell::RefCell,
    ops::Deref,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use thin_vec::ThinVec;

use crate::route::Route;

/// Any thread may have this many places.
const MIN_PLACES: usize = 128;
const MAX_PLACES: usize = 32_768;
/// The places that all threads together may have beyond their minimum.
const MAX_EXTRA_PLACES: usize = 4 * MAX_PLACES;
/// A key's shortcut is in one of this many neighbouring places.
const WINDOW: usize = 8;
/// When its window is full, one key in this many takes a place, so that a scan evicts little.
const REPLACE_EVERY: usize = 8;
const MAX_KEY_BYTES: usize = 256;
const MAX_SPARES: usize = 32;
const NOWHERE: usize = usize::MAX;

static EXTRA_PLACES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CACHE: RefCell<Cache> =
        const { RefCell::new(Cache { places: Vec::new(), used: 0, refusals: 0, hand: 0 }) };
}

/// Gives `None` on a thread that is ending.
#[inline(always)]
fn with_cache<T>(action: impl FnOnce(&mut Cache) -> Option<T>) -> Option<T> {
    CACHE.try_with(|cache| action(&mut *cache.try_borrow_mut().ok()?)).ok()?
}

/// What decides a call's route.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    /// Part of the hash, the flags, and the lengths of the origin and the context.
    shape: u64,
    texts: [&'a [u8]; 3],
}

impl<'a> Key<'a> {
    /// `texts` are the resource, the origin and the context. `flags` tell equal texts apart.
    #[inline(always)]
    pub fn new(hash: u64, texts: [&'a [u8]; 3], flags: [bool; 2]) -> Self {
        // A longer text than fits here makes a key that is too long to be stored or to match.
        let lengths = (texts[1].len() as u64) << 32 | (texts[2].len() as u64) << 48;
        let flags = u64::from(flags[0]) << 30 | u64::from(flags[1]) << 31;
        Self { shape: hash & 0x3fff_ffff | flags | lengths, texts }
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
            17..=32 => same_ends::<16>(a, b),
            4..=7 => same_ends::<4>(a, b),
            0 => true,
            33..=64 => same_ends::<32>(a, b),
            _ => a == b,
        }
}

/// It fills one cache line.
#[repr(align(64))]
struct Shortcut {
    shape: u64,
    text: Box<[u8]>,
    /// The registry's stamp when `route` was looked up.
    stamp: u64,
    route: Weak<Route>,
    spare: Option<Arc<Route>>,
    /// From calls that overlapped, as async ones do.
    more_spares: ThinVec<Arc<Route>>,
}

impl Shortcut {
    #[cold]
    fn take_another(&mut self) -> Option<Arc<Route>> {
        self.more_spares.pop().or_else(|| self.route.upgrade())
    }

    #[cold]
    fn keep_another(&mut self, route: Arc<Route>) {
        if self.more_spares.len() < MAX_SPARES {
            self.more_spares.push(route);
        }
    }
}

struct Cache {
    /// None, or a power of two of them.
    places: Vec<Option<Shortcut>>,
    used: usize,
    refusals: usize,
    /// Where tidying goes on.
    hand: usize,
}

impl Cache {
    fn window(&self, shape: u64) -> impl Iterator<Item = usize> + use<> {
        let mask = self.places.len() - 1;
        (0..WINDOW).map(move |offset| (shape as usize).wrapping_add(offset) & mask)
    }

    /// The place of the first shortcut in the key's window that has its shape. A second key with
    /// that shape is rare enough to share the place.
    #[inline(always)]
    fn find(&mut self, shape: u64) -> Option<(usize, &mut Shortcut)> {
        let mask = self.places.len().wrapping_sub(1);
        for offset in 0..WINDOW {
            let place = (shape as usize).wrapping_add(offset) & mask;
            if self.places.get(place)?.as_ref().is_some_and(|shortcut| shortcut.shape == shape) {
                return Some((place, self.places[place].as_mut()?));
            }
        }
        None
    }

    fn vacancy(&self, shape: u64) -> Option<usize> {
        self.window(shape).find(|&place| self.places[place].is_none())
    }

    /// A place for a new key, if it is to have one.
    fn make_room(&mut self, key: &Key<'_>) -> Option<usize> {
        if self.used >= self.places.len() / 4 && self.places.len() < MAX_PLACES {
            self.resize((self.places.len() * 2).max(MIN_PLACES));
        }
        if let Some(place) = self.vacancy(key.shape) {
            self.used += 1;
            return Some(place);
        }
        self.refusals += 1;
        let victim = self.window(key.shape).nth(self.refusals / REPLACE_EVERY % WINDOW);
        victim.filter(|_| self.refusals.is_multiple_of(REPLACE_EVERY))
    }

    /// Does nothing if the process has no places left.
    fn resize(&mut self, places: usize) {
        let [before, after] =
            [self.places.len(), places].map(|places| places.saturating_sub(MIN_PLACES));
        let claim =
            |total: usize| Some(total - before + after).filter(|&total| total <= MAX_EXTRA_PLACES);
        if EXTRA_PLACES.fetch_update(Relaxed, Relaxed, claim).is_err() {
            return;
        }
        let old = std::mem::replace(&mut self.places, (0..places).map(|_| None).collect());
        self.used = 0;
        for shortcut in old.into_iter().flatten() {
            if let Some(place) = self.vacancy(shortcut.shape) {
                self.places[place] = Some(shortcut);
                self.used += 1;
            }
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        EXTRA_PLACES.fetch_sub(self.places.len().saturating_sub(MIN_PLACES), Relaxed);
    }
}

/// The route that this thread cached for a key under `stamp`.
#[inline(always)]
pub(crate) fn get<'a>(key: impl FnOnce() -> Key<'a>, stamp: u64) -> Option<HeldRoute> {
    let (route, place) = with_cache(|cache| {
        let key = key();
        let (place, shortcut) = cache.find(key.shape)?;
        if shortcut.stamp != stamp || !key.spells(&shortcut.text) {
            return None;
        }
        Some((shortcut.spare.take().or_else(|| shortcut.take_another())?, place))
    })?;
    Some(HeldRoute { route: Some(route), place })
}

/// Offers this thread's cache a route.
pub(crate) fn put(key: &Key<'_>, stamp: u64, route: &mut HeldRoute) {
    if key.texts.iter().map(|text| text.len()).sum::<usize>() > MAX_KEY_BYTES {
        return;
    }
    let (Some(counted), place) = (&route.route, &mut route.place) else { return };
    with_cache(|cache| {
        let found = cache.find(key.shape).map(|(place, _)| place);
        *place = found.or_else(|| cache.make_room(key))?;
        let old = cache.places[*place].take().filter(|old| key.spells(&old.text));
        cache.places[*place] = Some(Shortcut {
            shape: key.shape,
            text: old.map_or_else(|| key.texts.concat().into(), |old| old.text),
            stamp,
            route: Arc::downgrade(counted),
            spare: None,
            more_spares: ThinVec::new(),
        });
        Some(())
    });
}

/// Drops the withdrawn routes in the next few places of this thread's cache.
pub(crate) fn tidy() {
    with_cache(|cache| {
        for _ in 0..MIN_PLACES.min(cache.places.len()) {
            cache.hand = (cache.hand + 1) % cache.places.len();
            let is_dead = |shortcut: &mut Shortcut| match shortcut
                .spare
                .as_ref()
                .or(shortcut.more_spares.first())
            {
                Some(route) => route.is_withdrawn(),
                None => shortcut.route.strong_count() == 0,
            };
            cache.used -= usize::from(cache.places[cache.hand].take_if(is_dead).is_some());
        }
        if cache.places.len() > MIN_PLACES && cache.used < cache.places.len() / 16 {
            cache.resize(cache.places.len() / 2);
        }
        Some(())
    });
}

/// A call's reference to its route.
#[derive(Clone)]
pub(crate) struct HeldRoute {
    route: Option<Arc<Route>>,
    /// Where the shortcut was, on the thread that made the call.
    place: usize,
}

impl HeldRoute {
    pub fn new(route: Arc<Route>) -> Self {
        Self { route: Some(route), place: NOWHERE }
    }

    /// Keeps this reference from becoming a spare, which could outlive the route's engine.
    pub fn leave_no_spare(&mut self) {
        self.place = NOWHERE;
    }
}

impl Deref for HeldRoute {
    type Target = Route;

    #[inline]
    fn deref(&self) -> &Route {
        self.route.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for HeldRoute {
    #[inline]
    fn drop(&mut self) {
        with_cache(|cache| {
            let shortcut = cache.places.get_mut(self.place)?.as_mut()?;
            let route =
                self.route.take_if(|route| Arc::as_ptr(route) == shortcut.route.as_ptr())?;
            match &mut shortcut.spare {
                vacant @ None => *vacant = Some(route),
                Some(_) => shortcut.keep_another(route),
            }
            Some(())
        });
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
