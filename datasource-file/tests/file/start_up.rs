//! What an instance starts on, whatever the state of its store.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use rulecast_core::{
    DataSource, DataSourceBuilder,
    fleet::Provenance,
    key::Key,
    store::{Changes, ReadStore, StoreError, Stored, async_trait},
    sync::SourceEvent,
};
use rulecast_datasource_file::FileStore;
use rulecast_rules::{RuleConverter, rule::FlowRule};

use crate::support::{Flow, Followed, Site, eventually, key, limit};

/// A directory that can become unreachable, which a local one cannot be made to do.
struct Mount {
    files: Arc<FileStore>,
    down: Arc<AtomicBool>,
    /// Whether an outage is silence, and not an error.
    hangs: bool,
}

impl Mount {
    fn down(site: &Site, hangs: bool) -> Arc<Self> {
        Arc::new(Self { files: site.store(), down: Arc::new(true.into()), hangs })
    }

    fn set_down(&self, down: bool) {
        self.down.store(down, Ordering::SeqCst);
    }

    async fn reach(&self) -> Result<(), StoreError> {
        while self.hangs && self.down.load(Ordering::SeqCst) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        check(&self.down)
    }

    fn builder(self: &Arc<Self>, site: &Site) -> DataSourceBuilder<Flow> {
        DataSource::builder(self.clone(), key(), RuleConverter::new())
            .state_dir(Some(site.outside("state")))
            .first_load_timeout(Duration::from_millis(400))
    }
}

fn check(down: &AtomicBool) -> Result<(), StoreError> {
    if down.load(Ordering::SeqCst) { Err(StoreError::Unreachable("down".into())) } else { Ok(()) }
}

impl std::fmt::Display for Mount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.files.fmt(f)
    }
}

#[async_trait]
impl ReadStore for Mount {
    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        self.reach().await?;
        self.files.read(key).await
    }

    async fn watch(&self, keys: &[Key]) -> Result<Changes, StoreError> {
        self.reach().await?;
        let down = self.down.clone();
        Ok(self.files.watch(keys).await?.map(move |change| check(&down).and(change)).boxed())
    }
}

fn bundled() -> Flow {
    vec![FlowRule::qps("pay", 7.0).build().unwrap()]
}

fn snapshots(site: &Site) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(site.outside("state")).into_iter().flatten();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some()).collect()
}

/// A site whose file and snapshot both hold a limit of 1.
fn after_a_run() -> Site {
    let site = Site::with("flow.json", limit(1));
    let _running = site.follow();
    eventually(|| snapshots(&site).len() == 1);
    site
}

#[track_caller]
fn assert_comes_to_run(followed: &Followed, count: u32, from: Provenance) {
    eventually(|| {
        let running = followed.source.status().keys.remove(0).choice.running;
        running.is_some_and(|running| running.from == from)
    });
    assert_eq!(followed.counts().unwrap(), [count]);
    assert!(followed.source.ready());
}

#[test]
fn the_rules_are_in_force_when_starting_returns() {
    let site = Site::with("flow.json", limit(1));
    let followed = Followed::start(site.builder().fallback(bundled()));
    assert_eq!(followed.counts().unwrap(), [1]);
    let status = followed.source.status();
    assert!(status.ready() && status.connected);
    assert_eq!(status.keys[0].key, key());
}

#[test]
fn a_key_that_does_not_exist_is_no_error() {
    let site = Site::new();
    let followed = site.follow();
    assert!(followed.source.ready());
    assert_eq!(followed.counts(), None);
    followed.expect_missing();
    assert!(!site.rules().exists());
}

#[test]
fn a_bad_first_document_is_not_ready_without_a_fallback() {
    let site = Site::with("flow.json", "[{");
    assert!(!site.follow().source.ready());
    let followed = Followed::start(site.builder().fallback(bundled()));
    assert_comes_to_run(&followed, 7, Provenance::Fallback);
}

#[test]
fn the_snapshot_stands_in_for_a_file_that_broke_meanwhile() {
    let site = after_a_run();
    site.write("flow.json", "[{");
    for _restart in 0..2 {
        let followed = Followed::start(site.builder().fallback(bundled()));
        assert_comes_to_run(&followed, 1, Provenance::Snapshot);
        assert_eq!(followed.source.status().keys[0].refusals.len(), 1);
    }
}

#[test]
fn an_outage_at_start_means_the_snapshot_and_then_the_latest() {
    for hangs in [false, true] {
        let site = after_a_run();
        site.write("flow.json", limit(2));
        let mount = Mount::down(&site, hangs);
        let followed = Followed::start(mount.builder(&site).fallback(bundled()));
        assert_comes_to_run(&followed, 1, Provenance::Snapshot);
        mount.set_down(false);
        assert_comes_to_run(&followed, 2, Provenance::Center);
    }
}

#[test]
fn a_damaged_snapshot_means_the_fallback() {
    let site = after_a_run();
    fs::write(&snapshots(&site)[0], "{\"format\":1,\"stable\":{").unwrap();
    let followed = Followed::start(Mount::down(&site, false).builder(&site).fallback(bundled()));
    assert_comes_to_run(&followed, 7, Provenance::Fallback);
}

#[test]
fn one_source_never_runs_anothers_snapshot() {
    let (first, second) = (after_a_run(), Site::new());
    let followed = Followed::start(second.builder().state_dir(Some(first.outside("state"))));
    assert_eq!(followed.counts(), None);
}

#[test]
fn a_state_directory_that_cannot_be_written_stops_nothing() {
    let site = Site::with("flow.json", limit(1));
    fs::write(site.outside("state"), "a file").unwrap();
    let followed = site.follow();
    followed.expect_applied(&[1]);
    site.write("flow.json", limit(2));
    followed.expect_applied(&[2]);
}

#[test]
fn starting_waits_five_seconds_by_default() {
    let builder =
        DataSource::<Flow>::builder(Mount::down(&Site::new(), true), key(), RuleConverter::new());
    let began = Instant::now();
    let source = builder.state_dir(None).start().unwrap();
    assert!((4..7).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    assert!(!source.ready());
}

#[test]
fn an_outage_is_one_event_and_an_edit_during_it_arrives_after() {
    let site = Site::with("flow.json", limit(1));
    let mount = Mount::down(&site, false);
    mount.set_down(false);
    let followed = Followed::start(mount.builder(&site));
    followed.expect_applied(&[1]);
    mount.set_down(true);
    assert!(matches!(followed.next(), SourceEvent::Disconnected(StoreError::Unreachable(_))));
    site.write("flow.json", limit(2));
    followed.expect_silence();
    let status = followed.source.status();
    assert!(status.ready() && !status.connected);
    mount.set_down(false);
    followed.expect_applied(&[2]);
    assert!(followed.source.status().connected);
}
