//! `/check`, `/auth`, and what an operator sees of an agent that answers them.

use std::{
    net::TcpListener,
    process::Stdio,
    time::{Duration, Instant},
};

use rulecast_tests::{Process, eventually};

use crate::stage::{Stage, ask};

const TWO_AN_HOUR: &str = "paramIdx: 1, count: 2, durationInSec: 3600";

#[test]
fn a_check_has_a_resource_an_origin_and_arguments() {
    let stage = Stage::new();
    stage.publish("param-flow", &format!("{{resource: '订 单', {TWO_AN_HOUR}}}"));
    stage.publish("authority", "{resource: admin, limitApp: ops}");
    stage
        .publish("flow", "{resource: slow, count: 5, controlBehavior: 2, maxQueueingTimeMs: 5000}");
    let agent = stage.agent("web-1", "");
    let order = |user: &str| format!("resource=%E8%AE%A2+%E5%8D%95&arg=&arg={user}");
    assert_eq!(["a", "b", ""].map(|user| agent.passes(4, &order(user))), [2, 2, 4]);
    let refusal = agent.get(&format!("/check?{}", order("a")));
    assert_eq!(refusal.status, 429);
    assert!(
        refusal.text.contains("retry-after: 3") && refusal.text.contains("blocked: param-flow")
    );
    assert_eq!(
        ["ops", "web"].map(|who| agent.passes(1, &format!("resource=admin&origin={who}"))),
        [1, 0]
    );

    let began = Instant::now();
    assert_eq!(agent.passes(3, "resource=slow"), 3);
    assert!(began.elapsed() >= Duration::from_millis(390));
    eventually("the blocks are counted", || {
        let is_blocks =
            |line: &&str| line.contains("订 单") && line.contains(r#"kind="param-flow""#);
        agent.get("/metrics").text.lines().find(is_blocks).is_some_and(|line| line.ends_with(" 5"))
    });
}

#[test]
fn a_malformed_request_is_named_and_spends_nothing() {
    let stage = Stage::new();
    stage.publish("gw-flow", "{resource: a, count: 1, intervalSec: 3600}");
    let agent = stage.agent("web-1", "--trust-proxy 127.0.0.1");
    let (uri, huge) = ("X-Forwarded-Uri: /", format!("Cookie: {}", "c".repeat(70_000)));
    let requests: [(&str, &[&str], u16, &str); 13] = [
        ("GET /check", &[], 400, "resource is missing"),
        ("GET /check?resource=+", &[], 400, "resource is missing"),
        ("GET /check?resource=a&resource=b", &[], 400, "given twice"),
        ("GET /check?resource=a&orign=b", &[], 400, "orign"),
        ("GET /check?resource=a&arg=%ff", &[], 400, "UTF-8"),
        ("GET /check?resource=a&arg=100%", &[], 400, "UTF-8"),
        ("POST /check?resource=a", &[], 405, "GET"),
        ("GET /checks?resource=a", &[], 404, "/check"),
        ("GET /auth/a", &[], 400, "X-Forwarded-Uri"),
        ("GET /auth/a", &[uri, uri], 400, "given twice"),
        ("GET /auth/a", &["X-Forwarded-Uri: nonsense"], 400, "x-forwarded-uri"),
        ("GET /auth/a", &[uri, "X-Forwarded-For: nobody"], 400, "x-forwarded-for"),
        ("GET /auth/a", &[uri, &huge], 431, ""),
    ];
    for (line, headers, status, said) in requests {
        let answer = ask(agent.address, line, headers);
        assert!(answer.status == status && answer.text.contains(said), "{line}: {answer:?}");
    }
    assert_eq!(agent.passes(2, "resource=a"), 1);
}

#[test]
fn a_client_s_address_is_taken_only_from_a_trusted_proxy() {
    let stage = Stage::new();
    stage.publish(
        "gw-flow",
        "{resource: api, count: 1, intervalSec: 3600, paramItem: {parseStrategy: 0}}",
    );
    for (options, second) in
        [("", 429), ("--trust-proxy 10.0.0.0/8", 429), ("--trust-proxy 127.0.0.1", 200)]
    {
        let agent = stage.agent("web-1", options);
        let from = |clients: &str| {
            let headers = ["X-Forwarded-Uri: /", &format!("X-Forwarded-For: {clients}")];
            ask(agent.address, "GET /auth/api", &headers).status
        };
        let statuses = ["192.0.2.1", "192.0.2.2", "192.0.2.3, 192.0.2.2"].map(from);
        assert_eq!(statuses, [200, second, 429], "{options}");
    }
}

#[test]
fn status_names_the_rules_that_need_to_see_a_call_end() {
    let stage = Stage::new();
    stage.run(
        "publish degrade RULES --app platform",
        "{resource: pay, grade: 2, count: 1, timeWindow: 5}",
        0,
        &[],
    );
    stage.publish("flow", "{resource: works, count: 1}, {resource: upload, count: 9}, {resource: upload, grade: 0, count: 5}");
    stage.publish("system", "{qps: 100, maxThread: 5}");
    let _agent = stage.agent("web-1", "--inherit platform");
    stage.until_listed(1);
    let said = [
        "web-1 (agent for checks)",
        "there: upload (concurrency) (web-1)",
        "there: pay (",
        "there: maxThread (",
    ];
    stage.run("status --check", "", 1, &said);
}

#[test]
fn a_guard_judges_blocks_and_claims_nothing_of_errors_or_latency() {
    let stage = Stage::new();
    stage.publish("flow", "{resource: pay, count: 50000}");
    let agent = stage.agent("web-1", "");
    stage.until_listed(1);
    let roll_out = |count: u32| {
        let rules = format!("{{resource: pay, count: {count}}}");
        let mut command = stage.command("rollout run flow RULES --bake 2s", &rules);
        let log = std::fs::File::create(stage.path("guard.log")).unwrap();
        let mut guard = Process::spawn(command.stdout(log.try_clone().unwrap()).stderr(log));
        eventually("the guard ends", || {
            assert_eq!(agent.passes(10, "resource=pay"), 10);
            guard.has_exited()
        });
        std::fs::read_to_string(stage.path("guard.log")).unwrap()
    };
    let (bad, good) = (roll_out(1), roll_out(40000));
    assert!(bad.contains("pay: the candidate would block"), "{bad}");
    assert!(
        good.contains("promoted") && good.contains("blocked 0.0%") && !good.contains("p99"),
        "{good}"
    );
}

#[test]
fn what_cannot_start_says_why_and_a_signal_leaves_the_fleet() {
    let stage = Stage::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("agent --listen {}", taken.local_addr().unwrap());
    stage.run(&line, "", 1, &["cannot listen on"]);
    stage.run("agent --listen 0 --dir RULES/rules", "", 1, &["cannot write to"]);
    stage.run("agent --listen 0 --sentinel localhost", "", 2, &["HOST:PORT"]);

    let mut agent = stage.agent("web-1", "");
    assert!(agent.address.ip().is_loopback() && agent.get("/ready").status == 200);
    stage.until_listed(1);
    agent.process.signal("TERM");
    assert!(agent.process.0.wait().unwrap().success());
    let status = stage.command("status", "").stderr(Stdio::null()).output().unwrap();
    assert!(String::from_utf8(status.stdout).unwrap().contains("no live instances"));
}

#[test]
fn a_rule_on_a_group_that_does_not_exist_is_named() {
    let stage = Stage::new();
    let group = |name: &str| format!("{{apiName: {name}, predicateItems: [{{pattern: /a}}]}}");
    let said = "limit nothing without them: orders";
    assert!(
        stage.publish("gw-flow", "{resource: orders, resourceMode: 1, count: 5}").contains(said)
    );
    assert!(!stage.publish("gw-api-group", &group("orders")).contains(said));
    stage.run("status --check", "", 0, &[]);
    assert!(stage.publish("gw-api-group", &group("order")).contains(said));
    stage.run("status --check", "", 1, &["their rules limit nothing: orders"]);
}

#[test]
fn restore_finds_an_agent_s_command_port_and_names_a_wrong_one() {
    let stage = Stage::new();
    let key = stage.path("center/shop-flow-rules.json");
    std::fs::write(&key, r#"[{"resource": "pay", "count": 7}]"#).unwrap();
    let agent = stage.agent("web-1", "");
    stage.until(|status| status["instances"][0]["kinds"]["flow"]["runs"].is_string());
    std::fs::remove_file(key).unwrap();
    stage.run(
        &format!("restore flow --from {}", agent.address),
        "",
        1,
        &["is that a command port?"],
    );
    stage.run("restore flow", "", 0, &["which web-1 holds"]);
    stage.run("get flow", "", 0, &["pay"]);
}
