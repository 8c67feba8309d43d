//! A call's way from its name to its entry.

use std::sync::atomic::Ordering::Relaxed;

use super::Inner;
use crate::{
    admission::Admission,
    blocked::Blocked,
    call::Call,
    entry::Entry,
    lookup,
    slots::{Attempt, Waiting},
    thread_cache::HeldRoute,
};

impl Inner {
    /// Decides a call. `now` wraps an entry that may run at once, and `later` is given any other
    /// admission. It is inlined, so that the usual entry is put together where it is returned.
    #[inline(always)]
    fn decide<T>(
        &self,
        call: &Call<'_>,
        waiting: Waiting,
        now: impl FnOnce(Entry) -> T,
        later: impl FnOnce(Admission) -> Result<T, Blocked>,
    ) -> Result<T, Blocked> {
        let (route, rough) = lookup::route(&self.registry, call);
        let (lane, clock) = (route.lane(), &self.registry.services().clock);
        let arrival = lane.receive(rough, clock);
        let may_be_usual = call.count == 1 && self.is_plain.load(Relaxed);
        if may_be_usual && lane.traits().needs_no_look && lane.count_usual() {
            return Ok(now(Entry::usual(route, arrival, clock)));
        }
        let mut attempt = Attempt::new(call, self.registry.services(), waiting, arrival);
        let looked = lane.look(&mut attempt);
        match looked {
            Ok(()) if may_be_usual && lane.count_if_usual(&attempt) => {
                Ok(now(Entry::usual(route, arrival, clock)))
            }
            Err(step) if self.is_plain.load(Relaxed) => {
                Err(Blocked::new(route, step, call, waiting, attempt.retry_at))
            }
            _ => self.decide_the_rest(route, &mut attempt, looked, now, later),
        }
    }

    /// Goes on with a call that is not the usual one, once the steps have `looked` at it.
    #[inline(never)]
    fn decide_the_rest<T>(
        &self,
        route: HeldRoute,
        attempt: &mut Attempt<'_>,
        looked: Result<(), usize>,
        now: impl FnOnce(Entry) -> T,
        later: impl FnOnce(Admission) -> Result<T, Blocked>,
    ) -> Result<T, Blocked> {
        match looked.and_then(|()| route.lane().count(attempt)) {
            Ok(counted)
                if self.is_plain.load(Relaxed) && attempt.wait == 0 && !attempt.has_asked() =>
            {
                Ok(now(Entry::new(route, attempt, counted)))
            }
            verdict => later(self.conclude(route, attempt, verdict)?),
        }
    }

    #[inline(never)]
    pub fn admit(&self, call: &Call<'_>, waiting: Waiting) -> Result<Admission, Blocked> {
        self.decide(call, waiting, Admission::Now, Ok)
    }

    /// As [`admit`](Self::admit), and waits here if `waiting` says so.
    #[inline(never)]
    pub(super) fn enter(&self, call: &Call<'_>, waiting: Waiting) -> Result<Entry, Blocked> {
        let later = |admission: Admission| match waiting {
            Waiting::Asleep => admission.wait_asleep(),
            _ => admission.without_waiting(),
        };
        self.decide(call, waiting, |entry| entry, later)
    }
}
