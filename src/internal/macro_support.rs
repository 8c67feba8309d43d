//! What the `resource` attribute expands to. It is no part of the API.

pub use rulecast_engine::internal::Watched;

use crate::{Blocked, Outcome};

/// Tells how a call ended from what it returned. For a `Result`, method lookup finds
/// [`ResultOutcome`] first; any other type takes one more reference, and finds [`PlainOutcome`].
pub struct Returned<'a, T>(pub &'a T);

pub trait ResultOutcome {
    fn outcome(&self) -> Outcome;
}

impl<T, E> ResultOutcome for Returned<'_, Result<T, E>> {
    fn outcome(&self) -> Outcome {
        if self.0.is_ok() { Outcome::Success } else { Outcome::Error }
    }
}

pub trait PlainOutcome {
    fn outcome(&self) -> Outcome {
        Outcome::Success
    }
}

impl<T> PlainOutcome for &Returned<'_, T> {}

#[diagnostic::on_unimplemented(
    message = "a function that returns `{Self}` cannot say that it was blocked",
    label = "this is not a `Result`",
    note = "return a `Result` whose error is `From<rulecast::Blocked>`, or give a `block_handler`"
)]
pub trait FromBlocked {
    fn from_blocked(blocked: Blocked) -> Self;
}

impl<T, E: From<Blocked>> FromBlocked for Result<T, E> {
    fn from_blocked(blocked: Blocked) -> Self {
        Err(blocked.into())
    }
}

/// Runs a body as `FnOnce`, so that it can return a borrow of an argument.
#[inline(always)]
pub fn run<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Calls a handler in a way that lets a closure's parameter go without a type.
#[inline(always)]
pub fn handle<A, R>(argument: A, handler: impl FnOnce(A) -> R) -> R {
    handler(argument)
}

pub async fn handle_async<A, R>(argument: A, handler: impl AsyncFnOnce(A) -> R) -> R {
    handler(argument).await
}
