//! How soon a publish is enforced, and how soon an instance converges after a fault.
//!
//! `centers [--quick] [--faults-only] [STORE]...` starts the servers as the tests do.

mod bare;
mod convergence;
mod latency;
mod swaps;

use std::{
    env,
    io::{self, Write},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rulecast::Rulecast;
use rulecast_benches::{
    Row,
    documents::{count_in_force, flow_json},
    timing::{median, quantile},
};
use rulecast_tests::{Center, Product};

const APP: &str = "bench";
const KEY: &str = "bench-flow-rules";
/// Taking a quarter longer than the bare client gives this ratio.
const NEAR_BARE: f64 = 0.8;
const PUBLISHES_A_ROUND: u32 = 200;
const JAVA_MILLIS_A_ROUND: u32 = 3000;
const JAVA_PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/java");

fn main() -> Result<()> {
    let mut names: Vec<_> = env::args().skip(1).collect();
    let [quick, faults_only] = ["--quick", "--faults-only"]
        .map(|flag| names.extract_if(.., |name| name == flag).count() > 0);
    let mut products = Product::NETWORKED.to_vec();
    if !names.is_empty() {
        // Its latency has a program of its own, `apollo`.
        products.extend(faults_only.then_some(Product::Apollo));
        products.retain(|product| names.contains(&product.to_string()));
        ensure!(
            products.len() == names.len(),
            "usage: centers [--quick] [--faults-only] [nacos] [etcd] [zk] [redis] [consul], \
             or centers [--quick] --faults-only apollo"
        );
    }
    let (rounds, faults) = if quick { (1, 1) } else { (5, 5) };

    if !faults_only {
        java_peer("build", &[])?;
    }
    let swaps = swaps::record()?;
    let centers: Vec<_> = products.into_iter().map(Center::start).collect();
    for center in centers.iter().filter(|_| !faults_only) {
        let (mut ours, mut bare, mut java) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..rounds {
            let times = latency::measure(center, &swaps, PUBLISHES_A_ROUND)?;
            ours.extend(times.0);
            bare.extend(times.1);
            java.push(java_median(center)?);
        }
        let mut row = |name, share| {
            let work = format!("publish-to-enforced-{}-{name}", center.product());
            Row::new(&work, quantile(&mut ours, share), "ms")
        };
        for (name, share) in [("p50", 0.5), ("p99", 0.99)] {
            print(row(name, share).beside("bare client", quantile(&mut bare, share), NEAR_BARE))?;
        }
        print(row("p50", 0.5).beside("Java Sentinel", median(java), 1.0))?;
    }

    for center in &centers {
        print_worst("restart", center, &convergence::after_restarts(center, faults)?, 3000.0)?;
    }
    // These only wait, so they do not disturb each other.
    thread::scope(|scope| {
        let runs: Vec<_> = (centers.iter())
            .map(|center| {
                (center, scope.spawn(move || convergence::after_silences(center, faults)))
            })
            .collect();
        runs.into_iter().try_for_each(|(center, run)| {
            let times = run.join().ok().context("the run failed")??;
            print_worst("silence", center, &times, 30_000.0)
        })
    })
}

fn print_worst(fault: &str, center: &Center, times: &[Duration], goal: f64) -> Result<()> {
    let work = format!("converged-after-{fault}-{}", center.product());
    let worst = times.iter().max().context("no run")?;
    print(Row::new(&work, millis(*worst), "ms").within(goal))
}

fn java_median(center: &Center) -> Result<f64> {
    let work =
        [format!("center-{}", center.product()), JAVA_MILLIS_A_ROUND.to_string(), center.address()];
    let figure: serde_json::Value = serde_json::from_slice(&java_peer("run", &work)?)?;
    figure["value"].as_f64().context("Java gave no figure")
}

fn java_peer(script: &str, arguments: &[String]) -> Result<Vec<u8>> {
    let output = Command::new(format!("{JAVA_PEER}/{script}")).args(arguments).output()?;
    ensure!(output.status.success(), "Java: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

fn print(row: Row) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&row)?)?)
}

/// About 1 KB of flow rules, whose count is their version.
fn document(version: u32) -> String {
    flow_json(8, version)
}

fn enforces(instance: &Rulecast, version: u32) -> bool {
    count_in_force(instance) == Some(version)
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}
