//! What holds a fleet's counts, and what an instance says to it.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use rulecast_core::store::StoreError;
use rulecast_engine::{Arg, internal::Nanos};

use crate::terms::Terms;

/// A server that counts for the whole fleet. `Display` gives its address, without credentials.
#[async_trait]
pub(crate) trait Backend: fmt::Display + Send + Sync {
    /// Whether instances tell it the limits, and can give tokens back. Java's token server has
    /// rules of its own, and a token that it has handed out is gone.
    fn is_ours(&self) -> bool;

    /// How often it is to hear from an instance that has nothing to ask.
    fn heartbeat(&self) -> Duration;

    /// What it knows an argument or an origin by; `None` if it cannot be told of this one.
    fn name_of(&self, value: &Arg<'_>, terms: &Terms) -> Option<Box<[u8]>>;

    async fn connect(&self) -> Result<Arc<dyn Session>, StoreError>;
}

/// One connection to a backend. It is given up after any error.
#[async_trait]
pub(crate) trait Session: Send + Sync {
    async fn beat(&self) -> Result<Beat, StoreError>;

    /// Settles the counter of a rule, or of one of its values.
    async fn settle(&self, terms: &Terms, value: &[u8], ask: &Ask) -> Result<Reply, StoreError>;
}

pub(crate) struct Beat {
    /// The backend's time, if it tells it.
    pub at: Option<Nanos>,
    /// How many instances of this app it hears from.
    pub instances: u64,
}

/// What an instance says of one counter.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Ask {
    /// The tokens that the fleet has in a window.
    pub total: u64,
    /// For some buckets, by how much the tokens spent differ from those that the backend knows of.
    pub corrections: Vec<(u64, i64)>,
    /// The tokens that calls have wanted since the last ask, refused ones too.
    pub seen: u64,
    /// Those that they wanted within the last tick's length.
    pub pace: u64,
    /// The tokens that calls are waiting for.
    pub need: u64,
    /// The tokens that the latest call wanted. Fewer are of no use.
    pub unit: u64,
    /// A lease for the calls that are expected in this bucket, and one for the next.
    pub lease: [u64; 2],
}

pub(crate) enum Reply {
    Granted(Grant),
    /// The backend works, but does not count for this rule.
    Declined(String),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Grant {
    /// The backend's time, if it tells it.
    pub at: Option<Nanos>,
    /// The tokens for the bucket of that time, and for the next.
    pub tokens: [u64; 2],
    /// When the counter came to be, if the backend tells. A new one has lost what it was told.
    pub born: Option<u64>,
    /// For how long it is no use to ask for more.
    pub dry_for: Nanos,
    /// How long until tokens leave the window.
    pub frees_in: Nanos,
    /// Whether the fleet wants all that it may have, or more.
    pub is_contended: bool,
}
