use std::{fs, path::Path};

use rulecast::rule::Kind;

use crate::{Ran, Sandbox};

#[test]
fn every_trace_gives_javas_decisions() {
    let traces = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/traces");
    let folders = fs::read_dir(traces).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| path.is_dir()).collect();
    assert_eq!(folders.len(), 36);

    let sandbox = Sandbox::new();
    let differences = folders.iter().filter_map(|folder| {
        let mut command = sandbox.command("replay traffic.jsonl --decisions");
        for kind in Kind::ALL.iter().filter(|kind| folder.join(format!("{kind}.json")).exists()) {
            command.args(["--rules", &format!("{kind}={kind}.json")]);
        }
        let ours = Ran::of(command.current_dir(folder));
        let java = fs::read_to_string(folder.join("decisions.txt")).unwrap();
        let first = ours.out.lines().zip(java.lines()).enumerate().find(|(_, (a, b))| a != b);
        (ours.out != java).then(|| format!("{folder:?}: {first:?} {}", ours.err))
    });
    assert_eq!(differences.collect::<Vec<_>>(), [""; 0]);
}

const TRAFFIC: &str = r#"{"at":0,"resource":"订单"}
{"at":0,"resource":"订单","origin":null}
{"at":1.5,"resource":"订单"}
{"at":2,"resource":"other","orgin":"web"}
"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let rules = "[{resource: 订单, count: 10, controlBehavior: 2, maxQueueingTimeMs: 150}, {resource: typo, count: 1}]";
    sandbox.write("flow.yaml", rules);
    sandbox.write("traffic", TRAFFIC);
    sandbox
}

#[test]
fn the_summary_is_by_resource_and_names_what_looks_mistyped() {
    let sandbox = sandbox();
    let summary = sandbox.json("replay traffic --rules flow=flow.yaml");
    let first = &summary["resources"][0];
    assert_eq!(["passed", "waited", "blocked"].map(|field| first[field].as_u64()), [Some(1); 3]);
    let ran = sandbox.run("replay traffic --rules flow=flow.yaml");
    assert!(ran.out.contains("no request reached these rules: flow typo"), "{ran:?}");
    assert!(ran.err.contains(r#""orgin""#), "{ran:?}");
}

#[test]
fn traffic_as_windows_saves_it_gives_the_same_decisions() {
    let sandbox = sandbox();
    let windows = format!("\u{feff}{}\r\n", TRAFFIC.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let since_1970 = TRAFFIC.replace(r#""at":"#, r#""at":179876160000"#);
    for traffic in
        [TRAFFIC.trim_end().as_bytes(), windows.as_bytes(), &utf16, since_1970.as_bytes()]
    {
        sandbox.write("traffic", traffic);
        let decisions = sandbox.ok("replay traffic --rules flow=flow.yaml --decisions");
        assert_eq!(decisions, "pass\nwait 100\nblock flow\npass\n");
    }
}

#[test]
fn bad_traffic_is_refused_with_its_line() {
    let sandbox = sandbox();
    let nested = format!(r#"{{"at":9,"resource":"a","args":{}}}"#, "[".repeat(100_000));
    for (line, expected) in [
        (r#"{"at":1,"resource":"a"}"#, "line 5: `at` is earlier"),
        (r#"{"at":9}"#, "line 5: missing field `resource`"),
        (r#"{"at":1e30,"resource":"a"}"#, "not a time in milliseconds"),
        (r#"{"at":9,"resource":"a","rt":-1}"#, "not a time in milliseconds"),
        (r#"[{"at":9,"resource":"a"}]"#, "one JSON object"),
        (r#"{"at":9,"path":"orders"}"#, "`path` must be as a client sends it"),
        (r#"{"at":9,"path":"/","headers":{"a b":""}}"#, "cannot be sent in HTTP"),
        (r#"{"at":9,"path":"/","ip":"localhost"}"#, "invalid IP address"),
        (r#"{"at":9,"resource":"a","ip":"::1"}"#, "need a `path`"),
        (r#"{"at":9,"path":"/","count":2}"#, "has no `count`"),
        (&nested, "recursion limit"),
        (&"x".repeat(2 << 20), "longer than 1 MiB"),
    ] {
        sandbox.write("traffic", format!("{TRAFFIC}{line}"));
        sandbox.fails("replay traffic --rules flow=flow.yaml", expected);
    }
}

#[test]
fn the_instances_of_a_recording_share_a_fleet_wide_total() {
    let sandbox = Sandbox::new();
    let rule = |name, kind| {
        format!(
            "- {{resource: {name}, count: 1, clusterMode: true, clusterConfig: {{flowId: 1, thresholdType: {kind}}}}}\n"
        )
    };
    sandbox.write("flow.yaml", &(rule("total", 1) + &rule("each", 0)));
    let call =
        |(name, on)| format!("{{\"at\": 0, \"resource\": \"{name}\", \"instance\": \"{on}\"}}\n");
    let calls = [("total", "a"), ("total", "b"), ("each", "a"), ("each", "b")];
    sandbox.write("traffic.jsonl", calls.map(call).concat());
    let decisions = sandbox.ok("replay traffic.jsonl --rules flow=flow.yaml --decisions");
    assert_eq!(decisions, "pass\nblock flow\npass\npass\n");
}

#[test]
fn a_recording_that_failed_blames_no_rule() {
    let sandbox = Sandbox::new();
    sandbox.write("flow.yaml", "[{resource: a, count: 1}]");
    sandbox.write("traffic", "");
    let said = sandbox.ok("replay traffic --rules flow=flow.yaml");
    assert_eq!(said, "the traffic has no requests\n");
}
