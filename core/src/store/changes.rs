//! The wake-ups that a watch yields.

use futures_channel::mpsc;
use futures_util::{StreamExt, stream::BoxStream};

use super::{StoreError, Stored};
use crate::key::Key;

/// A wake-up from a watch. Spurious ones are harmless.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Change {
    /// Any of the watched keys may have changed.
    Any,
    /// This key may have been created, changed or deleted.
    Key(Key),
    /// This key was given this value, which saves a read. Only for stores whose
    /// [`Revision`](super::Version::Revision) rises with every write for as long as one watch lasts.
    Value(Key, Stored),
}

/// The wake-ups of one watch. An error or the end of the stream means that the watch is broken.
pub type Changes = BoxStream<'static, Result<Change, StoreError>>;

/// Feeds one watch, from any thread. Dropping its last clone breaks the watch.
#[derive(Clone, Debug)]
pub struct Notifier(mpsc::UnboundedSender<Result<Change, StoreError>>);

impl Notifier {
    /// A notifier, and the stream for [`watch`](super::ReadStore::watch) to return.
    pub fn channel() -> (Self, Changes) {
        let (sender, receiver) = mpsc::unbounded();
        (Self(sender), receiver.boxed())
    }

    /// Sends a wake-up, or the reason why the watch is broken. `false` once nobody watches.
    pub fn send(&self, change: Result<Change, StoreError>) -> bool {
        self.0.unbounded_send(change).is_ok()
    }
}
