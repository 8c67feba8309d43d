//! From the end of a fault until the instance enforces the change that it missed.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rulecast::Rulecast;
use rulecast_tests::{Center, eventually};
use tokio::time::timeout;

use crate::{APP, KEY, document, enforces, latency::block_on};

/// Long enough for the pauses between retries to reach their longest.
const DOWNTIME: Duration = Duration::from_secs(3);
const PROBE_TIMEOUT: Duration = Duration::from_millis(300);

/// The center comes back with another document already in it, so no writer's time is counted.
pub fn after_restarts(center: &Center, restarts: u32) -> Result<Vec<Duration>> {
    let instance = start(&center.url())?;
    let backups = [0, 1].map(|version| {
        publish_to(center, &instance, version);
        center.kill();
        let backup = center.backup();
        center.restart();
        backup
    });
    let times = (0..2).cycle().take(restarts as usize).map(|version| {
        eventually("the instance is connected", || instance.status().connected);
        center.kill();
        center.restore(&backups[version as usize]);
        thread::sleep(DOWNTIME);
        thread::scope(|scope| {
            scope.spawn(|| center.restart());
            eventually("the center serves", || serves(center, version));
            eventually("the instance converges", || enforces(&instance, version))
        })
    });
    Ok(times.collect())
}

/// Each silence begins right after traffic, when the next check is furthest away.
pub fn after_silences(center: &Center, silences: u32) -> Result<Vec<Duration>> {
    let proxy = center.proxy();
    let instance = start(&proxy.url())?;
    publish_to(center, &instance, 0);
    let times = (1..=silences).map(|version| {
        let began = Instant::now();
        proxy.silence();
        proxy.resume();
        publish_to(center, &instance, version);
        began.elapsed()
    });
    Ok(times.collect())
}

/// Whether a new connection is given this version. Health checks pass later than that.
fn serves(center: &Center, version: u32) -> bool {
    let read = block_on(async {
        let (store, key) = (center.store(), KEY.parse()?);
        Ok(timeout(PROBE_TIMEOUT, store.read(&key)).await??)
    });
    matches!(read, Ok(Some(stored)) if *stored.bytes == *document(version).as_bytes())
}

fn start(url: &str) -> Result<Rulecast> {
    Ok(Rulecast::builder(url, APP).state_dir(None).start()?)
}

fn publish_to(center: &Center, instance: &Rulecast, version: u32) {
    center.write(KEY, &document(version));
    eventually("the instance converges", || enforces(instance, version));
}
