//! Which rule blocked whom: `Blocked`'s text, and `Engine::blocks`.

use std::thread;

use rulecast_engine::{Call, Engine};
use rulecast_rules::rule::Kind;

use crate::Bench;

/// `RESOURCE ORIGIN RULE: LAST_MINUTE/TOTAL`, sorted.
fn blocks(engine: &Engine) -> Vec<String> {
    let lines = engine.blocks().into_iter().map(|blocks| {
        let rule = blocks.rule.map_or(blocks.cause.to_string(), |rule| rule.outline());
        let origin = blocks.origin.as_deref().unwrap_or("-");
        format!("{} {origin} {rule}: {}/{}", blocks.resource, blocks.last_minute, blocks.total)
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

const TWO_RULES: &str = "[{resource: a, count: 3}, {resource: a, count: 1, limitApp: web}]";

#[test]
fn the_error_tells_two_rules_on_one_resource_apart_and_keeps_secrets() {
    let bench = Bench::new(Kind::Flow, TWO_RULES);
    let text = |call| (0..9).find_map(|_| bench.engine.entry(call).err()).unwrap().to_string();
    let a = Call::new("a");
    assert_eq!(
        text(a.origin("web")),
        r#""a" is blocked by its flow rule (limitApp "web", count 1)"#
    );
    assert_eq!(text(a), r#""a" is blocked by its flow rule (count 3)"#);

    let item = "paramFlowItemList: [{object: ada, classType: String, count: 0}]";
    let rule = format!("{{resource: a.*, regex: true, paramIdx: 0, count: 9, owner: bob, {item}}}");
    bench.load(Kind::ParamFlow, &rule);
    let args = ["ada".into()];
    let expected = r#""a" is blocked by its param-flow rule (regex "a.*", paramIdx 0, count 9)"#;
    assert_eq!(text(a.args(&args)), expected);

    let lists = "[{resource: a, limitApp: 'web,cron'}, {resource: a, limitApp: web, strategy: 1}]";
    bench.load(Kind::Authority, lists);
    assert_eq!(text(a), r#""a" is blocked by its authority rule (allow list of 2)"#);
    assert_eq!(text(a.origin("web")), r#""a" is blocked by its authority rule (deny list of 1)"#);
}

#[test]
fn blocks_are_counted_by_rule_and_origin_across_reloads() {
    let bench = Bench::new(Kind::Flow, TWO_RULES);
    bench.passes(Call::new("a").origin("web"), 5);
    bench.passes("a", 4);
    bench.load(Kind::Degrade, "{resource: b, count: 9, timeWindow: 1}");
    bench.passes(Call::new("a").origin("web").context("other"), 1);
    bench.passes(Call::new("a").origin("cron").count(7), 1);
    let expected =
        ["a - count 3: 2/2", "a cron count 3: 7/7", r#"a web limitApp "web", count 1: 5/5"#];
    assert_eq!(blocks(&bench.engine), expected);

    bench.load(Kind::Flow, "[{resource: a, count: 3}]");
    assert_eq!(blocks(&bench.engine), expected);
    bench.passes("a", 1);
    bench.sleep(70_000);
    assert_eq!(blocks(&bench.engine), ["a - count 3: 0/3"]);
}

#[test]
fn origins_and_resources_that_share_counters_share_their_blocks() {
    let bench = Bench::of(Engine::builder().max_names(1));
    bench.load(Kind::System, "{qps: 0}");
    for number in 0..1000 {
        let name = number.to_string();
        bench.passes(Call::new("0").origin(&name).inbound(), 1);
        bench.passes(Call::new(&name).inbound(), 1);
    }
    let expected = [
        "(overflow) - qps 0: 999/999",
        "0 (overflow) qps 0: 999/999",
        "0 - qps 0: 1/1",
        "0 0 qps 0: 1/1",
    ];
    assert_eq!(blocks(&bench.engine), expected);
}

#[test]
fn racing_blocks_are_counted_exactly() {
    let bench = Bench::new(Kind::Flow, "{resource: a, count: 10}");
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| bench.passes("a", 50_000)))));
    assert_eq!(blocks(&bench.engine), ["a - count 10: 199990/199990"]);
}
