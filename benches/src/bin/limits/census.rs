//! What it costs the source when a large fleet with no backend learns its size.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rulecast_benches::Row;
use rulecast_tests::{Center, eventually};
use tokio::runtime::Runtime;

use crate::fleet::{Fleet, KEY, document, statistic};

/// Every instance reads its keys once in this time.
const SPAN: Duration = Duration::from_secs(30);
const FIGURES: [(&str, &str, f64); 3] = [
    ("total_commands_processed:", "commands", 1.0),
    ("total_net_output_bytes:", "KB sent", 1e-3),
    ("used_cpu_user:", "ms of user CPU", 1e3),
];

pub fn run(_: &Runtime, quick: bool) -> Result<Vec<Row>> {
    let size = if quick { 100 } else { 1000 };
    let fleet = Fleet::start(&[], vec![None; size])?;
    let without = cost_of(&fleet.source, || thread::sleep(SPAN))?;

    let mut time = Duration::ZERO;
    let first = cost_of(&fleet.source, || {
        let began = Instant::now();
        fleet.source.write(KEY, &document(&[100_000]));
        eventually("all know the size", || fleet.knows_its_size());
        time = began.elapsed();
    })?;
    thread::sleep(Duration::from_secs(5));
    let with = cost_of(&fleet.source, || thread::sleep(SPAN))?;

    let work = |what| format!("limits-census-{size}-{what}");
    let mut rows = vec![Row::new(&work("first-rule"), time.as_secs_f64(), "s")];
    for (index, (_, unit, _)) in FIGURES.into_iter().enumerate() {
        let [with, without] = [&with, &without].map(|cost| cost[index] / SPAN.as_secs_f64());
        rows.push(Row::new(&work("first-rule"), first[index], unit));
        rows.push(Row::new(&work("a-second"), with, unit).near("no such rule", without));
    }
    Ok(rows)
}

/// What a Redis does during `work`, in each of [`FIGURES`].
fn cost_of(redis: &Center, work: impl FnOnce()) -> Result<Vec<f64>> {
    let read = || -> Result<Vec<_>> {
        FIGURES.iter().map(|(label, _, scale)| Ok(statistic(redis, label)? * scale)).collect()
    };
    let before = read()?;
    work();
    Ok(read()?.iter().zip(before).map(|(after, before)| after - before).collect())
}
