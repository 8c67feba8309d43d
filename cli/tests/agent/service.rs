//! A real Java Sentinel process, which `tests/java-service` has the source of.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    process::{ChildStdout, Command, Stdio},
    sync::Once,
};

use rulecast_tests::{Ports, Process, java};
use serde_json::Value;

use crate::stage::{Agent, Stage, ask};

const HOME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/java-service");

/// The place of one service, whether or not that is running.
pub struct Service {
    id: String,
    ports: Ports,
    /// A part of the name of a jar that it is to do without.
    pub lacks: Option<&'static str>,
    running: Option<(Process, BufReader<ChildStdout>)>,
}

impl Service {
    pub fn new(id: &str) -> Self {
        static BUILD: Once = Once::new();
        BUILD.call_once(|| {
            assert!(Command::new(format!("{HOME}/build")).status().unwrap().success())
        });
        Self { id: id.into(), ports: Ports::reserve(), lacks: None, running: None }
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.ports.plain).into()
    }

    /// Starts its agent, which is given its command port.
    pub fn agent(&self, stage: &Stage, options: &str) -> Agent {
        stage.agent(&self.id, &format!("--sentinel {} {options}", self.address()))
    }

    /// Starts it, with a file data source on `flow_file` if there is one.
    pub fn start(&mut self, stage: &Stage, flow_file: Option<&Path>) {
        let mut command = java("128m");
        command.args(["-Dfile.encoding=UTF-8", "-Dproject.name=shop"]);
        command.arg(format!("-Dcsp.sentinel.api.port={}", self.ports.plain));
        command.arg(format!(
            "-Dcsp.sentinel.log.dir={}",
            stage.path(&format!("{}.logs", self.id)).display()
        ));
        let jars = fs::read_dir(format!("{HOME}/target/dependency")).unwrap();
        let jars = jars.map(|jar| format!(":{}", jar.unwrap().path().display()));
        let jars = jars.filter(|jar| self.lacks.is_none_or(|name| !jar.contains(name)));
        command.arg("-cp").arg(format!("{HOME}/target/classes{}", String::from_iter(jars)));
        command.arg("rulecast.service.Main").args(flow_file);
        command.stderr(fs::File::create(stage.path(&format!("{}.errors", self.id))).unwrap());
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let output = BufReader::new(process.0.stdout.take().unwrap());
        self.running = Some((process, output));
        self.counts("any");
    }

    pub fn kill(&mut self) {
        self.running = None;
    }

    fn say(&mut self, line: &str) -> String {
        let (process, output) = self.running.as_mut().unwrap();
        writeln!(process.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        // Sentinel prints lines of its own.
        output.lines().find_map(|line| Some(line.unwrap().strip_prefix("> ")?.into())).unwrap()
    }

    pub fn load(&mut self, resource: &str, calls_a_second: u32) {
        self.say(&format!("load {resource} {calls_a_second}"));
    }

    /// The calls of a load that have passed, and those that were blocked.
    pub fn counts(&mut self, resource: &str) -> (u64, u64) {
        let counts = self.say(&format!("counts {resource}"));
        let (passed, blocked) = counts.split_once(' ').unwrap();
        (passed.parse().unwrap(), blocked.parse().unwrap())
    }

    /// How many of so many calls pass. `call` is their resource, origin and argument.
    pub fn passes(&mut self, times: u32, call: &str) -> u32 {
        self.say(&format!("call {times} {call}")).parse().unwrap()
    }

    pub fn command(&self, command: &str) -> String {
        let answer = ask(self.address(), &format!("GET /{command}"), &[]);
        answer.text.split_once("\n\n").unwrap().1.into()
    }

    /// The `count` of its flow rule on a resource.
    pub fn threshold(&self, resource: &str) -> Option<f64> {
        let rules: Vec<Value> = serde_json::from_str(&self.command("getRules?type=flow")).unwrap();
        rules.iter().find(|rule| rule["resource"] == resource)?["count"].as_f64()
    }
}
