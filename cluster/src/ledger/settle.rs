//! What a ledger asks of the backend, and what it makes of the answer.

use std::mem::{replace, take};

use rulecast_engine::internal::Nanos;

use super::{BUCKETS, CURRENT, Ledger, NEXT, Slot, TICK};
use crate::backend::{Ask, Grant};

/// The demand in a tick from which tokens are leased. Below it a lease would often go unspent.
const BUSY: f64 = 8.0;
/// The least that a fleet must have for each tick. With less, one lease could hold most of it.
const PLENTY: u64 = 10;
/// The next bucket's lease is asked for within this part of a tick: once the demand is known, and
/// in time for the answer.
const RENEWAL: std::ops::Range<Nanos> = TICK * 35 / 100..TICK * 65 / 100;

impl Ledger {
    /// What there is to ask, if anything. The backend is from then on taken to have heard it.
    /// With `may_lease` off, only calls that cannot wait get leases.
    pub fn ask(&mut self, now: Nanos, may_lease: bool) -> Option<Ask> {
        self.advance(now);
        let (pace, expected) = (self.pace(now), self.expected(now, may_lease));
        let mut ask = Ask { total: self.allowance.total, unit: self.unit, ..Ask::default() };

        let is_idle = expected == 0.0 && self.waiting == 0;
        let bucket = self.bucket();
        for (index, slot) in self.slots.iter_mut().enumerate().skip(1) {
            let is_settled_now = index < CURRENT || is_idle || slot.spent > slot.charged;
            if is_settled_now && slot.spent != slot.charged {
                let bucket = (bucket + index as u64).saturating_sub(CURRENT as u64);
                ask.corrections.push((bucket, slot.spent as i64 - slot.charged as i64));
                slot.charged = slot.spent;
            }
        }
        if is_idle {
            self.leased_through = 0;
        }

        let into_tick = now.saturating_sub(self.tick * TICK);
        let ends_bucket = !self.is_undated && self.start_of(NEXT) == (self.tick + 1) * TICK;
        if now >= self.dry_until {
            let left = self.slots[CURRENT].left();
            ask.need = self.waiting.saturating_sub(left);
            let ticks = 1.0 - into_tick as f64 / TICK as f64 + f64::from(u8::from(!ends_bucket));
            // Demand that has outgrown the last tick's may well double.
            let growth = self.demand[1].saturating_sub(self.demand[0]) as f64;
            let (spare, coming) = (left.saturating_sub(self.waiting), expected * ticks);
            if (spare as f64) < coming || expected > 0.0 && spare < self.unit {
                ask.lease[0] = self.lease_for(coming.max(growth), now).saturating_sub(spare);
            }
        }
        let is_due = ends_bucket && into_tick >= RENEWAL.start && self.leased_through <= bucket;
        if is_due && expected > 0.0 {
            (ask.lease[1], self.leased_through) = (self.lease_for(expected, now), bucket + 1);
        }

        let is_empty = ask.corrections.is_empty() && ask.need == 0 && ask.lease == [0; 2];
        (take(&mut self.is_in_doubt) || !is_empty).then(|| Ask {
            seen: take(&mut self.unreported),
            pace: pace.ceil() as u64,
            ..ask
        })
    }

    /// Takes the backend's answer to `ask`.
    pub fn receive(&mut self, ask: &Ask, grant: &Grant, now: Nanos) {
        self.advance(now);
        if replace(&mut self.born, grant.born).is_some_and(|born| Some(born) != grant.born) {
            // The counter is new, and knows only of this ask. The next one tells it the rest.
            self.slots.iter_mut().for_each(|slot| slot.charged = 0);
            for &(bucket, tokens) in &ask.corrections {
                self.charge(bucket, tokens.try_into().unwrap_or(0));
            }
        }
        self.is_undated = grant.at.is_none();
        let at = grant.at.unwrap_or(now);
        for (bucket, tokens) in (at / self.bucket_length()..).zip(grant.tokens) {
            self.charge(bucket, tokens.min(self.allowance.total));
        }
        if grant.tokens[0] > 0 {
            self.low_mark = self.slots[CURRENT].left().saturating_sub(self.waiting) / 3;
        }
        if grant.dry_for > 0 {
            self.dry_until = self.dry_until.max(at.saturating_add(grant.dry_for));
        }
        self.frees_at = at.saturating_add(grant.frees_in);
        if grant.is_contended {
            self.contended_until = at.saturating_add(self.window_length() + 2 * TICK);
            if self.allowance.whole_share == 0 {
                // Should the backend fail, instances with less than a token take turns.
                let turn = self.time_to_earn(self.allowance.place);
                self.rests_until = self.contended_until.saturating_add(turn);
            }
        }
    }

    /// Notes that `ask` got no answer. The passes that it told of are told again: counting them twice
    /// errs on the side of the limit.
    pub fn lose(&mut self, ask: &Ask) {
        for &(bucket, tokens) in &ask.corrections {
            if let Some(slot) = self.slot_of(bucket) {
                slot.charged = slot.charged.saturating_sub(tokens.try_into().unwrap_or(0));
            }
        }
    }

    /// Notes that the backend counts these tokens for this instance.
    pub fn charge(&mut self, bucket: u64, tokens: u64) {
        if let Some(slot) = self.slot_of(bucket) {
            slot.charged += tokens;
        }
    }

    fn slot_of(&mut self, bucket: u64) -> Option<&mut Slot> {
        let slot = bucket.saturating_add(CURRENT as u64).checked_sub(self.bucket())?;
        self.slots.get_mut(usize::try_from(slot).ok()?)
    }

    /// Notes that the backend was away. Tells whether it should know of anything in the window.
    pub fn doubt(&mut self, now: Nanos) -> bool {
        self.advance(now);
        self.is_in_doubt = self.slots[1..].iter().any(|slot| slot.spent > 0);
        self.is_in_doubt
    }

    /// Takes this instance's tokens out of a counter that it leaves. The next one is told of them.
    ///
    /// If `others_stay`, they lose only its share of the total, so what it has spent beyond that counts
    /// for them too. Else they could spend it again. It gives those tokens, each beside its bucket.
    pub fn withdraw(&mut self, others_stay: bool) -> (Ask, Vec<(u64, u64)>) {
        let mut movable = if others_stay { self.allowance.whole_share } else { u64::MAX };
        let (mut corrections, mut left_behind) = (Vec::new(), Vec::new());
        let buckets = (self.bucket() + 1).saturating_sub(CURRENT as u64)..;
        for (bucket, slot) in buckets.zip(&mut self.slots[1..]) {
            let excess = slot.spent.saturating_sub(movable);
            movable -= slot.spent - excess;
            let correction = excess as i64 - take(&mut slot.charged) as i64;
            corrections.extend((correction != 0).then_some((bucket, correction)));
            left_behind.extend((excess > 0).then_some((bucket, excess)));
        }
        (self.born, self.leased_through, self.dry_until) = (None, 0, 0);
        (Ask { total: self.allowance.total, corrections, ..Ask::default() }, left_behind)
    }

    /// When to [`ask`](Self::ask) again if no call prompts it; `None` once all is settled.
    pub fn next_review(&self, now: Nanos, may_lease: bool) -> Option<Nanos> {
        let is_open = |slot: &Slot| slot.spent != slot.charged;
        let is_active = self.expected(now, may_lease) > 0.0
            || self.waiting > 0
            || self.slots[1..].iter().any(is_open);
        let tick = now / TICK + u64::from(now % TICK >= RENEWAL.start);
        // At a random moment, so that no instance is always the first to ask.
        is_active.then(|| tick * TICK + fastrand::u64(RENEWAL))
    }

    /// The demand within the last tick's length.
    fn pace(&self, now: Nanos) -> f64 {
        let elapsed = now.saturating_sub(self.tick * TICK).min(TICK) as f64 / TICK as f64;
        self.demand[1] as f64 + self.demand[0] as f64 * (1.0 - elapsed)
    }

    /// The demand of a tick that is worth a lease.
    fn expected(&self, now: Nanos, may_lease: bool) -> f64 {
        let ticks = self.allowance.ticks_in_a_bucket * BUCKETS as u64;
        let (pace, unit) = (self.pace(now), self.unit.max(1));
        let is_busy = pace >= BUSY * unit as f64 && self.allowance.total / ticks >= PLENTY * unit;
        match self.is_wished() {
            true => pace.max(unit as f64),
            false if may_lease && is_busy => pace,
            false => 0.0,
        }
    }

    /// Enough for so much demand, and for its usual scatter. At the limit, an unspent token is one
    /// that another call was refused, so there it is only what is sure to be spent.
    fn lease_for(&self, demand: f64, now: Nanos) -> u64 {
        let unit = self.unit.max(1) as f64;
        let calls = demand / unit;
        let calls = match now < self.contended_until && !self.is_wished() {
            true => (calls - calls.sqrt()).floor().max(0.0),
            false if calls < BUSY => calls,
            false => calls * 1.25 + 2.0 * calls.sqrt(),
        };
        ((calls.ceil() * unit) as u64).min(self.allowance.total)
    }
}
