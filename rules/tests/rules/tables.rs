//! The tables say what the rules do, and messages are codes.

use rulecast_rules::rule::{
    Kind, Rules, Spec, ThresholdType,
    table::{Effect, Field, Type},
    table_of,
};
use serde_json::{Value, json};

use crate::{read, refusal};

fn row(kind: Kind, name: &str) -> Value {
    json!(table_of(kind).iter().find(|field| field.name == name).unwrap())
}

#[test]
fn a_table_serializes_with_what_a_form_needs() {
    let queues = json!([
        {"field": "grade", "codes": [1]}, {"field": "controlBehavior", "codes": [2, 3]},
    ]);
    let expected = json!({
        "name": "maxQueueingTimeMs", "type": "integer", "min": 0, "max": i32::MAX, "default": 500,
        "required": false, "effect": queues, "goesWith": [], "role": false,
        "meanings": [{"when": queues, "unit": "milliseconds", "min": 1.0, "max": null}],
        "negativeIsUnset": false, "idleCodes": [],
    });
    assert_eq!(row(Kind::Flow, "maxQueueingTimeMs"), expected);
    assert_eq!(row(Kind::Degrade, "grade")["codes"][1], json!({"code": 1, "name": "error-ratio"}));
    assert_eq!(row(Kind::Degrade, "count")["meanings"][1]["unit"], "ratio");
    assert_eq!(row(Kind::Degrade, "limitApp")["effect"], Value::Null);
    assert_eq!(row(Kind::ParamFlow, "paramFlowItemList")["fields"][0]["name"], "object");
}

#[test]
fn a_table_refers_only_to_its_own_fields() {
    fn check(table: &[Field]) {
        for field in table {
            let effect = if let Effect::When(clauses) = field.effect { clauses } else { &[] };
            let clauses = effect.iter().chain(field.meanings.iter().flat_map(|one| one.when));
            for name in clauses.map(|clause| &clause.field).chain(field.goes_with) {
                assert!(table.iter().any(|other| other.name == *name), "{}: {name}", field.name);
            }
            if let Type::Object { fields } | Type::List { fields } = field.holds {
                check(fields);
            }
        }
    }
    Kind::ALL.into_iter().map(table_of).for_each(check);
}

#[test]
fn a_role_is_made_of_the_fields_that_the_table_marks() {
    for kind in Kind::ALL {
        let sample = match kind {
            Kind::Flow => json!({"resource": "a", "count": 0, "strategy": 2, "refResource": "b"}),
            Kind::Degrade => json!({"resource": "a", "count": 0, "timeWindow": 1}),
            Kind::ParamFlow => json!({"resource": "a", "count": 0, "paramIdx": 0}),
            Kind::System => json!({"qps": -1}),
            Kind::Authority => json!({"resource": "a", "limitApp": "b"}),
            Kind::GwFlow => json!({"resource": "a", "count": 0}),
            Kind::GwApiGroup => json!({"apiName": "a"}),
            _ => panic!("no sample of {kind}"),
        };
        let role = |rule: &Value| {
            let rules = read(kind, rule.to_string()).value;
            format!("{:?}", rules.get(0).unwrap().role())
        };
        for field in table_of(kind) {
            let mut changed = sample.clone();
            changed[field.name] = match field.holds {
                Type::Object { .. } | Type::List { .. } => continue,
                Type::Code { .. } => json!(u8::from(json!(field.default) == 0)),
                _ => json!(1),
            };
            assert_eq!(role(&changed) != role(&sample), field.role, "{kind} {}", field.name);
        }
    }
}

#[test]
fn a_diagnostic_carries_a_code_its_parameters_and_its_place() {
    let document = "{resource: a, paramIdx: 0, count: 1,
        paramFlowItemList: [{object: x, count: 1}, {object: y, count: many}]}";
    let error = json!(refusal(Kind::ParamFlow, document));
    assert_eq!(error["code"], "not-a-whole-number");
    assert_eq!(error["params"], json!({"min": 0, "max": i32::MAX, "found": "\"many\""}));
    assert_eq!(error["within"], json!({"field": "paramFlowItemList", "index": 1}));
    assert_eq!(refusal(Kind::Flow, "").code(), "document-blank");
    let look_alike = refusal(Kind::Flow, "resource: a\ncount: １");
    assert_eq!(look_alike.params()["cause"]["code"], "not-a-number");
}

#[test]
fn cluster_settings_are_typed_and_have_javas_defaults() {
    let document = |more| {
        format!(
            "{{resource: a, count: 1, {more} clusterMode: true,
        clusterConfig: {{flowId: 9, thresholdType: 1}}}}"
        )
    };
    let Rules::Flow(flow) = read(Kind::Flow, document("")).value else { unreachable!() };
    let config = flow[0].cluster_config.as_ref().unwrap();
    assert_eq!((config.flow_id, config.threshold_type), (Some(9), ThresholdType::Global));
    assert_eq!((config.sample_count, config.window_interval_ms), (10, 1000));
    let Rules::ParamFlow(hot) = read(Kind::ParamFlow, document("paramIdx: 0,")).value else {
        unreachable!()
    };
    assert!(flow[0].fleet_wide().unwrap().falls_back && hot[0].fleet_wide().unwrap().falls_back);
    let odd = read(Kind::Flow, "{resource: a, count: 1, clusterConfig: {thresholdType: 7}}");
    assert_eq!(odd.warnings[0].code(), "code-read-as-default");
}
