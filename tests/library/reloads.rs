//! From a file's edit to the decisions.

use std::{
    fs,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use rulecast::{
    Event, Rulecast, SetupError,
    rule::Kind,
    status::{DocumentName, Provenance},
};

use crate::{Source, eventually, passes, still_engine};

fn flow(count: u32) -> String {
    format!(r#"[{{"resource":"a","count":{count}}}]"#)
}

fn count(rulecast: &Rulecast) -> Option<f64> {
    rulecast.flow().rules().first().map(|rule| rule.count)
}

#[test]
fn an_edit_changes_the_limit_and_keeps_the_counts() {
    let source = Source::new();
    source.write(Kind::Flow, &flow(10));
    let rulecast = source.builder().engine(still_engine(&[]).0).start().unwrap();
    assert!(rulecast.ready());
    assert_eq!(passes(&rulecast, "a", 50), 10);

    source.write(Kind::Flow, &flow(15));
    eventually(|| count(&rulecast) == Some(15.0));
    assert_eq!(passes(&rulecast, "a", 50), 5);

    source.write(Kind::Flow, "[]");
    eventually(|| count(&rulecast).is_none());
    assert_eq!(passes(&rulecast, "a", 50), 50);
}

#[test]
fn only_a_valid_document_changes_the_rules() {
    let source = Source::new();
    source.write(Kind::Flow, &flow(10));
    let (sender, events) = mpsc::channel();
    let builder = source.builder().on_event(move |event| _ = sender.send(event.clone()));
    let rulecast = builder.start().unwrap();
    let wait = |wanted: &dyn Fn(&Event) -> bool| {
        while !wanted(&events.recv_timeout(Duration::from_secs(20)).unwrap()) {}
        assert_eq!(count(&rulecast), Some(10.0));
    };

    let half_valid = r#"[{"resource":"a","count":1},{"resource":"b"}]"#;
    for (text, why) in [("[{", "line 1"), (half_valid, "count"), (" \n", "blank")] {
        source.write(Kind::Flow, text);
        wait(
            &|event| matches!(event, Event::Rejected(DocumentName { kind: Kind::Flow, .. }, refusal) if refusal.reason.contains(why)),
        );
    }
    fs::remove_file(source.path(Kind::Flow)).unwrap();
    wait(&|event| matches!(event, Event::Missing(DocumentName { kind: Kind::Flow, .. }, _)));
}

/// Each version blocks both resources, by different rules. A call that saw half of an update, or
/// a moment between two, would pass.
#[test]
fn no_call_sees_half_of_an_update() {
    let versions = [
        r#"[{"resource":"a","count":0},{"resource":"b","count":0,"grade":0}]"#,
        r#"[{"resource":"b","count":0},{"resource":"a.*","regex":true,"count":0}]"#,
    ];
    let source = Source::new();
    source.write(Kind::Flow, versions[0]);
    let rulecast = source.builder().start().unwrap();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let mut passed = 0;
            while !done.load(Relaxed) {
                passed += passes(&rulecast, "a", 10) + passes(&rulecast, "b", 10);
            }
            passed
        });
        let writer = scope.spawn(|| {
            for round in 1..=40 {
                source.write(Kind::Flow, versions[round % 2]);
                eventually(|| &*rulecast.flow().rules()[0].resource == ["a", "b"][round % 2]);
            }
        });
        let written = writer.join();
        done.store(true, Relaxed);
        written.unwrap();
        assert_eq!(caller.join().unwrap(), 0);
    });
}

#[test]
fn all_kinds_are_loaded_before_start_returns() {
    let source = Source::new();
    source.write(Kind::Flow, &flow(1));
    source.write(Kind::Degrade, r#"[{"resource":"a","grade":2,"count":1,"timeWindow":5}]"#);
    source.write(Kind::ParamFlow, r#"[{"resource":"a","paramIdx":0,"count":1}]"#);
    source.write(Kind::System, r#"[{"qps":5}]"#);
    source.write(Kind::Authority, r#"[{"resource":"a","limitApp":"x"}]"#);
    source.write(Kind::GwFlow, r#"[{"resource":"a","count":1}]"#);
    source.write(Kind::GwApiGroup, r#"[{"apiName":"a","predicateItems":[{"pattern":"/a"}]}]"#);
    let prod = source.builder().start().unwrap();
    assert_eq!(Kind::ALL.map(|kind| prod.rules(kind).len()), [1; 7]);

    let staging = source.builder().env("staging").start().unwrap();
    assert_eq!(Kind::ALL.map(|kind| staging.rules(kind).len()), [0; 7]);
}

#[test]
fn a_restart_on_a_broken_file_runs_the_snapshot_before_the_fallback() {
    let (source, state) = (Source::new(), tempfile::tempdir().unwrap());
    let start = || {
        let builder = source.builder().state_dir(Some(state.path().into()));
        let rulecast = builder.fallback(Kind::Flow, flow(3)).start().unwrap();
        (count(&rulecast), rulecast.status().keys[0].choice.running.as_ref().unwrap().from)
    };
    assert_eq!(start(), (Some(3.0), Provenance::Fallback));
    source.write(Kind::Flow, &flow(10));
    assert_eq!(start(), (Some(10.0), Provenance::Center));
    source.write(Kind::Flow, "[{");
    assert_eq!(start(), (Some(10.0), Provenance::Snapshot));
}

#[test]
fn a_handle_alone_keeps_the_rules_reloading() {
    let source = Source::new();
    let handle = source.builder().start().unwrap().handle("a");
    assert!(handle.entry().is_ok());
    source.write(Kind::Flow, &flow(0));
    eventually(|| handle.entry().is_err());
}

#[test]
fn a_setting_that_cannot_work_is_an_error() {
    let source = Source::new();
    let error = |builder: rulecast::Builder| builder.start().unwrap_err();
    assert!(matches!(error(source.builder().env("../prod")), SetupError::Key(_)));
    assert!(matches!(
        error(source.builder().fallback(Kind::Flow, "[{}]")),
        SetupError::Fallback(..)
    ));
    assert!(matches!(error(source.builder().instance(&"x".repeat(999))), SetupError::Identity(_)));
    assert!(matches!(
        error(Rulecast::builder("gopher://localhost", "shop")),
        SetupError::Source(_)
    ));
}

#[tokio::test]
async fn it_starts_and_stops_inside_a_runtime() {
    let source = Source::new();
    source.write(Kind::Flow, &flow(7));
    let spawned = tokio::spawn(source.builder().start_async()).await.unwrap().unwrap();
    assert_eq!(count(&spawned), Some(7.0));
    assert_eq!(count(&source.builder().start().unwrap()), Some(7.0));
}
