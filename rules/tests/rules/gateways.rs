//! Gateway rules and API groups, as people and the Dashboard write them.

use rulecast_rules::{
    diff::diff,
    merge::Choices,
    rule::{
        ApiGroup, GatewayFlowRule,
        Kind::{self, Degrade, Flow, GwApiGroup, GwFlow, ParamFlow},
        PathMatch, RequestPart, Rules, ValueMatch,
    },
    subject::subjects,
};

use crate::{assert_says, read, refusal, rules};

fn codes(kind: Kind, document: &str) -> Vec<String> {
    read(kind, document).warnings.iter().map(|warning| warning.code().into()).collect()
}

#[test]
fn a_dump_of_java_reads_as_the_builder_makes_it() {
    let dump = r#"[{"burst":2,"controlBehavior":0,"count":10.0,"grade":1,"intervalSec":60,
        "maxQueueingTimeoutMs":500,"resource":"shop","resourceMode":1,
        "paramItem":{"fieldName":"ua","index":0,"matchStrategy":3,"parseStrategy":2,"pattern":"bot"}}]"#;
    let built = GatewayFlowRule::qps("shop", 10).api_group().interval(60).burst(2);
    let built = built.for_each(RequestPart::Header, "ua").matching(ValueMatch::Contains, "bot");
    let read = rules(GwFlow, dump);
    assert_eq!(read, vec![built.build().unwrap()].into());
    assert!(!read.to_json().contains("index"));
    assert_eq!(rules(GwFlow, read.to_short_json()), read);

    let by_ip = rules(GwFlow, "{resource: a, count: 1, paramItem: {parseStrategy: client-ip}}");
    assert_eq!(rules(GwFlow, by_ip.to_short_json()), by_ip);
}

#[test]
fn the_dashboards_interval_is_read_and_written_as_seconds() {
    let rule = |fields: &str| format!("{{id: 3, app: shop, resource: a, count: 2, {fields}}}");
    for (fields, seconds, warnings) in [
        ("interval: 1, intervalUnit: 0", 1, 0),
        ("interval: 5", 5, 1),
        ("interval: 1, intervalUnit: 1", 60, 1),
        ("interval_unit: hour, interval: '2'", 7200, 1),
        ("interval: 1, intervalUnit: 3, intervalSec: 86400", 86_400, 0),
        ("interval: null, intervalUnit: null, intervalSec: 9", 9, 0),
    ] {
        let parsed = read(GwFlow, rule(fields));
        let written = parsed.value.to_json();
        assert_says(&written, &format!(r#""intervalSec":{seconds},"#));
        assert_eq!((written.matches("interval").count(), parsed.warnings.len()), (1, warnings));
    }
    for (fields, reason) in [
        ("interval: 1, intervalUnit: 1, intervalSec: 1", "intervalSec is given twice"),
        ("intervalUnit: 1", "interval is required"),
        ("interval: 0", "interval must be a whole number from 1"),
        ("interval: 1, intervalUnit: 4", "3 (day)"),
        ("interval: 30000, intervalUnit: 3", "from 1 to 24855"),
    ] {
        assert_says(refusal(GwFlow, rule(fields)), reason);
    }
}

#[test]
fn a_flow_rule_is_a_gateway_rule_only_if_it_means_the_same() {
    let plain = "{resource: a, count: 5, grade: 1, limitApp: default, strategy: 0}";
    assert_eq!(codes(GwFlow, plain), ["flow-as-gateway"]);
    for field in ["limitApp: web", "strategy: 1", "regex: true", "clusterMode: true"] {
        let document = format!("{{resource: a, count: 5, {field}}}");
        assert_says(refusal(GwFlow, document), "as flow, not gw-flow");
    }
    let of_dashboard = "{resource: a, count: 5, interval: 1, intervalUnit: 1}";
    assert_says(refusal(Flow, of_dashboard), "as gw-flow, not flow");
    let slip = read(ParamFlow, "{resource: a, paramIdx: 0, count: 5, burst: 2}");
    assert_eq!(slip.warnings[0].code(), "unknown-field");
}

#[test]
fn an_item_that_cannot_work_is_refused_at_its_place() {
    for (item, reason) in [
        ("{parseStrategy: 2}", "fieldName is required"),
        ("{parseStrategy: 4, fieldName: ' '}", "fieldName is required"),
        ("{parseStrategy: 5}", "4 (cookie)"),
        ("{pattern: '(', matchStrategy: regex}", "pattern is not a valid regex"),
    ] {
        let error = refusal(GwFlow, format!("resource: a\ncount: 1\nparamItem: {item}"));
        assert_says(&error, reason);
        assert!(reason.ends_with("required") || error.position.unwrap().line == 3, "{error}");
    }
    let braces = "{apiName: a, predicateItems: [{pattern: '/a/{id}/.*', matchStrategy: 2}]}";
    assert_eq!(codes(GwApiGroup, braces), ["pattern-with-braces"]);
    let error = Rules::read_for_writing(GwApiGroup, braces.as_bytes()).unwrap_err();
    assert_says(error, r#"rule 1 ("a"): pattern is a regex that Java cannot compile"#);
}

#[test]
fn a_pattern_that_is_unlikely_to_match_is_a_warning() {
    for (items, code) in [
        ("", "no-paths"),
        ("{pattern: '/a/**'}", "wildcard-needs-ant"),
        ("{pattern: '/a/*', matchStrategy: 2}", "wildcard-needs-ant"),
        ("{pattern: /a, matchStrategy: 1}", "ant-without-wildcard"),
        ("{pattern: 'a/**', matchStrategy: 1}", "path-without-slash"),
        ("{pattern: '/a '}", "exception-with-stray"),
        ("{pattern: '/v[0-9]+/pay'}", "needs-regex"),
        ("{pattern: '/a/.*', matchStrategy: 1}", "needs-regex"),
        ("{pattern: ／ａ}", "full-width"),
        ("{pattern: ''}", "item-without-pattern"),
    ] {
        assert_eq!(
            codes(GwApiGroup, &format!("{{apiName: a, predicateItems: [{items}]}}")),
            [code]
        );
    }
    assert_eq!(codes(GwFlow, "{resource: '/a/**', count: 1}"), ["needs-api-group"]);
    for (item, code) in [
        ("pattern: '10.', matchStrategy: 1", "prefix-not-in-java"),
        ("pattern: 10.0.0.0/8", "not-an-address"),
        ("parseStrategy: 1, pattern: '.*.shop'", "needs-regex"),
        ("parseStrategy: 1, pattern: ' shop '", "exception-with-stray"),
        ("parseStrategy: 2, fieldName: 'X-User:'", "not-a-header-name"),
        ("parseStrategy: 2, fieldName: ｕａ", "full-width"),
    ] {
        assert_eq!(
            codes(GwFlow, &format!("{{resource: a, count: 1, paramItem: {{{item}}}}}")),
            [code]
        );
    }
    assert_eq!(codes(Degrade, "{resource: '*', count: 9, timeWindow: 1}"), [""; 0]);
}

#[test]
fn a_nested_group_is_kept_and_matches_nothing() {
    let document = "{apiName: a, predicateItems: [{items: [{pattern: /in}]}, {pattern: /out}]}";
    let parsed = read(GwApiGroup, document).value;
    assert_eq!(codes(GwApiGroup, document), ["item-without-pattern"]);
    assert_eq!(parsed.get(0).unwrap().outline(), "/out");
    assert_says(parsed.to_json(), r#""items":[{"pattern":"/in"}]"#);
    let Rules::GwApiGroup(groups) = parsed else { unreachable!() };
    assert_eq!(["/in", "/out"].map(|path| groups[0].has_path(path)), [false, true]);
}

#[test]
fn the_patterns_within_rules_count_towards_a_documents_weight() {
    let item = |n: usize| format!(r"{{pattern: '/{n}/{{x:\pL{{200}}}}', matchStrategy: 1}}");
    let group = |items: &[String]| format!("{{apiName: a, predicateItems: [{}]}}", items.join(","));
    let items: Vec<_> = (0..100).map(item).collect();
    let several: Vec<_> = items.chunks(1).map(group).collect();
    for document in [group(&items), format!("[{}]", several.join(","))] {
        assert_eq!(refusal(GwApiGroup, document).code(), "patterns-too-heavy");
    }
}

#[test]
fn many_open_wildcards_take_no_time_on_a_long_path() {
    let group = ApiGroup::named("a").path(PathMatch::Ant, &format!("{}/b", "/**/a".repeat(30)));
    let (group, path) = (group.build().unwrap(), "/a".repeat(4000));
    assert!(!group.has_path(&path) && group.has_path(&format!("{path}/b")));
}

#[test]
fn rules_on_one_route_are_told_apart_by_their_values() {
    let document = |all: u32, each: u32, bots: u32| {
        let bot = "{parseStrategy: 2, fieldName: ua, pattern: bot}";
        let text = format!(
            "[{{resource: a, count: {bots}, paramItem: {bot}}}, {{resource: a, count: {all}}},
              {{resource: a, count: {each}, paramItem: {{parseStrategy: 0}}}}]"
        );
        rules(GwFlow, text)
    };
    let (base, mine, theirs) = (document(100, 10, 2), document(100, 5, 1), document(200, 10, 2));
    let lines: Vec<_> = diff(&base, &mine).iter().map(ToString::to_string).collect();
    assert_eq!(
        lines,
        ["a (by header ua matching bot) count 2 -> 1", "a (by client-ip) count 10 -> 5"]
    );
    assert_eq!(base.merge(&mine, &theirs, &Choices::new()), Ok(document(200, 5, 1)));
    let names = subjects(&base, &mine).into_iter().map(|one| (one.name, one.tightens_by));
    assert!(names.eq([("a:client-ip".into(), 50.0), ("a:header ua=bot".into(), 50.0)]));

    let own = rules(GwFlow, "{resource: a, count: 1, paramItem: {parseStrategy: 0}}");
    assert_eq!(diff(&own.over(&base), &document(100, 1, 2)), []);
}

#[test]
fn the_paths_of_a_group_merge_and_are_judged_one_by_one() {
    let group = |paths: &[&str]| -> Rules {
        let paths =
            paths.iter().fold(ApiGroup::named("a"), |all, it| all.path(PathMatch::Exact, it));
        vec![paths.build().unwrap()].into()
    };
    let (base, mine, theirs) = (group(&["/1", "/2"]), group(&["/1", "/2", "/3"]), group(&["/2"]));
    assert_eq!(base.merge(&mine, &theirs, &Choices::new()), Ok(group(&["/2", "/3"])));
    assert!(subjects(&base, &mine).into_iter().map(|one| one.name).eq(["a", "a=/3"]));
}
