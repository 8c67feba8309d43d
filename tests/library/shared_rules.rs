//! The command port of an instance that inherits rules.

use std::fs;

use rulecast::{CommandPort, Layout, control::Control, rule::Kind};
use serde_json::Value;

use crate::{Source, answer, eventually, get, http, passes, still_engine};

const PLATFORM: &str = "平台";

#[test]
fn the_port_keeps_the_layers_apart() {
    let source = Source::new();
    let shared =
        r#"[{"resource":"a","count":1},{"resource":"b","count":1},{"resource":"typo","count":1}]"#;
    fs::write(source.0.path().join(format!("{PLATFORM}-flow-prod.json")), shared).unwrap();
    source.write(Kind::Flow, r#"[{"resource":"a","count":3}]"#);
    let port = CommandPort::new().writable().listen(([127, 0, 0, 1], 0).into());
    let builder = source.builder().inherit(PLATFORM).engine(still_engine(&[]).0);
    let rulecast = builder.command_port(port).start().unwrap();
    let url = |command| format!("http://{}/{command}", rulecast.command_port().unwrap());

    let listed = get(&url("getRules?type=flow"), &[]).1;
    let edited = [("type", "flow"), ("data", &listed.replace("3.0", "4.0"))];
    assert_eq!(answer(http().post(url("setRules")).send_form(edited)).0, 200);
    let stored: Value =
        serde_json::from_slice(&fs::read(source.path(Kind::Flow)).unwrap()).unwrap();
    assert_eq!(stored.as_array().unwrap().len(), 1);
    assert_eq!(["a", "b"].map(|resource| passes(&rulecast, resource, 9)), [4, 1]);

    let held = get(&url("rulecast/stable?type=flow&layer=%E5%B9%B3%E5%8F%B0"), &[]).1;
    assert!(held.contains("平台-flow-prod") && held.contains("typo"), "{held}");

    let layout = Layout::new(PLATFORM, Some("prod")).unwrap();
    let platform = Control::new(rulecast::open_store(source.url()).unwrap(), layout, "operator");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    eventually(|| runtime.block_on(platform.instances()).unwrap().len() == 1);
    let traffic = runtime.block_on(platform.traffic()).unwrap();
    let unreached: Vec<_> = traffic.unreached.iter().map(|one| one.rule.resource()).collect();
    assert_eq!((traffic.answered, unreached), (1, vec!["a", "typo"]));
}
