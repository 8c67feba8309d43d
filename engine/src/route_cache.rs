//! Each thread's own routes, so that finding one takes no lock and shares no cache line.
//!
//! Counting a reference to a route, and giving it back, takes a quarter of a call's time. So a call
//! that ends leaves its reference in a *spare* slot of its thread, and the next call takes it out.

use std::{
    cell::{Cell, RefCell},
    hash::BuildHasher,
    ops::Deref,
    sync::Arc,
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use thread_local::ThreadLocal;

use crate::{Call, registry::Registry, route::Route};

const SPARE_SLOTS: usize = 64;

thread_local! {
    static SPARES: [Cell<Option<Arc<Route>>>; SPARE_SLOTS] = const { [const { Cell::new(None) }; SPARE_SLOTS] };
}

/// Swaps the content of this thread's slot for `hash`. A thread that is ending has no slots.
#[inline]
fn swap_spare(hash: u64, route: Option<Arc<Route>>) -> Option<Arc<Route>> {
    SPARES.try_with(|slots| slots[hash as usize % SPARE_SLOTS].replace(route)).ok().flatten()
}

/// A call's reference to its route.
#[derive(Clone)]
pub(crate) struct HeldRoute(Option<Arc<Route>>);

impl Deref for HeldRoute {
    type Target = Route;

    #[inline]
    fn deref(&self) -> &Route {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for HeldRoute {
    #[inline]
    fn drop(&mut self) {
        if let Some(route) = self.0.take().filter(|route| route.may_be_spare) {
            swap_spare(route.hash, Some(route));
        }
    }
}

#[derive(Default)]
pub(crate) struct RouteCache {
    hasher: RandomState,
    threads: ThreadLocal<RefCell<HashTable<Arc<Route>>>>,
}

impl RouteCache {
    #[inline]
    pub fn hash(&self, text: &str) -> u64 {
        self.hasher.hash_one(text.as_bytes())
    }

    pub fn get(&self, call: &Call<'_>, registry: &Registry) -> HeldRoute {
        let mut hash = call.resource_hash.unwrap_or_else(|| self.hash(call.resource));
        if !call.origin.is_empty() {
            hash ^= self.hash(call.origin).rotate_left(21);
        }
        if !call.context.is_empty() {
            hash ^= self.hash(call.context).rotate_left(42);
        }
        let fits = |route: &Arc<Route>| {
            route.hash == hash
                && Arc::ptr_eq(&route.services, &registry.services)
                && route.key.is(call)
                && route.is_current()
        };
        HeldRoute(Some(
            swap_spare(hash, None).filter(fits).unwrap_or_else(|| self.find(hash, call, registry)),
        ))
    }

    #[inline(never)]
    fn find(&self, hash: u64, call: &Call<'_>, registry: &Registry) -> Arc<Route> {
        if let Some(routes) = self.threads.get()
            && let Some(route) = routes.borrow().find(hash, |route| route.key.is(call))
            && route.is_current()
        {
            return route.clone();
        }
        self.compile(hash, call, registry)
    }

    #[cold]
    fn compile(&self, hash: u64, call: &Call<'_>, registry: &Registry) -> Arc<Route> {
        let route = Arc::new(Route::compile(call, hash, registry));
        let mut routes = self.threads.get_or_default().borrow_mut();
        if let Ok(stale) = routes.find_entry(hash, |route| route.key.is(call)) {
            stale.remove();
        }
        // A name that shares its counters may get its own later, and there is no end to such names.
        if route.has_own_counters {
            let room = registry.routes_per_thread();
            if routes.len() >= room {
                routes.retain(|route| route.is_current());
                if routes.len() >= room / 4 * 3 {
                    routes.clear();
                }
            }
            routes.insert_unique(hash, route.clone(), |route| route.hash);
        }
        route
    }
}
