use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    thread,
};

use derive_where::derive_where;
use rulecast_base::{Printable, text::time};

use super::{LayerSwitches, Refusal, Running, SwitchInForce};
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
    /// A layer has other switches in force, or their document was refused.
    Switched(LayerSwitches),
}

/// Logs events, and hands them to the user's listener where it can delay nothing.
#[derive_where(Clone)]
pub(super) struct Events<T> {
    listener: Option<mpsc::SyncSender<SourceEvent<T>>>,
    logs: bool,
}

impl<T: Send + Sync + 'static> Events<T> {
    /// For followers whose news is told by another task.
    pub const UNTOLD: Self = Self { listener: None, logs: false };

    pub fn start(listener: Option<Box<dyn FnMut(SourceEvent<T>) + Send>>) -> io::Result<Self> {
        let Some(mut listener) = listener else { return Ok(Self { listener: None, logs: true }) };
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        thread::Builder::new().name("rulecast-events".into()).spawn(move || {
            for event in events {
                if catch_unwind(AssertUnwindSafe(|| listener(event))).is_err() {
                    tracing::error!("the event listener panicked");
                }
            }
        })?;
        Ok(Self { listener: Some(sender), logs: true })
    }

    pub fn emit(&self, event: SourceEvent<T>) {
        if self.logs {
            log(&event);
        }
        if self.listener.as_ref().is_some_and(|sender| sender.try_send(event).is_err()) {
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
        SourceEvent::Switched(LayerSwitches { key, refusal, in_force, .. }) => {
            if let Some(Refusal { reason, .. }) = refusal {
                tracing::warn!(%key, reason = %Printable(reason), "cannot take the stored switches; keeping the last good ones");
            } else if in_force.is_empty() {
                tracing::info!(%key, "no rule is switched off");
            }
            for SwitchInForce { switch, local, .. } in in_force {
                let (rules, by) = (switch.to_string(), Printable(&switch.author));
                let until = switch.until.map(time).map(tracing::field::display);
                tracing::warn!(%key, rules = %Printable(&rules), %by, local, until, "switched off");
            }
        }
        SourceEvent::Missing(key) => tracing::info!(%key, "the key does not exist"),
        SourceEvent::Behind(key) => tracing::error!(
            %key,
            "not ready: the key is deleted or broken, and other instances enforce rules that its history lacks; see `rulecast status`"
        ),
    }
}
