//! One instance's account of one counter. It does no I/O and has no clock.
//!
//! The backend counts in a *window* of ten *buckets*, and a token is good only in the bucket that it
//! was granted for. So no window holds more than the total, whoever spends what. The ledger keeps,
//! for each bucket, what calls have spent and what the backend has charged this instance. Their
//! difference is all there is to tell it: unspent leases, and calls that passed without asking.
//!
//! Times are on the backend's clock.

mod allowance;
mod settle;
#[cfg(test)]
mod tests;

use rulecast_engine::internal::Nanos;

pub(crate) use self::allowance::{Allowance, Seat};

/// The step in which demand is measured and leases are renewed. A bucket is a whole number of them.
pub(crate) const TICK: Nanos = 100_000_000;
const BUCKETS: usize = 10;
/// The slots hold the bucket that has just left the window, the window, and the next bucket.
const CURRENT: usize = BUCKETS;
const NEXT: usize = CURRENT + 1;
/// For how many ticks a call that could not wait keeps a lease coming for the next of its kind.
const WISH_TICKS: u64 = 10;

/// Who decides calls just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stance {
    /// The backend, through leases or while the call waits.
    Counting,
    /// The backend, through leases alone, as it is too slow to wait for. Beyond them, the share.
    Slow,
    /// The share. The backend is told what has passed.
    Reporting,
    /// The share, as the backend has failed or is not there.
    Alone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ruling {
    Pass,
    /// With the time at which there may be a token, if there ever will be.
    Refuse(Option<Nanos>),
    /// The backend has to be asked.
    Wait,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    spent: u64,
    charged: u64,
}

impl Slot {
    fn left(self) -> u64 {
        self.charged.saturating_sub(self.spent)
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub allowance: Allowance,
    tick: u64,
    slots: [Slot; NEXT + 1],
    /// The tokens that calls wanted in the last tick, and in this one.
    demand: [u64; 2],
    /// The demand that the backend has not heard of.
    unreported: u64,
    /// The tokens that calls are waiting for, and those of the latest call that had none.
    waiting: u64,
    unit: u64,
    /// The backend should be asked at once.
    is_urgent: bool,
    /// When the backend's counter came to be, and whether it may have been lost since.
    born: Option<u64>,
    is_in_doubt: bool,
    /// The backend's tokens belong to no bucket, and it takes none back.
    is_undated: bool,
    /// With fewer tokens left than this, a lease is topped up.
    low_mark: u64,
    /// The last bucket for which a lease was asked ahead.
    leased_through: u64,
    /// Until this tick, leases are taken however few the calls, since they cannot wait.
    wishes_until: u64,
    dry_until: Nanos,
    frees_at: Nanos,
    /// Until then, the window may be full of other instances' tokens.
    contended_until: Nanos,
    /// Until then, a call that is larger than the share has not been paid off.
    rests_until: Nanos,
}

impl Ledger {
    /// Notes a call that wants `count` tokens, before it is decided.
    #[inline]
    pub fn arrive(&mut self, count: u64, now: Nanos, may_wait: bool) {
        self.advance(now);
        self.demand[1] = self.demand[1].saturating_add(count);
        self.unreported = self.unreported.saturating_add(count);
        if !may_wait && self.is_wished() {
            self.wishes_until = self.tick + WISH_TICKS;
        }
    }

    /// Decides a call that has arrived, and spends its tokens if it passes.
    #[inline]
    pub fn decide(&mut self, count: u64, now: Nanos, stance: Stance, may_wait: bool) -> Ruling {
        if count > self.allowance.total {
            return Ruling::Refuse(None);
        }
        if matches!(stance, Stance::Reporting | Stance::Alone) {
            return self.decide_by_share(count, now);
        }
        // Calls that are waiting come first.
        match self.slots[CURRENT].left().saturating_sub(self.waiting).checked_sub(count) {
            Some(left) => {
                if left < self.low_mark {
                    (self.low_mark, self.is_urgent) = (0, true);
                }
                self.spend(count)
            }
            None => self.decide_without_tokens(count, now, stance, may_wait),
        }
    }

    fn decide_without_tokens(
        &mut self,
        count: u64,
        now: Nanos,
        stance: Stance,
        may_wait: bool,
    ) -> Ruling {
        let is_dry = now < self.dry_until;
        self.unit = count;
        self.is_urgent |= !is_dry;
        let refusal = Ruling::Refuse(Some(self.frees_at.max(now)));
        let ruling = match stance {
            _ if is_dry => refusal,
            Stance::Counting if may_wait => Ruling::Wait,
            // What passes unasked is charged afterwards, so that is only done while there is room.
            Stance::Counting if now < self.contended_until => refusal,
            // A slow backend is still handing that room out, unless it has fallen silent.
            Stance::Slow if now.saturating_add(self.window_length()) < self.contended_until => {
                refusal
            }
            _ => self.decide_by_share(count, now),
        };
        if !may_wait && ruling != Ruling::Pass {
            self.wishes_until = self.tick + WISH_TICKS;
        }
        ruling
    }

    fn decide_by_share(&mut self, count: u64, now: Nanos) -> Ruling {
        // Others may hold more than their shares of a full window. Until those tokens have left it,
        // each instance takes only what it had a window ago.
        let repeated = self.slots[0].spent.saturating_sub(self.slots[CURRENT].spent);
        if now < self.contended_until && count > repeated {
            return Ruling::Refuse(Some(self.start_of(NEXT)));
        }
        let window = &self.slots[1..=CURRENT];
        let mut spent: u64 = window.iter().map(|slot| slot.spent).sum();
        match self.allowance.whole_share.checked_sub(count) {
            _ if now < self.rests_until => Ruling::Refuse(Some(self.rests_until)),
            Some(room) if spent <= room => self.spend(count),
            // A share never rounds down to nothing: the call passes, and is paid off over time.
            None if spent == 0 => {
                self.rests_until = now.saturating_add(self.time_to_earn(count as f64));
                self.spend(count)
            }
            room => {
                let has_room = |slot: &Slot| {
                    spent -= slot.spent;
                    spent <= room.unwrap_or(0)
                };
                let buckets = window.iter().position(has_room).unwrap_or_default();
                Ruling::Refuse(Some(self.start_of(NEXT + buckets)))
            }
        }
    }

    #[inline]
    pub fn spend(&mut self, count: u64) -> Ruling {
        self.slots[CURRENT].spent += count;
        Ruling::Pass
    }

    pub fn begin_wait(&mut self, count: u64) {
        self.waiting += count;
    }

    pub fn end_wait(&mut self, count: u64) {
        self.waiting -= count;
    }

    /// Decides a call that is waiting. Unless it is to wait on, its wait is over.
    pub fn resume(&mut self, count: u64, now: Nanos, stance: Stance) -> Ruling {
        self.advance(now);
        let others = std::mem::take(&mut self.waiting) - count;
        let ruling = self.decide(count, now, stance, stance != Stance::Slow);
        self.waiting = others + if ruling == Ruling::Wait { count } else { 0 };
        ruling
    }

    /// Whether the backend should be asked at once. It says so only once.
    #[inline]
    pub fn take_urgency(&mut self) -> bool {
        std::mem::take(&mut self.is_urgent)
    }

    /// Takes other terms. What was refused under the old ones may pass now.
    pub fn allow(&mut self, allowance: Allowance) {
        if allowance.share > self.allowance.share {
            self.rests_until = 0;
        }
        if allowance.total > self.allowance.total {
            self.dry_until = 0;
        }
        self.allowance = allowance;
    }

    #[inline]
    fn advance(&mut self, now: Nanos) {
        if now / TICK != self.tick {
            self.move_to(now / TICK);
        }
    }

    #[cold]
    fn move_to(&mut self, tick: u64) {
        let bucket = self.bucket();
        match tick.checked_sub(self.tick) {
            Some(1) => self.demand = [self.demand[1], 0],
            Some(_) => self.demand = [0; 2],
            // Threads read the clock before they take the lock.
            None if self.tick - tick <= BUCKETS as u64 / 2 => return,
            // The backend's clock was set back. What was spent stays in the window.
            None => {
                (self.leased_through, self.dry_until) = (0, 0);
                (self.contended_until, self.rests_until, self.wishes_until) = (0, 0, 0);
            }
        }
        self.tick = tick;
        let passed = self.bucket().saturating_sub(bucket).min(self.slots.len() as u64) as usize;
        if passed > 0 {
            let is_kept = self.is_undated && self.is_wished();
            let kept = if is_kept { self.slots[CURRENT].left() } else { 0 };
            self.slots[CURRENT].charged -= kept;
            self.slots[..passed].fill(Slot::default());
            self.slots.rotate_left(passed);
            self.slots[CURRENT].charged += kept;
            self.low_mark = self.slots[CURRENT].left() / 8;
        }
    }

    fn bucket(&self) -> u64 {
        self.tick / self.allowance.ticks_in_a_bucket
    }

    fn bucket_length(&self) -> Nanos {
        self.allowance.ticks_in_a_bucket * TICK
    }

    fn window_length(&self) -> Nanos {
        self.bucket_length() * BUCKETS as u64
    }

    /// When the bucket of this slot begins, or would if there were so many.
    fn start_of(&self, slot: usize) -> Nanos {
        (self.bucket() + (slot - CURRENT) as u64).saturating_mul(self.bucket_length())
    }

    fn time_to_earn(&self, tokens: f64) -> Nanos {
        (tokens / self.allowance.share * self.window_length() as f64) as Nanos
    }

    fn is_wished(&self) -> bool {
        self.tick < self.wishes_until
    }
}
