//! Errors and warnings say what is wrong, and where.

use rulecast_rules::rule::Kind::{
    self, Authority, Degrade, Flow, GwApiGroup, GwFlow, ParamFlow, System,
};

use crate::{assert_says, read, refusal};

#[track_caller]
fn assert_refused(cases: &[(Kind, &str, &str)]) {
    for &(kind, document, reason) in cases {
        assert_says(refusal(kind, document), reason);
    }
}

#[test]
fn an_error_names_the_rule_the_field_the_line_and_the_column() {
    let json = "[{\"resource\": \"a\", \"count\": 1},\n {\"resource\": \"下单\", \"count\": -1}]";
    let yaml = "- resource: a\n  count: 1\n- {resource: 下单, count: -1}\n";
    let problem = r#"rule 2 ("下单"): count must be 0 or more"#;
    assert_eq!(refusal(Flow, json).to_string(), format!("line 2, column 21: {problem}"));
    assert_eq!(refusal(Flow, yaml).to_string(), format!("line 3, column 18: {problem}"));
}

#[test]
fn a_syntax_error_has_its_place() {
    assert_refused(&[
        (Flow, "[\n{\"resource\":\"a\",\"count\":1}\n]]", "line 3, column 2: trailing characters"),
        (Flow, "/* 一\n二\n*/\n[{\"resource\" \"a\"}]", "line 4, column 14: expected `:`"),
        (Flow, "[{\"resource\":\"a\",\n\"count\":1/2}]", "line 2, column 10"),
        (Flow, "[{\"resource\":\"a\",\"count\":1},", "ends too early"),
        (Flow, "[{\"resource\":\"a\",\"count\":1},\n  7]", "line 2, column 3: rule 2: expected a"),
        (Flow, r#"[{"resource":"a","count":NaN}]"#, "column 26: JSON has no number NaN"),
        (Flow, r#"[{"resource":"a","count":-Infinity}]"#, "JSON has no number Infinity"),
        (
            Degrade,
            "- resource: *\n  count: 1",
            "column 13: a value that starts with * needs quotes",
        ),
        (GwApiGroup, "apiName: a\npredicateItems:\n- pattern: **/a", "needs quotes"),
        (Flow, "- resource: a\n count: 1\n", "line 2, column"),
        (Flow, "- {resource: a, count: 1}\n---\n- {resource: b, count: 1}", "a second document"),
    ]);
}

#[test]
fn a_blank_document_clears_nothing() {
    for document in ["", " \r\n\t", "\u{feff}", "# later\n", "// later", "/* */", "---\n", "null"] {
        assert_says(refusal(Flow, document), "blank; write []");
    }
}

#[test]
fn an_invalid_value_refuses_the_document() {
    assert_refused(&[
        (Flow, "{resource: a}", "count is required"),
        (Flow, "{resource: a, count: null}", "count is required"),
        (Flow, "{resource: a, cuont: 1}", r#"is "cuont" meant to be it?"#),
        (Flow, "{resource: ' ', count: 1}", "resource is required"),
        (Flow, "{resource: a, count: NaN}", "count must be a number"),
        (Flow, "{resource: a, count: 1, Count: 2}", "count is given twice"),
        (Flow, "{resource: a, count: 1, grade: 2}", "one of 0 (concurrency), 1 (qps)"),
        (Flow, "{resource: a, count: 1, strategy: relate}", "refResource is required"),
        (Flow, "{resource: a, count: 1, controlBehavior: 1, warmUpPeriodSec: 0}", "from 1 to"),
        (Flow, "{resource: a, count: 1, maxQueueingTimeMs: 1.5}", "must be a whole number"),
        (Flow, "{resource: a, count: 1, maxQueueingTimeMs: 2147483648}", "must be a whole number"),
        (Flow, "{resource: '(', regex: true, count: 1}", "not a valid regex"),
        (Flow, "{resource: a, regex: true, count: 1, controlBehavior: 2}", "controlBehavior 0"),
        (Degrade, "{resource: a, count: 1}", "timeWindow is required"),
        (Degrade, "{resource: a, grade: 1, count: 50, timeWindow: 1}", "write 50% as 0.5"),
        (System, "{highestCpuUsage: 80}", "write 80% as 0.8"),
        (System, "[{}]", "qps, avgRt, maxThread is required"),
        (Authority, "{resource: a, limitApp: ','}", "at least one origin"),
        (
            ParamFlow,
            "{resource: a, paramIdx: 0, count: 1,
              paramFlowItemList: [{object: x, classType: int, count: 1}]}",
            "not of its classType",
        ),
    ]);
}

#[test]
fn a_comma_never_cuts_a_value_short() {
    assert_refused(&[
        (Flow, "- {resource: a, count: 1,000}", r#""000" has no value"#),
        (Authority, "- {resource: a, limitApp: web,app, strategy: 1}", r#""app" has no value"#),
        (Flow, "- resource: a\n  count: 1,000", "count must be a number"),
    ]);
}

#[test]
fn another_dialect_is_refused_as_such() {
    assert_refused(&[
        (Flow, r#"[{"resource":"a","threshold":10,"count":1}]"#, "sentinel-golang"),
        (Flow, r#"[{"resource":"a","calculate_strategy":"Direct"}]"#, "sentinel-rust"),
        (ParamFlow, r#"[{"resource":"a","metricType":1,"paramIndex":0}]"#, "sentinel-golang"),
        (Flow, "apiVersion: v1\nkind: FlowRules\nspec: {rules: []}", "sentinel-golang"),
        (Flow, r#"[{"resource":"a","count":1,"intervalSec":60}]"#, "as gw-flow, not flow"),
        (Flow, "flowRules:\n- {resource: a, count: 1}", r#"a map with the key "flowRules""#),
    ]);
}

#[test]
fn a_rule_of_another_kind_is_refused_as_such() {
    let samples = [
        (Flow, "{resource: a, count: 1, limitApp: web, strategy: 0, controlBehavior: 0}"),
        (Degrade, "{resource: a, count: 1, timeWindow: 5}"),
        (ParamFlow, "{resource: a, count: 1, paramIdx: 0}"),
        (System, "{qps: 100}"),
        (Authority, "{resource: a, limitApp: web, strategy: 0}"),
        (GwFlow, "{resource: a, count: 1, paramItem: {parseStrategy: 0}}"),
        (GwApiGroup, "{apiName: a, predicateItems: [{pattern: /a}]}"),
    ];
    for (actual, document) in samples {
        for kind in Kind::ALL.into_iter().filter(|&kind| kind != actual) {
            assert_says(refusal(kind, document), &format!("as {actual}, not {kind}"));
        }
    }
}

#[test]
fn an_unknown_or_idle_field_is_a_warning() {
    for (kind, fields, warning) in [
        (Flow, "count: 1, IimitApp: web", r#""IimitApp" is ignored; did you mean limitApp?"#),
        (Flow, "count: 1, owner: payments", r#"unknown field "owner" is ignored"#),
        (Flow, "count: 1, grade: 0, controlBehavior: 2", "controlBehavior has no effect"),
        (Flow, "count: 1, warmUpPeriodSec: 30", "warmUpPeriodSec has no effect"),
        (Flow, "count: 1, maxQueueingTimeMs: 30", "maxQueueingTimeMs has no effect"),
        (Flow, "count: 1, refResource: b", "refResource has no effect"),
        (Flow, "count: 1, durationInSec: 60", "durationInSec has no effect"),
        (Flow, "count: 1, limitApp: 'a,b'", "write a flow rule for each origin"),
        (Flow, "count: 1, limitApp: Default", "only in lower case"),
        (Flow, "count: 1, limitApp: ｗｅｂ", "full-width letter"),
        (Degrade, "count: 1, timeWindow: 1, limitApp: web", "limitApp has no effect"),
        (ParamFlow, "count: 1, paramIdx: 0, grade: 0, burstCount: 1", "burstCount has no effect"),
        (System, "qps: 1", "resource has no effect"),
        (Authority, "limitApp: default", "not every caller"),
    ] {
        let parsed = read(kind, format!("\n- {{resource: a, {fields}}}"));
        assert_eq!((parsed.value.len(), parsed.warnings.len()), (1, 1), "{:?}", parsed.warnings);
        assert_says(&parsed.warnings[0], warning);
        assert_says(&parsed.warnings[0], "line 2, column");
    }
}
