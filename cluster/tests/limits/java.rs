//! Java's token server 1.8.9, and one of Java's clients beside the instances.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{ChildStdout, Command, Stdio},
    sync::Once,
};

use rulecast::{Call, rule::Kind, status::BackendState};
use rulecast_tests::{Center, Process, Product, eventually};

use crate::{
    fleet::{Fleet, WINDOW, assert_about, drain_gently, rules, total},
    rollouts::first,
};

/// Java lets a call in while the window's rate plus the call is within `count`.
const TOKENS_OF_TWO: u64 = WINDOW;

struct TokenServer {
    process: Process,
    output: BufReader<ChildStdout>,
    port: u16,
}

impl TokenServer {
    /// Starts on `port`, or with 0 on any.
    fn start(port: u16, flow: &[String], hot: &[String]) -> Self {
        static BUILD: Once = Once::new();
        let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../benches/peers/token-server");
        BUILD
            .call_once(|| assert!(Command::new(project.join("build")).status().unwrap().success()));
        let mut java = Command::new(project.join("run"));
        java.args([
            "interop",
            &port.to_string(),
            &rules(Kind::Flow, flow).to_json(),
            &rules(Kind::ParamFlow, hot).to_json(),
        ]);
        let mut process = Process::spawn(java.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let output = BufReader::new(process.0.stdout.take().unwrap());
        let mut server = Self { process, output, port };
        server.port = server.number() as u16;
        server
    }

    fn url(&self) -> Option<String> {
        Some(format!("sentinel://127.0.0.1:{}?namespace=bench", self.port))
    }

    /// How many of Java's own calls pass: `FLOW_ID CALLS [INT]`.
    fn java_passes(&mut self, calls: &str) -> u64 {
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{calls}").unwrap();
        self.number()
    }

    fn number(&mut self) -> u64 {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim().parse().unwrap()
    }
}

/// Two instances. Java's client is the third that the server counts.
fn fleet(server: &TokenServer, flow: &[String], hot: &[String]) -> Fleet {
    let fleet =
        Fleet::new(server.url()).with(Kind::Flow, flow).with(Kind::ParamFlow, hot).launched(2);
    fleet.settle(3);
    fleet
}

#[test]
fn rust_and_java_share_one_limit() {
    let flow = [total("a", 2, ""), total("t", 2, "")];
    let hot = [total(
        "h",
        2,
        r#","paramIdx":0,"paramFlowItemList":[{"object":"0","classType":"int","count":0}]"#,
    )];
    let mut server = TokenServer::start(0, &flow, &hot);
    let fleet = fleet(&server, &flow, &hot);

    let by_java = server.java_passes("97 100");
    let by_rust = fleet.drain("a");
    assert_about(&[by_java, by_rust[0], by_rust[1]], TOKENS_OF_TWO);
    assert!(by_java > 80 && server.java_passes("97 50") == 0);

    let by_java = server.java_passes("104 100 7");
    assert_about(
        &[by_java, fleet.drain(Call::new("h").args(&[7.into()])).iter().sum()],
        TOKENS_OF_TWO,
    );
    assert!(fleet.instances[0].entry(Call::new("h").args(&[8.into()])).is_ok());
    // A value that no frame can hold is limited by the share.
    assert_eq!(fleet.drain(Call::new("h").args(&["x".repeat(2000).into()])), [2 * WINDOW / 3; 2]);

    let tried = drain_gently(|| fleet.instances[0].try_entry("t").is_ok());
    assert_about(&[tried], TOKENS_OF_TWO);
    fleet.comes_to_report(&[]);
}

#[test]
fn a_rule_that_the_server_lacks_and_a_server_that_is_gone_leave_the_shares() {
    let flow = [total("a", 2, ""), total("b", 2, ""), total("c", 2, "")];
    let server = TokenServer::start(0, &flow[..2], &[]);
    let fleet = fleet(&server, &flow, &[]);
    assert_eq!(fleet.drain("c"), [2 * WINDOW / 3; 2]);
    let problem = fleet.comes_to_report(&["backend-declines"]).problems[0].message.to_string();
    assert!(problem.contains("no rule with flowId 99"), "{problem}");

    let port = server.port;
    drop(server);
    // The store lists two, but Java's instances are still out there.
    assert_eq!(fleet.drain("a"), [2 * WINDOW / 3; 2]);
    fleet.comes_to_report(&["backend-down"]);
    let _server = TokenServer::start(port, &flow, &[]);
    fleet.settle(3);
    assert_about(&fleet.drain("b"), TOKENS_OF_TWO);
}

#[test]
fn a_canary_has_its_share_of_the_candidate_and_the_others_what_the_server_has_left() {
    let flow = [total("a", 2, "")];
    let server = TokenServer::start(0, &flow, &[]);
    let fleet = fleet(&server, &flow, &[]);
    fleet.carry_out(fleet.control.plan_start(&rules(Kind::Flow, &[total("a", 1, "")]), &first(1)));
    let passed = fleet.drain("a");
    assert_eq!(passed[0], WINDOW / 3);
    assert_about(&passed, TOKENS_OF_TWO);
}

#[test]
fn a_port_that_is_no_token_server_is_a_backend_that_is_down() {
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::new(Some(format!("sentinel://{}", redis.address())))
        .with(Kind::Flow, &[total("a", 1, "")])
        .launched(1);
    eventually("it is down", || fleet.heard.lock().contains(&BackendState::Down));
    assert_eq!(fleet.drain("a"), [WINDOW]);
}
