//! The parts of Rulecast that every other crate builds on.

pub mod key;
pub mod store;
pub mod url;
