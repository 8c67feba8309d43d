//! Counting calls: exactly where a limit reads the count, and cheaply everywhere.

mod gate;
mod history;
#[cfg(test)]
mod model;
mod node;
mod stripes;
mod tokens;
mod view;

#[cfg(not(test))]
use std::sync::atomic::AtomicU64;

#[cfg(not(test))]
use parking_lot::Mutex;

// This crate's unit tests run the counters on loom's primitives, to explore their interleavings.
#[cfg(test)]
use self::model::{AtomicU64, Mutex};
pub use self::view::{Counts, Stats};
pub(crate) use self::{
    gate::{Gate, MovingLimit},
    node::{Node, STATISTICS_MEMORY},
};
