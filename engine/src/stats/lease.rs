//! One thread's counts at the nodes of one route, so that a busy thread shares no cache line.
//!
//! A lease's *credit* is so many passes that each of those nodes has counted as taken. A call spends
//! one in place of entering each gate, and ends on the lease too. A node recalls the credit and
//! collects the counts before it refuses a call, closes a bucket or is read. So limits and statistics
//! are exact whenever that matters.

use std::{
    hint::cold_path,
    mem::replace,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU8, AtomicU32,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use smallvec::SmallVec;

use super::{
    AtomicU64, BUCKET, Counts, Gate, Node,
    calls::{Calls, Writers},
    node::Lessor,
};
use crate::{clock::Nanos, outcome::Outcome};

/// The demand, in passes, at which a thread first asks for credit.
const MIN_DEMAND: u32 = 8;
/// A grant is at most so many times the demand so far, and so small a part of a limit's room.
const GROWTH: u64 = 4;
const PARTS_OF_ROOM: u64 = 8;
/// Less credit is not worth the locks that granting it takes.
const MIN_CREDIT: u64 = 16;
const MAX_CREDIT: u64 = 1 << 14;
/// Marks `spent` under a limit, so that a call that has seen credit cannot spend it after all.
const RECALLED: u64 = 1 << 63;

/// `terms` is what its thread keeps with it. A node, which has no use for that, erases its type.
/// What each call uses comes last, beside the terms.
#[repr(C)]
pub(crate) struct Lease<T: ?Sized = dyn Send + Sync> {
    /// The calls that ended on another thread.
    strayed: Calls,
    blocked: AtomicU64,
    calls: Calls,
    spent: AtomicU64,
    /// The credit lasts until `spent` gets here.
    allowed: AtomicU64,
    /// When the bucket of the credit began.
    bucket_start: AtomicU64,
    demand: AtomicU32,
    stride: AtomicU8,
    /// Whether a limit applies to its calls.
    is_limited: AtomicBool,
    is_listed: AtomicBool,
    is_open: AtomicBool,
    pub terms: T,
}

impl<T: Send + Sync + 'static> Lease<T> {
    /// A closed lease. Any thread may read it and end a call on it; the rest is for its own.
    pub fn new(terms: T) -> Self {
        let (calls, blocked, strayed, spent, allowed) = Default::default();
        let (bucket_start, demand, is_limited, is_listed, is_open) = Default::default();
        Self {
            calls,
            blocked,
            strayed,
            spent,
            allowed,
            bucket_start,
            demand,
            stride: AtomicU8::new(1),
            is_limited,
            is_listed,
            is_open,
            terms,
        }
    }

    #[inline(always)]
    pub fn has_credit(&self, count: u32) -> bool {
        self.affords(self.spent.load(Relaxed), count)
    }

    #[inline(always)]
    fn affords(&self, spent: u64, count: u32) -> bool {
        count > 0 && spent + u64::from(count) <= self.allowed.load(Relaxed)
    }

    /// Whether its nodes have got to the bucket of any time from `now` until `lag` later.
    #[inline(always)]
    pub fn is_at(&self, now: Nanos, lag: Nanos) -> bool {
        now.wrapping_sub(self.bucket_start.load(Relaxed)) < BUCKET - lag
    }

    /// Follows its nodes to the bucket of `now`. If that is the very next one, its first call asks for
    /// half of the last grant, so that a busy thread need not earn its credit again.
    pub fn move_to(&self, now: Nanos) {
        let stays_busy = self.is_at(now.wrapping_sub(BUCKET), 0);
        let demand = if stays_busy { self.demand.load(Relaxed) / (2 * GROWTH as u32) } else { 0 };
        self.allowed.store(0, Relaxed);
        self.bucket_start.store(now - now % BUCKET, Relaxed);
        self.demand.store(demand, Relaxed);
    }

    /// Counts a call as passed and in flight, if there is credit.
    #[inline(always)]
    pub fn spend(&self, count: u32) -> bool {
        let before = self.spent.load(Relaxed);
        let after = before + u64::from(count);
        if !self.affords(before, count) {
            cold_path();
            return false;
        }
        self.calls.enter(Writers::One, 1);
        if !self.is_limited.load(Relaxed) {
            // If this races with a recall, the next one collects it. No limit could have refused it.
            self.spent.store(after, Release);
        } else if self.spent.compare_exchange(before, after, Release, Relaxed).is_err() {
            cold_path();
            self.calls.enter(Writers::One, -1);
            return false;
        }
        true
    }

    /// The stride of the sample that is timed, at the gate where that is shortest.
    #[inline(always)]
    pub fn stride(&self) -> u8 {
        self.stride.load(Relaxed)
    }

    /// Ends a call, on the lease's own thread or on another.
    #[inline(always)]
    pub fn end(&self, is_own_thread: bool, count: u32, elapsed: Nanos, outcome: Outcome) {
        match is_own_thread {
            true => self.calls.leave(Writers::One, count, elapsed, outcome),
            false => self.strayed.leave(Writers::Many, count, elapsed, outcome),
        }
    }

    /// Counts blocked calls, and says so, if its nodes have it on their lists.
    #[inline(always)]
    pub fn count_blocked(&self, count: u32) -> bool {
        let is_listed = self.is_listed.load(Relaxed);
        if is_listed {
            Writers::One.add(&self.blocked, count.into());
        }
        is_listed
    }

    /// Is told of a call that had to enter `gates` itself. Enough of those earn it credit.
    pub fn note_demand(self: &Arc<Self>, gates: &[Gate], count: u32, now: Nanos, stride: u8) {
        if count == 0 {
            return;
        }
        self.allowed.store(0, Relaxed);
        self.stride.store(stride, Relaxed);
        let demand = match self.demand.load(Relaxed).saturating_add(count) {
            few @ ..MIN_DEMAND => few,
            // After a refusal the demand has to build up again.
            enough => self.renew(gates, now, enough).map_or(0, |credit| credit as u32),
        };
        self.demand.store(demand, Relaxed);
    }

    #[cold]
    fn renew(self: &Arc<Self>, gates: &[Gate], now: Nanos, demand: u32) -> Option<u64> {
        let share = |gate: &Gate| gate.node.room_to_lease(gate.limit().0) / PARTS_OF_ROOM;
        let credit = gates.iter().map(share).fold(GROWTH * u64::from(demand), u64::min);
        let credit = Some(credit.min(MAX_CREDIT)).filter(|&credit| credit >= MIN_CREDIT)?;
        // With all the locks held, no node can recall the credit between counting and granting it.
        let mut lessors = self.list_at(gates, None)?;
        for (lessor, gate) in lessors.iter_mut().zip(gates) {
            lessor.lease(credit, gate, now)?;
        }
        let spent = self.spent.load(Relaxed) & !RECALLED;
        self.is_limited.store(gates.iter().any(|gate| gate.limit().0 < u64::MAX), Relaxed);
        self.spent.store(spent, Relaxed);
        self.allowed.store(spent + credit, Relaxed);
        Some(credit)
    }

    /// Locks the nodes of `gates` and any `other`, and is on their lists from then on. It gives up if
    /// one is locked or has no room.
    pub fn list_at<'a>(
        self: &Arc<Self>,
        gates: &'a [Gate],
        other: Option<&'a Node>,
    ) -> Option<SmallVec<[Lessor<'a>; 5]>> {
        self.is_open().then_some(())?;
        let nodes = gates.iter().map(|gate| &*gate.node).chain(other);
        let mut lessors: SmallVec<_> = nodes.map(Node::lessor).collect::<Option<_>>()?;
        if !self.is_listed.load(Relaxed) {
            lessors.iter().all(Lessor::can_list).then_some(())?;
            for (index, lessor) in lessors.iter_mut().enumerate() {
                let is_watched = gates.get(index).is_some_and(Gate::is_watched);
                let (counts, in_flight) = Default::default();
                lessor.list(Listing { lease: self.clone(), is_watched, counts, in_flight });
            }
            self.is_listed.store(true, Relaxed);
        }
        Some(lessors)
    }

    /// Lets it go on its nodes' lists. Whoever opens it must close it.
    pub fn open(&self) {
        self.is_open.store(true, Relaxed);
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Lets its nodes forget it, once they have seen its last call end.
    pub fn close(&self) {
        self.allowed.store(0, Relaxed);
        self.is_listed.store(false, Relaxed);
        self.is_open.store(false, Release);
    }
}

/// A lease on a node's list, and what that node has collected of it.
pub(super) struct Listing {
    lease: Arc<Lease>,
    /// Whether its calls enter and leave the node itself; see [`Gate::watch`].
    is_watched: bool,
    counts: Counts,
    in_flight: i64,
}

/// What a node collects from its leases.
#[derive(Default)]
pub(super) struct Takings {
    pub new: Counts,
    pub more_in_flight: i64,
}

impl Listing {
    pub fn has_calls_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    /// Recalls the credit, adds to `takings`, and says whether there may be more to collect later.
    pub fn collect(&mut self, takings: &mut Takings) -> bool {
        let lease @ Lease { calls, strayed, .. } = &*self.lease;
        let is_open = lease.is_open.load(Acquire);
        // No more calls begin from here on, but for one that is spending already.
        lease.recall();
        // In this order, a call that is seen to end is seen to pass, and one that is seen to pass is
        // either in flight or among the endings.
        let left = calls.left() + strayed.left();
        let endings = calls.totals() + strayed.totals();
        let passed = lease.spent.load(Acquire) & !RECALLED;
        let entered = strayed.entered().wrapping_add(calls.entered());
        let (endings, in_flight) = match self.is_watched {
            true => Default::default(),
            false => (endings, (entered - left).cast_signed()),
        };
        let counts = Counts { passed, blocked: lease.blocked.load(Relaxed), ..endings };

        takings.new = takings.new + (counts - replace(&mut self.counts, counts));
        takings.more_in_flight += in_flight - replace(&mut self.in_flight, in_flight);
        is_open || in_flight > 0
    }
}

impl Lease {
    /// Ends the credit, and sees what its thread did before it last spent any.
    fn recall(&self) {
        self.allowed.store(0, Relaxed);
        if self.spent.load(Acquire) & RECALLED == 0 && self.is_limited.load(Relaxed) {
            self.spent.fetch_or(RECALLED, Acquire);
        }
    }
}
