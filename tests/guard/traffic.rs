//! Bursty, uneven calls on a real engine, and a downstream that answers them.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use rulecast::{Call, Engine, Entry, ManualClock};

/// A burst has this many times the usual calls, and they take this many times as long.
const BURST: (f64, f64) = (3.0, 1.3);
/// The mean seconds between bursts and in one: for the whole fleet, and for each instance besides.
pub const FLEET_BURSTS: [f64; 2] = [25.0, 5.0];
const OWN_BURSTS: [f64; 2] = [20.0, 2.0];
/// The tokens that a heavy call takes.
pub const HEAVY: u32 = 100_000;

pub fn log_uniform(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

fn exponential(random: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - random.f64()).ln()
}

/// A factor with a median of 1, whose logarithm is normal.
fn log_normal(random: &mut Rng, spread: f64) -> f64 {
    let normal = exponential(random, 2.0).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    (spread * normal).exp()
}

/// The calls of one resource from one origin.
#[derive(Clone, Debug)]
pub struct Stream {
    pub resource: String,
    pub origin: &'static str,
    /// On a usual instance, between bursts.
    pub calls_a_second: f64,
    /// The share of them that take [`HEAVY`] tokens.
    pub heavy: f64,
    pub failing: f64,
    pub median_ms: f64,
    pub spread: f64,
    /// What the candidate does to the downstream.
    pub harm: Harm,
    /// Whether one canary does that to every instance.
    pub is_shared: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Harm {
    #[default]
    None,
    /// This share of the calls fail in addition.
    Errors(f64),
    /// This share of the calls take so many times as long.
    Slows(f64, f64),
}

impl Stream {
    pub fn steady(resource: &str, calls_a_second: f64) -> Self {
        let (resource, harm) = (resource.into(), Harm::None);
        Self {
            resource,
            origin: "",
            calls_a_second,
            heavy: 0.0,
            failing: 0.0,
            median_ms: 20.0,
            spread: 0.4,
            harm,
            is_shared: false,
        }
    }

    pub fn random(random: &mut Rng, resource: &str, calls_a_second: f64) -> Self {
        Self {
            failing: random.f64() * if random.u8(..4) == 0 { 0.05 } else { 0.005 },
            median_ms: log_uniform(random, 2.0, 200.0),
            spread: 0.3 + 0.7 * random.f64(),
            ..Self::steady(resource, calls_a_second)
        }
    }
}

/// Goes on and off, for random times.
#[derive(Default)]
pub struct Bursts {
    is_on: bool,
    until: Option<f64>,
}

impl Bursts {
    pub fn is_on(&mut self, random: &mut Rng, means: [f64; 2], now: f64) -> bool {
        if self.until.is_none_or(|until| until <= now) {
            self.is_on = self.until.is_some() && !self.is_on;
            self.until = Some(now + exponential(random, means[usize::from(self.is_on)]));
        }
        self.is_on
    }
}

/// One instance's engine, and its calls in flight.
pub struct Host {
    pub engine: Engine,
    clock: ManualClock,
    random: Rng,
    /// How many times the usual calls it gets, and how many times as long they take.
    pub load: f64,
    slowness: f64,
    bursts: Bursts,
    now: f64,
    /// By when they end, in ns, and then by their order.
    in_flight: BTreeMap<(u64, u64), Entry>,
    begun: u64,
}

impl Host {
    pub fn new(mut random: Rng, now: f64) -> Self {
        let clock = ManualClock::new();
        let engine = Engine::builder().clock(clock.clone()).build();
        let (load, slowness) = (log_normal(&mut random, 0.4), log_normal(&mut random, 0.12));
        Self {
            engine,
            clock,
            random,
            load,
            slowness,
            bursts: Bursts::default(),
            now,
            in_flight: BTreeMap::new(),
            begun: 0,
        }
    }

    /// Makes the calls from its last time up to `until`, and gives how many were blocked.
    /// `totals` are the running sums of the streams' rates.
    pub fn serve(
        &mut self,
        streams: &[Stream],
        totals: &[f64],
        until: f64,
        fleet_burst: bool,
        [is_canary, has_canaries]: [bool; 2],
    ) -> u64 {
        let bursts = i32::from(fleet_burst)
            + i32::from(self.bursts.is_on(&mut self.random, OWN_BURSTS, self.now));
        let total = totals.last().copied().unwrap_or(0.0);
        let (rate, slowness) =
            (total * self.load * BURST.0.powi(bursts), self.slowness * BURST.1.powi(bursts));
        let mut blocked = 0;
        loop {
            self.now = until.min(self.now + exponential(&mut self.random, 1.0 / rate));
            let now = (self.now * 1e9) as u64;
            while let Some(call) = self.in_flight.first_entry().filter(|call| call.key().0 <= now) {
                self.clock.advance_to(Duration::from_nanos(call.key().0));
                drop(call.remove());
            }
            if self.now >= until {
                return blocked;
            }
            self.clock.advance_to(Duration::from_nanos(now));
            let (random, lot) = (&mut self.random.fork(), self.random.f64() * total);
            let stream = &streams[totals.partition_point(|&sum| sum <= lot)];
            let count = if random.f64() < stream.heavy { HEAVY } else { 1 };
            let call = Call::new(&stream.resource).origin(stream.origin).count(count);
            let Ok(mut entry) = self.engine.entry(call) else {
                blocked += 1;
                continue;
            };
            let is_canary = is_canary || stream.is_shared && has_canaries;
            let (more_errors, factor) = match stream.harm {
                Harm::Errors(share) if is_canary => (share, 1.0),
                Harm::Slows(share, factor) if is_canary && random.f64() < share => (0.0, factor),
                _ => (0.0, 1.0),
            };
            if random.f64() < stream.failing + more_errors {
                entry.set_error();
            }
            let ms = stream.median_ms * log_normal(random, stream.spread) * slowness * factor;
            self.begun += 1;
            self.in_flight.insert((now + (ms * 1e6) as u64, self.begun), entry);
        }
    }
}
