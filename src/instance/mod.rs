//! An instance's half of a rollout: who it is, what it puts in force, and what it tells the fleet.

mod compose;
pub(crate) mod identity;
mod meter;
mod report;
mod switchboard;

pub use self::switchboard::local_switches;
pub(crate) use self::{compose::Composer, report::Reporter};
