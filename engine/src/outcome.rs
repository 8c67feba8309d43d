/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It did its work.
    Success,
    /// It failed. Breakers count it.
    Error,
    /// This service stopped waiting for it, as on a timeout. It counts as an error, and as slow if
    /// it already was. An inbound call is given up by its client, and so ends as `Cancelled`.
    Abandoned,
    /// Its result is no longer wanted, as when a client hangs up. It counts as slow if it already
    /// was, and otherwise not at all.
    Cancelled,
    /// It never ran: a later check blocked it, or its caller left the queue.
    Blocked,
}
