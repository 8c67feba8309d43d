//! The forms and the text.

use fantoccini::key::Key;
use rulecast::rule::{Kind, Rules};
use serde_json::{Value, json};

use crate::stage::{Stage, any_port, limit};

fn rules(kind: Kind, text: &str) -> Rules {
    Rules::read(kind, text.as_bytes()).unwrap().value
}

#[test]
fn each_kind_is_written_in_its_form_and_enforced() {
    let stage = Stage::new(None, 1);
    let page = stage.open();
    let is_enforced = |kind, text: &str| {
        page.click("Done").publish(1);
        assert_eq!(stage.stored(kind), json!(rules(kind, text)));
        assert_eq!(stage.instances[0].rules(kind), rules(kind, text));
    };

    page.see("does not exist yet").see("No rules of this kind").click("Add a rule");
    page.fill("resource", "下单").fill("count", "-1").click("Done");
    page.see("Threshold must be 0 or more").fill("count", "2.5");
    // The warm-up that was given up leaves nothing behind.
    page.click("Reject, with warm-up").fill("warmUpPeriodSec", "3");
    page.click("Queue").fill("maxQueueingTimeMs", "80");
    is_enforced(
        Kind::Flow,
        "{resource: 下单, count: 2.5, controlBehavior: 2, maxQueueingTimeMs: 80}",
    );
    page.see("下单 2.5 calls a second · queues for up to 80 ms");

    page.click("Circuit breakers")
        .click("Add a rule")
        .fill("resource", "pay")
        .fill("timeWindow", "10");
    page.click("Share of errors").fill("count", "50").click("Done").see("write 50% as 0.5");
    page.fill("count", "0.5");
    is_enforced(Kind::Degrade, "{resource: pay, grade: 1, count: 0.5, timeWindow: 10}");

    page.click("Hot parameters").click("Add a rule").fill("resource", "item").fill("count", "5");
    let item = |field| format!("paramFlowItemList.0.{field}");
    page.fill("paramIdx", "0").click("Add a value").fill(&item("object"), "7");
    page.fill(&item("classType"), "long").click("Done").see("Threshold is required");
    assert_eq!(page.focused(), item("count"));
    page.fill(&item("count"), "50");
    let items = "[{object: 7, classType: long, count: 50}]";
    let rule = format!("{{resource: item, paramIdx: 0, count: 5, paramFlowItemList: {items}}}");
    is_enforced(Kind::ParamFlow, &rule);

    page.click("System").click("Add a rule").fill("qps", "900").fill("maxThread", "0");
    is_enforced(Kind::System, "{qps: 900, maxThread: 0}");

    page.click("Authority").click("Add a rule").fill("resource", "report");
    page.click("Deny these callers").fill("limitApp", "a, b");
    is_enforced(Kind::Authority, "{resource: report, limitApp: 'a,b', strategy: 1}");

    page.click("Remove report").click("Review…").see("this removes every authority rule");
    page.click("Go ahead all the same").click("Publish").applied_by(1);
    assert_eq!(stage.stored(Kind::Authority), json!([]));
}

#[test]
fn a_form_changes_only_its_field_among_thousands_of_rules() {
    // Neither id fits a JavaScript number.
    let rule = |n: i64| {
        json!({
            "id": i64::MAX - n, "resource": format!("r{n}"), "count": 1, "clusterMode": true,
            "clusterConfig": { "flowId": (1_i64 << 60) + n, "thresholdType": 1 },
            "warmUpPeriodSec": 7,
        })
    };
    let mut document: Value = (0..2000).map(rule).collect();
    let stage = Stage::new(Some(&document.to_string()), 0);
    let page = stage.open();
    page.see("1–50 of 2,000").click("Next").see("51–100 of 2,000");
    page.fill("Filter by resource", "r1234").set_threshold("r1234", 9);
    page.click("Review…").see("1 change changed r1234 Threshold 1 → 9");
    page.click("Publish").see("Published No live instances");
    document[1234]["count"] = 9.into();
    assert!(stage.stored(Kind::Flow) == json!(rules(Kind::Flow, &document.to_string())));
    assert_eq!(stage.stored(Kind::Flow)[1234]["id"], i64::MAX - 1234);
}

#[test]
fn a_broken_document_is_shown_as_refused_and_mended_as_text() {
    let stage = Stage::new(Some(&limit(5)), 2);
    let page = stage.open();
    page.see("5 calls a second");
    let broken = "[\n  {\"resource\": \"order\", \"count\": \"many\"}\n]";
    stage.write(Kind::Flow, broken);
    page.see("The stored document is not valid").see("line 2, column 25: rule 1 (order): count");
    assert_eq!(page.document(), broken);
    page.click("Show");
    assert_eq!(
        page.value("document.activeElement.selectionStart"),
        broken.find("\"count").unwrap()
    );

    page.click("Fleet").see("Instances refused a document").see("web-1 web-2");
    page.click("Rules").write_document("- resource: order\n  count: 6\n  limitAp: x\n");
    page.see("These rules are not valid").see("did you mean limitApp?");
    page.write_document("- resource: order\n  count: 6\n  remark: x\n");
    page.see("1 warning").click("Review…").see_unscrolled("what this changes is not known");
    page.click("Go ahead all the same").click("Publish").applied_by(2).click("Close");
    page.see_no("not valid");
    stage.enforces(&[6, 6]);
    page.click("Forms").see("6 calls a second");
    page.click("Fleet").see("Every instance runs what is stored for it.");
}

#[test]
fn markup_in_names_and_messages_stays_text() {
    const MARKUP: &str = "<img src=x id=injected><b>$&{n}</b>";
    let rule = |count| json!([{ "resource": MARKUP, "count": count, "limitApp": MARKUP }]);
    let mut stage = Stage::new(Some(&rule(5).to_string()), 0);
    stage.join(MARKUP, |builder| builder.label(MARKUP, "x").command_port(any_port()));
    let _calls = stage.drive(MARKUP);
    let page = stage.open();
    let shows_text = |around: &str| {
        page.see(&around.replace('@', MARKUP));
        assert_eq!(page.value("document.getElementById('injected')"), Value::Null);
    };
    shows_text("@ 5 calls a second · from @");
    page.set_threshold(MARKUP, 6).click("Review…").click("Canaries first").fill("message", MARKUP);
    shows_text("Affects 1 of 1 instance @");
    page.click("Start the rollout").click("Watch the rollout");
    shows_text("@ · operator");
    page.click("Promote…").click("Promote").click("Close").click("History");
    shows_text("#3@");
    page.click("Traffic");
    shows_text("Actions @");
    page.click("Fleet");
    shows_text("@=x");
}

#[test]
fn a_rule_is_edited_and_published_by_keyboard_alone() {
    let stage = Stage::new(Some(&limit(5)), 1);
    let page = stage.open();
    page.see("5 calls a second").tab_to("Skip to the content").press(&Key::Enter);
    page.press(&Key::Tab).until("the first tab", || page.focused() == "Flow");
    page.tab_to("Edit order").press(&Key::Enter).see("Threshold").press(&Key::Escape);
    page.until("the focus to come back", || page.focused() == "Edit order");

    page.press(&Key::Enter).tab_to("count").press("12").press(&Key::Enter).see("12 calls a second");
    page.tab_to("Review…").press(&Key::Enter).see("5 → 12").tab_to("message").press("more room");
    page.press(&Key::Enter).applied_by(1);
    assert_eq!(page.focused(), "Close");
    page.press(&Key::Enter).tab_to("History").press(&Key::Enter).see("more room");
    stage.enforces(&[12]);
}

#[test]
fn the_page_speaks_chinese_and_remembers_to() {
    let stage = Stage::new(Some(&limit(5)), 1);
    let page = stage.open();
    page.click("中文").reload().see("每秒 5 次");
    assert_eq!(page.value("document.documentElement.lang"), "zh-CN");
    page.click("编辑 order").fill("count", "-1").click("完成").see("阈值 不能小于 0").click("取消");
    page.click("删除 order").click("检查变更…").see("这将删除该类型的全部规则");
    page.click("我已了解，仍要继续").click("发布").see("1 个实例中 1 个已生效").click("关闭");
    stage.write(Kind::Flow, "[{resource: order, count: 1, limitAp: x}]");
    page.see("第 1 条规则 (order): 未知字段 \"limitAp\" 会被忽略");
    stage.write(Kind::Flow, "[]");
    page.click("English").see("No rules of this kind");
}

#[test]
fn unknown_fields_survive_a_form_and_go_when_they_are_deleted_in_the_text() {
    let stored = "[{id: 3, resource: order, count: 5, remark: sale, owner: {team: a}, ticket: 7}]";
    let stage = Stage::new(Some(stored), 1);
    let page = stage.open();
    let notes =
        || ["remark", "owner", "ticket"].map(|name| stage.stored(Kind::Flow)[0].get(name).cloned());
    page.set_threshold("order", 6).publish(1);
    assert_eq!(notes(), [json!("sale"), json!({ "team": "a" }), json!(7)].map(Some));

    page.write_document("[{resource: order, count: 6, owner: {team: a}, ticket: null}]");
    page.click("Review…").see("remark sale → none").click("Publish").applied_by(1).click("Close");
    assert_eq!(notes(), [None, Some(json!({ "team": "a" })), None]);
    page.see_no("Unpublished edits");
}

#[test]
fn a_form_follows_its_table() {
    let stage = Stage::new(Some(&limit(5)), 0);
    let page = stage.open();
    page.click("Edit order").see("Over the limit").see_no("Buckets");
    page.click("Calls in progress")
        .see_no("Over the limit")
        .click("Rate of calls")
        .fill("count", "5");
    page.tab_to("clusterMode").press(" ").see("Buckets");
    assert_eq!(
        page.value("document.getElementsByName('clusterConfig.0.sampleCount')[0].value"),
        "10"
    );
    page.fill("clusterConfig.0.flowId", "7").fill("clusterConfig.0.sampleCount", "5").click("Done");
    page.click("Review…").click("Publish").see("Published");
    assert_eq!(
        stage.stored(Kind::Flow)[0]["clusterConfig"],
        json!({ "flowId": 7, "sampleCount": 5 })
    );
}

#[test]
fn a_gateway_rule_and_its_api_group_are_written_in_their_forms() {
    let stage = Stage::new(None, 1);
    let page = stage.open();
    let is_enforced = |kind, text: &str| {
        page.publish(1);
        assert_eq!(stage.instances[0].rules(kind), rules(kind, text));
    };
    page.click("API groups").click("Add a rule").fill("apiName", "orders").click("Add a value");
    page.fill("predicateItems.0.pattern", "/orders/**").click("Ant pattern, such as /orders/**");
    page.click("Done").see("1 pattern: /orders/**, Ant pattern");
    is_enforced(
        Kind::GwApiGroup,
        "{apiName: orders, predicateItems: [{pattern: /orders/**, matchStrategy: 1}]}",
    );

    page.click("Gateway").click("Add a rule").fill("resource", "orders").click("An API group");
    page.fill("count", "5").see_no("A header").tab_to("paramItem").press(" ").click("A header");
    page.fill("paramItem.0.fieldName", "X-User").click("Done");
    page.see("5 calls in 1 s · for each value of the header X-User");
    let rule = "resource: orders, resourceMode: 1, count: 5";
    is_enforced(
        Kind::GwFlow,
        &format!("{{{rule}, paramItem: {{parseStrategy: 2, fieldName: X-User}}}}"),
    );
    page.click("Edit orders").tab_to("paramItem").press(" ").click("Done");
    is_enforced(Kind::GwFlow, &format!("{{{rule}}}"));
}
