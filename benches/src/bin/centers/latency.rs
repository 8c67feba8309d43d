//! From the start of a publish until an instance enforces it, or the bare client holds it.

use std::{
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rulecast::{Rulecast, status::Digest};
use rulecast_tests::{Center, PATIENCE};
use tempfile::TempDir;
use tokio::{runtime, sync::oneshot};

use crate::{
    APP, KEY,
    bare::{self, Publisher},
    document, enforces, millis,
    swaps::Swaps,
};

const BARE_KEY: &str = "bare-flow-rules";
const PAUSE: Duration = Duration::from_millis(20);
const WARM_UP: u32 = 50;

/// Our times and the bare client's, in ms. The two take turns, each with a key of its own.
pub fn measure(center: &Center, swaps: &Swaps, publishes: u32) -> Result<(Vec<f64>, Vec<f64>)> {
    center.write(KEY, &document(0));
    center.write(BARE_KEY, &document(0));

    // What the instances of earlier rounds applied.
    swaps.try_iter().for_each(drop);
    let state = TempDir::new()?;
    let instance =
        Rulecast::builder(&center.url(), APP).state_dir(Some(state.path().into())).start()?;

    let (arrivals, held) = mpsc::channel();
    thread::scope(|scope| {
        let (_running, finished) = oneshot::channel::<()>();
        scope.spawn(move || {
            let watched = block_on(async {
                tokio::select! {
                    failure = bare::watch(center, BARE_KEY, arrivals) => failure,
                    _ = finished => Ok(()),
                }
            });
            watched.expect("the bare client's watch");
        });
        held.recv_timeout(PATIENCE)?;

        block_on(async {
            let mut publisher = Publisher::connect(center).await?;
            let (mut ours, mut bare) = (Vec::new(), Vec::new());
            for version in 1..=WARM_UP + publishes {
                let text = document(version);
                let began = publish(&mut publisher, KEY, &text).await?;
                ours.push(millis(arrival(swaps, &Digest::of(&text).short())? - began));
                ensure!(enforces(&instance, version), "version {version} is not enforced");

                let began = publish(&mut publisher, BARE_KEY, &text).await?;
                bare.push(millis(arrival(&held, &text.into_bytes())? - began));
            }
            Ok((ours.split_off(WARM_UP as usize), bare.split_off(WARM_UP as usize)))
        })
    })
}

/// Returns when the publish began.
async fn publish(publisher: &mut Publisher<'_>, key: &str, text: &str) -> Result<Instant> {
    tokio::time::sleep(PAUSE).await;
    let began = Instant::now();
    publisher.publish(key, text).await.map(|()| began)
}

fn arrival<T: PartialEq>(arrivals: &Receiver<(Instant, T)>, expected: &T) -> Result<Instant> {
    loop {
        let (at, value) = arrivals.recv_timeout(PATIENCE)?;
        if value == *expected {
            return Ok(at);
        }
    }
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
