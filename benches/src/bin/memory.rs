//! Prints the heap that an active resource retains, with its name and its rule, in bytes.
//!
//! It is a program of its own because counting allocations slows them down.

use std::time::Duration;

use rulecast::{Engine, ManualClock, rule::Kind};
use rulecast_benches::documents::{OPEN, flow_json, load, resource};

const RESOURCES: usize = 5000;

fn main() {
    let clock = ManualClock::new();
    let engine = Engine::builder().clock(clock.clone()).build();
    let heap = allocation_counter::measure(|| {
        load(&engine, Kind::Flow, &flow_json(RESOURCES, OPEN));
        // Two minutes, so that every second of the last one has its counts.
        for _ in 0..240 {
            clock.advance(Duration::from_millis(500));
            (0..RESOURCES).for_each(|number| assert!(engine.entry(&resource(number)).is_ok()));
        }
    });
    assert!(engine.stats(&resource(0)).is_some_and(|stats| stats.all.last_minute.passed >= 119));
    println!("{}", heap.bytes_current as f64 / RESOURCES as f64);
}
