//! A node's counters, split among threads only where that pays.
//!
//! Every node has one *stripe* of counters that all threads may add to. Once that is busy, the node
//! gets a further stripe for each *lane*. A lane is a number that one thread holds until it ends,
//! so that thread adds to its stripe without a locked instruction or a shared cache line. Lanes and
//! busy nodes are both limited, which bounds the memory whatever the number of threads.

use std::{
    cell::Cell,
    sync::{
        OnceLock,
        atomic::{
            AtomicBool, AtomicU32, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use super::AtomicU64;

const LANES: usize = if cfg!(test) { 2 } else { u128::BITS as usize };
/// A shared stripe is busy when it is used this often within one bucket.
const BUSY_USES: u32 = 4096;
const MAX_BUSY_NODES: usize = 1024;

static BUSY_NODES: AtomicUsize = AtomicUsize::new(0);
/// One bit for each lane that a thread holds.
static LANES_HELD: parking_lot::Mutex<u128> = parking_lot::Mutex::new(0);
/// No thread has ever held a lane from this one on.
static LANES_USED: AtomicUsize = AtomicUsize::new(if cfg!(test) { LANES } else { 0 });

thread_local! {
    /// This thread's lane, or `LANES` for none. It has no destructor, so it can always be read.
    static LANE: Cell<usize> = const { Cell::new(LANES) };
    static LANE_RETURN: LaneReturn = const { LaneReturn };
}

#[cfg(test)]
use super::model::lane;

#[cfg(not(test))]
#[inline]
fn lane() -> usize {
    LANE.get()
}

/// Gives the thread's lane back when the thread ends.
struct LaneReturn;

impl Drop for LaneReturn {
    fn drop(&mut self) {
        *LANES_HELD.lock() &= !1_u128.unbounded_shl(LANE.replace(LANES) as u32);
    }
}

fn claim_lane() {
    if LANE.get() == LANES && LANE_RETURN.try_with(|_| ()).is_ok() {
        let mut held = LANES_HELD.lock();
        let free = held.trailing_ones() as usize;
        if free < LANES {
            *held |= 1 << free;
            LANES_USED.fetch_max(free + 1, Release);
            LANE.set(free);
        }
    }
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Stripe {
    /// The unspent part of a lane's lease. Unlike the rest, other threads may take this away.
    pub credit: AtomicU64,
    /// Counts the usual call at a node that no rule limits, as both `entered` and passed.
    pub begun: AtomicU64,
    pub entered: AtomicU64,
    /// Counts a call as no longer in flight, and its first token as `completed`.
    pub ended: AtomicU64,
    pub rt_micros: AtomicU64,
    pub blocked: AtomicU64,
    pub errors: AtomicU64,
    pub completed: AtomicU64,
}

#[derive(Default)]
#[repr(align(64))]
struct CacheLine(Stripe);

/// The stripe that the current thread writes to.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub stripe: &'a Stripe,
    /// Whether no other thread writes to it.
    pub is_own: bool,
}

impl Writer<'_> {
    #[inline(always)]
    pub fn add(self, counter: impl Fn(&Stripe) -> &AtomicU64, amount: u64) {
        let counter = counter(self.stripe);
        if self.is_own {
            counter.store(counter.load(Relaxed).wrapping_add(amount), Release);
        } else {
            counter.fetch_add(amount, Release);
        }
    }
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Stripes {
    by_lane: OnceLock<Box<[CacheLine; LANES]>>,
    /// Roughly how often `shared` was used in this bucket. Racing threads lose counts.
    shared_uses: AtomicU32,
    were_used: AtomicBool,
    shared: Stripe,
}

impl Stripes {
    #[inline(always)]
    pub fn writer(&self) -> Writer<'_> {
        if let Some(CacheLine(stripe)) = self.by_lane.get().and_then(|all| all.get(lane())) {
            return Writer { stripe, is_own: true };
        }
        let uses = self.shared_uses.load(Relaxed);
        self.shared_uses.store((uses + 1) % BUSY_USES, Relaxed);
        self.were_used.store(true, Relaxed);
        if uses + 1 == BUSY_USES {
            self.split();
        }
        Writer { stripe: &self.shared, is_own: false }
    }

    /// Gives the current thread a stripe of its own, if the bounds allow.
    #[cold]
    pub fn split(&self) {
        if BUSY_NODES.load(Relaxed) < MAX_BUSY_NODES {
            self.by_lane.get_or_init(|| {
                BUSY_NODES.fetch_add(1, Relaxed);
                Box::new(std::array::from_fn(|_| CacheLine::default()))
            });
        }
        if self.by_lane.get().is_some() {
            claim_lane();
        }
    }

    pub fn start_bucket(&self) {
        self.shared_uses.store(0, Relaxed);
    }

    pub fn were_used(&self) -> bool {
        self.were_used.load(Relaxed)
    }

    /// The stripes of the lanes.
    pub fn owned(&self) -> impl Iterator<Item = &Stripe> {
        let used = self.by_lane.get().map_or(&[][..], |all| &all[..LANES_USED.load(Acquire)]);
        used.iter().map(|line| &line.0)
    }

    pub fn sum(&self, counter: impl Fn(&Stripe) -> &AtomicU64) -> u64 {
        let shared = counter(&self.shared).load(Acquire);
        self.owned().fold(shared, |sum, stripe| sum.wrapping_add(counter(stripe).load(Acquire)))
    }
}

impl Drop for Stripes {
    fn drop(&mut self) {
        BUSY_NODES.fetch_sub(self.by_lane.get().is_some().into(), Relaxed);
    }
}
