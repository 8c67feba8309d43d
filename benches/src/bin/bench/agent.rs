//! The agent as its own process, with 1,000 rules: how soon it is ready, and what a check costs.

use std::{
    fs,
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::Path,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rulecast_benches::{
    Row,
    documents::{OPEN, flow_json, resource},
    timing::median,
};
use rulecast_tests::{Ports, Process};

use crate::{Effort, server::nanos_per_request, sibling};

const RULES: usize = 1000;
const CONNECTIONS: usize = 32;
const TURNS_A_ROUND: usize = 3;
const FORWARDED: [&str; 3] =
    ["X-Forwarded-Uri: /orders/7?page=2", "X-Forwarded-Method: GET", "X-Forwarded-For: 192.0.2.7"];

pub fn run(effort: Effort) -> Result<Vec<Row>> {
    let (directory, ports) = (tempfile::tempdir()?, Ports::reserve());
    let address = (Ipv4Addr::LOCALHOST, ports.plain).into();
    let each_client = format!("resourceMode: 1, count: {OPEN}, paramItem: {{parseStrategy: 0}}");
    let orders = "[{apiName: orders, predicateItems: [{pattern: '/orders/**', matchStrategy: 1}]}]";
    fs::write(directory.path().join("app-flow-rules.json"), flow_json(RULES, OPEN))?;
    fs::write(directory.path().join("app-gw-api-group-rules.yaml"), orders)?;
    fs::write(
        directory.path().join("app-gw-flow-rules.yaml"),
        format!("[{{resource: orders, {each_client}}}]"),
    )?;

    let starts = (0..9).map(|_| Ok(start(directory.path(), address)?.1));
    let ready = median(starts.collect::<Result<_>>()?);
    let (agent, _) = start(directory.path(), address)?;
    let check = |number| format!("/check?resource={}&origin=web", resource(number));
    for number in 0..RULES {
        ensure!(is_ok(address, &check(number)), "a check did not pass");
    }

    // Each is set against a constant answer to a request of the same size.
    let (query, mut rows) = (check(7).replace("/check", "/live"), Vec::new());
    let works: [(_, _, _, &[_]); 2] =
        [("agent-check", &*check(7), &*query, &[]), ("agent-auth", "/auth", "/live", &FORWARDED)];
    for (work, target, constant, headers) in works {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..effort.rounds * TURNS_A_ROUND {
            for (target, times) in [target, constant].into_iter().zip(&mut times) {
                times.push(nanos_per_request(&format!("http://{address}{target}"), headers)?);
            }
        }
        let [ours, constant] = times.map(median);
        rows.push(Row::new(work, ours, "ns a request").beside("a constant 200", constant, 0.8));
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let request = format!("GET {target} HTTP/1.1\r\nHost: agent\r\n{headers}\r\n");
        let gap = Duration::from_secs_f64(2.0 * ours / 1e9);
        let tails = (0..effort.rounds).map(|_| p99(address, &request, gap, effort.span));
        rows.push(
            Row::new(&format!("{work}-p99"), median(tails.collect::<Result<_>>()?), "ms")
                .within(1.0),
        );
    }

    ensure!(is_ok(address, "/metrics"), "there are no metrics");
    let status = fs::read_to_string(format!("/proc/{}/status", agent.0.id()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let megabytes = peak.context("no VmHWM")?.trim().parse::<f64>()? * 1024.0 / 1e6;
    rows.push(Row::new("agent-memory", megabytes, "MB").within(20.0));
    rows.push(Row::new("agent-ready", ready, "ms").within(100.0));
    Ok(rows)
}

/// An agent, and the ms from the start of its process until it was ready.
fn start(directory: &Path, address: SocketAddr) -> Result<(Process, f64)> {
    let mut command = sibling("rulecast")?;
    let line = format!(
        "agent --source . --app app --state-dir state --trust-proxy 127.0.0.1 --listen {address}"
    );
    command
        .args(line.split(' '))
        .current_dir(directory)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let began = Instant::now();
    let agent = Process::spawn(&mut command);
    while !is_ok(address, "/ready") {
        ensure!(began.elapsed() < Duration::from_secs(10), "the agent is not ready");
        thread::sleep(Duration::from_micros(500));
    }
    Ok((agent, began.elapsed().as_secs_f64() * 1e3))
}

fn is_ok(address: SocketAddr, target: &str) -> bool {
    let ask = || {
        let mut socket = TcpStream::connect(address)?;
        socket.write_all(format!("GET {target} HTTP/1.0\r\n\r\n").as_bytes())?;
        std::io::read_to_string(socket)
    };
    ask().is_ok_and(|answer| answer.starts_with("HTTP/1.0 200"))
}

/// Sends a request each `gap`, and times each from when it was due, so that a stall counts in full.
fn p99(address: SocketAddr, request: &str, gap: Duration, span: Duration) -> Result<f64> {
    let connect = |_| {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true).and_then(|()| socket.set_nonblocking(true))?;
        Ok(socket)
    };
    let mut idle = (0..CONNECTIONS).map(connect).collect::<Result<Vec<_>>>()?;
    let (began, mut busy, mut millis) =
        (Instant::now(), std::collections::VecDeque::new(), Vec::new());
    let (mut due, mut answer) = (began, [0; 1024]);
    while due < began + span || !busy.is_empty() {
        ensure!(began.elapsed() < 10 * span, "the agent has fallen behind");
        // The kernel may wake the agent on this core, where it would wait for this loop's time slice.
        thread::yield_now();
        if due < began + span
            && due <= Instant::now()
            && let Some(mut socket) = idle.pop()
        {
            socket.write_all(request.as_bytes())?;
            busy.push_back((socket, due));
            due += gap;
        }
        let Some((mut socket, was_due)) = busy.pop_front() else { continue };
        match socket.read(&mut answer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                busy.push_back((socket, was_due))
            }
            read => {
                ensure!(answer[..read?].starts_with(b"HTTP/1.1 200"), "a request did not pass");
                millis.push(was_due.elapsed().as_secs_f64() * 1e3);
                idle.push(socket);
            }
        }
    }
    millis.sort_by(f64::total_cmp);
    Ok(millis[millis.len() * 99 / 100])
}
