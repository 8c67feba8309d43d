//! An even overload, while Redis or some instances fail.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rulecast_benches::{Row, replay::sleep_until};
use rulecast_tests::{Center, Product, Proxy, Setup, eventually};
use tokio::runtime::Runtime;

use crate::{
    fleet::Fleet,
    load::{OVERLOAD, Passes, SECOND, arrivals, coming_seconds, side_by_side},
};

const TOTALS: [u64; 4] = [10, 100, 1000, 10_000];
/// The instances that are left when the others are killed.
const SURVIVORS: usize = 5;
const SECONDS: u64 = 16;
const FAILS_AFTER: u64 = 2370 * SECOND / 1000;
const OUTAGE: Duration = Duration::from_secs(4);
/// The last seconds, by which all should be as before.
const AFTERWARDS: u64 = 5 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Killed,
    Paused,
    SentinelFailover,
    ClusterFailover,
    InstancesKilled,
}

struct Scene {
    fault: Fault,
    fleet: Fleet,
    /// The way to Redis of the instances that are to be killed.
    doomed: Option<Proxy>,
    redis: Center,
}

pub fn run(runtime: &Runtime, quick: bool) -> Result<Vec<Row>> {
    use Fault::*;
    let groups = [
        (10, &[Killed, Paused, InstancesKilled][..]),
        (10, &[SentinelFailover, ClusterFailover]),
        (100, &[Killed]),
    ];
    let mut rows = Vec::new();
    for &(size, faults) in &groups[..if quick { 1 } else { groups.len() }] {
        let scenes = side_by_side(faults, |&fault| Scene::set(fault, size))?;
        let span = coming_seconds(SECONDS);
        rows.extend(side_by_side(&scenes, |scene| scene.play(runtime, &span))?.concat());
    }
    Ok(rows)
}

impl Scene {
    fn set(fault: Fault, size: usize) -> Result<Self> {
        let product = match fault {
            Fault::SentinelFailover => Product::RedisSentinel,
            Fault::ClusterFailover => Product::RedisCluster,
            _ => Product::Redis,
        };
        let failover = product != Product::Redis;
        let redis = Center::start_with(product, Setup { failover, ..Setup::default() });
        let doomed = (fault == Fault::InstancesKilled).then(|| redis.proxy());
        let url = |number| match &doomed {
            Some(proxy) if number >= SURVIVORS => Some(proxy.url()),
            _ => Some(redis.url()),
        };
        Ok(Self { fault, fleet: Fleet::start(&TOTALS, (0..size).map(url))?, doomed, redis })
    }

    fn play(&self, runtime: &Runtime, span: &Range<u64>) -> Result<Vec<Row>> {
        let (fails_at, size) = (span.start + FAILS_AFTER, self.fleet.instances.len());
        let meanwhile = fails_at - fails_at % SECOND..span.end - AFTERWARDS;
        let size_at = |at| if self.doomed.is_some() && at >= fails_at { SURVIVORS } else { size };
        let offer = |total| {
            let calls = arrivals(span, OVERLOAD * total, |at, random| random.usize(..size_at(at)));
            self.fleet.replay(runtime, total, &calls)
        };
        let (decisions, back_after) = thread::scope(|scope| {
            let load = scope.spawn(|| side_by_side(TOTALS, offer));
            let back_after = self.strike(fails_at);
            (load.join().expect("the load does not panic"), back_after)
        });
        let decisions = decisions?;

        let row = |what: &str, value, unit| {
            Row::new(
                &format!("limits-{:?}-on-{size}-{what}", self.fault).to_lowercase(),
                value,
                unit,
            )
        };
        let mut rows = Vec::new();
        for (total, decisions) in TOTALS.into_iter().zip(&decisions) {
            let passes = Passes::new(total, decisions);
            let row = |what, percent| row(&format!("{total}-{what}"), percent, "%");
            rows.extend([
                row("fullest-second", passes.fullest(span, SECOND)).within(105.0),
                row("meanwhile", passes.percent(meanwhile.clone())),
                row("afterwards", passes.percent(span.end - AFTERWARDS..span.end)),
            ]);
        }
        let during = decisions.iter().flatten().filter(|decision| decision.at >= fails_at);
        let longest = during.map(|decision| decision.nanos).max().unwrap_or(0);
        rows.push(row("longest-call", longest as f64 / 1e6, "ms").within(20.0));
        rows.extend(back_after.map(|time| row("back", time.as_secs_f64(), "s").within(3.0)));
        Ok(rows)
    }

    /// Brings the fault about. If Redis comes back, this tells how much later all instances count.
    fn strike(&self, at: u64) -> Option<Duration> {
        // In a Cluster, the master with the most counters.
        sleep_until(at - SECOND);
        let keys = |node: &usize| {
            redis::from_redis_value(self.redis.command(*node, &["DBSIZE"])).unwrap_or(0_u64)
        };
        let masters = if self.fault == Fault::ClusterFailover { 3 } else { 1 };
        let master = (0..masters).max_by_key(keys)?;
        sleep_until(at);
        match (self.fault, &self.doomed) {
            // As after `kill -9`, they get no more calls and Redis never hears from them again.
            (_, Some(proxy)) => proxy.silence(),
            (Fault::Paused, _) => self.redis.pause_node(master),
            _ => self.redis.kill_node(master),
        }
        thread::sleep(OUTAGE);
        let returned = Instant::now();
        match self.fault {
            Fault::Killed => self.redis.restart(),
            Fault::Paused => self.redis.resume_node(master),
            _ => return None,
        }
        eventually("all count again", || self.fleet.counts());
        Some(returned.elapsed())
    }
}
