//! A thousand instances on one center. Each has its own thread and connection, in this process.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rulecast::{
    Layout, Rulecast,
    control::Control,
    rule::{Kind, Rules},
};
use rulecast_benches::{
    Row,
    documents::{count_in_force, flow_json},
    timing::median,
};
use rulecast_tests::{Center, PATIENCE, Product, eventually};
use tokio::runtime::Runtime;

use crate::Effort;

const INSTANCES: usize = 1000;

fn instance(url: &str, number: usize) -> Result<Rulecast> {
    let builder = Rulecast::builder(url, "bench").instance(&format!("web-{number}"));
    Ok(builder.state_dir(None).start()?)
}

pub fn thousand(product: Product, effort: Effort) -> Result<Vec<Row>> {
    let (center, runtime) = (Center::start(product), Runtime::new()?);
    let control = Control::new(center.store(), Layout::new("bench", None)?, "bench");
    let start = |number| instance(&center.url(), number);
    let instances = (0..INSTANCES).map(start).collect::<Result<Vec<_>>>()?;
    eventually("all are listed", || {
        runtime.block_on(control.instances()).is_ok_and(|all| all.len() == INSTANCES)
    });

    let (mut enforced, mut listed) = (Vec::new(), Vec::new());
    for count in 1..=2 * effort.rounds as u32 + 1 {
        let rules = Rules::read(Kind::Flow, flow_json(8, count).as_bytes())?.value;
        let began = Instant::now();
        let publishing = runtime.spawn({
            let control = control.clone();
            async move { control.apply(&control.plan_publish(&rules).await?, "").await }
        });
        for instance in &instances {
            while count_in_force(instance) != Some(count) {
                ensure!(began.elapsed() < PATIENCE, "an instance missed a publish");
                thread::sleep(Duration::from_millis(1));
            }
        }
        enforced.push(began.elapsed().as_secs_f64() * 1e3);

        let acks = runtime.block_on(control.wait_for(&runtime.block_on(publishing)??, PATIENCE))?;
        ensure!(acks.all_applied(), "{acks}");
        let began = Instant::now();
        ensure!(
            runtime.block_on(control.status())?.instances.len() == INSTANCES,
            "status missed an instance"
        );
        listed.push(began.elapsed().as_secs_f64() * 1e3);
        thread::sleep(Duration::from_secs(1));
    }
    let rows = [("all-enforce", enforced), ("status", listed)].map(|(what, times)| {
        Row::new(&format!("fleet-{product}-{what}"), median(times), "ms").within(1000.0)
    });
    Ok(rows.into())
}

/// All that an idle instance sends in a minute: requests, pings and their acknowledgements.
pub fn idle() -> Result<Vec<Row>> {
    let centers = Product::NETWORKED.map(Center::start);
    let proxies = centers.each_ref().map(Center::proxy);
    let _instances =
        proxies.iter().map(|proxy| instance(&proxy.url(), 0)).collect::<Result<Vec<_>>>()?;
    thread::sleep(Duration::from_secs(5));
    let before = proxies.each_ref().map(|proxy| proxy.sent());
    thread::sleep(Duration::from_secs(60));
    let rows = centers.iter().zip(&proxies).zip(before).flat_map(|((center, proxy), before)| {
        let (work, now) = (format!("idle-{}", center.product()), proxy.sent());
        [
            Row::new(&work, (now.packets - before.packets) as f64, "packets a minute"),
            Row::new(&work, (now.bytes - before.bytes) as f64, "bytes a minute"),
        ]
    });
    Ok(rows.collect())
}
