//! An instance's half of a rollout: who it is, what it puts in force, and what it tells the fleet.

mod compose;
mod health;
pub(crate) mod identity;
mod report;
mod switchboard;

pub use self::switchboard::local_switches;
pub(crate) use self::{compose::Composer, health::report_health, report::Reporter};
