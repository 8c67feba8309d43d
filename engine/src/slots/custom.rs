//! Checks that come from outside the engine.

use std::{pin::Pin, time::Duration};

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

/// An answer that is still to come: whether the call may run.
pub type Pending = Pin<Box<dyn Future<Output = bool> + Send>>;

/// The slot that ends the chain. It alone may take time to decide, as asking a server does.
pub trait LastStep: Slot {
    /// Is asked once every other check has let the call in; `None` lets it run at once.
    ///
    /// The call keeps its place in concurrency limits meanwhile. The future must work on any
    /// runtime or none, and must end by itself when no answer comes. `try_entry` polls it once, and
    /// blocks the call if it is not ready.
    fn confirm(&self, call: &Call<'_>) -> Option<Pending>;
}
