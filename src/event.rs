use rulecast_core::sync;

use crate::{
    Key, Layout, Refusal, Running,
    rule::{Kind, Rules},
    store::StoreError,
};

/// Something that happened to a [`Rulecast`](crate::Rulecast). Each is also logged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Changes are being watched.
    Connected,
    /// They are not. The last good rules stay in force.
    Disconnected(StoreError),
    /// These rules are in force.
    Applied(Kind, Running<Rules>),
    /// A document was refused. The last good rules stay in force.
    Rejected(Kind, Refusal),
    /// This key does not exist. The last good rules, if any, stay in force.
    Missing(Kind, Key),
}

impl Event {
    pub(crate) fn of(event: sync::Event<Rules>, layout: &Layout) -> Option<Self> {
        Some(match event {
            sync::Event::Connected => Self::Connected,
            sync::Event::Disconnected(error) => Self::Disconnected(error),
            sync::Event::Applied(key, running) => Self::Applied(layout.kind_of(&key)?, running),
            sync::Event::Rejected(key, refusal) => Self::Rejected(layout.kind_of(&key)?, refusal),
            sync::Event::Missing(key) => Self::Missing(layout.kind_of(&key)?, key),
            _ => return None,
        })
    }
}
