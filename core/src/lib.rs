//! Rulecast's data-source kit: what a store must do, and all that is done once for every store.
//!
//! ```text
//! store ──text──▶ Converter ──rules──▶ Property ──listener──▶ rule manager
//! ```
//!
//! Most programs use the `rulecast` crate, which re-exports what they need from here.

pub mod connection;
mod file;
pub mod fleet;
pub mod key;
mod layout;
pub mod rollout;
mod source;
pub mod store;
pub mod sync;
pub mod url;
pub mod versioned;

pub use self::{
    file::replace_file,
    layout::Layout,
    source::{
        DataSource, DataSourceBuilder, DataWriter, ReadableDataSource, SourceError,
        WritableDataSource,
    },
};
