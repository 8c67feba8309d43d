//! What a call costs, far below its limit.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rulecast_benches::{
    Row,
    documents::OPEN,
    replay::{self, Arrival, Decision},
    timing::{median, quantile},
};
use rulecast_tests::{Center, Product};
use tokio::runtime::Runtime;

use crate::{
    fleet::{Fleet, LOCAL, statistic},
    load::{arrivals, coming_seconds},
    peers::{FLUSHING_PERIODS, Peer, limitador_name},
};

const TOTAL: u64 = OPEN as u64;
const RATE: u64 = 10_000;
const SECONDS: u64 = 3;
const FLOOD: Duration = Duration::from_millis(700);

fn calls() -> Vec<Arrival> {
    arrivals(&coming_seconds(SECONDS), RATE, |_, _| 0)
}

/// The median, the mean and the 99th percentile. The first third of the calls is a warm-up.
fn times(decisions: &[Decision]) -> Result<[f64; 3]> {
    ensure!(decisions.iter().all(|decision| decision.passed), "a call was blocked");
    let warm = &decisions[decisions.len() / 3..];
    let mut nanos: Vec<_> = warm.iter().map(|decision| decision.nanos as f64).collect();
    let mean = nanos.iter().sum::<f64>() / nanos.len() as f64;
    Ok([quantile(&mut nanos, 0.5), mean, quantile(&mut nanos, 0.99)])
}

pub fn run(runtime: &Runtime, quick: bool) -> Result<Vec<Row>> {
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::on(&redis.url(), &[TOTAL], 1)?;
    let [shared, local] = [&TOTAL.to_string(), LOCAL].map(|name| fleet.callers(name).remove(0));

    let (mut ours, mut locals) = (Vec::new(), Vec::new());
    for _ in 0..if quick { 1 } else { 3 } {
        ours.push(times(&replay::time(runtime, &*shared, &calls()))?);
        locals.push(times(&replay::time(runtime, &*local, &calls()))?);
    }
    let middle = |rounds: Vec<[f64; 3]>| {
        [0, 1, 2].map(|figure| median(rounds.iter().map(|round| round[figure]).collect()))
    };
    let (ours, mut others) = (middle(ours), vec![("local".to_owned(), middle(locals), 0.5)]);
    if !quick {
        let (_server, address) = Peer::token_server(TOTAL)?;
        let java = Peer::java("time", &address, TOTAL, 1)?;
        others.push(("java".into(), times(&java.decide(&calls())?)?, 100.0));
        let plain = Peer::limitador("time", &redis, TOTAL, 1, None)?;
        others.push((limitador_name(None), times(&plain.decide(&calls())?)?, 100.0));
    }
    let mut rows = Vec::new();
    for (name, theirs, target) in others {
        let row =
            |what, figure: usize| Row::new(&format!("limits-call-{what}"), ours[figure], "ns");
        rows.push(row("median", 0).beside(&name, theirs[0], target));
        rows.push(row("mean", 1).beside(&name, theirs[1], target));
        rows.push(row("p99", 2).near(&name, theirs[2]));
    }

    for threads in [1, 2] {
        let ours = replay::flood(runtime, &*shared, threads, FLOOD);
        let row = Row::new(&format!("limits-flood-{threads}-threads"), ours, "ns");
        let mut best: Option<(u64, u64)> = None;
        for period in FLUSHING_PERIODS.into_iter().filter(|_| !quick) {
            let peer = Peer::limitador("flood", &redis, TOTAL, 1, Some(period))?;
            let mean = peer.work_on(&format!("{} {threads}\n", FLOOD.as_millis()))?.pop();
            best = best.into_iter().chain([(mean.context("no figure")?.nanos, period)]).min();
        }
        rows.push(match best {
            Some((nanos, period)) => row.beside(&limitador_name(Some(period)), nanos as f64, 2.0),
            None => row,
        });
    }
    drop((shared, local, fleet));
    for size in [1, 4] {
        rows.extend(commands(runtime, size)?);
    }
    Ok(rows)
}

/// The commands for 100 calls: those that instances send, and with those that the scripts run.
fn commands(runtime: &Runtime, size: usize) -> Result<[Row; 2]> {
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::on(&redis.url(), &[TOTAL], size)?;
    let calls = arrivals(&coming_seconds(2 * SECONDS), RATE, |_, random| random.usize(..size));
    replay::sleep_until(calls[0].at - 10_000);
    redis.command(0, &["CONFIG", "RESETSTAT"]);
    fleet.replay(runtime, TOTAL, &calls)?;
    let row = |what, label| -> Result<_> {
        let commands = 100.0 * statistic(&redis, label)? / calls.len() as f64;
        Ok(Row::new(&format!("limits-commands-{what}-on-{size}"), commands, "for 100 calls"))
    };
    let sent = row("sent", "cmdstat_evalsha:calls=")?.below("goal", 1.0);
    Ok([sent, row("run", "total_commands_processed:")?])
}
