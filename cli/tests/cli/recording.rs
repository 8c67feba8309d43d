//! `record` on live instances, and `suggest`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    thread,
    time::Duration,
};

use axum::{Router, routing::any};
use rulecast::{Arg, Call, CommandPort, Rulecast, layer::RulecastLayer};
use serde_json::{Value, json};

use crate::{Ran, Sandbox, eventually};

fn instance(sandbox: &Sandbox, id: &str, has_port: bool) -> Rulecast {
    let builder = Rulecast::builder(sandbox.path("rules").to_str().unwrap(), "shop").env("prod");
    let mut builder = builder.instance(id).state_dir(None);
    if has_port {
        builder = builder.command_port(CommandPort::new().listen(([127, 0, 0, 1], 0).into()));
    }
    let instance = builder.start().unwrap();
    eventually(|| sandbox.ok("status").contains(id));
    instance
}

/// Runs a command, and repeats `calls` until it has ended.
fn during(sandbox: &Sandbox, line: &str, calls: impl Fn()) -> (Ran, Vec<Value>) {
    let ran = thread::scope(|scope| {
        let running = scope.spawn(|| sandbox.run(line));
        eventually(|| {
            calls();
            running.is_finished()
        });
        running.join().unwrap()
    });
    assert_eq!(ran.code, 0, "{}", ran.err);
    let lines = ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    (ran, lines)
}

fn distinct(lines: &[Value], resource: &str, field: &str) -> BTreeSet<String> {
    let own = lines.iter().filter(|line| line["resource"] == resource);
    own.map(|line| line.pointer(field).unwrap_or(&Value::Null).to_string()).collect()
}

#[test]
fn a_recording_has_every_instance_and_no_arguments_value() {
    let sandbox = Sandbox::new();
    sandbox.write("rules/shop-flow-prod.json", r#"[{"resource": "shut", "count": 0}]"#);
    let [one, two, _mute] = [("web-1", true), ("web-2", true), ("web-3", false)]
        .map(|(id, has_port)| instance(&sandbox, id, has_port));
    let unended = std::sync::Mutex::new(Vec::new());
    let calls = || {
        for (instance, seven) in [(&one, Arg::Int(7)), (&two, "7".into())] {
            let args = [seven, Arg::Null, Arg::List(vec!["ada@example.com".into()])];
            let call = Call::new("pay").origin("app").context("web").count(2).inbound();
            let mut entry = instance.entry(call.args(&args)).unwrap();
            thread::sleep(Duration::from_millis(2));
            entry.set_error();
        }
        assert!(one.entry("shut").is_err());
        unended.lock().unwrap().push(two.entry("stream").unwrap());
    };
    let (ran, lines) = during(&sandbox, "record --for 2s", calls);
    assert!(ran.err.contains("web-3 are missing: it has no command port"), "{}", ran.err);
    assert!(
        !ran.out.contains("ada@") && lines.iter().all(|line| line["at"].as_f64() < Some(2000.0))
    );

    assert_eq!(
        distinct(&lines, "pay", "/instance"),
        [r#""web-1""#, r#""web-2""#].map(String::from).into()
    );
    let first = |resource| lines.iter().find(|line| line["resource"] == resource).unwrap();
    let pay = first("pay");
    let fields = ["origin", "context", "count", "inbound", "error"].map(|field| &pay[field]);
    assert_eq!(json!(fields), json!(["app", "web", 2, true, true]));
    assert!(pay["rt"].as_f64() >= Some(2.0) && pay["args"][1].is_null(), "{pay}");
    assert!(first("shut")["rt"].is_null() && first("stream")["rt"].as_f64() > Some(100.0));
    let hashes = distinct(&lines, "pay", "/args/0");
    assert!(hashes.len() == 1 && hashes != distinct(&lines, "pay", "/args/2/0"), "{hashes:?}");

    sandbox.write("traffic", &ran.out);
    sandbox.write("flow.json", sandbox.ok("suggest traffic --headroom 1"));
    let replayed = sandbox.run("replay traffic --rules flow=flow.json --json");
    let total = &serde_json::from_str::<Value>(&replayed.out).unwrap()["total"];
    assert_eq!((&total["passed"], &*replayed.err), (&json!(lines.len()), ""));

    let (_, again) = during(&sandbox, "record --for 1s", calls);
    let others = distinct(&again, "pay", "/args/0");
    assert!(others.len() == 1 && others != hashes, "each recording has its own key");
}

#[test]
fn a_request_that_its_methods_rule_blocks_counts_for_its_route_too() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rules/shop-flow-prod.json",
        r#"[{"resource": "POST:/.*", "regex": true, "count": 0}]"#,
    );
    let web = instance(&sandbox, "web-1", true);
    let router = Router::new().route("/login", any(async || "")).layer(RulecastLayer::new(&web));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
    let (ran, lines) = during(&sandbox, "record --for 2s", || {
        for path in ["login", "no-route"] {
            let answer = ureq::post(format!("http://{address}/{path}")).send("");
            assert!(matches!(answer, Err(ureq::Error::StatusCode(429))), "{answer:?}");
        }
    });
    let names = ["POST:/login", "/login", "/no-route"];
    let [narrow, wide, junk] =
        names.map(|name| lines.iter().filter(|line| line["resource"] == name).count());
    // The recording may begin or end between the two lines of a request.
    assert!(narrow > 1 && narrow.abs_diff(wide) <= 1 && junk == 0, "{}", ran.out);

    sandbox.write("traffic", &ran.out);
    let rules = sandbox.json("suggest traffic --headroom 1");
    let count = |name| {
        let rule = rules.as_array().unwrap().iter().find(|rule| rule["resource"] == name);
        rule.unwrap()["count"].as_f64().unwrap()
    };
    assert!(count("/login") >= count("POST:/login") - 1.0, "{rules}");
}

#[test]
fn a_recording_ends_at_its_size_and_when_an_instance_cannot_keep_up() {
    let sandbox = Sandbox::new();
    sandbox.fails("record --for 1h", "no live instances");
    assert_eq!(sandbox.run("record --for 2h").code, 2);
    let web = instance(&sandbox, "web-1", true);
    let name = "x".repeat(5000);
    let calls = |count| {
        (0..count).for_each(|_| drop(web.entry(Call::new(&name).origin(&name).context(&name))))
    };
    let (ran, _) = during(&sandbox, "record --for 1h --max-mb 1", || calls(20));
    assert!((900_000..=1_000_000).contains(&ran.out.len()) && ran.err.contains("ended early"));
    let (ran, lines) = during(&sandbox, "record --for 1h", || calls(6000));
    assert!(!lines.is_empty() && ran.err.contains("faster than"), "{}", ran.err);
}

#[test]
fn an_instance_ends_the_recordings_that_nobody_fetches() {
    let sandbox = Sandbox::new();
    let web = instance(&sandbox, "web-1", true);
    let url = format!("http://{}/rulecast/record", web.command_port().unwrap());
    for id in 0..4 {
        let form = format!("layer=shop&recording={id}&step=start&key=1&millis=3600000");
        assert!(ureq::get(format!("{url}?{form}")).call().is_err());
        ureq::post(&url).send(form).unwrap();
    }
    sandbox.fails("record --for 1ms", "too many recordings");
    eventually(|| {
        thread::sleep(Duration::from_millis(500));
        sandbox.run("record --for 1ms").code == 0
    });
}

#[test]
fn ctrl_c_keeps_what_was_recorded() {
    let sandbox = Sandbox::new();
    let web = instance(&sandbox, "web-1", true);
    let mut running = sandbox.spawn("record --for 1h");
    // Nothing shows when the recording has begun, so the calls go on for a while.
    for _ in 0..150 {
        drop(web.entry("pay"));
        thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(running.interrupt(), Some(0));
    running.line_with(r#""resource":"pay""#);
}

#[test]
fn a_suggestion_is_the_peak_of_one_instance_times_the_headroom() {
    let sandbox = Sandbox::new();
    let mut traffic = String::from("{\"at\":0,\"resource\":\"(unknown)\"}\n");
    for at in (0..3000).step_by(100) {
        for instance in ["a", "b", "c"] {
            writeln!(traffic, r#"{{"at":{at},"resource":"订单|x","instance":"{instance}"}}"#)
                .unwrap();
        }
    }
    sandbox.write("traffic", traffic);
    let count = |options| sandbox.json(&format!("suggest traffic {options}"));
    let counts =
        ["", "--headroom 1.1", "--headroom 0.01"].map(|options| count(options)[0]["count"].clone());
    assert_eq!(counts, [15.0, 11.0, 1.0]);
    assert_eq!(count("").as_array().unwrap().len(), 1);
    let report = sandbox.run("suggest traffic --headroom 0.5").err;
    assert!(report.ends_with("would have blocked 45 of 90 requests\n"), "{report}");

    for headroom in ["0", "NaN", "inf", "x"] {
        assert_eq!(sandbox.run(&format!("suggest traffic --headroom {headroom}")).code, 2);
    }
    sandbox.fails("suggest -", "no requests");
    sandbox.fails("suggest absent", "absent");
    sandbox.write("cut", "{\"at\":0,\"resource\":\"a\"}\n{\"at\":1,\"reso");
    sandbox.fails("suggest cut", "cut: line 2");
    let many = (0..50_001).map(|number| format!("{{\"at\":0,\"resource\":\"/{number}\"}}\n"));
    sandbox.write("many", many.collect::<String>());
    sandbox.fails("suggest many", "many: line 50001: there are more than 50000 resources");
}

#[test]
fn suggest_says_what_the_engine_would_have_blocked() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let (mut traffic, mut at) = (String::new(), 1_700_000_000_123_u64);
    for _ in 0..5000 {
        at += if random.u8(..) == 0 { random.u64(..2000) } else { random.u64(..12) };
        let [resource, instance, count] = [5, 3, 4].map(|most| random.u32(1..most).to_string());
        let line = format!(r#""resource":"r{resource}","instance":"{instance}","count":{count}"#);
        writeln!(traffic, r#"{{"at":{at},{line}}}"#).unwrap();
    }
    sandbox.write("traffic", traffic);
    let blocked = |report: Value| -> BTreeMap<_, _> {
        let rows = report["resources"].as_array().unwrap().iter();
        rows.map(|row| (row["resource"].to_string(), row["blocked"].as_u64().unwrap())).collect()
    };
    for headroom in [0.3, 0.97, 1.0] {
        let ran = sandbox.run(&format!("suggest traffic --headroom {headroom} --json"));
        sandbox.write("flow.json", ran.out);
        let said = blocked(serde_json::from_str(&ran.err).unwrap());
        assert_eq!(said, blocked(sandbox.json("replay traffic --rules flow=flow.json")));
        assert_eq!(said.values().all(|&blocked| blocked == 0), headroom == 1.0);
    }
}
