//! Rulecast's data-source kit: what a store must do, and all that is done once for every store.
//!
//! ```text
//! store ──text──▶ Converter ──rules──▶ Property ──listener──▶ rule manager
//! ```
//!
//! Most programs use the `rulecast` crate, which re-exports what they need from here.

pub mod absence;
pub mod clock;
mod file;
pub mod fleet;
pub mod history;
pub mod key;
mod layout;
mod location;
mod naming;
pub mod rollout;
pub mod snapshot;
mod source;
pub mod store;
pub mod switches;
pub mod sync;
pub mod versioned;

pub use self::{
    file::{replace_file, replace_file_if},
    layout::Layout,
    location::{Location, unless_forbidden},
    naming::Naming,
    source::{
        DataSource, DataSourceBuilder, DataWriter, ReadableDataSource, SourceError,
        WritableDataSource,
    },
};
