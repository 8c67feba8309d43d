//! When rules came into force.
//!
//! The `applied` line is logged just after the swap, on the thread that made it. An event listener
//! would add the time that its own thread takes to wake, which no request waits for.

use std::{
    fmt::Debug,
    sync::mpsc::{self, Receiver, Sender},
    time::Instant,
};

use anyhow::Result;
use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::LevelFilter, layer::Context, prelude::*};

/// The time of each swap in this process, and the short digest of its document.
pub type Swaps = Receiver<(Instant, String)>;

pub fn record() -> Result<Swaps> {
    let (sender, swaps) = mpsc::channel();
    tracing_subscriber::registry().with(LevelFilter::INFO).with(Recorder(sender)).try_init()?;
    Ok(swaps)
}

struct Recorder(Sender<(Instant, String)>);

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let now = Instant::now();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "version" {
                let _ = self.0.send((now, format!("{value:?}").replace('"', "")));
            }
        });
    }
}
