//! What a listener is told.

use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use rulecast_core::sync::{Companion, SourceEvent, until_closed};
use tokio::{sync::watch, task::spawn_blocking};

use crate::{
    Layout,
    rule::Rules,
    status::{BackendStatus, ClusterStatus, DocumentName, LayerSwitches, Refusal, Running},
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
    /// The backend of the fleet-wide limits has failed, or is back. Unless it is counting, each
    /// instance enforces its share.
    Backend(BackendStatus),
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

pub(crate) type Listener = Box<dyn FnMut(&Event) + Send>;

/// The user's listeners. They hear one event at a time.
#[derive(Clone)]
pub(crate) struct Listeners(Arc<Mutex<Vec<Listener>>>);

impl Listeners {
    pub fn new(listeners: Vec<Listener>) -> Self {
        Self(Arc::new(listeners.into()))
    }

    pub fn tell(&self, event: &Event) {
        self.0.lock().iter_mut().for_each(|listener| listener(event));
    }

    /// Tells of each change of the backend.
    pub fn follow(self, mut cluster: watch::Receiver<ClusterStatus>) -> Companion<Rules> {
        let mut known = cluster.borrow().backend.clone();
        let tell_changes = async move {
            while cluster.changed().await.is_ok() {
                let backend = cluster.borrow_and_update().backend.clone();
                if let Some(backend) = backend.filter(|backend| known.as_ref() != Some(backend)) {
                    known = Some(backend.clone());
                    let listeners = self.clone();
                    _ = spawn_blocking(move || listeners.tell(&Event::Backend(backend))).await;
                }
            }
        };
        Box::new(|status| until_closed(status, tell_changes).map(drop).boxed())
    }
}
