use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    thread,
};

use derive_where::derive_where;
use rulecast_base::Printable;

use super::{Refusal, Running};
use crate::{fleet::Provenance, key::Key, store::StoreError};

/// Events that a slow listener may fall behind by before it misses some.
const BACKLOG: usize = 1024;

/// Something that happened to a source. Each is also logged through `tracing`.
#[derive(Debug)]
#[non_exhaustive]
pub enum SourceEvent<T> {
    /// The watch is open.
    Connected,
    /// The watch broke, or could not be opened. The last good values stay in force.
    Disconnected(StoreError),
    /// A value is in force.
    Applied(Key, Running<T>),
    /// A document was refused. The last good value stays in force.
    Rejected(Key, Refusal),
    /// The key does not exist. The last good value, if any, stays in force.
    Missing(Key),
    /// The key is deleted or broken, and other instances enforce a document that this one cannot
    /// get. It is not ready until the key is mended.
    Behind(Key),
}

/// Logs events, and hands them to the user's listener where it can delay nothing.
#[derive_where(Clone)]
pub(super) struct Events<T>(Option<mpsc::SyncSender<SourceEvent<T>>>);

impl<T: Send + Sync + 'static> Events<T> {
    pub fn start(listener: Option<Box<dyn FnMut(SourceEvent<T>) + Send>>) -> io::Result<Self> {
        let Some(mut listener) = listener else { return Ok(Self(None)) };
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        thread::Builder::new().name("rulecast-events".into()).spawn(move || {
            for event in events {
                if catch_unwind(AssertUnwindSafe(|| listener(event))).is_err() {
                    tracing::error!("the event listener panicked");
                }
            }
        })?;
        Ok(Self(Some(sender)))
    }

    pub fn emit(&self, event: SourceEvent<T>) {
        log(&event);
        if self.0.as_ref().is_some_and(|sender| sender.try_send(event).is_err()) {
            tracing::warn!("the event listener is too slow, and missed an event");
        }
    }
}

fn log<T>(event: &SourceEvent<T>) {
    match event {
        SourceEvent::Connected => tracing::info!("connected"),
        SourceEvent::Disconnected(error) => {
            let error = error.to_string();
            tracing::warn!(error = %Printable(&error), "disconnected; keeping the last good rules");
        }
        SourceEvent::Applied(key, running) => {
            let version = running.digest.map(|digest| digest.short());
            if running.from == Provenance::History {
                tracing::warn!(%key, version, "the key is deleted or broken; running the last valid version in its history");
            }
            tracing::info!(%key, version, channel = %running.channel, from = %running.from, "applied");
            running.warnings.iter().for_each(|warning| tracing::warn!(%key, "{warning}"));
        }
        SourceEvent::Rejected(_, Refusal { key, reason, .. }) => {
            tracing::error!(%key, reason = %Printable(reason), "refused; keeping the last good rules");
        }
        SourceEvent::Missing(key) => tracing::info!(%key, "the key does not exist"),
        SourceEvent::Behind(key) => tracing::error!(
            %key,
            "not ready: the key is deleted or broken, and other instances enforce rules that its history lacks; see `rulecast status`"
        ),
    }
}
