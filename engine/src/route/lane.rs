//! One thread's use of a route.

use std::{
    cell::Cell,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU8, AtomicU64, Ordering::Relaxed},
    },
};

use super::{Route, Step, Traits};
use crate::{
    blocks::BlockCounter,
    clock::{Clock, Nanos},
    outcome::Outcome,
    stats::Lease,
};

/// A thread counts the blocks of a route by itself once there have been so many.
const MIN_BLOCKS: u8 = 64;

static THREADS_SEEN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// This thread's number, once it has had a lane. It is quicker to reach than its `ThreadId`.
    static THREAD: Cell<u64> = const { Cell::new(0) };
}

/// A route, and the lease on which one thread counts the calls that pass there.
pub(crate) type Lane = Lease<Way>;

#[repr(C)]
pub(crate) struct Way {
    thread: u64,
    blocks: AtomicU8,
    /// These three are copies, so that the usual call need not fetch its route from memory.
    traits: Traits,
    clock: Clock,
    steps: Arc<[Step]>,
    route: Arc<Route>,
    /// Counts the blocks of a step that makes many. Its terms are that step.
    flood: OnceLock<Arc<Lease<usize>>>,
}

impl Lane {
    pub fn along(route: Arc<Route>) -> Arc<Self> {
        if THREAD.get() == 0 {
            THREAD.set(THREADS_SEEN.fetch_add(1, Relaxed) + 1);
        }
        Arc::new(Self::new(Way {
            traits: route.traits,
            clock: route.clock.clone(),
            steps: route.steps.clone(),
            route,
            thread: THREAD.get(),
            flood: OnceLock::new(),
            blocks: AtomicU8::new(0),
        }))
    }

    #[inline(always)]
    pub fn route(&self) -> &Arc<Route> {
        &self.terms.route
    }

    #[inline(always)]
    pub fn traits(&self) -> &Traits {
        &self.terms.traits
    }

    #[inline(always)]
    pub fn clock(&self) -> &Clock {
        &self.terms.clock
    }

    #[inline(always)]
    pub fn steps(&self) -> &[Step] {
        &self.terms.steps
    }

    /// Ends a call that has spent its credit. Any thread may.
    #[inline(always)]
    pub fn leave(&self, count: u32, elapsed: Nanos, outcome: Outcome) {
        self.end(self.terms.thread == THREAD.get(), count, elapsed, outcome);
    }

    /// Counts a call that `step` has blocked at the route's gates and at `counter`.
    #[inline(always)]
    pub(super) fn count_block(&self, step: usize, count: u32, counter: &BlockCounter) {
        match self.terms.flood.get() {
            Some(lease) if lease.terms == step && lease.count_blocked(count) => {}
            _ => self.count_block_at_each_node(step, count, counter),
        }
    }

    #[inline(never)]
    fn count_block_at_each_node(&self, step: usize, count: u32, counter: &BlockCounter) {
        let Way { route, flood, blocks, .. } = &self.terms;
        route.count_blocked(count);
        counter.counts.count_blocked(count);
        blocks.store((blocks.load(Relaxed) + 1) % MIN_BLOCKS, Relaxed);
        if blocks.load(Relaxed) == 0 {
            let lease = flood.get_or_init(|| Arc::new(Lease::new(step)));
            if lease.terms == step {
                lease.open();
                lease.list_at(&route.gates, Some(&counter.counts));
            }
        }
    }
}

impl Drop for Way {
    fn drop(&mut self) {
        self.flood.get().iter().for_each(|lease| lease.close());
    }
}
