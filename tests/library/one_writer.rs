//! Rules that a program loads itself never displace the source's.

use std::sync::Mutex;

use rulecast::{
    Property,
    rule::{FlowRule, Kind},
};

use crate::{Source, eventually, passes, still_engine};

fn limit(count: f64) -> Vec<FlowRule> {
    vec![FlowRule::qps("r", count).build().unwrap()]
}

#[test]
fn the_source_s_document_holds_against_every_way_to_load_and_each_attempt_is_logged() {
    let source = Source::new();
    source.write(Kind::Flow, r#"[{"resource":"r","count":10}]"#);
    let rulecast = source.builder().engine(still_engine(&[]).0).start().unwrap();

    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_writer(Mutex::new(log.reopen().unwrap())).finish();
    tracing::subscriber::with_default(subscriber, || {
        rulecast.flow().load_rules(Vec::new());
        rulecast.load(&limit(500.0).into());
        let property = Property::new();
        rulecast.flow().register2property(property.clone());
        property.update_value(limit(900.0)).unwrap();
    });
    assert_eq!(passes(&rulecast, "r", 1000), 10);
    assert_eq!(std::fs::read_to_string(log.path()).unwrap().matches("WARN").count(), 3);
}

#[test]
fn the_program_s_rules_are_in_force_until_the_source_has_a_document() {
    let source = Source::new();
    let rulecast =
        source.builder().fallback(Kind::Flow, "{resource: r, count: 1}").start().unwrap();
    assert_eq!(*rulecast.flow().rules(), limit(1.0));
    rulecast.flow().load_rules(limit(2.0));
    assert_eq!(*rulecast.flow().rules(), limit(2.0));
    source.write(Kind::Flow, "[]");
    eventually(|| rulecast.flow().rules().is_empty());
}
