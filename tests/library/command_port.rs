//! The command port, asked as Sentinel's Dashboard asks it.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    sync::mpsc,
    time::Duration,
};

use axum::{Router, routing::post};
use rulecast::{
    Call, CommandPort, Layout, ManualClock, Rulecast,
    control::{Control, Share, Target},
    rule::{Kind, Rules},
};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::{Answer, Source, answer, eventually, get, http, passes, serve, still_engine};

const DASHBOARD: (&str, &str) = ("user-agent", "Apache-HttpAsyncClient/4.1.3 (Java/17.0.15)");

struct Instance {
    source: Source,
    rulecast: Rulecast,
    clock: ManualClock,
    url: String,
}

impl Instance {
    fn start(port: CommandPort) -> Self {
        let source = Source::new();
        source.write(Kind::Flow, r#"[{"resource":"a|b","count":3},{"resource":"typo","count":1}]"#);
        let (engine, clock) = still_engine(&[]);
        let port = port.listen(([127, 0, 0, 1], 0).into());
        let rulecast = source.builder().engine(engine).command_port(port).start().unwrap();
        let url = format!("http://{}", rulecast.command_port().unwrap());
        Self { source, rulecast, clock, url }
    }

    fn get(&self, command: &str) -> Answer {
        get(&format!("{}/{command}", self.url), &[])
    }

    fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.get(command).1).unwrap()
    }

    fn post(&self, command: &str, form: &[(&str, &str)]) -> Answer {
        answer(http().post(format!("{}/{command}", self.url)).send_form(form.iter().copied()))
    }

    fn dashboard_reads(&self) {
        assert_eq!(get(&format!("{}/getRules?type=flow", self.url), &[DASHBOARD]).0, 200);
    }

    fn dashboard_sends(&self, data: &str) -> Answer {
        let request =
            http().post(format!("{}/setRules", self.url)).header(DASHBOARD.0, DASHBOARD.1);
        answer(request.send_form([("type", "flow"), ("data", data)]))
    }

    /// Edits the source, and waits for the instance to follow.
    fn store(&self, text: &str) {
        self.source.write(Kind::Flow, text);
        self.runs(text);
    }

    fn runs(&self, text: &str) {
        let digest = || self.rulecast.status().keys[0].choice.running.as_ref()?.digest;
        eventually(|| digest() == Some(rulecast::status::Digest::of(text)));
    }

    fn stored(&self) -> String {
        fs::read_to_string(self.source.path(Kind::Flow)).unwrap()
    }
}

#[test]
fn it_tells_rules_resources_and_finished_seconds() {
    let instance = Instance::start(CommandPort::new());
    passes(&instance.rulecast, "a|b", 5);
    assert_eq!(instance.json("getRules?type=FLOW")[0]["count"], 3.0);
    assert_eq!(instance.get("getRules?type=x"), (400, "invalid type".into()));
    assert_eq!(instance.json("getParamFlowRules"), serde_json::json!([]));
    assert!(
        matches!(instance.get("cluster/server/info"), (400, body) if body.contains("Unknown command"))
    );

    let tree = instance.json("jsonTree");
    assert!(tree[0].get("parentId").is_none());
    assert_eq!((&tree[2]["parentId"], &tree[2]["blockQps"]), (&tree[1]["id"], &2.into()));
    assert_eq!(instance.json("clusterNode?type=zero")[0]["oneMinuteTotal"], 5);

    let metric = "metric?startTime=1700000000999&endTime=1700000000999";
    assert_eq!(instance.get(metric).1, "");
    instance.clock.advance(Duration::from_secs(1));
    assert_eq!(instance.get(metric).1, "1700000000000|a_b|3|2|3|0|0|0|0|0\n");
    let traffic = instance.json("rulecast/traffic");
    assert_eq!(traffic["resources"][0]["second"]["blocked"], 2);
    assert_eq!(traffic["kinds"]["flow"]["unreached"], serde_json::json!([1]));
}

#[test]
fn by_default_it_is_on_loopback_read_only_and_closes_with_its_instance() {
    let source = Source::new();
    let [first, second] =
        [(); 2].map(|()| source.builder().command_port(CommandPort::new()).start().unwrap());
    let address = first.command_port().unwrap();
    assert!(address.ip().is_loopback() && second.command_port() != Some(address));
    let refused = http()
        .post(format!("http://{address}/setRules"))
        .send_form([("type", "flow"), ("data", "[]")]);
    assert_eq!(answer(refused), (400, "this command port is read-only".into()));
    drop(first);
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn stalled_peers_hold_a_bounded_number_of_sockets_and_are_dropped() {
    let instance = Instance::start(CommandPort::new());
    let send = |request: &str| {
        let mut peer = TcpStream::connect(instance.rulecast.command_port().unwrap()).unwrap();
        peer.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        peer.write_all(request.as_bytes()).unwrap();
        peer
    };
    let stalled = ["", "GET /version HT"].repeat(32).into_iter().map(send).collect::<Vec<_>>();
    let mut waiting = send("GET /version HTTP/1.0\r\n\r\n");
    waiting.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    assert!(waiting.peek(&mut [0]).is_err(), "a 65th connection was served");

    for mut peer in stalled {
        assert_eq!(peer.read(&mut [0]).unwrap(), 0);
    }
    let mut response = String::new();
    waiting.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    waiting.read_to_string(&mut response).unwrap();
    assert!(response.ends_with("1.8.9"), "{response}");
}

#[test]
fn a_write_goes_to_the_source_and_a_bad_one_nowhere() {
    let instance = Instance::start(CommandPort::new().writable());
    let data = r#"[{"resource":"100%+订单","count":8,"id":4,"app":"shop"}]"#;
    assert_eq!(
        instance.post("setRules", &[("type", "flow"), ("data", data)]),
        (200, "success".into())
    );
    let written = instance.stored();
    assert!(written.contains("100%+订单"));
    eventually(|| instance.json("getRules?type=flow")[0]["count"] == 8.0);

    assert_eq!(instance.post("setRules", &[("type", "flow")]).0, 400);
    assert_eq!(instance.post("setRules", &[("type", "flow"), ("data", "[{}]")]).0, 400);
    assert_eq!(instance.get("setRules?type=flow&data=%5B%5D").0, 400);
    let from_a_page =
        http().post(format!("{}/setRules", instance.url)).header("origin", "http://site.example");
    assert_eq!(answer(from_a_page.send_form([("type", "flow"), ("data", "[]")])).0, 403);
    assert_eq!(get(&format!("{}/version", instance.url), &[("host", "site.example")]).0, 403);
    assert_eq!(instance.stored(), written);
}

#[test]
fn a_canary_does_not_publish_its_candidate_to_everyone() {
    let instance = Instance::start(CommandPort::new().writable());
    let store = rulecast::open_store(instance.source.url()).unwrap();
    let control = Control::new(store, Layout::new("shop", Some("prod")).unwrap(), "test");
    let (runtime, candidate) = (Runtime::new().unwrap(), Rules::empty(Kind::Flow));
    eventually(|| runtime.block_on(control.instances()).unwrap().len() == 1);
    runtime.block_on(async {
        let plan = control.plan_start(&candidate, &Target::share(Share::Count(1))).await.unwrap();
        let receipt = control.apply(&plan, "").await.unwrap();
        assert!(control.wait_for(&receipt, Duration::from_secs(20)).await.unwrap().all_applied());
    });
    let (status, body) = instance.post("setRules", &[("type", "flow"), ("data", "[]")]);
    assert!(status == 400 && body.contains("rollout"), "{body}");
}

#[test]
fn the_heartbeat_gives_the_port_that_was_bound() {
    let (sender, forms) = mpsc::channel();
    let registry = post(async move |form: String| {
        sender.send(form).unwrap();
        r#"{"success":true}"#
    });
    let runtime = Runtime::new().unwrap();
    let dashboard = serve(&runtime, Router::new().route("/sentinel/registry/machine", registry));
    let instance = Instance::start(CommandPort::new().dashboard(&format!("{dashboard}/sentinel/")));
    let port = instance.rulecast.command_port().unwrap().port();
    assert_eq!(
        forms.recv_timeout(Duration::from_secs(20)).unwrap(),
        format!("app=shop&app_type=0&v=1.8.9&hostname=web-1&ip=127.0.0.1&port={port}"),
    );
    let _gateway =
        Instance::start(CommandPort::new().gateway().dashboard(&format!("{dashboard}/sentinel")));
    assert!(forms.recv_timeout(Duration::from_secs(20)).unwrap().contains("&app_type=1&"));
}

#[test]
fn the_gateway_commands_read_and_publish_their_kinds() {
    let instance = Instance::start(CommandPort::new().writable());
    let rule =
        r#"[{"resource":"api","count":2.0,"intervalSec":60,"paramItem":{"parseStrategy":0}}]"#;
    let group = r#"[{"apiName":"api","predicateItems":[{"matchStrategy":1,"pattern":"/a/**"}]}]"#;
    for (noun, kind, data) in
        [("Rules", Kind::GwFlow, rule), ("ApiDefinitions", Kind::GwApiGroup, group)]
    {
        let (read, write) = (format!("gateway/get{noun}"), format!("gateway/update{noun}"));
        assert_eq!(instance.json(&read), serde_json::json!([]));
        assert_eq!(instance.get(&format!("{write}?data=%5B%5D")).0, 400);
        assert_eq!(instance.post(&write, &[("data", data)]), (200, "success".into()));
        let sent = Rules::read(kind, data.as_bytes()).unwrap().value.to_json();
        assert_eq!(fs::read_to_string(instance.source.path(kind)).unwrap(), sent);
        eventually(|| instance.get(&read).1 == sent);
    }
}

#[test]
fn the_tree_has_each_resource_under_its_contexts_which_add_them_up() {
    let instance = Instance::start(CommandPort::new());
    passes(&instance.rulecast, "a|b", 2);
    for resource in ["a|b", "page"] {
        drop(instance.rulecast.entry(Call::new(resource).context("web")).unwrap());
    }
    let tree = instance.json("jsonTree");
    let line =
        |node: &Value| format!("{} {} {}", node["parentId"], node["resource"], node["passQps"]);
    let lines = tree.as_array().unwrap().iter().filter(|node| node["resource"] != "typo").map(line);
    let web =
        &tree.as_array().unwrap().iter().find(|node| node["resource"] == "web").unwrap()["id"];
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            r#"null "machine-root" 4"#,
            r#""0" "sentinel_default_context" 2"#,
            r#""1" "a|b" 2"#,
            r#""0" "web" 2"#,
            &format!(r#"{web} "a|b" 1"#),
            &format!(r#"{web} "page" 1"#),
        ]
    );
}

#[test]
fn a_list_that_the_dashboard_has_not_read_or_has_lost_undoes_nothing() {
    let instance = Instance::start(CommandPort::new().writable());
    let refused = |data: &str| {
        let before = instance.stored();
        let (status, body) = instance.dashboard_sends(data);
        assert!(status == 400 && body.contains("out of date"), "{body}");
        assert_eq!(instance.stored(), before);
    };
    instance.store(r#"[{"resource":"a","count":1}]"#);
    // Added from the page of resources, which reads no rules.
    refused(r#"[{"resource":"a","count":2,"limitApp":"web"}]"#);
    instance.dashboard_reads();
    // Someone has looked at another machine since.
    refused(r#"[{"resource":"b","count":2}]"#);
    instance.store(r#"[{"resource":"a","count":5}]"#);
    refused(r#"[{"resource":"a","count":2}]"#);

    instance.dashboard_reads();
    for data in [r#"[{"resource":"a","count":2}]"#, "[]"] {
        assert_eq!(instance.dashboard_sends(data), (200, "success".into()));
        instance.runs(&instance.stored());
    }
    assert_eq!(instance.stored(), "[]\n");
    // Read or not, a list that only adds a rule undoes nothing.
    instance.store("[ ]");
    assert_eq!(instance.dashboard_sends(r#"[{"resource":"b","count":2}]"#).0, 200);
}

#[test]
fn a_pattern_stays_one_though_the_dashboard_forgets_it() {
    let instance = Instance::start(CommandPort::new().writable());
    instance.store(
        r#"[{"resource":"/o/.*","regex":true,"count":3},
            {"resource":"c","count":1,"clusterConfig":{"flowId":3}}]"#,
    );
    instance.dashboard_reads();
    let data = r#"[{"resource":"/o/.*","regex":false,"count":4},
        {"resource":"c","regex":false,"count":1,"clusterConfig":{"flowId":3,"sampleCount":10}}]"#;
    assert_eq!(instance.dashboard_sends(data), (200, "success".into()));
    eventually(|| instance.json("getRules?type=flow")[0]["count"] == 4.0);
    assert_eq!(passes(&instance.rulecast, "/o/1", 9), 4);
}

#[test]
fn a_port_on_loopback_is_not_advertised_to_a_remote_dashboard() {
    let port =
        CommandPort::new().listen(([127, 0, 0, 1], 0).into()).dashboard("dashboard.invalid:8080");
    let refusal = Source::new().builder().command_port(port).start().unwrap_err().to_string();
    assert!(
        refusal.contains("the Dashboard at dashboard.invalid cannot reach 127.0.0.1"),
        "{refusal}"
    );
}
