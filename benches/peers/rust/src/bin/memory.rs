//! The heap that an active resource retains in the `sentinel-core` crate, with its name and rule.

use std::alloc::System;
use std::time::Duration;

use rust_peers::{report, sentinel};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() {
    sentinel::start();
    sentinel::pass("start-up");
    let region = Region::new(ALLOCATOR);
    let retained = || {
        let change = region.change();
        change.bytes_allocated - change.bytes_deallocated
    };

    let names = sentinel::load_many_resources();
    let call_all = || names.iter().for_each(|name| sentinel::pass(name));
    call_all();
    // The clock cannot be driven, but every bucket is allocated with its resource.
    let at_first = retained();
    for _ in 0..3 {
        std::thread::sleep(Duration::from_millis(500));
        call_all();
    }
    assert_eq!(retained(), at_first, "later buckets take memory, so the figure is too low");

    let resources = names.len();
    drop(names);
    report("memory", sentinel::PEER, retained() as f64 / resources as f64, "bytes");
}
