//! An instance's half of a rollout: who it is, what it puts in force, and what it tells the fleet.

mod compose;
mod health;
pub(crate) mod identity;
mod report;
mod speaker;
mod switchboard;

pub(crate) use self::compose::Composer;
pub use self::{
    speaker::{Deputy, Pulse, Speaker},
    switchboard::{Board, local_switches},
};
