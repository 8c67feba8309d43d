//! Finding the rules of one kind that cover a resource.

mod pattern_index;
mod table;

pub use self::pattern_index::PatternIndex;
pub(crate) use self::table::{Coverage, Loaded, Table, Texts};
