//! What the history needs of a key, be it one of rules or of switches.

use rulecast_base::Digest;
use rulecast_core::{
    Layout, Location,
    key::Key,
    rollout::Rollout,
    store::{StoreError, Stored},
};

use crate::{Control, document::View};

/// A key that has a history, as one command read it.
pub(crate) trait Recorded: Sync {
    /// Where it is. The history is beside its own key.
    fn location(&self, layout: &Layout) -> Location;

    /// What the history says that it holds.
    fn content(&self) -> &'static str;

    /// The key that holds it, which may be an alias.
    fn key(&self) -> &Key;

    fn stored(&self) -> Option<Stored>;

    fn digest(&self) -> Option<Digest> {
        self.stored().map(|stored| Digest::of(&stored.bytes))
    }

    /// Its latest rollout.
    fn latest(&self) -> Option<&Rollout> {
        None
    }

    /// Swaps `text` into `key`, and keeps itself up to date.
    async fn replace(&mut self, control: &Control, key: Key, text: &str) -> Result<(), StoreError>;
}

impl Recorded for View {
    fn location(&self, layout: &Layout) -> Location {
        layout.location(self.kind()).clone()
    }

    fn content(&self) -> &'static str {
        self.kind().name()
    }

    fn key(&self) -> &Key {
        self.key()
    }

    fn stored(&self) -> Option<Stored> {
        self.stored()
    }

    fn digest(&self) -> Option<Digest> {
        self.digest()
    }

    fn latest(&self) -> Option<&Rollout> {
        self.latest()
    }

    async fn replace(&mut self, control: &Control, key: Key, text: &str) -> Result<(), StoreError> {
        control.write_stable(self, key, text).await
    }
}
