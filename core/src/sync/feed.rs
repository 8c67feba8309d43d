//! What to follow, and how.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use rulecast_base::{Converter, DocumentName, ListenerPanicked};
use tokio::sync::watch;

use super::{Choice, LayerSwitches, SourceEvent, Status, default_state_dir};
use crate::{
    Layout, Location,
    clock::{self, WallClock},
    fleet::Identity,
    store::Store,
};

/// Puts a choice in force. It may block.
pub type Apply<T> = Box<dyn Fn(&Choice<T>) -> Result<(), ListenerPanicked> + Send + Sync>;

/// Puts the switches of every layer in force. It may block.
pub type ApplySwitches = Arc<dyn Fn(&[LayerSwitches]) + Send + Sync>;

/// A task that runs beside the followers. It should end soon after its channel closes.
pub type Companion<T> =
    Box<dyn FnOnce(watch::Receiver<Status<T>>) -> BoxFuture<'static, ()> + Send>;

/// One document to follow.
pub struct Feed<T> {
    /// Its name, if it holds an app's rules.
    pub document: Option<DocumentName>,
    /// Where it is.
    pub location: Location,
    /// Reads it.
    pub converter: Arc<dyn Converter<str, T>>,
    /// What to run when neither the store nor a snapshot gives a value.
    pub fallback: Option<T>,
    /// Takes each change.
    pub apply: Apply<T>,
}

/// An app whose documents are followed. Its fleet shows whether a missing key is still enforced.
#[derive(Clone, Debug)]
pub struct Layer {
    /// Its keys.
    pub layout: Layout,
    /// Who this instance is in its fleet. With an identity, it follows the layer's rollouts too.
    pub identity: Option<Arc<Identity>>,
}

/// How the switches of the layers are followed.
pub struct SwitchOptions {
    /// Where those are that hold only on this host.
    pub local: Option<Store>,
    /// Takes each change.
    pub apply: ApplySwitches,
}

/// The settings that all the documents of one source share.
pub struct SyncOptions<T> {
    /// The layers that the feeds' documents belong to.
    pub layers: Vec<Layer>,
    /// With this, the layers' switches are followed too.
    pub switches: Option<SwitchOptions>,
    /// Where snapshots are kept; [`default_state_dir`] unless set.
    pub state_dir: Option<PathBuf>,
    /// How long starting waits for the first load.
    pub first_load_timeout: Duration,
    /// Is called with each event, on a thread of its own.
    pub on_event: Option<Box<dyn FnMut(SourceEvent<T>) + Send>>,
    /// Runs beside the followers.
    pub companion: Option<Companion<T>>,
    /// The time of day.
    pub clock: WallClock,
    /// Whether converters, listeners and the disk are used on the runtime's own thread. That makes a
    /// simulation repeatable.
    pub single_threaded: bool,
}

impl<T> Default for SyncOptions<T> {
    fn default() -> Self {
        Self {
            layers: Vec::new(),
            switches: None,
            state_dir: default_state_dir(),
            first_load_timeout: Duration::from_secs(5),
            on_event: None,
            companion: None,
            clock: clock::system,
            single_threaded: false,
        }
    }
}

/// Runs a [`Companion`]'s `task` until `status` closes, and tells whether it ended first.
pub async fn until_closed<T>(
    mut status: watch::Receiver<Status<T>>,
    task: impl Future<Output = ()>,
) -> bool {
    tokio::select! {
        () = task => true,
        () = async { while status.changed().await.is_ok() {} } => false,
    }
}
