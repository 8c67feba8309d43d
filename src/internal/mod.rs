//! What Rulecast's own command, console and attribute need. It is no part of the API.

#[cfg(feature = "command-port")]
pub mod http_server;
#[cfg(feature = "macros")]
pub mod macro_support;
mod simulation;

pub use self::simulation::follow_here;
