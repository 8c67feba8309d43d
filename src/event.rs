use rulecast_core::sync::SourceEvent;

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
    /// This key is deleted or broken, and other instances enforce rules that this one cannot get.
    /// It is not ready until the key is mended.
    Behind(Kind, Key),
}

impl Event {
    pub(crate) fn of(event: SourceEvent<Rules>, layout: &Layout) -> Option<Self> {
        Some(match event {
            SourceEvent::Connected => Self::Connected,
            SourceEvent::Disconnected(error) => Self::Disconnected(error),
            SourceEvent::Applied(key, running) => Self::Applied(layout.kind_of(&key)?, running),
            SourceEvent::Rejected(key, refusal) => Self::Rejected(layout.kind_of(&key)?, refusal),
            SourceEvent::Missing(key) => Self::Missing(layout.kind_of(&key)?, key),
            SourceEvent::Behind(key) => Self::Behind(layout.kind_of(&key)?, key),
            _ => return None,
        })
    }
}
