//! Rules that are inherited, rules that are for a whole fleet, and instances that are agents.

use rulecast_tests::{Center, Product};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::stage::{SHOP, Stage, announce, limit};

#[test]
fn inherited_rules_are_listed_overridden_and_shown_as_off() {
    let mut stage = Stage::new(None, 0);
    stage.center.write("platform-flow-prod", &limit(5));
    stage.join("web-1", |builder| builder.inherit("platform"));
    let page = stage.open();
    page.see("order 5 calls a second platform").click("Override order").fill("count", "9");
    page.click("Done").publish(1).see("replaced by shop");
    stage.enforces(&[9]);

    let off = json!({ "change": { "off": true, "scope": {}, "time": "" }, "message": "" });
    stage.console.post("layers/platform/switches/apply?env=prod", &off);
    page.see("platform: Every kind · all resources").click("Fleet").see("inherits platform");
}

#[test]
fn an_inherited_key_that_is_lost_is_not_shown_as_no_rules_or_no_problem() {
    let mut stage = Stage::new(Some("[]"), 0);
    stage.center.write("platform-flow-prod", &limit(5));
    stage.join("web-1", |builder| builder.inherit("platform"));
    let page = stage.open();
    page.see("order 5 calls a second platform");
    stage.center.delete("platform-flow-prod");
    page.see("platform · Flow · Deleted, but still enforced").see("inherited is not known");
    page.click("Overview").see("Inherits a problem from platform");
}

#[test]
fn a_fleet_wide_rule_is_shown_with_the_state_of_its_backend() {
    let redis = Center::start(Product::Redis);
    let rule = "[{resource: order, count: 200, clusterMode: true, clusterConfig: {flowId: 1, thresholdType: 1}}]";
    let mut stage = Stage::new(Some(rule), 0);
    for id in ["web-1", "web-2"] {
        stage.join(id, |builder| builder.cluster(&redis.url()));
    }
    let _calls = stage.drive("order");
    let page = stage.open();
    page.click("Fleet").see("counting").see("200 100 counted by the backend");
    page.click("Overview").see("1 app ").click("shop / prod").click("Fleet");
    redis.kill();
    page.see("approximate: by shares").see("A fleet-wide limit is not held as it should be");
}

/// The agent is part of the command, so here records stand for it.
#[test]
fn agents_are_marked_and_what_they_cannot_see_or_do_is_said() {
    let stage = Stage::new(Some("[{resource: order, count: 5, grade: 0}]"), 1);
    let (runtime, store) = (Runtime::new().unwrap(), stage.center.store());
    let _records = [("edge", "checks"), ("orders", "java")].map(|(id, agent)| {
        announce(&runtime, &store, SHOP, &json!({ "format": 1, "id": id, "agent": agent }))
    });
    let page = stage.open();
    page.click("Fleet").see("edgeagent for checks").see("ordersJava service");
    page.click("Traffic")
        .see("Java services do not report their breakers")
        .see("never see a call end");
    page.click("Overview").see("Java services are not counted");
    page.click("Flow · Some rules cannot work").see("5 calls at once");
}
