//! Counting calls: exactly where a limit reads the count, and cheaply everywhere.

mod gate;
mod history;
mod node;
mod tokens;
mod view;

pub use self::view::{Counts, ResourceStats, Stats};
pub(crate) use self::{gate::Gate, node::Node};
