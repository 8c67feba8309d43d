//! The tables that describe each kind of rule: its fields, their types, defaults and ranges, and
//! when each has an effect.
//!
//! A kind declares its table together with its struct. The reader, the writer, the diff and the
//! merge follow the table, and it serializes with all that a form needs.
//!
//! ```
//! use rulecast_rules::rule::{Kind, table::Content, table_of};
//!
//! let wait = table_of(Kind::Flow).iter().find(|field| field.name == "maxQueueingTimeMs");
//! assert_eq!(wait.unwrap().default, Content::Integer(500));
//! ```

mod code;
mod field;
mod record;
mod unused;
mod written;

pub use self::{
    code::Code,
    field::{Clause, Content, Effect, Field, Meaning, Type, Unit},
};
pub(crate) use self::{
    code::code_enum,
    record::{MAX_ROWS, contents, nested_in, record},
    unused::{BOOKKEEPING, UnusedText, is_bookkeeping},
    written::{Written, WrittenValue},
};
#[doc(hidden)]
pub use self::{
    record::{Cell, Described, Record, Typed},
    unused::Unused,
};
