//! Keeping the panics of listeners and log subscribers away from a call.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `action`, and says whether it ended without a panic.
///
/// A call can begin or end in a thread-local's destructor, where a panic aborts the process. Even
/// logging can panic there, because the subscriber's own thread-locals may be gone.
pub(crate) fn contain(action: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(action)).is_ok()
}
