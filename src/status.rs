//! What an instance runs, what it refused, and who it is.

pub use rulecast_base::{Digest, DocumentName, Message};
pub use rulecast_core::{
    fleet::{Channel, Identity, IdentityError, Provenance},
    sync::{Choice, KeyStatus, Refusal, Running, Status, Trial},
};
/// The type of a message's parameters, and of a field's values in a diff.
pub use serde_json::Value;
