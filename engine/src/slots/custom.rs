//! Checks that come from outside the engine.

use std::time::Duration;

use crate::{call::Call, outcome::Outcome};

/// A check of your own. Java's `ProcessorSlot`.
///
/// ```
/// use rulecast_engine::{Call, Engine, Slot};
///
/// struct NoAnonymous;
///
/// impl Slot for NoAnonymous {
///     fn name(&self) -> &str {
///         "no-anonymous"
///     }
///
///     fn admits(&self, call: &Call<'_>) -> bool {
///         !call.origin.is_empty()
///     }
/// }
///
/// let engine = Engine::builder().slot(NoAnonymous).build();
/// assert_eq!(engine.entry("report").unwrap_err().cause(), "no-anonymous");
/// ```
pub trait Slot: Send + Sync + 'static {
    /// What [`Blocked::cause`](crate::Blocked::cause) says of a call that this slot blocked.
    fn name(&self) -> &str;

    /// Whether the call may go on. It runs on the request path, and should neither block nor panic.
    fn admits(&self, call: &Call<'_>) -> bool;

    /// Is told, exactly once, how each call that it admitted ended.
    fn finish(&self, resource: &str, outcome: Outcome, elapsed: Duration) {
        let _ = (resource, outcome, elapsed);
    }
}
