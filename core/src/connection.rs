//! Connections to a center, which are part of the [`store`](crate::store) kit.

pub use crate::store::connection::*;
