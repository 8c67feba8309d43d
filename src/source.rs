//! The rest of Sentinel's data-source API, and how the keys of a source are named.

pub use rulecast_base::{ListenerId, ListenerPanicked};
pub use rulecast_core::{
    DataSourceBuilder, DataWriter, Location, Naming,
    sync::{SourceEvent, default_state_dir},
};

pub use crate::instance::local_switches;
