//! Enforcement through the public API. Java's recorded decisions are checked by the CLI's tests.

mod abandoning;
mod blaming;
mod bounds;
mod breakers;
mod differences;
mod gateways;
mod leasing;
mod metering;
mod observing;
mod patterns;
mod priority;
mod races;
mod reloads;
mod retrying;
mod switching;
mod timing;
mod waiting;

use std::time::Duration;

use rulecast_engine::{Call, Engine, EngineBuilder, ManualClock};
use rulecast_rules::rule::{Kind, Rules};

/// An engine on a clock of its own.
struct Bench {
    engine: Engine,
    clock: ManualClock,
}

impl Bench {
    fn new(kind: Kind, yaml: &str) -> Self {
        let bench = Self::of(Engine::builder());
        bench.load(kind, yaml);
        bench
    }

    fn of(builder: EngineBuilder) -> Self {
        let clock = ManualClock::new();
        Self { engine: builder.clock(clock.clone()).build(), clock }
    }

    fn load(&self, kind: Kind, yaml: &str) {
        self.engine.load(&rules(kind, yaml));
    }

    fn sleep(&self, millis: u64) {
        self.clock.advance(Duration::from_millis(millis));
    }

    /// How many of `calls` pass, made at one moment and ended at once.
    fn passes<'a>(&self, call: impl Into<Call<'a>>, calls: usize) -> usize {
        let call = call.into();
        (0..calls).filter(|_| self.engine.entry(call).is_ok()).count()
    }

    /// How many calls pass in a second that has one each millisecond.
    fn busy_second(&self, resource: &str) -> usize {
        (0..1000).map(|_| (self.passes(resource, 1), self.sleep(1)).0).sum()
    }
}

fn rules(kind: Kind, yaml: &str) -> Rules {
    Rules::read(kind, yaml.as_bytes()).unwrap().value
}
