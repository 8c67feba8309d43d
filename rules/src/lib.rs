//! Sentinel's rules: their model, the reader and the writer, and the diff and the merge of
//! documents. It does no I/O.
//!
//! Programs use the `rulecast` crate, which re-exports what they need from here.

// It comes first, since the others use its `for_any_kind!`.
#[macro_use]
pub mod rule;

mod convert;
pub mod diff;
mod finding;
pub mod merge;
pub mod read;
pub mod subject;
pub mod table;
mod write;

pub use self::convert::{JsonConverter, RuleConverter, YamlConverter};
