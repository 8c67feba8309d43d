//! Metrics, as Prometheus reads them.

use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use rulecast::{
    Call,
    metrics::EngineMetrics,
    rule::{Kind, Rules},
};

use crate::{Source, eventually, passes, still_engine};

#[test]
fn calls_reloads_and_the_source_are_exported() {
    let prometheus = PrometheusBuilder::new().install_recorder().unwrap();
    let source = Source::new();
    source.write(Kind::Flow, r#"[{"resource":"a","count":3}]"#);
    source.write(
        Kind::Degrade,
        r#"[{"resource":"b","grade":2,"count":0,"timeWindow":9,"minRequestAmount":1}]"#,
    );
    let write = |key, text| std::fs::write(source.0.path().join(key), text).unwrap();
    write("platform-flow-prod.json", r#"[{"resource":"off","count":1}]"#);
    write(
        "shop-off-prod.switches.json",
        r#"{"format":1,"switches":[{"resource":"off","author":"","message":"","at":0}]}"#,
    );
    let (engine, clock) = still_engine(&[]);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let rulecast = source
        .builder()
        .inherit("platform")
        .engine(engine)
        .cluster(&format!("sentinel://{}", silent.local_addr().unwrap()))
        .metrics(Duration::from_millis(20))
        .start()
        .unwrap();

    passes(&rulecast, "a", 5);
    passes(&rulecast, "off", 5);
    let mut entry = rulecast.entry("b").unwrap();
    clock.advance(Duration::from_millis(7));
    entry.set_error();
    drop(entry);
    source.write(Kind::Flow, "[{");

    for line in [
        r#"rulecast_passed_total{app="shop",resource="a"} 3"#,
        r#"rulecast_blocked_total{app="shop",resource="a",kind="flow"} 2"#,
        r#"rulecast_blocked_total{app="shop",resource="b",kind="degrade"} 0"#,
        r#"rulecast_response_time_microseconds_total{app="shop",resource="b"} 7000"#,
        r#"rulecast_breaker_state{app="shop",resource="b"} 2"#,
        r#"rulecast_reloads_total{app="shop",kind="flow",outcome="applied"} 1"#,
        r#"rulecast_reloads_total{app="shop",kind="flow",outcome="refused"} 1"#,
        r#"rulecast_document_refused{app="shop",kind="flow"} 1"#,
        r#"rulecast_document_refused{app="shop",kind="flow",layer="platform"} 0"#,
        r#"rulecast_would_block_total{app="shop",resource="off"} 4"#,
        r#"rulecast_switches{app="shop"} 1"#,
        r#"rulecast_cluster_backend_up{app="shop"} 0"#,
        r#"rulecast_cluster_fallbacks_total{app="shop"} 1"#,
        r#"rulecast_cluster_instances{app="shop"} 1"#,
        r#"rulecast_source_connected{app="shop"} 1"#,
    ] {
        eventually(|| prometheus.render().lines().any(|exported| exported == line));
    }
}

#[test]
fn labels_are_bounded_and_stay_text() {
    let (engine, _) = still_engine(&[(Kind::Flow, "{resource: zzz, count: 9}")]);
    let recorder = PrometheusBuilder::new().build_recorder();
    let mut exporter = EngineMetrics::new(&engine, "shop");
    let mut record = || metrics::with_local_recorder(&recorder, || exporter.record());

    for name in ["\"} 1\nforged 1", "\\\"} 1", "\\"] {
        passes(&engine, name, 1);
    }
    (0..2000).for_each(|number| _ = passes(&engine, &format!("/junk/{number}"), 1));
    record();
    passes(&engine, "zzz", 1);
    record();

    let text = recorder.handle().render();
    let passed: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("rulecast_passed_total{app=\"shop\",resource="))
        .collect();
    let series = passed.iter().map(|rest| {
        let (label, count) = rest.rsplit_once("} ").unwrap();
        // Prometheus' escapes are a subset of JSON's.
        (serde_json::from_str::<String>(label).unwrap(), count.parse::<u64>().unwrap())
    });
    let series: std::collections::HashMap<_, _> = series.collect();
    assert_eq!((series.len(), series["zzz"], series.values().sum::<u64>()), (102, 1, 2004));
    assert!(!text.lines().any(|line| line.starts_with("forged")));
}

#[test]
fn names_that_share_counters_are_counted_once() {
    let (engine, _) = still_engine(&[(Kind::Flow, "{resource: a.*, regex: true, count: 99}")]);
    // Too long for counters of their own, and covered by different rules.
    passes(&engine, &"a".repeat(2000), 7);
    passes(&engine, &"b".repeat(2000), 2);
    assert_eq!(engine.stats_where(|name| name == "(overflow)").len(), 2);

    let recorder = PrometheusBuilder::new().build_recorder();
    let mut exporter = EngineMetrics::new(&engine, "shop");
    metrics::with_local_recorder(&recorder, || (0..3).for_each(|_| exporter.record()));
    let text = recorder.handle().render();
    let expected = r#"rulecast_passed_total{app="shop",resource="(overflow)"} 9"#;
    assert!(text.lines().any(|line| line == expected), "{text}");
}

#[test]
fn blocks_are_counted_by_kind_once_whatever_becomes_of_their_rules() {
    let (engine, clock) = still_engine(&[
        (Kind::Flow, "{resource: a, count: 0}"),
        (Kind::Authority, "{resource: a, limitApp: cron, strategy: 1}"),
    ]);
    let recorder = PrometheusBuilder::new().build_recorder();
    let mut exporter = EngineMetrics::new(&engine, "shop");
    let mut blocked = || {
        metrics::with_local_recorder(&recorder, || exporter.record());
        let text = recorder.handle().render();
        ["flow", "authority"].map(|kind| {
            let series =
                format!(r#"rulecast_blocked_total{{app="shop",resource="a",kind="{kind}"}} "#);
            text.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u64>().ok()).unwrap()
        })
    };
    for origin in ["cron", "web", "app", "app"] {
        drop(engine.entry(Call::new("a").origin(origin)));
    }
    assert_eq!([blocked(), blocked()], [[3, 1]; 2]);

    engine.load(&Rules::read(Kind::Flow, b"{resource: a, count: 1}").unwrap().value);
    passes(&engine, "a", 3);
    assert_eq!(blocked(), [5, 1]);
    clock.advance(Duration::from_secs(100));
    passes(&engine, "a", 2);
    assert_eq!([blocked(), blocked()], [[6, 1]; 2]);
}
