//! The few types that all of Rulecast's crates share. It has no parser, no runtime and no I/O, so
//! that a store need not build the rule reader, nor the engine a network stack.
//!
//! Programs use the `rulecast` crate, which re-exports what they need from here.

mod convert;
mod diagnostic;
mod digest;
mod kind;
mod message;
mod printable;
mod property;
mod tally;
pub mod text;

pub use self::{
    convert::{BoxError, Converter, Parsed},
    diagnostic::{Diagnostic, Position, Within},
    digest::Digest,
    kind::{DocumentName, Kind, UnknownKind},
    message::Message,
    printable::Printable,
    property::{ListenerId, ListenerPanicked, Property, PropertyListener},
    tally::Tally,
};
