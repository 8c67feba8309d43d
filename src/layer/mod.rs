//! Tower layers: [`RulecastLayer`] guards an axum or tonic server, and [`ClientLayer`] a client.
//!
//! ```
//! use axum::{Router, routing::get};
//! use rulecast::{Engine, layer::RulecastLayer};
//!
//! # let rulecast = Engine::new();
//! let app: Router = Router::new()
//!     .route("/orders/{id}", get(async || "ok"))
//!     .route("/ready", get(async || "ok"))
//!     .layer(RulecastLayer::new(&rulecast).arg_path("id").skip(["/ready"]));
//! ```
//!
//! | | HTTP | gRPC |
//! |---|---|---|
//! | A server's resource | the matched route, `/orders/{id}`, else the path | the method, `/shop.Orders/Create` |
//! | A server's block | 429 with `Retry-After` | `RESOURCE_EXHAUSTED` |
//! | A server's block by an authority rule | 403 | `PERMISSION_DENIED` |
//! | A client's block | the error [`Blocked`](crate::Blocked) | `UNAVAILABLE` |
//! | An error, to breakers | 5xx | `UNKNOWN`, `DEADLINE_EXCEEDED`, `UNIMPLEMENTED`, `INTERNAL`, `UNAVAILABLE`, `DATA_LOSS` |
//! | A call ends with | the head of its response | its status, in the head or the trailers |
//!
//! A call's response time runs to the head of its response, so a long stream is not a slow call.
//!
//! A server's calls are inbound, so system rules cover them. A client that hangs up is no error,
//! neither of its own call nor of the calls that its handler had begun. gRPC's health service is
//! never limited.
//!
//! A rule may name a route with its HTTP method, `POST:/login`, as in Java's web adapter. Such a
//! request meets the rules of both its names.
//!
//! A request first enters each API group that has its path, and gateway rules apply to those and to
//! its route.
//!
//! A path that no route and no rule knows is counted as `(unknown)`. Outside an axum router only
//! the response tells, so a path or method without a rule is listed from its first success on.

mod admission;
mod arguments;
mod body;
mod client;
mod future;
mod incoming;
mod protocol;
mod route;
mod server;

#[doc(hidden)]
pub use self::protocol::retry_after;
pub use self::{
    body::ResponseBody,
    client::{AnyProtocol, ClientLayer, ClientService, Http},
    future::ResponseFuture,
    server::{OnBlock, RulecastLayer, RulecastService, TooManyRequests},
};
