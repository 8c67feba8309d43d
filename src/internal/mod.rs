//! What Rulecast's own command, console, agent and attribute need. It is no part of the API.

#[cfg(feature = "command-port")]
pub mod http_server;
#[cfg(feature = "macros")]
pub mod macro_support;
mod simulation;

pub use rulecast_base::text::time;

pub use self::simulation::follow_here;
pub use crate::instance::{Board, Deputy, Pulse, Speaker};
use crate::{Builder, status::AgentRole};

/// Makes an instance an agent. With a `deputy`, it is listed only as and when that says.
pub fn as_agent(mut builder: Builder, role: AgentRole, deputy: Option<Deputy>) -> Builder {
    (builder.agent, builder.deputy) = (Some(role), deputy);
    builder
}
