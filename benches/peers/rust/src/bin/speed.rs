//! Times one work on each peer that has it.

use std::time::Duration;

use rust_peers::{governor, report, sentinel};

fn main() {
    const USAGE: &str = "usage: run WORK MILLIS";
    let mut args = std::env::args().skip(1);
    let work = args.next().expect(USAGE);
    let span = Duration::from_millis(args.next().expect(USAGE).parse().expect(USAGE));

    // governor goes first, so that Sentinel's ticking thread does not disturb it.
    if let Some((peer, nanos)) = governor::measure(&work, span) {
        report(&work, peer, nanos, "ns");
    }
    sentinel::start();
    if let Some((value, unit)) = sentinel::measure(&work, span) {
        report(&work, sentinel::PEER, value, unit);
    }
}
