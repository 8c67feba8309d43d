//! One agent beside one Java service.

use std::{
    fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    process::Stdio,
    thread,
};

use rulecast::rule::{Kind, Rules};
use rulecast_tests::{Process, eventually};

use crate::{
    service::Service,
    stage::{Agent, Stage, ask},
};

fn linked(stage: &Stage) -> (Service, Agent) {
    let mut service = Service::new("java-1");
    let agent = service.agent(stage, "");
    service.start(stage, None);
    stage.until_listed(1);
    (service, agent)
}

#[test]
fn the_stock_file_source_gets_shared_rules_switches_and_the_last_good_rules() {
    let stage = Stage::new();
    stage.run("publish flow RULES --app platform", "{resource: login, count: 7}", 0, &[]);
    stage.publish("flow", "{resource: pay, count: 5}");
    let (options, file) = ("--dir out --inherit platform", stage.path("out/flow.json"));
    let agent = stage.agent("java-1", options);
    assert_eq!(fs::read_to_string(stage.path("out/degrade.json")).unwrap(), "[]\n");
    let mut service = Service::new("java-1");
    service.start(&stage, Some(&file));
    assert_eq!([service.threshold("pay"), service.threshold("login")], [Some(5.0), Some(7.0)]);

    stage.until_listed(1);
    stage.run("disable flow --resource login --yes", "", 0, &["1 of 1 applied"]);
    eventually("Java drops the rule", || service.threshold("login").is_none());
    let good = fs::read_to_string(&file).unwrap();
    fs::remove_file(&file).unwrap();
    eventually("the file is back", || fs::read_to_string(&file).is_ok_and(|text| text == good));

    // A new agent that has no snapshot, beside a key that is broken and has no history.
    drop(agent);
    fs::remove_dir_all(&stage.source).and_then(|()| fs::create_dir(&stage.source)).unwrap();
    fs::write(stage.path("center/shop-flow-rules.json"), "[{oops").unwrap();
    let agent = stage.agent("java-2", options);
    assert_eq!((agent.get("/live").status, agent.get("/ready").status), (200, 503));
    assert_eq!(fs::read_to_string(&file).unwrap(), good);

    drop(agent);
    let _mistyped = stage.agent("java-3", "--dir out --app shpo");
    assert_eq!(fs::read_to_string(&file).unwrap(), good);
    eventually("status says why", || {
        stage.run("status --app shpo", "", 0, &[]).contains("keeps its rules")
    });
}

#[test]
fn a_port_that_is_not_java_s_is_named() {
    let stage = Stage::new();
    let other = stage.agent("other", "");
    let agent = stage.agent("java-1", &format!("--sentinel {}", other.address));
    eventually("it says why", || agent.get("/ready").text.contains("is not Java Sentinel"));
    assert!(agent.get("/metrics").text.contains("rulecast_ready{app=\"shop\"} 0"));
    stage.run("agent --listen 0 --dir out --cluster redis://127.0.0.1:1", "", 2, &["--token-port"]);
}

#[test]
fn a_service_that_cannot_report_or_has_a_rival_is_unfit_to_be_a_canary() {
    let stage = Stage::new();
    stage.publish("flow", "{resource: pay, count: 5000}");
    fs::write(stage.path("java-1.logs"), "not a directory").unwrap();
    let (mut service, _agent) = linked(&stage);
    let _other = stage.agent("other", "");
    service.load("pay", 50);
    stage.until(|status| status["problems"].to_string().contains("csp.sentinel.log.dir"));
    let line = "rollout run flow RULES --instance java-1 --steps 1,100% --bake 100s";
    stage.run(line, "{resource: pay, count: 1}", 1, &["java-1 refused: the service has calls"]);

    for _ in 0..2 {
        eventually("the rule is there", || service.threshold("pay") == Some(5000.0));
        service.command("setRules?type=flow&data=%5B%5D");
    }
    stage.until(|status| status["problems"].to_string().contains("something else keeps changing"));
}

/// A way to a command port, which clears the flow rules just after the first time that they are set.
fn meddler(port: SocketAddr) -> SocketAddr {
    const SETTING: &[u8] = b"POST /setRules?type=flow";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (address, mut has_meddled) = (listener.local_addr().unwrap(), false);
    let mut relay = move |mut agent: TcpStream| -> io::Result<()> {
        let (mut head, mut service) = ([0; SETTING.len()], TcpStream::connect(port)?);
        agent.read_exact(&mut head)?;
        service.write_all(&head)?;
        let (mut from, mut to) = (agent.try_clone()?, service.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        let mut answer = Vec::new();
        service.read_to_end(&mut answer)?;
        if head == SETTING && !std::mem::replace(&mut has_meddled, true) {
            ask(port, "GET /setRules?type=flow&data=%5B%5D", &[]);
        }
        agent.write_all(&answer)?;
        agent.shutdown(Shutdown::Both)
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|agent| _ = relay(agent)));
    address
}

#[test]
fn rules_that_are_cleared_before_they_are_read_back_are_given_again() {
    let (stage, mut service) = (Stage::new(), Service::new("java-1"));
    stage.publish("flow", "{resource: pay, count: 5}");
    service.start(&stage, None);
    let _agent = stage.agent("java-1", &format!("--sentinel {}", meddler(service.address())));
    assert_eq!(stage.until_listed(1)["instances"][0]["standings"]["flow"], "current");
    assert_eq!(service.threshold("pay"), Some(5.0));
}

#[test]
fn a_service_is_listed_while_it_lives_and_always_gets_its_rules_back() {
    let stage = Stage::new();
    stage.publish("flow", "{resource: pay, count: 5}");
    let mut service = Service::new("java-1");
    let agent = service.agent(&stage, "");
    eventually("it says why", || agent.get("/ready").text.contains("is closed"));
    stage.until_listed(0);

    service.start(&stage, None);
    assert_eq!(stage.until_listed(1)["instances"][0]["agent"], "java");
    assert_eq!((agent.get("/ready").status, service.threshold("pay")), (200, Some(5.0)));
    assert!(stage.publish("flow", "{resource: pay, count: 6}").contains("1 of 1 applied"));
    assert_eq!(service.threshold("pay"), Some(6.0));

    service.command("setRules?type=flow&data=%5B%5D");
    eventually("an edit is undone", || service.threshold("pay") == Some(6.0));
    service.kill();
    stage.until_listed(0);
    assert_eq!(agent.get("/ready").status, 503);
    stage.publish("flow", "{resource: pay, count: 7}");
    service.start(&stage, None);
    eventually("a new process has the rules", || service.threshold("pay") == Some(7.0));
    stage.until_listed(1);
}

#[test]
fn what_java_drops_or_has_no_module_for_is_a_refusal() {
    let (stage, mut service) = (Stage::new(), Service::new("java-1"));
    service.lacks = Some("sentinel-api-gateway");
    let _agent = service.agent(&stage, "");
    service.start(&stage, None);
    stage.until_listed(1);
    let said = ["java-1 refused: the service lacks Sentinel's module for gw-flow"];
    stage.run("publish gw-flow RULES --wait 60s", "{resource: a, count: 5}", 1, &said);
    assert!(stage.publish("gw-flow", "").contains("1 of 1 applied"));

    // `publish` would refuse a pattern that Java cannot compile.
    let rules =
        r#"[{"resource": "(?P<n>a)", "regex": true, "count": 5}, {"resource": "b", "count": 5}]"#;
    fs::write(stage.path("center/shop-flow-rules.json"), rules).unwrap();
    stage.until(|status| {
        status["problems"].to_string().contains("Java did not load a rule on (?P<n>a)")
    });
    assert_eq!(service.threshold("b"), Some(5.0));
    assert!(stage.publish("flow", "{resource: a, count: 5}").contains("1 of 1 applied"));
}

#[test]
fn every_kind_arrives_and_does_what_it_would_in_rust() {
    let stage = Stage::new();
    let (mut service, _agent) = linked(&stage);
    let breaker = "grade: 2, timeWindow: 600, minRequestAmount: 1, statIntervalMs: 600000";
    let documents = [
        ("flow", "{resource: '订单+100%', count: 0}, {resource: 'shut/.*', regex: true, count: 0}"),
        (
            "degrade",
            &format!(
                "{{resource: '*', count: 1, {breaker}}}, {{resource: own.1, count: 99, {breaker}}}"
            ),
        ),
        (
            "param-flow",
            "{resource: item, paramIdx: -1, count: 0, paramFlowItemList: [{object: vip, count: 9}]}",
        ),
        ("system", "{qps: 100000, maxThread: 100}, {qps: 200000}"),
        (
            "authority",
            "{resource: admin, limitApp: 'ops, web'}, {resource: admin, limitApp: web, strategy: 1}",
        ),
        (
            "gw-api-group",
            "{apiName: api, predicateItems: [{pattern: /b}, {pattern: '/a/**', matchStrategy: 1}]}",
        ),
        (
            "gw-flow",
            "{resource: api, resourceMode: 1, count: 5, interval: 2, intervalUnit: 1, paramItem: {parseStrategy: 0}}",
        ),
    ];
    for (kind, rules) in documents {
        assert!(stage.publish(kind, rules).contains("1 of 1 applied"), "{kind}");
    }
    assert!(service.command("gateway/getRules").contains(r#""intervalSec":120"#));
    let calls = [
        ("订单+100% web x", 0),
        ("shut/a web x", 0),
        ("any web fail", 2),
        ("ownX1 web fail", 2),
        ("own.1 web fail", 5),
        ("item web x", 0),
        ("item web vip", 5),
        ("admin ops x", 5),
        ("admin web x", 0),
    ];
    for (call, passes) in calls {
        assert_eq!(service.passes(5, call), passes, "{call}");
    }

    let mut open = |command: &str| {
        stage.run(&format!("{command} --yes"), "", 0, &["1 of 1 applied"]);
        ["shut/a web x", "shut/b web x"].map(|call| service.passes(1, call))
    };
    assert_eq!(open("disable flow --resource shut/a"), [1, 0]);
    assert_eq!(open("disable --all"), [1, 1]);
    assert_eq!(open("enable flow --resource shut/a"), [0, 1]);
    stage.until(|status| {
        status["problems"].as_array().unwrap().iter().all(|one| one["type"] == "switched-off")
    });
}

#[test]
fn java_s_calls_reach_the_metrics_and_a_guard_says_that_it_sees_no_shadow() {
    let stage = Stage::new();
    stage.publish("flow", "{resource: pay, count: 5000}, {resource: shut, count: 0}");
    let (mut service, agent) = linked(&stage);
    service.load("pay", 100);
    service.load("shut", 10);
    eventually("the blocks are counted", || {
        let is_blocks =
            |line: &&str| line.contains(r#"resource="shut""#) && line.contains(r#"kind="java""#);
        agent.get("/metrics").text.lines().find(is_blocks).is_some_and(|line| !line.ends_with(" 0"))
    });
    let rules = "{resource: pay, count: 4000}, {resource: shut, count: 0}";
    let said = ["cannot count what", "pay: not judged", "promoted"];
    stage.run("rollout run flow RULES --bake 3s", rules, 0, &said);
    assert_eq!(service.threshold("pay"), Some(4000.0));
}

/// Gives a guard whose one canary is the Java service, and the fleet's other instance.
fn guarded(stage: &Stage) -> (Process, Agent) {
    let other = stage.agent("other", "");
    stage.until_listed(2);
    let line = "rollout run flow RULES --instance java-1 --steps 1,100% --bake 100s";
    let mut guard = stage.command(line, "{resource: pay, count: 4000}");
    let log = fs::File::create(stage.path("guard.log")).unwrap();
    let guard = Process::spawn(guard.stdout(Stdio::null()).stderr(log));
    stage.until(|status| status["kinds"][0]["rollout"]["health"]["reporting"] == 1);
    (guard, other)
}

#[test]
fn an_agent_that_is_stopped_takes_a_guarded_candidate_back() {
    let stage = Stage::new();
    stage.publish("flow", "{resource: pay, count: 5000}");
    let (service, mut agent) = linked(&stage);
    let _rollout = guarded(&stage);
    assert_eq!(service.threshold("pay"), Some(4000.0));
    agent.process.signal("TERM");
    assert!(agent.process.0.wait().unwrap().success());
    assert_eq!(service.threshold("pay"), Some(5000.0));
}

#[test]
fn an_agent_that_is_stopped_leaves_nothing_in_its_files_that_was_to_end() {
    let stage = Stage::new();
    let others = "{resource: list, count: 2}, {resource: mail, count: 3}";
    stage.publish("flow", &format!("{{resource: pay, count: 1}}, {others}"));
    let mut agent = stage.agent("java-1", "--dir out");
    stage.until_listed(1);
    let candidate = format!("{{resource: pay, count: 9}}, {others}");
    stage.run("rollout start flow RULES --instance java-1", &candidate, 0, &["1 of 1 applied"]);
    stage.run("disable flow --resource list --for 1h --wait 60s", "", 0, &["1 of 1 applied"]);
    stage.run("disable flow --resource mail --wait 60s", "", 0, &["1 of 1 applied"]);
    let counts = || {
        let rules = Rules::read(Kind::Flow, &fs::read(stage.path("out/flow.json")).unwrap());
        Vec::from_iter(rules.unwrap().value.iter().map(|rule| rule.outline().to_string()))
    };
    assert_eq!(counts(), ["count 9"]);
    agent.process.signal("TERM");
    assert!(agent.process.0.wait().unwrap().success());
    assert_eq!(counts(), ["count 1", "count 2"]);
}

#[test]
fn a_version_whose_file_cannot_be_written_is_not_said_to_run() {
    let stage = Stage::new();
    stage.publish("flow", "{resource: pay, count: 100}");
    let _agent = stage.agent("java-1", "--dir out");
    let runs = |status: &serde_json::Value| status["instances"][0]["kinds"]["flow"]["runs"].clone();
    let before = runs(&stage.until(|status| runs(status).is_string()));
    fs::rename(stage.path("out"), stage.path("moved")).unwrap();
    fs::write(stage.path("out"), "").unwrap();
    stage.run("publish flow RULES --wait 60s", "{resource: pay, count: 7}", 1, &["cannot write"]);
    assert_eq!(runs(&stage.until_listed(1)), before);
    stage.run("disable flow --resource pay --wait 60s", "", 1, &["cannot write"]);
    fs::remove_file(stage.path("out")).unwrap();
    stage.until(|status| runs(status) == status["kinds"][0]["stored"]["version"]);
}

#[test]
fn a_canary_whose_service_dies_has_crashed() {
    let stage = Stage::new();
    stage.publish("flow", "{resource: pay, count: 5000}");
    let (mut service, _agent) = linked(&stage);
    let (mut guard, _other) = guarded(&stage);
    service.kill();
    eventually("the guard ends", || guard.has_exited());
    let said = fs::read_to_string(stage.path("guard.log")).unwrap();
    assert!(said.contains("crashed") && said.contains("java-1"), "{said}");
}
