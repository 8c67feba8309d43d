//! What an instance runs, what it refused, what is switched off, and who it is.

pub use rulecast_base::{Digest, DocumentName, Message};
pub use rulecast_cluster::{BackendStatus, ClusterStatus};
pub use rulecast_core::{
    fleet::{AgentRole, BackendState, Channel, Identity, IdentityError, Provenance},
    switches::{Switch, SwitchScope},
    sync::{Choice, KeyStatus, LayerSwitches, Refusal, Running, Status, SwitchInForce, Trial},
};
/// The type of a message's parameters, and of a field's values in a diff.
pub use serde_json::Value;
