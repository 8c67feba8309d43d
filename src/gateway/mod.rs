//! Putting HTTP requests through gateway rules, for a proxy or a server that has no tower layer.
//!
//! [`Engine::http_entry`](crate::Engine::http_entry) takes any [`HttpRequest`]. With the `http`
//! feature, `RequestHead` makes one of that crate's types.

#[cfg(feature = "http")]
mod head;

pub use rulecast_engine::{HttpCall, HttpRequest};

#[cfg(feature = "http")]
pub use self::head::RequestHead;
