//! Finding a call's route: in its thread's cache, or else in the registry.
//!
//! There is no end to the names that share a resource, so the cache knows them all by one *alias*.
//! While no pattern and no switch can tell them apart, that takes no lock for *strangers*: the names
//! that the registry's sieves do not have.

use std::{hint::cold_path, sync::Arc};

use crate::{
    call::Call,
    clock::Nanos,
    pool::MAX_NAME_BYTES,
    registry::{Registry, SWAPPING},
    thread_cache::{self, Cached, HeldRoute, Key},
};

/// Multiplying by it spreads numbers that are close together.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
/// The alias of all strangers, which is no address.
const STRANGERS: [u8; 8] = [0; 8];

/// A call's route, and the rough time. The processor reads the clock while it waits for the cache.
#[inline(always)]
pub(crate) fn route(registry: &Registry, call: &Call<'_>) -> (HeldRoute, Nanos) {
    let cached = match call.origin.is_empty() && call.context.is_empty() {
        true => cached::<true>(registry, call),
        false => cached::<false>(registry, call),
    };
    let now = registry.services().clock.roughly();
    match cached {
        Some(cached) if !registry.housekeeping_is_due(now) => (cached.into(), now),
        _ => {
            cold_path();
            (ask_registry(registry, call, now), now)
        }
    }
}

/// With `BY_NAME` it is compiled without the code for an origin and a context.
#[inline(never)]
fn cached<const BY_NAME: bool>(registry: &Registry, call: &Call<'_>) -> Option<Cached> {
    let call = || if BY_NAME { call.origin("").context("") } else { *call };
    // A call from a handle keeps the handle's hash even if it is given another name. That will do
    // for finding a place in the cache, which then compares the name, but not for a sieve.
    let hash = call().resource_hash.unwrap_or_else(|| registry.hash(call().resource));
    let stamp = registry.stamp();
    if registry.has_strangers() && call().resource_hash.is_none() && registry.is_stranger(hash) {
        let shared = thread_cache::get(|| shared_key(registry, &call(), &STRANGERS), stamp);
        if shared.is_some() {
            return shared;
        }
    }
    thread_cache::get(|| key(registry, &call(), hash, None), stamp)
}

/// Does one slice of the engine's housekeeping and of this thread's, and says so, if one is due.
#[cold]
pub(crate) fn keep_house(registry: &Registry, now: Nanos) -> bool {
    let was_due = registry.keep_house(now);
    if was_due {
        thread_cache::tidy();
        registry.services().block_table.log_if_due(now);
    }
    was_due
}

/// A call's key. `alias` stands in for the name of its resource.
#[inline(always)]
fn key<'a>(
    registry: &Registry,
    call: &Call<'a>,
    mut hash: u64,
    alias: Option<&'a [u8]>,
) -> Key<'a> {
    if !call.origin.is_empty() {
        hash ^= registry.hash(call.origin).rotate_left(21);
    }
    if !call.context.is_empty() {
        hash ^= registry.hash(call.context).rotate_left(42);
    }
    let resource = alias.unwrap_or(call.resource.as_bytes());
    let texts = [resource, call.origin.as_bytes(), call.context.as_bytes()];
    Key::new(hash ^ registry.salt, texts, [call.inbound, call.is_doubtful, alias.is_some()])
}

/// The key of a call whose name shares the counters that `alias` stands for.
#[inline(always)]
fn shared_key<'a>(registry: &Registry, call: &Call<'a>, alias: &'a [u8; 8]) -> Key<'a> {
    key(registry, call, u64::from_ne_bytes(*alias).wrapping_mul(SPREAD).swap_bytes(), Some(alias))
}

#[inline(never)]
fn ask_registry(registry: &Registry, call: &Call<'_>, now: Nanos) -> HeldRoute {
    if registry.housekeeping_is_due(now) {
        keep_house(registry, now);
    }
    let (stamp, hash) = (registry.stamp(), registry.hash(call.resource));
    let book = registry.book.load();
    let resource = registry.resolve(call, hash, &book);
    let remember = |key: &Key<'_>, mut route| {
        if stamp != SWAPPING {
            thread_cache::put(key, stamp, &mut route);
        }
        route
    };
    let compiled = || HeldRoute::new(registry.route(&resource, call, &book));
    if !resource.is_shared() {
        return remember(&key(registry, call, hash, None), compiled());
    }

    // The sieves do not have the names that a switch spells out.
    let treats_strangers_alike = !book.has_patterns() && book.switching.is_none();
    let alias = match treats_strangers_alike && call.resource.len() <= MAX_NAME_BYTES {
        true => STRANGERS,
        // No other resource has this address under this stamp.
        false => (Arc::as_ptr(&resource).addr() as u64).to_ne_bytes(),
    };
    let shared = shared_key(registry, call, &alias);
    let route = thread_cache::get(|| shared, stamp)
        .map_or_else(|| remember(&shared, compiled()), HeldRoute::from);
    // To save matching it against patterns again, one such call in 16 caches its own name too, which
    // a name that recurs soon does. A doubtful name is left out, since it may get counters of its
    // own without a change of stamp.
    let is_chosen = now.wrapping_mul(SPREAD).wrapping_add(hash) >> 60 == 0;
    if book.has_patterns() && is_chosen && !call.is_doubtful {
        remember(&key(registry, call, hash, None), HeldRoute::new(route.lane().route().clone()))
    } else {
        route
    }
}
