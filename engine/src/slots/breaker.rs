//! Circuit breakers.

use std::sync::{
    Arc, Weak,
    atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use parking_lot::{Mutex, MutexGuard};
use rulecast_rules::rule::{DegradeGrade, DegradeRule, DegradeSpec};
use serde::Serialize;

use super::check::{Attempt, Bound, Check, Draft, Ending, Retry, Services};
use crate::{
    clock::{Clock, MILLISECOND, Nanos, SECOND},
    outcome::Outcome,
    panics::contain,
    rules::Loaded,
};

/// Whether a breaker lets calls through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BreakerState {
    /// It does.
    #[default]
    Closed,
    /// It has let a probe through, and waits to see how that ends.
    HalfOpen,
    /// It does not.
    Open,
}

/// A breaker's change of state.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BreakerChange<'a> {
    /// The resource that was called, or `(overflow)` for names that share a breaker.
    pub resource: &'a str,
    /// The breaker's rule.
    pub rule: &'a DegradeRule,
    /// The state before.
    pub from: BreakerState,
    /// The state now.
    pub to: BreakerState,
}

pub(crate) type BreakerListener = Box<dyn Fn(&BreakerChange<'_>) + Send + Sync>;

/// A call adds 1 to the low half of `calls`, and a bad one to the high half too.
const BAD: u64 = 1 << 32;

/// One rule's state on one resource.
#[derive(Default)]
pub(crate) struct Breaker {
    /// 0 while closed. Otherwise calls are blocked until then, and the first one after is a probe.
    blocks_until: AtomicU64,
    calls: AtomicU64,
    interval_end: AtomicU64,
    phase: Mutex<Phase>,
}

#[derive(Default)]
struct Phase {
    state: BreakerState,
    /// While half-open, since when. Any call that began then or later is a probe.
    since: Nanos,
    /// Whether a probe has been answered, and goes on as a stream.
    is_answered: bool,
}

impl Breaker {
    pub fn state(&self) -> BreakerState {
        self.phase.lock().state
    }

    /// Keeps the state under a changed rule, but for no longer than that rule would.
    fn retune(&self, rule: &DegradeSpec, now: Nanos) {
        let _phase = self.phase.lock();
        self.blocks_until.fetch_min(retry_time(rule, now), Release);
        self.interval_end.fetch_min(interval_end(rule, now), Release);
    }
}

pub(crate) struct BreakerCheck {
    loaded: Arc<Loaded<DegradeSpec>>,
    breaker: Arc<Breaker>,
    /// A call is slow from here on: Java compares whole milliseconds.
    slow_from: Option<Nanos>,
    resource: Arc<str>,
    /// Weak, since a thread's cache may keep this check after its engine is gone.
    listeners: Weak<Vec<BreakerListener>>,
}

impl Check for BreakerCheck {
    type Spec = DegradeSpec;
    type State = Arc<Breaker>;

    const HEARS_OUTCOMES: bool = true;

    fn state(
        rule: &DegradeSpec,
        before: Option<(&DegradeSpec, &Arc<Breaker>)>,
        services: &Services,
    ) -> Arc<Breaker> {
        let breaker = before.map_or_else(Arc::default, |(_, breaker)| Arc::clone(breaker));
        breaker.retune(rule, services.clock.now());
        breaker
    }

    fn memory(rule: &DegradeSpec) -> Nanos {
        u64::from(rule.time_window) * SECOND + u64::from(rule.stat_interval_ms) * MILLISECOND
    }

    fn compile(rules: &[Bound<Self>], draft: &mut Draft<'_>) -> Vec<Self> {
        let check = |(loaded, breaker): &Bound<Self>| {
            loaded.mark_reached();
            Self {
                loaded: loaded.clone(),
                breaker: breaker.clone(),
                slow_from: (loaded.rule.grade == DegradeGrade::SlowRatio).then(|| {
                    (loaded.rule.count.round() as u64).saturating_add(1).saturating_mul(MILLISECOND)
                }),
                resource: draft.resource.clone(),
                listeners: Arc::downgrade(&draft.services.breaker_listeners),
            }
        };
        rules.iter().map(check).collect()
    }

    fn loaded(&self) -> &Arc<Loaded<DegradeSpec>> {
        &self.loaded
    }

    #[inline]
    fn admits(&self, attempt: &mut Attempt<'_>) -> bool {
        match self.breaker.blocks_until.load(Acquire) {
            0 => true,
            until => attempt.has_reached(until) && self.admit_probe(attempt.exactly(), attempt.now),
        }
    }

    fn times_calls(&self) -> bool {
        self.slow_from.is_some()
    }

    /// While a probe is in flight, its outcome decides.
    fn admits_from(&self, retry: Retry) -> Option<Nanos> {
        let phase = self.breaker.phase.lock();
        let until = self.breaker.blocks_until.load(Relaxed).max(retry.now);
        (phase.state != BreakerState::HalfOpen).then_some(until)
    }

    fn hear_answer(&self, started: Nanos, elapsed: Nanos) {
        if self.breaker.blocks_until.load(Acquire) != 0 {
            let mut phase = self.breaker.phase.lock();
            let is_probe = phase.state == BreakerState::HalfOpen && started >= phase.since;
            phase.is_answered |=
                is_probe && self.slow_from.is_none_or(|slow_from| elapsed < slow_from);
        }
    }

    #[inline(always)]
    fn finish(&self, Ending { outcome, started, elapsed, now, clock }: Ending<'_>) {
        let slow = self.slow_from.map(|slow_from| elapsed >= slow_from);
        let bad = match outcome {
            Outcome::Success => Some(slow.unwrap_or(false)),
            Outcome::Error => Some(slow.unwrap_or(true)),
            // A call that was cut short does not show that the resource is fast.
            Outcome::Abandoned => slow.unwrap_or(true).then_some(true),
            Outcome::Cancelled => slow.filter(|&slow| slow),
            Outcome::Blocked => None,
        };
        let trips = bad.is_some_and(|bad| self.count(bad, now));
        if trips || self.breaker.blocks_until.load(Acquire) != 0 {
            self.settle(bad, started, clock);
        }
    }
}

impl BreakerCheck {
    /// A probe that has not ended after another `timeWindow` is joined by the next, unless it is a
    /// stream that has run for that long. That one closes the breaker.
    #[cold]
    fn admit_probe(&self, now: Nanos, decided: Nanos) -> bool {
        let mut phase = self.breaker.phase.lock();
        if phase.state == BreakerState::Closed {
            return true;
        }
        if now < self.breaker.blocks_until.load(Relaxed) {
            return false;
        }
        if phase.is_answered {
            self.close(phase);
            return true;
        }
        if phase.state == BreakerState::Open {
            phase.since = decided;
        }
        self.change(phase, BreakerState::HalfOpen, retry_time(&self.loaded.rule, now));
        true
    }

    /// Counts a call, and says whether the interval is now over the threshold.
    #[inline]
    fn count(&self, bad: bool, now: Nanos) -> bool {
        if now >= self.breaker.interval_end.load(Acquire) {
            self.start_interval(now);
        }
        let call = if bad { BAD + 1 } else { 1 };
        let calls = self.breaker.calls.fetch_add(call, Relaxed) + call;
        if calls % BAD == BAD / 2 {
            // Halving both keeps the ratio, and keeps the count within its half of the word.
            self.breaker.calls.fetch_sub(BAD / 4 + calls / BAD / 2 * BAD, Relaxed);
        }
        calls >= BAD && self.is_over_threshold(calls)
    }

    fn is_over_threshold(&self, calls: u64) -> bool {
        let (rule, total, bad) = (&self.loaded.rule, calls % BAD, calls / BAD);
        let over = |ratio| bad as f64 / total as f64 > ratio || bad == total;
        total >= rule.min_request_amount.into()
            && match rule.grade {
                DegradeGrade::SlowRatio => over(rule.slow_ratio_threshold),
                DegradeGrade::ErrorRatio => over(rule.count),
                DegradeGrade::ErrorCount => bad as f64 > rule.count,
            }
    }

    #[cold]
    fn start_interval(&self, now: Nanos) {
        let _phase = self.breaker.phase.lock();
        if now >= self.breaker.interval_end.load(Relaxed) {
            self.breaker.calls.store(0, Relaxed);
            self.breaker.interval_end.store(interval_end(&self.loaded.rule, now), Release);
        }
    }

    #[cold]
    fn settle(&self, bad: Option<bool>, started: Nanos, clock: &Clock) {
        let (now, phase) = (clock.now(), self.breaker.phase.lock());
        let retry = retry_time(&self.loaded.rule, now);
        match (phase.state, bad) {
            (BreakerState::Closed, _)
                if self.is_over_threshold(self.breaker.calls.load(Relaxed)) =>
            {
                self.change(phase, BreakerState::Open, retry);
            }
            (BreakerState::HalfOpen, _) if started < phase.since => {}
            (BreakerState::HalfOpen, Some(true)) => self.change(phase, BreakerState::Open, retry),
            (BreakerState::HalfOpen, Some(false)) => self.close(phase),
            // The probe told nothing, so the next call probes.
            (BreakerState::HalfOpen, None) => self.change(phase, BreakerState::Open, now),
            _ => {}
        }
    }

    fn close(&self, phase: MutexGuard<'_, Phase>) {
        self.breaker.calls.store(0, Relaxed);
        self.change(phase, BreakerState::Closed, 0);
    }

    fn change(&self, mut phase: MutexGuard<'_, Phase>, to: BreakerState, blocks_until: Nanos) {
        let from = std::mem::replace(&mut phase.state, to);
        phase.is_answered = false;
        self.breaker.blocks_until.store(blocks_until, Release);
        drop(phase);
        if from == to {
            return;
        }
        let change = BreakerChange { resource: &self.resource, rule: &self.loaded.rule, from, to };
        // Probes can come and go with every call while a later check blocks them.
        if from == BreakerState::Closed || to == BreakerState::Closed {
            let resource = change.resource;
            contain(|| tracing::info!(?resource, state = ?to, "breaker changed state"));
        }
        for listener in self.listeners.upgrade().iter().flat_map(|all| all.iter()) {
            if !contain(|| listener(&change)) {
                contain(|| tracing::error!("a breaker listener panicked"));
            }
        }
    }
}

fn retry_time(rule: &DegradeSpec, now: Nanos) -> Nanos {
    now + u64::from(rule.time_window) * SECOND
}

fn interval_end(rule: &DegradeSpec, now: Nanos) -> Nanos {
    let interval = u64::from(rule.stat_interval_ms) * MILLISECOND;
    now - now % interval + interval
}
