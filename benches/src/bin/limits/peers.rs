//! Java's token server and Limitador, by the protocol in `benches/peers/README.md`.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    path::Path,
    process::{ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use rulecast_benches::replay::{Arrival, Decision};
use rulecast_tests::{Center, Process};

/// The flushing periods of Limitador's cached mode, in ms. The first is its default.
pub const FLUSHING_PERIODS: [u64; 4] = [1000, 100, 10, 1];

/// A peer's program. Dropping it ends it.
pub struct Peer {
    process: Process,
    output: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    /// Starts one, and gives its first line too.
    fn start(name: &str, arguments: &str) -> Result<(Self, String)> {
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(name).join("run");
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command);
        let mut output = BufReader::new(process.0.stdout.take().context("no output")?).lines();
        let line = output.next().with_context(|| format!("{name} did not start"))??;
        Ok((Self { process, output }, line))
    }

    fn ready(name: &str, arguments: &str) -> Result<Self> {
        let (peer, line) = Self::start(name, arguments)?;
        ensure!(line == "ready", "{name} says {line}");
        Ok(peer)
    }

    /// Java's token server, and its address.
    pub fn token_server(total: u64) -> Result<(Self, String)> {
        let (server, port) = Self::start("token-server", &format!("serve {total}"))?;
        Ok((server, format!("127.0.0.1:{port}")))
    }

    pub fn java(work: &str, server: &str, total: u64, instances: usize) -> Result<Self> {
        Self::ready("token-server", &format!("{work} {server} {total} {instances}"))
    }

    /// With a flushing period it is in the cached mode.
    pub fn limitador(
        work: &str,
        redis: &Center,
        total: u64,
        instances: usize,
        period: Option<u64>,
    ) -> Result<Self> {
        let period = period.map(|millis| millis.to_string()).unwrap_or_default();
        Self::ready(
            "limitador",
            &format!("{work} {} {total} {instances} {period}", redis.address()),
        )
    }

    pub fn decide(self, calls: &[Arrival]) -> Result<Vec<Decision>> {
        let line = |call: &Arrival| format!("{} {}\n", call.at, call.instance);
        self.work_on(&calls.iter().map(line).collect::<String>())
    }

    pub fn work_on(mut self, input: &str) -> Result<Vec<Decision>> {
        self.process.0.stdin.take().context("no input")?.write_all(input.as_bytes())?;
        let mut decisions = Vec::new();
        for line in self.output {
            match line?.split(' ').collect::<Vec<_>>()[..] {
                ["done"] => return Ok(decisions),
                [at, nanos, passed] => decisions.push(Decision {
                    at: at.parse()?,
                    nanos: nanos.parse()?,
                    passed: passed.parse()?,
                }),
                ref words => bail!("a peer says {words:?}"),
            }
        }
        bail!("a peer ended before it was done")
    }
}

pub fn limitador_name(period: Option<u64>) -> String {
    period.map_or("limitador-plain".into(), |millis| format!("limitador-cached-{millis}-ms"))
}
