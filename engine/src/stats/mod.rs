//! Counting calls: exactly where a limit reads the count, and cheaply everywhere.

mod calls;
mod gate;
mod history;
mod lease;
#[cfg(test)]
mod model;
mod node;
mod tokens;
mod view;

#[cfg(not(test))]
use std::sync::atomic::AtomicU64;

#[cfg(not(test))]
use parking_lot::{Mutex, MutexGuard};

// This crate's unit tests run the counters on loom's primitives, to explore their interleavings.
#[cfg(test)]
use self::model::{AtomicU64, Mutex, MutexGuard};
pub use self::view::{Counts, Stats};
pub(crate) use self::{
    gate::{Gate, MovingLimit},
    lease::Lease,
    node::{BUCKET, Node, OwnedNode, STATISTICS_MEMORY},
};
