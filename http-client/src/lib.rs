//! The HTTP client that Rulecast's stores share.
//!
//! A store makes a [`Transport`] each time that it dials a server, takes a [`Client`] from it, and
//! has [`send`] run each request. The sockets close when the connection's lifeline is cut.

mod exchange;
mod transport;

pub use bytes::Bytes;
pub use hyper::http;

pub use self::{
    exchange::{Answer, encode, send, uri},
    transport::{Client, Transport},
};
