//! Each thread's own routes, so that finding one takes no lock and shares no cache line.

use std::{cell::RefCell, hash::BuildHasher, sync::Arc};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use thread_local::ThreadLocal;

use crate::{Call, registry::Registry, route::Route};

#[derive(Default)]
pub(crate) struct RouteCache {
    hasher: RandomState,
    threads: ThreadLocal<RefCell<HashTable<(u64, Arc<Route>)>>>,
}

impl RouteCache {
    #[inline]
    pub fn hash(&self, text: &str) -> u64 {
        self.hasher.hash_one(text.as_bytes())
    }

    #[inline]
    pub fn get(&self, call: &Call<'_>, registry: &Registry) -> Arc<Route> {
        let mut hash = call.resource_hash.unwrap_or_else(|| self.hash(call.resource));
        if !call.origin.is_empty() {
            hash ^= self.hash(call.origin).rotate_left(21);
        }
        if !call.context.is_empty() {
            hash ^= self.hash(call.context).rotate_left(42);
        }
        if let Some(routes) = self.threads.get()
            && let Some((_, route)) = routes.borrow().find(hash, |(_, route)| route.key.is(call))
            && route.is_current()
        {
            return route.clone();
        }
        self.compile(hash, call, registry)
    }

    #[cold]
    fn compile(&self, hash: u64, call: &Call<'_>, registry: &Registry) -> Arc<Route> {
        let route = Arc::new(Route::compile(call, registry));
        let mut routes = self.threads.get_or_default().borrow_mut();
        if let Ok(stale) = routes.find_entry(hash, |(_, route)| route.key.is(call)) {
            stale.remove();
        }
        // A name that shares its counters may get its own later, and there is no end to such names.
        if route.has_own_counters {
            let room = registry.routes_per_thread();
            if routes.len() >= room {
                routes.retain(|(_, route)| route.is_current());
                if routes.len() >= room / 4 * 3 {
                    routes.clear();
                }
            }
            routes.insert_unique(hash, (hash, route.clone()), |(hash, _)| *hash);
        }
        route
    }
}
