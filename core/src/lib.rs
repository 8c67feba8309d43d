//! The parts of Rulecast that every other crate builds on.
//!
//! ```text
//! store ──text──▶ Converter ──rules──▶ Property ──listener──▶ rule manager
//! ```
//!
//! Most programs use the `rulecast` crate, which re-exports what they need from here.

pub mod connection;
mod convert;
pub mod diff;
mod digest;
mod file;
pub mod fleet;
pub mod key;
mod layout;
mod property;
pub mod read;
pub mod rollout;
pub mod rule;
mod source;
pub mod store;
pub mod sync;
pub mod url;
pub mod versioned;

pub use self::{
    convert::{BoxError, Converter, JsonConverter, RuleConverter, YamlConverter},
    digest::Digest,
    file::replace_file,
    layout::Layout,
    property::{ListenerId, ListenerPanicked, Property, PropertyListener},
    source::{
        DataSource, DataSourceBuilder, DataWriter, ReadableDataSource, SourceError,
        WritableDataSource,
    },
};

/// Compact JSON of one of this crate's own types.
fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys and infallible fields")
}
