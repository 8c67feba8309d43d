//! What a write keeps, leaves out and refuses.

use rulecast_base::Converter;
use rulecast_rules::{
    diff::diff,
    read::has_comments,
    rule::{
        Kind::{self, Authority, Degrade, Flow, ParamFlow, System},
        Rules,
    },
};
use serde_json::{Value, json};

use crate::{assert_says, read};

fn flow(document: &str) -> Rules {
    read(Flow, document).value
}

fn written(rules: &Rules) -> Value {
    serde_json::from_str(&rules.to_json()).unwrap()
}

fn changes(old: &Rules, new: &Rules) -> Vec<String> {
    diff(old, new).iter().map(ToString::to_string).collect()
}

#[test]
fn unknown_fields_are_written_back() {
    let document = "{resource: a, paramIdx: 0, count: 1, remark: 下单, port: 8720, build: '7',
        tags: [x, {on: true}], clusterConfig: {zone: 1.10},
        paramFlowItemList: [{object: x, count: 2, why: vip}]}";
    let rule = &written(&read(ParamFlow, document).value)[0];
    let kept = ["remark", "port", "build", "tags", "clusterConfig"].map(|name| &rule[name]);
    assert_eq!(json!(kept), json!(["下单", 8720, "7", ["x", {"on": true}], {"zone": "1.10"}]));
    assert_eq!(rule["paramFlowItemList"][0]["why"], "vip");
}

#[test]
fn an_unknown_field_is_a_change_but_bookkeeping_is_not() {
    let old = flow("{id: 1, app: shop, gmtModified: 5, resource: a, count: 1, remark: x}");
    let new = flow("{gmtModified: 6, resource: a, count: 1, remark: y}");
    assert_eq!(old, new);
    assert_eq!(changes(&old, &new), [r#"a remark "x" -> "y""#]);
    assert_eq!(changes(&old, &flow("{resource: a, count: 1, remark: x}")), [""; 0]);
}

#[test]
fn a_rule_inherits_what_it_does_not_give() {
    let stored = flow("{id: 7, app: shop, resource: a, count: 1, remark: x, owner: p, team: t}");
    let new = flow("[{resource: b, count: 1}, {resource: a, count: 2, owner: q, remark: null}]");
    let kept = new.keeping_unknown_fields_of(&stored);
    let expected = "[{resource: b, count: 1},
        {id: 7, app: shop, resource: a, count: 2, owner: q, team: t}]";
    assert_eq!(kept.to_json(), flow(expected).to_json());
}

#[test]
fn nested_objects_inherit_and_change_too() {
    let rules = |cluster: &str, seven: &str| {
        let document = format!(
            "{{resource: a, paramIdx: 0, count: 1, clusterConfig: {{{cluster}}},
              paramFlowItemList: [{{object: 0, count: 1}}, {{object: 7, count: 1, {seven}}}]}}"
        );
        read(ParamFlow, document).value
    };
    let (stored, bare) = (rules("zone: east", "why: vip"), rules("", ""));
    assert_eq!(bare.keeping_unknown_fields_of(&stored).to_json(), stored.to_json());
    assert_says(&changes(&stored, &rules("zone: east", "why: test"))[0], "paramFlowItemList");
    assert_says(rules("flowid2: 5", "").check_writable().unwrap_err(), "did you mean flowId?");
}

#[test]
fn a_mistake_is_not_inherited() {
    let stored = flow("{resource: a, count: 0, limitAp: crawler, enabled: false, remark: x}");
    for mended in ["", "limitApp: crawler,"] {
        let new = flow(&format!("{{resource: a, {mended} count: 0}}"));
        let expected = flow(&format!("{{resource: a, {mended} count: 0, remark: x}}"));
        assert_eq!(new.keeping_unknown_fields_of(&stored).to_json(), expected.to_json());
    }
}

#[test]
fn a_write_refuses_what_would_load_as_something_else() {
    for (fields, reason) in [
        ("resource: a, limitAp: crawler", "did you mean limitApp?"),
        ("resource: a, limitApp: default, limitAp: crawler", "did you mean limitApp?"),
        ("resource: a, controlBehaviour: queue", "did you mean controlBehavior?"),
        ("resource: a, controlBehavior: 1, warmUpPeriod: 30", "did you mean warmUpPeriodSec?"),
        ("resource: a, isRegex: true", "did you mean regex?"),
        ("resource: a, enabled: false", "does not switch a rule off"),
        ("resource: a, Disabled: yes", "does not switch a rule off"),
        ("resource: a, status: 'off'", "does not switch a rule off"),
        ("resource: '/books/{id}/.*', regex: true", "Java cannot compile"),
        ("resource: '(?P<id>x)', regex: true", "Java cannot compile"),
    ] {
        let document = format!("- {{resource: first, count: 1}}\n- {{count: 0, {fields}}}");
        let refusal = Rules::read_for_writing(Flow, document.as_bytes()).unwrap_err();
        assert_says(&refusal, reason);
        assert_eq!((refusal.rule, refusal.position.map(|at| at.line)), (Some(2), Some(2)));
        assert_eq!(flow(&document).check_writable().unwrap_err().message, refusal.message);
    }
}

#[test]
fn a_write_takes_unknown_fields_that_change_nothing() {
    for fields in ["IimitApp: default", "enabled: true", "limitType: ip", "state: 1", "trade: x"] {
        let document = format!("{{resource: a, count: 1, {fields}}}");
        assert_eq!(Rules::read_for_writing(Flow, document.as_bytes()).unwrap().warnings.len(), 1);
    }
}

#[test]
fn short_json_leaves_out_only_javas_defaults() {
    let cases: [(Kind, Value); 6] = [
        (Flow, json!({"resource": "a", "count": 0, "remark": "x"})),
        (Flow, json!({"resource": "a", "count": 1, "controlBehavior": 2, "limitApp": "web"})),
        (Degrade, json!({"resource": "a", "count": 1, "timeWindow": 1})),
        (ParamFlow, json!({"resource": "a", "count": 1, "paramIdx": 0})),
        (System, json!({"qps": 0})),
        (Authority, json!({"resource": "a", "limitApp": "default"})),
    ];
    for (kind, rule) in cases {
        let short = read(kind, rule.to_string()).value.to_short_json();
        assert_eq!(serde_json::from_str::<Value>(&short).unwrap(), json!([rule]));
    }
    // Without a flow rule's own fields, this one would read as a breaker.
    let stray = flow("{resource: a, count: 1, strategy: 0, timeWindow: 5}");
    assert_eq!(flow(&stray.to_short_json()), stray);
    let unset = read(System, "{qps: -1}").value;
    assert_eq!(read(System, unset.to_short_json()).value, unset);
}

#[test]
fn characters_beyond_three_bytes_are_escaped() {
    let rules = flow("{resource: 下单🔥, count: 1, remark: 🔥}");
    for text in [rules.to_json(), rules.to_short_json()] {
        assert_eq!(text.matches(r"\ud83d\udd25").count(), 2, "{text}");
        assert_eq!(flow(&text).to_json(), rules.to_json());
    }
}

#[test]
fn comments_are_told_from_text_that_looks_like_them() {
    for text in [
        "[] // x",
        "/* x */[]",
        "# x\n[]",
        "- a: 1 # x",
        "# x\n- a: 1",
        "[{a: 1}] # x",
        "- a: '下' # x",
        "- a: # x\n  b: 1",
        "- a: |\n    x\n# x\n",
    ] {
        assert!(has_comments(text), "{text}");
    }
    for text in [r##"[{"a": "//x #y",},]"##, "- 下单: x#y", "- a: '# x'", "- a: |\n    # x\n"] {
        assert!(!has_comments(text), "{text}");
    }
}

#[test]
fn only_open_yaml_that_drops_a_rule_may_be_unfinished() {
    let old = flow("[{resource: a, count: 1}, {resource: b, count: 1}]");
    for (text, expected) in [
        ("- resource: a\n  count: 1\n", true),
        ("# x\n- {resource: a, count: 1}\n- {resource: c, count: 1}\n", true),
        ("- {resource: a, count: 5}\n- {resource: b, count: 5}\n", false),
        ("- resource: a\n  count: 1\n...\n", false),
        ("---\n[{resource: a, count: 1}]", false),
        (r#"[{"resource": "a", "count": 1}]"#, false),
    ] {
        assert_eq!(Flow.may_be_unfinished(text, &flow(text), &old), expected, "{text}");
    }
}

#[test]
fn cluster_settings_without_their_mode_earn_a_warning() {
    let rule = |mode| format!("{{resource: a, count: 1, {mode} clusterConfig: {{flowId: 1}}}}");
    assert_says(&read(Flow, rule("")).warnings[0], "has no effect without clusterMode: true");
    assert_eq!(read(Flow, rule("clusterMode: false,")).warnings, []);
    let idle =
        "clusterMode: false, clusterConfig: {thresholdType: 0, fallbackToLocalWhenFail: true}";
    let short = flow(&format!("{{resource: a, count: 1, {idle}}}")).to_short_json();
    assert_eq!(read(Flow, short).warnings, []);
}

#[test]
fn a_cluster_setting_outside_its_object_is_refused_and_not_inherited() {
    let rule = |outside: &str, inside: &str| {
        let config = format!("clusterMode: true, clusterConfig: {{flowId: 1, {inside}}}");
        format!("{{resource: a, count: 1, {config}, {outside}}}")
    };
    for field in ["thresholdType: 1", "fallbackToLocalWhenFail: false", "windowIntervalMs: 5000"] {
        let stored = read(Flow, rule(field, ""));
        assert_says(&stored.warnings[0], "it belongs inside clusterConfig");
        assert_says(stored.value.check_writable().unwrap_err(), "it belongs inside clusterConfig");
        let mended = flow(&rule("", field));
        assert_eq!(mended.keeping_unknown_fields_of(&stored.value).to_json(), mended.to_json());
    }
    assert_eq!(flow(&rule("thresholdType: 0", "")).check_writable(), Ok(()));
}
