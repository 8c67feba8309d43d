//! Who was blocked: a count for each resource, rule and origin, and the summary that is logged.

mod counter;
mod summary;
mod table;
mod values;

pub use self::{counter::BlockStats, summary::BlockLog};
pub(crate) use self::{
    counter::{BlockCounter, Cause},
    table::{BlockKey, BlockTable},
};
