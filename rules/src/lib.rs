//! Sentinel's rules: their model, the reader, and what differs between two documents. It does no
//! I/O.
//!
//! Programs use the `rulecast` crate, which re-exports what they need from here.

mod convert;
pub mod diff;
pub mod read;
pub mod rule;
mod write;

pub use self::convert::{JsonConverter, RuleConverter, YamlConverter};
