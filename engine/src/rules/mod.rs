//! The rules in force: how they are loaded, indexed and bound to a resource's state.

mod book;
mod manager;
mod plan;
mod table;

pub use self::{book::Managed, manager::RuleManager};
pub(crate) use self::{
    book::{RuleBook, Scope},
    manager::Registration,
    plan::Plan,
    table::{Loaded, Table},
};
