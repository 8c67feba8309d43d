//! Rules that are valid, and yet do not do what they seem to.

use rulecast_rules::{
    read::Diagnostic,
    rule::{
        Kind::{self, Authority, Degrade, Flow, ParamFlow, System},
        Rules,
    },
};
use serde_json::json;

use crate::{assert_says, read, refusal, rules};

fn warnings(kind: Kind, rules: &str) -> Vec<Diagnostic> {
    Rules::read_for_writing(kind, format!("[{rules}]").as_bytes()).unwrap().warnings
}

#[track_caller]
fn assert_warned(kind: Kind, rules: &str, expected: &[&str]) {
    let warnings = warnings(kind, rules);
    assert_eq!(warnings.iter().map(Diagnostic::code).collect::<Vec<_>>(), expected, "{rules}");
}

#[test]
fn a_rule_under_a_stricter_one_names_it() {
    let found = warnings(
        Flow,
        "{resource: 'cart/.*', regex: true, count: 4},\n{resource: cart/add, count: 9}",
    );
    assert_says(
        &found[0],
        r#"line 2, column 1: rule 2 ("cart/add"): can never take effect: rule 1 ("cart/.*")"#,
    );
    for (kind, rules) in [
        (Flow, "{resource: a, count: 9, limitApp: web}, {resource: a, count: 4}"),
        (Flow, "{resource: 'ab?', regex: true, count: 4}, {resource: a, count: 9}"),
        (ParamFlow, "{resource: a, paramIdx: 0, count: 4}, {resource: a, paramIdx: 0, count: 9}"),
        (System, "{qps: 4, avgRt: 9}, {qps: 9}"),
        (Authority, "{resource: a, limitApp: x}, {resource: a, limitApp: 'x,y'}"),
    ] {
        assert_warned(kind, rules, &["overridden"]);
    }
}

#[test]
fn a_rule_that_can_decide_a_call_is_left_alone() {
    for looser in [
        "{resource: b, count: 9}",
        "{resource: a, count: 9, grade: 0}",
        "{resource: a, count: 9, controlBehavior: queue}",
        "{resource: a, count: 9, strategy: relate, refResource: b}",
        "{resource: 'a.*', regex: true, count: 9}",
        "{resource: a, count: 9, limitApp: web}, {resource: a, count: 1, limitApp: other}",
    ] {
        assert_warned(Flow, &format!("{{resource: a, count: 4}}, {looser}"), &[]);
    }
    assert_warned(Flow, "{resource: a, count: 4, limitApp: web}, {resource: a, count: 9}", &[]);
    assert_warned(System, "{qps: 4}, {qps: 9, avgRt: 9}", &[]);
}

#[test]
fn a_wildcard_is_told_the_pattern_to_write() {
    for (name, regex, covered, beyond) in [
        ("/cars/*", false, "/cars/7", "/cars/7/doors"),
        ("/v1.0/{id}/**", false, "/v1.0/{id}/a/b", "/v1x0/{id}/a"),
        (r"/cars/\d+", false, "/cars/7", "/cars/x"),
        ("get*", false, "getCar", "forget"),
        ("/cars/*", true, "/cars/7", "/cars"),
    ] {
        let warned = read(Flow, json!({"resource": name, "regex": regex, "count": 1}).to_string());
        let pattern = &warned.warnings[0].params()["pattern"];
        let mended =
            rules(Flow, json!({"resource": pattern, "regex": true, "count": 1}).to_string());
        let Rules::Flow(mended) = mended else { unreachable!() };
        assert!(mended[0].covers(covered) && !mended[0].covers(beyond), "{pattern}");
    }
    for name in ["GET:/cars/{id}", "/files/{*path}", "a.B:c(int[])", "c++"] {
        rules(Flow, json!({"resource": name, "count": 1}).to_string());
    }
}

#[test]
fn a_fraction_that_cannot_be_meant_is_a_warning() {
    assert_warned(Flow, "{resource: a, count: 0.5}", &["blocks-everything"]);
    assert_warned(Flow, "{resource: a, count: 0.5, controlBehavior: queue}", &[]);
    assert_warned(Flow, "{resource: a, count: 0}", &[]);
    assert_warned(ParamFlow, "{resource: a, paramIdx: 0, count: 0.5}", &["blocks-everything"]);
    assert_warned(System, "{qps: 0.5}", &["blocks-everything"]);
    let total = |window_ms| {
        let config = format!("{{flowId: 1, thresholdType: 1, windowIntervalMs: {window_ms}}}");
        format!("{{resource: a, count: 0.5, clusterMode: true, clusterConfig: {config}}}")
    };
    assert_warned(Flow, &total(1000), &["blocks-everything"]);
    assert_warned(Flow, &total(2000), &[]);
    for grade in ["", "grade: 0,", "grade: 2,"] {
        let breaker = format!("{{resource: a, {grade} count: 0.4, timeWindow: 5}}");
        assert_warned(Degrade, &breaker, &["ratio-under-other-grade"]);
    }
}

#[test]
fn a_list_that_will_not_match_is_a_warning() {
    for (items, warning) in [
        ("{object: 7, count: 1}, {object: '007', classType: int, count: 2}", "exception-twice"),
        ("{object: 'vip ', count: 1}", "exception-with-stray"),
    ] {
        let rule = format!("{{resource: a, paramIdx: 0, count: 1, paramFlowItemList: [{items}]}}");
        assert_warned(ParamFlow, &rule, &[warning]);
    }
    for callers in ["web;app", "网页、应用"] {
        assert_warned(
            Authority,
            &format!("{{resource: a, limitApp: {callers}}}"),
            &["wrong-separator"],
        );
        assert_warned(
            Flow,
            &format!("{{resource: a, count: 1, limitApp: {callers}}}"),
            &["several-origins"],
        );
    }
}

#[test]
fn a_pattern_that_java_cannot_compile_loads_but_cannot_be_written() {
    let document = |pattern| json!({"resource": pattern, "regex": true, "count": 1}).to_string();
    for pattern in
        ["/cars/{id}/.*", "a{,5}", "(?P<id>a)", "(?<car_id>a)", r"\p{Han}+", r"\u{41}", "(?#x)a"]
    {
        assert_says(&read(Flow, document(pattern)).warnings[0], "Java cannot compile");
        assert!(Rules::read_for_writing(Flow, document(pattern).as_bytes()).is_err(), "{pattern}");
    }
    for pattern in [r"/cars/\{id}", "[{]a{2,}?", "(?i)(?<id>a++)", r"\p{IsHan}\pL\x{41}", r"\Q{\E"]
    {
        assert_eq!(
            Rules::read_for_writing(Flow, document(pattern).as_bytes()).unwrap().warnings,
            []
        );
    }
}

#[test]
fn fastjsons_references_are_followed() {
    let entity = r#"[{"clusterConfig":{"flowId":9},"paramFlowItemList":[{"object":"x","count":2}],
        "rule":{"resource":"a","paramIdx":0,"count":1,"clusterConfig":{"$ref":"$[0].clusterConfig"},
                "paramFlowItemList":{"$ref":"$[0].paramFlowItemList"}}},
        {"resource":"b","paramIdx":0,"count":1,"paramFlowItemList":[{"$ref":"$[0].paramFlowItemList[0]"}]}]"#;
    let shared = "paramIdx: 0, count: 1, paramFlowItemList: [{object: x, count: 2}]";
    let plain = format!(
        "[{{resource: a, {shared}, clusterConfig: {{flowId: 9}}}}, {{resource: b, {shared}}}]"
    );
    assert_eq!(read(ParamFlow, entity).value.to_json(), read(ParamFlow, plain).value.to_json());
    let endless = r#"[{"resource":"a","count":1,"x":{"$ref":"$[0]"},"y":{"$ref":"$[0]"}}]"#;
    assert_eq!(read(Flow, endless).value.len(), 1);
}

#[test]
fn a_refusal_names_its_true_cause_and_line() {
    assert_eq!(refusal(Flow, "<?xml version=\"1.0\"?>\n<FlowRules/>").code(), "xml");
    assert_eq!(
        refusal(Flow, "{resource: '.{20000}', regex: true, count: 1}").code(),
        "pattern-too-large"
    );
    for (document, line) in [
        ("- resource: a\n\tcount: 1\n", 2),
        ("- resource: a\n\n\tcount: 1\n", 3),
        ("- resource: 'a'\n\tcount: 1\n\tgrade: 0\n", 2),
        ("-\n\tresource: a\n\tcount: 1\n", 2),
    ] {
        let error = refusal(Flow, document);
        assert_eq!((error.code(), error.position.unwrap().line), ("tab", line), "{document}");
    }
}
