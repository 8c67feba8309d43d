//! What a listener is told.

use rulecast_core::sync::SourceEvent;

use crate::{
    Layout,
    rule::Rules,
    status::{DocumentName, LayerSwitches, Refusal, Running},
    store::{Key, StoreError},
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
    Applied(DocumentName, Running<Rules>),
    /// A document was refused. The last good rules stay in force.
    Rejected(DocumentName, Refusal),
    /// This key does not exist. The last good rules, if any, stay in force.
    Missing(DocumentName, Key),
    /// This key is deleted or broken, and other instances enforce rules that this one cannot get.
    /// It is not ready until the key is mended.
    Behind(DocumentName, Key),
    /// A layer has other switches in force, or their document was refused.
    Switched(LayerSwitches),
}

impl Event {
    pub(crate) fn of(event: SourceEvent<Rules>, layers: &[Layout]) -> Option<Self> {
        let name =
            |key: &Key| layers.iter().find_map(|layer| Some(layer.document(layer.kind_of(key)?)));
        Some(match event {
            SourceEvent::Connected => Self::Connected,
            SourceEvent::Disconnected(error) => Self::Disconnected(error),
            SourceEvent::Applied(key, running) => Self::Applied(name(&key)?, running),
            SourceEvent::Rejected(key, refusal) => Self::Rejected(name(&key)?, refusal),
            SourceEvent::Missing(key) => Self::Missing(name(&key)?, key),
            SourceEvent::Behind(key) => Self::Behind(name(&key)?, key),
            SourceEvent::Switched(switches) => Self::Switched(switches),
            _ => return None,
        })
    }
}
