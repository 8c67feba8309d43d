//! Java's warm-up: idle time fills a store of tokens, traffic drains it, and the fuller it is above
//! the warning line, the lower the rate.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use parking_lot::Mutex;

use crate::{
    clock::{Nanos, SECOND},
    stats::{MovingLimit, Node},
};

/// A cold resource gets this many times less than the threshold.
const COLD_FACTOR: u64 = 3;

pub(super) struct WarmUp {
    count: f64,
    warning_tokens: u64,
    max_tokens: u64,
    /// This second's rate, as the bits of a float and in whole calls, and when that second ends.
    rate: AtomicU64,
    pub limit: MovingLimit,
    rate_until: AtomicU64,
    store: Mutex<Store>,
}

#[derive(Clone, Copy)]
struct Store {
    tokens: u64,
    /// The second in which it was last brought up to date; 0 if never, which makes it cold.
    second: u64,
}

impl WarmUp {
    /// Starts as warm as `before` was. Without that it is cold, unless it is to be `warm_at` some time.
    pub fn new(count: f64, seconds: u32, before: Option<&Self>, warm_at: Option<Nanos>) -> Self {
        let budget = f64::from(seconds) * count;
        let warning_tokens = budget as u64 / (COLD_FACTOR - 1);
        let max_tokens =
            warning_tokens.saturating_add((2.0 * budget / (1 + COLD_FACTOR) as f64) as u64);
        let fresh = Store { tokens: 0, second: warm_at.unwrap_or(0) / SECOND };
        let store = before.map_or(fresh, |before| {
            let store = *before.store.lock();
            let fullness = store.tokens as f64 / before.max_tokens.max(1) as f64;
            Store { tokens: (fullness * max_tokens as f64).round() as u64, ..store }
        });
        let warm_up = Self {
            count,
            warning_tokens,
            max_tokens,
            rate: AtomicU64::new(0),
            limit: MovingLimit::default(),
            rate_until: AtomicU64::new(0),
            store: Mutex::new(store),
        };
        warm_up.publish(store);
        warm_up
    }

    /// The calls a second that are allowed now, given the traffic at `node`.
    #[inline]
    pub fn rate(&self, node: &Node, now: Nanos) -> f64 {
        self.catch_up(node, now);
        f64::from_bits(self.rate.load(Relaxed))
    }

    /// The [`rate`](Self::rate) in whole calls.
    #[inline]
    pub fn limit(&self, node: &Node, now: Nanos) -> u64 {
        self.catch_up(node, now);
        self.limit.load(Relaxed)
    }

    #[inline]
    fn catch_up(&self, node: &Node, now: Nanos) {
        if now >= self.rate_until.load(Acquire) {
            self.refill(node, now / SECOND);
        }
    }

    /// What [`rate`](Self::rate) would give at a later time, if no call came before then.
    pub fn forecast(&self, node: &Node, at: Nanos) -> f64 {
        let store = *self.store.lock();
        self.rate_of(self.refilled(store, node, at / SECOND))
    }

    #[cold]
    fn refill(&self, node: &Node, second: u64) {
        let mut store = self.store.lock();
        *store = self.refilled(*store, node, second);
        self.publish(*store);
    }

    fn refilled(&self, store: Store, node: &Node, second: u64) -> Store {
        if second <= store.second {
            return store;
        }
        let passed = node.passed_before(second);
        // Unlike Java's, this cools a store that stands exactly at the line, and a threshold below 3.
        let quiet = passed < (self.count as u64 / COLD_FACTOR).max(1);
        let mut tokens = store.tokens;
        if tokens < self.warning_tokens || quiet {
            let idle_ms = (second - store.second) * 1000;
            tokens = (tokens as f64 + idle_ms as f64 * self.count / 1000.0) as u64;
        }
        Store { tokens: tokens.min(self.max_tokens).saturating_sub(passed), second }
    }

    fn rate_of(&self, store: Store) -> f64 {
        let span = self.max_tokens - self.warning_tokens;
        match store.tokens.checked_sub(self.warning_tokens) {
            Some(above) if span > 0 => {
                let slope = (COLD_FACTOR - 1) as f64 / self.count / span as f64;
                let rate = (1.0 / (above as f64 * slope + 1.0 / self.count)).next_up();
                // Below one a second, no call could pass, and so none could warm it up.
                rate.max(self.count.min(1.0))
            }
            _ => self.count,
        }
    }

    fn publish(&self, store: Store) {
        let rate = self.rate_of(store);
        self.rate.store(rate.to_bits(), Relaxed);
        self.limit.store(rate as u64, Relaxed);
        self.rate_until.store((store.second + 1) * SECOND, Release);
    }
}
