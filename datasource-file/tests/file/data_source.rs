//! Sentinel's data-source API, and user code that misbehaves in it.

use std::sync::{Arc, Mutex, mpsc};

use rulecast_core::{
    DataSource, DataWriter, ReadableDataSource, SourceError, WritableDataSource,
    key::Key,
    sync::{Feed, SyncOptions, Syncer},
};
use rulecast_datasource_file::FileDataSource;
use rulecast_rules::{JsonConverter, RuleConverter, rule::FlowRule};

use crate::support::{Flow, PATIENCE, Site, counts, eventually, key, limit};

fn number(site: &Site) -> DataSource<u32> {
    let converter = |text: &str| {
        assert_ne!(text, "panic", "on purpose");
        text.parse::<u32>()
    };
    let builder = FileDataSource::builder(site.path("pool size.txt"), converter).unwrap();
    builder.state_dir(None).first_load_timeout(PATIENCE).start().unwrap()
}

#[test]
fn a_property_keeps_its_source_running() {
    let site = Site::with("pool size.txt", "1");
    let property = number(&site).property();
    let (sender, heard) = mpsc::channel();
    property.add_listener(move |size: &u32| sender.send(*size).unwrap());
    site.write("pool size.txt", "2");
    assert_eq!([(); 2].map(|()| heard.recv_timeout(PATIENCE).unwrap()), [1, 2]);
}

#[test]
fn a_converter_that_panics_refuses_that_document() {
    let site = Site::with("pool size.txt", "panic");
    let source = number(&site);
    assert_eq!(source.status().keys[0].refusals[0].reason, "the converter panicked");
    site.write("pool size.txt", "2");
    eventually(|| source.value() == Some(2.into()));
}

#[test]
fn a_listener_that_panics_is_reported_and_harms_no_other() {
    let site = Site::with("flow.json", limit(1));
    let followed = site.follow();
    let property = followed.source.property();
    property.add_listener(|rules: &Flow| assert_ne!(counts(rules), [2], "on purpose"));
    let (sender, heard) = mpsc::channel();
    property.add_listener(move |rules: &Flow| drop(sender.send(counts(rules))));
    followed.expect_applied(&[1]);
    site.write("flow.json", limit(2));
    followed.expect_rejected("a listener panicked");
    assert!(heard.try_iter().any(|counts| counts == [2]));
    site.write("flow.json", limit(3));
    followed.expect_applied(&[3]);
}

#[test]
fn an_event_listener_that_is_stuck_delays_no_reload() {
    let site = Site::with("flow.json", limit(1));
    let (_release, stuck) = mpsc::channel::<()>();
    let source = site.builder().on_event(move |_| _ = stuck.recv()).start().unwrap();
    site.write("flow.json", limit(2));
    eventually(|| counts(&source.value().unwrap()) == [2]);
}

#[tokio::test]
async fn a_listener_that_is_stuck_delays_no_other_key() {
    let site = Site::new();
    let gate = Arc::new(Mutex::new(()));
    let (sender, heard) = mpsc::channel();
    let feeds = [("slow", gate.clone()), ("quick", Arc::default())].map(|(name, gate)| {
        let sender = sender.clone();
        Feed::<Flow> {
            document: None,
            location: Key::new(name).unwrap().into(),
            converter: Arc::new(RuleConverter::new()),
            fallback: None,
            apply: Box::new(move |choice| {
                if let Some(running) = &choice.running {
                    sender.send(counts(&running.value)).unwrap();
                    drop(gate.lock());
                }
                Ok(())
            }),
        }
    });
    let options = SyncOptions { state_dir: None, ..SyncOptions::default() };
    let _syncer = Syncer::start(site.store().into(), feeds.into(), options).await.unwrap();
    let closed = gate.lock();
    for (name, count) in [("slow.json", 1), ("quick.json", 2), ("quick.json", 3)] {
        rulecast_core::replace_file(&site.path(name), limit(count).as_bytes()).unwrap();
        assert_eq!(heard.recv_timeout(PATIENCE).unwrap(), [count]);
    }
    site.write("slow.json", limit(4));
    drop(closed);
    assert_eq!(heard.recv_timeout(PATIENCE).unwrap(), [4]);
}

#[tokio::test]
async fn what_a_writer_writes_a_source_reads() {
    let site = Site::new();
    let source = site.builder().start_async().await.unwrap();
    assert_eq!(source.load_config().await.unwrap(), None);

    let writer = DataWriter::new(site.store(), key(), JsonConverter);
    for count in [1.0, 2.0] {
        let rules = vec![FlowRule::qps("下单", count).build().unwrap()];
        writer.write(&rules).await.unwrap();
        assert_eq!(source.load_config().await.unwrap().unwrap(), rules);
        eventually(|| source.value().as_deref() == Some(&rules));
    }

    site.write("flow.json", "\u{feff}[{");
    assert_eq!(source.read_source().await.unwrap().unwrap(), "[{");
    assert!(matches!(source.load_config().await, Err(SourceError::Convert(_))));
}
