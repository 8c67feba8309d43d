use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use rulecast_core::{DataSource, DataSourceBuilder, key::Key, sync::SourceEvent};
use rulecast_datasource_file::FileStore;
use rulecast_rules::{RuleConverter, rule::FlowRule};
use tempfile::TempDir;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(20);

pub type Flow = Vec<FlowRule>;

pub fn key() -> Key {
    Key::new("flow").unwrap()
}

/// One rule in JSON.
pub fn limit(count: u32) -> String {
    format!(r#"[{{"resource": "pay", "count": {count}}}]"#)
}

/// One rule in YAML. Several in a row are a longer list.
pub fn yaml_limit(count: u32) -> String {
    format!("- resource: pay\n  count: {count}\n")
}

pub fn counts(rules: &Flow) -> Vec<u32> {
    rules.iter().map(|rule| rule.count as u32).collect()
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A temporary directory, with the rules under `rules` and the snapshots under `state`.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let site = Self::new();
        site.write(name, content);
        site
    }

    pub fn outside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn rules(&self) -> PathBuf {
        self.outside("rules")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.rules().join(name)
    }

    /// Writes in place.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.rules().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn store(&self) -> Arc<FileStore> {
        Arc::new(FileStore::new(self.rules()).unwrap())
    }

    pub fn builder(&self) -> DataSourceBuilder<Flow> {
        DataSource::builder(self.store(), key(), RuleConverter::new())
            .state_dir(Some(self.outside("state")))
            .first_load_timeout(PATIENCE)
    }

    pub fn follow(&self) -> Followed {
        Followed::start(self.builder())
    }
}

/// A running source and its events.
pub struct Followed {
    pub source: DataSource<Flow>,
    pub events: mpsc::Receiver<SourceEvent<Flow>>,
}

impl Followed {
    pub fn start(builder: DataSourceBuilder<Flow>) -> Self {
        let (sender, events) = mpsc::channel();
        let source = builder.on_event(move |event| drop(sender.send(event))).start().unwrap();
        Self { source, events }
    }

    /// The thresholds in force.
    pub fn counts(&self) -> Option<Vec<u32>> {
        self.source.value().as_deref().map(counts)
    }

    /// The next event about the key.
    #[track_caller]
    pub fn next(&self) -> SourceEvent<Flow> {
        loop {
            match self.events.recv_timeout(PATIENCE).unwrap() {
                SourceEvent::Connected => {}
                event => return event,
            }
        }
    }

    #[track_caller]
    pub fn expect_applied(&self, expected: &[u32]) {
        match self.next() {
            SourceEvent::Applied(_, running) => assert_eq!(counts(&running.value), expected),
            other => panic!("expected {expected:?}, got {other:?}"),
        }
        assert_eq!(self.counts().unwrap(), expected);
    }

    #[track_caller]
    pub fn expect_rejected(&self, reason: &str) {
        let event = self.next();
        let says =
            matches!(&event, SourceEvent::Rejected(_, refusal) if refusal.reason.contains(reason));
        assert!(says, "expected a refusal with {reason:?}, got {event:?}");
    }

    #[track_caller]
    pub fn expect_missing(&self) {
        let event = self.next();
        assert!(matches!(event, SourceEvent::Missing(_)), "{event:?}");
    }

    /// No event about the key comes for longer than the store takes to poll.
    #[track_caller]
    pub fn expect_silence(&self) {
        thread::sleep(Duration::from_millis(2500));
        let event = self.events.try_iter().find(|event| !matches!(event, SourceEvent::Connected));
        assert!(event.is_none(), "{event:?}");
    }
}
