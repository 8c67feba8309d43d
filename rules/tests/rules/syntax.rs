//! What the reader accepts, and what `to_json` writes.

use rulecast_rules::rule::{
    AuthorityRule, DegradeRule, FlowRule, Kind, ParamFlowRule, Rules, SystemRule,
};

use crate::{assert_says, read, rules};

#[test]
fn absent_fields_take_javas_defaults() {
    for (kind, document, written) in [
        (
            Kind::Flow,
            "{resource: pay, count: 5}",
            r#"{"resource":"pay","limitApp":"default","grade":1,"count":5.0,"strategy":0,"controlBehavior":0,"warmUpPeriodSec":10,"maxQueueingTimeMs":500,"clusterMode":false}"#,
        ),
        (
            Kind::Degrade,
            "{resource: pay, count: 200, timeWindow: 10}",
            r#"{"resource":"pay","limitApp":"default","grade":0,"count":200.0,"timeWindow":10,"minRequestAmount":5,"statIntervalMs":1000,"slowRatioThreshold":1.0}"#,
        ),
        (
            Kind::ParamFlow,
            "{resource: pay, count: 5, paramIdx: -1}",
            r#"{"resource":"pay","limitApp":"default","paramIdx":-1,"grade":1,"count":5.0,"durationInSec":1,"burstCount":0,"controlBehavior":0,"maxQueueingTimeMs":0,"paramFlowItemList":[],"clusterMode":false}"#,
        ),
        (
            Kind::System,
            "{qps: 0}",
            r#"{"highestSystemLoad":-1.0,"highestCpuUsage":-1.0,"qps":0.0,"avgRt":-1,"maxThread":-1}"#,
        ),
        (
            Kind::Authority,
            "{resource: pay, limitApp: web}",
            r#"{"resource":"pay","limitApp":"web","strategy":0}"#,
        ),
    ] {
        assert_eq!(rules(kind, document).to_json(), format!("[\n  {written}\n]\n"));
    }
}

#[test]
fn every_ordinary_spelling_gives_the_same_rule() {
    let expected = Rules::from(vec![FlowRule::qps("pay", 500.0).queue(20).build().unwrap()]);
    for document in [
        r#"[{"resource":"pay","count":500,"controlBehavior":2,"maxQueueingTimeMs":20}]"#,
        r#"{"resource":"pay","count":5e2,"controlBehavior":2.0,"maxQueueingTimeMs":20.0}"#,
        r#"[{"resource":"pay","count":"500","controlBehavior":"2","maxQueueingTimeMs":" 20 ","clusterMode":"false"}]"#,
        r#"[{"resource":"pay","count":500,"controlBehavior":2,"maxQueueingTimeMs":20,},]"#,
        r#"[{"Resource":"pay","COUNT":500,"control_behavior":2,"max-queueing-time-ms":20}]"#,
        r#"[{"resource":"pay","limitApp":"","grade":null,"strategy":"","refResource":null,"count":500,
            "controlBehavior":2,"maxQueueingTimeMs":20,"warmUpPeriodSec":null,"clusterConfig":null}]"#,
        r#"[{"id":7,"app":"shop","ip":"192.0.2.1","port":8720,"gmtCreate":1700000000000,
            "gmtModified":"2024-01-01","resource":"pay","count":500,"controlBehavior":2,"maxQueueingTimeMs":20}]"#,
        r#"[{"id":"c0ffee","resource":"pay","count":500,"count":500,"controlBehavior":2,"maxQueueingTimeMs":20}]"#,
        "// 支付\n[{\"resource\":\"pay\", # 名称\n/* a\n * b */\"count\":500,\"controlBehavior\":2,\n\"maxQueueingTimeMs\":20, // ms\n}] // end",
        "# limits\n[{\"resource\":\"pay\",\"count\":500,\"controlBehavior\":2,\"maxQueueingTimeMs\":20}]",
        "[{'resource': 'pay', 'count': 500, 'controlBehavior': 2, 'maxQueueingTimeMs': 20}]",
        "- resource: pay # 名称\n  count: 500\n  grade: QPS\n  controlBehavior: queue\n  maxQueueingTimeMs: 20\n",
        "---\nresource: pay\ncount: 500\nrefResource:\nlimitApp: ~\ncontrolBehavior: CONTROL_BEHAVIOR_RATE_LIMITER\nmaxQueueingTimeMs: 20\nclusterMode: no\n---\n",
    ] {
        assert_eq!(rules(Kind::Flow, document), expected, "{document}");
    }
}

#[test]
fn an_empty_list_is_no_rules() {
    for kind in Kind::ALL {
        for document in ["[]", "[ ]\n", "# none\n[]", "[ /* none: yet */ ]", "---\n[]\n"] {
            assert_eq!(rules(kind, document).to_json(), "[]\n", "{document}");
        }
    }
}

#[test]
fn comments_may_hold_anything() {
    let pay = Rules::from(vec![FlowRule::qps("pay", 1.0).build().unwrap()]);
    assert_eq!(rules(Kind::Flow, "# was \"count\": 9\n[{resource: pay, count: 1}]"), pay);
    assert_eq!(rules(Kind::Flow, "[\n  // see: the wiki\n]").len(), 0);
    let commented_out = "# count: 2\n".repeat(3000);
    assert_eq!(rules(Kind::Flow, format!("-\n{commented_out}  resource: pay\n  count: 1\n")), pay);
}

#[test]
fn a_name_keeps_its_spelling() {
    for name in ["GET:/a//b#c", "/* x */", "a,]", "下单", "say \"hi\"\\"] {
        let document = serde_json::json!([{"resource": name, "count": 1}]).to_string();
        let expected = vec![FlowRule::qps(name, 1.0).build().unwrap()];
        assert_eq!(rules(Kind::Flow, document), expected.into());
    }
    for name in ["1.10", "007", "no", "2024-01-01", "GET:/a"] {
        let expected = vec![FlowRule::qps(name, 1.0).build().unwrap()];
        assert_eq!(rules(Kind::Flow, format!("- resource: {name}\n  count: 1")), expected.into());
    }
}

#[test]
fn yaml_rules_can_share_fields() {
    let document = "- &base {resource: a, count: 5, grade: thread}\n- <<: *base\n  resource: b\n";
    let expected = ["a", "b"].map(|name| FlowRule::concurrency(name, 5).build().unwrap());
    assert_eq!(rules(Kind::Flow, document), expected.to_vec().into());
}

#[test]
fn the_dashboards_nested_rule_is_unwrapped() {
    let document = r#"[
      {"id":3,"app":"shop","port":8719,"rule":{"resource":"pay","limitApp":"web, app","strategy":1}},
      {"id":4,"resource":"ship","rule":{"resource":"ship","limitApp":["ops"]}}]"#;
    let parsed = read(Kind::Authority, document);
    let expected =
        [AuthorityRule::deny("pay", &["web", "app"]), AuthorityRule::allow("ship", &["ops"])];
    assert_eq!(parsed.value, expected.map(|spec| spec.build().unwrap()).to_vec().into());
    assert_eq!(parsed.warnings.len(), 1);
    assert_says(parsed.value.to_json(), r#"{"id":3,"resource":"pay","limitApp":"web,app","#);
}

#[test]
fn the_other_kinds_read_as_their_builders_build() {
    let breaker = DegradeRule::error_ratio("pay", 0.5, 10).min_requests(2).interval_ms(1);
    let document = "{resource: pay, grade: error-ratio, count: .5, timeWindow: 10, passCount: 0,
                     minRequestAmount: 2, statIntervalMs: 1}";
    assert_eq!(rules(Kind::Degrade, document), vec![breaker.build().unwrap()].into());

    let hot = ParamFlowRule::qps("pay", 1, 5).duration(60).burst(2).item(42, 500);
    let document = r#"{"resource":"pay","paramIdx":1,"count":5,"durationInSec":60,"burstCount":2,
                       "paramFlowItemList":[{"object":42,"count":500.0}]}"#;
    assert_eq!(rules(Kind::ParamFlow, document), vec![hot.build().unwrap()].into());

    let system = SystemRule::builder().cpu(0.8).avg_rt_ms(50);
    let document = r#"[{"id":1,"resource":null,"highestSystemLoad":-1.0,"highestCpuUsage":0.8,
                        "qps":null,"avgRt":50,"maxThread":-1}]"#;
    assert_eq!(rules(Kind::System, document), vec![system.build().unwrap()].into());
}

#[test]
fn cluster_settings_are_passed_on_only_in_a_form_that_java_loads() {
    let document = |config| format!("{{resource: a, count: 1, clusterMode: true, {config}}}");
    let usable = read(Kind::Flow, document("clusterConfig: {flowId: '9'}"));
    assert_says(usable.value.to_json(), r#""clusterMode":true,"clusterConfig":{"flowId":9}"#);
    assert_eq!(usable.warnings, []);
    let lacking = read(Kind::Flow, document("clusterConfig: {thresholdType: 0}"));
    assert_says(lacking.value.to_json(), r#""clusterMode":false"#);
    assert_says(&lacking.warnings[0], "lacks a flowId");
}
