//! A node's side of its leases: granting credit, recalling it, and collecting their calls.

use std::{
    mem::take,
    sync::atomic::Ordering::{Acquire, Relaxed, Release},
};

use super::{BUCKET, Ledger, Node};
use crate::{
    clock::Nanos,
    stats::{
        Gate, MutexGuard,
        calls::Writers,
        lease::{Listing, Takings},
    },
};

/// It bounds how long the call that closes a bucket takes.
const MAX_LEASES: usize = 4096;

impl Node {
    /// Makes the counters exact: it recalls the leases' credit, and collects their calls.
    pub(super) fn settle(&self, ledger: &mut Ledger, scarce: bool) {
        self.settle_first(ledger.leases.len(), ledger, scarce);
    }

    fn settle_first(&self, mut listings: usize, ledger: &mut Ledger, scarce: bool) {
        let (leases, mut takings) = (&mut ledger.leases, Takings::default());
        listings -= leases.extract_if(..listings, |lease| !lease.collect(&mut takings)).count();
        leases[..listings].sort_unstable_by_key(|lease| !lease.has_calls_in_flight());
        ledger.running = leases.partition_point(Listing::has_calls_in_flight);

        let Takings { new, more_in_flight } = takings;
        self.calls.add(Writers::Many, new);
        self.blocked.fetch_add(new.blocked, Relaxed);
        self.calls.enter(Writers::Many, more_in_flight);
        self.tokens.recall(take(&mut ledger.leased), new.passed, scarce);
        self.lags_behind_leases.store(ledger.running > 0, Release);
    }

    /// The passes of the open bucket, for a limit that is near.
    pub(super) fn passed(&self, ledger: &mut Ledger) -> u64 {
        if ledger.leased > 0 {
            self.settle(ledger, true);
        }
        self.tokens.taken() - ledger.previous.passed
    }

    /// Makes `calls` exact, for a rule that reads them on each call. There is no more credit in this
    /// bucket, so from then on only the leases with calls in flight need a look.
    #[inline]
    pub(super) fn end_leases(&self) {
        if self.lags_behind_leases.load(Acquire) {
            self.settle_for_the_bucket();
        }
    }

    #[cold]
    fn settle_for_the_bucket(&self) {
        let ledger = &mut *self.ledger.lock();
        let listings = if ledger.leased > 0 { ledger.leases.len() } else { ledger.running };
        self.settle_first(listings, ledger, true);
    }

    pub fn room_to_lease(&self, limit: u64) -> u64 {
        self.tokens.room_to_lease(limit)
    }

    /// Locks it for a lease, unless that would take a wait.
    pub fn lessor(&self) -> Option<Lessor<'_>> {
        let ledger = self.ledger.try_lock()?;
        (!self.is_retired()).then_some(Lessor { node: self, ledger })
    }
}

/// A node whose ledger is locked for granting credit.
pub(crate) struct Lessor<'a> {
    node: &'a Node,
    ledger: MutexGuard<'a, Ledger>,
}

impl Lessor<'_> {
    pub(in crate::stats) fn can_list(&self) -> bool {
        self.ledger.leases.len() < MAX_LEASES
    }

    pub(in crate::stats) fn list(&mut self, listing: Listing) {
        let leases = &mut self.ledger.leases;
        // Most nodes never have a second.
        leases.reserve_exact(leases.is_empty().into());
        leases.push(listing);
    }

    /// Counts `credit` as taken in the bucket of `now`, if that is open and the gate's limit allows.
    /// What no lease gets in the end is recalled with the rest.
    pub(in crate::stats) fn lease(&mut self, credit: u64, gate: &Gate, now: Nanos) -> Option<()> {
        let Self { node, ledger } = self;
        (ledger.bucket == now / BUCKET && node.tokens.lease(credit, gate.limit().0))
            .then_some(())?;
        ledger.leased += credit;
        node.lags_behind_leases.fetch_or(!gate.is_watched(), Relaxed);
        Some(())
    }
}
