//! Finding a call's route: in its thread's cache, or else in the registry.

use std::sync::Arc;

use crate::{
    call::Call,
    clock::Nanos,
    registry::{Registry, SWAPPING},
    thread_cache::{self, Cached, HeldRoute, Key},
};

/// A call's route, and the rough time. The processor reads the clock while it waits for the cache.
#[inline(always)]
pub(crate) fn route(registry: &Registry, call: &Call<'_>) -> (HeldRoute, Nanos) {
    let cached = match call.origin.is_empty() && call.context.is_empty() {
        true => cached_by_name(registry, call.resource, call.resource_hash, call.inbound),
        false => cached(registry, call),
    };
    let now = registry.services().clock.roughly();
    match cached {
        Some(cached) if !registry.housekeeping_is_due(now) => (cached.into(), now),
        _ => (ask_registry(registry, call, now), now),
    }
}

#[inline(never)]
fn cached(registry: &Registry, call: &Call<'_>) -> Option<Cached> {
    thread_cache::get(|| key(registry, call, name_hash(registry, call), None), registry.stamp())
}

/// [`cached`], compiled without the code for an origin and a context.
#[inline(never)]
fn cached_by_name(
    registry: &Registry,
    name: &str,
    resource_hash: Option<u64>,
    inbound: bool,
) -> Option<Cached> {
    let bare = || Call { resource_hash, inbound, ..Call::new(name) };
    thread_cache::get(
        || key(registry, &bare(), name_hash(registry, &bare()), None),
        registry.stamp(),
    )
}

/// Only for finding a place in the cache, which then compares the name: a call that came from a
/// handle keeps the handle's hash even if it is given another name.
#[inline(always)]
fn name_hash(registry: &Registry, call: &Call<'_>) -> u64 {
    call.resource_hash.unwrap_or_else(|| registry.hash(call.resource))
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
    Key::new(hash ^ registry.salt, texts, [call.inbound, alias.is_some()])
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

    // There is no end to the names that share a resource, so its address stands in for them all.
    // No other resource has that address under this stamp.
    let address = Arc::as_ptr(&resource).addr();
    let alias = address.to_ne_bytes();
    let shared = key(registry, call, (address / size_of_val(&**resource)) as u64, Some(&alias));
    let route = thread_cache::get(|| shared, stamp)
        .map_or_else(|| remember(&shared, compiled()), HeldRoute::from);
    // To save matching it against patterns again, one such call in 16 caches its own name too, which
    // a name that recurs soon does. A doubtful name is left out, since it may get counters of its
    // own without a change of stamp.
    let is_chosen = now.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(hash) >> 60 == 0;
    if book.has_patterns() && is_chosen && !call.is_doubtful {
        remember(&key(registry, call, hash, None), route)
    } else {
        route
    }
}
