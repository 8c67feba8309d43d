//! What the history needs of a key, be it one of rules or of switches.

use rulecast_core::{Layout, Location, key::Key, rollout::Rollout, store::StoreError};

use crate::{
    Control,
    document::{Hashed, View},
    plan::NewText,
};

/// A key that has a history, as one command read it.
pub(crate) trait Recorded: Sync {
    /// Where it is. The history is beside its own key.
    fn location(&self, layout: &Layout) -> Location;

    /// What the history says that it holds.
    fn content(&self) -> &'static str;

    /// The key that holds it, which may be an alias.
    fn key(&self) -> &Key;

    fn stored(&self) -> Option<Hashed>;

    /// Its latest rollout.
    fn latest(&self) -> Option<&Rollout> {
        None
    }

    /// Swaps a `new` text into `key`, and keeps itself up to date.
    async fn replace(
        &mut self,
        control: &Control,
        key: Key,
        new: &NewText,
    ) -> Result<(), StoreError>;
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

    fn stored(&self) -> Option<Hashed> {
        self.stored()
    }

    fn latest(&self) -> Option<&Rollout> {
        self.latest()
    }

    async fn replace(
        &mut self,
        control: &Control,
        key: Key,
        new: &NewText,
    ) -> Result<(), StoreError> {
        control.write_stable(self, key, &new.text, new.digest).await
    }
}
