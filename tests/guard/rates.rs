//! How often the guard is wrong, over seeded candidates.
//!
//! `RULECAST_TEST_CANDIDATES=1000` gives the manual's figures, and `RULECAST_TEST_SEED` runs one
//! candidate alone. Without either, there are a few.

use std::{env, ops::Range, time::Duration};

use fastrand::Rng;
use rulecast::control::{ControlError, Failure, Guard};

use crate::{
    traffic::{HEAVY, Harm, Stream, log_uniform},
    world::{Outcome, World, rules, simulate},
};

/// A quarter of the default, which leaves the guard less to go by.
const BAKE: Duration = Duration::from_secs(30);
const OUT_OF_REACH: f64 = 1e9;

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|number| number.parse().unwrap())
}

fn seeds() -> Range<u64> {
    let alone = variable("RULECAST_TEST_SEED").map(|seed| seed..seed + 1);
    alone.unwrap_or(0..variable("RULECAST_TEST_CANDIDATES").unwrap_or(12))
}

/// A fleet and its traffic. The first stream has the calls of the rule that a candidate changes.
struct Scene {
    instances: usize,
    streams: Vec<Stream>,
    random: Rng,
}

impl Scene {
    /// To bound the work, only one scene in 49 has the largest fleet, and one the smallest share.
    fn new(seed: u64, mut random: Rng) -> Self {
        let instances = log_uniform(&mut random, 2.0, 100.0).round();
        let share = log_uniform(&mut random, 0.001, 0.5);
        let (instances, share, most_calls) = match seed % 49 {
            47 => (1000.0, share, 6000.0),
            48 => (2.0, 0.001, 6000.0),
            _ => (instances, share, 600.0),
        };
        let resources =
            log_uniform(&mut random, 1.0, 260.0).min(200.0).min(4000.0 / instances) as usize;
        let most_own = if seed % 49 == 48 { 3.0 } else { most_calls / instances / 2.0 };
        let own_calls = log_uniform(&mut random, 3.0, 60.0).min(most_own);
        let share = share.max(own_calls * instances / most_calls);

        let mut streams = vec![Stream::random(&mut random, "pay", own_calls)];
        let skew = 0.5 + random.f64();
        let weights: Vec<_> = (1..=resources).map(|rank| (rank as f64).powf(-skew)).collect();
        let unit = own_calls * (1.0 / share - 1.0) / weights.iter().sum::<f64>();
        streams.extend(weights.iter().enumerate().map(|(rank, weight)| {
            Stream::random(&mut random, &format!("GET:/{rank}"), unit * weight)
        }));
        // The rule is that of one caller of the busiest resource, or else takes the last one's place.
        if resources == 1 || random.bool() {
            (streams[0].resource, streams[0].origin) = (streams[1].resource.clone(), "billing");
        } else {
            streams.pop();
        }
        Self { instances: instances as usize, streams, random }
    }

    fn rule(&self, stream: usize, count: f64) -> String {
        let Stream { resource, origin, .. } = &self.streams[stream];
        let origin = if origin.is_empty() { "default" } else { origin };
        format!("{{resource: '{resource}', limitApp: {origin}, count: {count}}}")
    }

    /// A limit that blocks in bursts and on busy instances, or one that never does.
    fn any_limit(&mut self) -> f64 {
        let biting =
            (self.streams[0].calls_a_second * log_uniform(&mut self.random, 1.5, 5.0)).ceil();
        if self.random.bool() { biting } else { OUT_OF_REACH }
    }

    async fn roll_out(self, stable: &str, candidate: &str) -> (Outcome, String) {
        let all: f64 = self.streams.iter().map(|stream| stream.calls_a_second).sum();
        let about = format!(
            "{} instances, {} streams, {:.1}% of {all:.0} calls a second, [{stable}] to [{candidate}]",
            self.instances,
            self.streams.len(),
            100.0 * self.streams[0].calls_a_second / all,
        );
        let world = World::new(self.random, self.instances, &rules(stable), self.streams).await;
        let guard = Guard { bake: BAKE, ..Guard::default() };
        (world.under_traffic(world.run(&rules(candidate), &guard)).await, about)
    }
}

async fn harmless(seed: u64, random: Rng) -> (Outcome, String) {
    let mut scene = Scene::new(seed, random);
    let (limit, above_every_burst) = (scene.any_limit(), scene.streams[0].calls_a_second * 100.0);
    let rule = |count| scene.rule(0, count);
    let (stable, candidate) = match seed % 6 {
        0 => (rule(limit), rule(limit * 2.0)),
        1 => (rule(OUT_OF_REACH), rule(above_every_burst)),
        2 => (String::new(), rule(above_every_burst)),
        3 => (rule(limit), String::new()),
        4 => (rule(limit), rule(limit - (limit * 0.03).floor() + 0.5)),
        _ => {
            let busy = (0..scene.streams.len())
                .filter(|&one| scene.streams[one].calls_a_second >= 3.0)
                .take(20);
            let all = |count| {
                busy.clone().map(|one| scene.rule(one, count)).collect::<Vec<_>>().join(",")
            };
            (all(OUT_OF_REACH), all(OUT_OF_REACH / 2.0))
        }
    };
    scene.roll_out(&stable, &candidate).await
}

/// Also gives the first step that can show the harm.
async fn harmful(seed: u64, random: Rng) -> ((Outcome, String), &'static str) {
    let mut scene = Scene::new(seed, random);
    let limit = scene.any_limit();
    let (stable, candidate) = match seed % 3 {
        0 => {
            // Only this blocks exactly 20 points more, whatever an instance's load.
            scene.streams[0].heavy = 0.2;
            (OUT_OF_REACH, f64::from(HEAVY - 1))
        }
        kind => {
            scene.streams[0].harm =
                if kind == 1 { Harm::Errors(0.1) } else { Harm::Slows(1.0, 3.0) };
            (limit, limit * 2.0)
        }
    };
    let (stable, candidate) = (scene.rule(0, stable), scene.rule(0, candidate));
    (scene.roll_out(&stable, &candidate).await, if seed.is_multiple_of(3) { "shadow" } else { "1" })
}

#[test]
fn at_most_one_harmless_candidate_in_a_hundred_is_aborted() {
    let is_aborted = |&seed: &u64| {
        let (Outcome { result, steps, .. }, about) =
            simulate(seed, |random| harmless(seed, random));
        result.inspect_err(|error| println!("seed {seed}, {about}: {error}, at {steps:?}")).is_err()
    };
    let (all, aborted) = (seeds().count(), seeds().filter(is_aborted).count());
    println!("{all} harmless: {aborted} aborted");
    assert!(aborted * 100 <= all);
}

#[test]
fn no_harm_is_promoted_and_nearly_all_is_stopped_at_the_first_step_that_can_show_it() {
    let (all, mut promoted, mut at_once, mut as_harm) = (seeds().count(), 0, 0, 0);
    for seed in seeds() {
        let ((Outcome { result, steps, .. }, about), first) =
            simulate(seed, |random| harmful(seed, random));
        let is_at_once = result.is_err() && steps.last().is_some_and(|last| last == first);
        let is_harm = matches!(result, Err(ControlError::Aborted(Failure::Harm { .. })));
        if !(is_at_once && is_harm) {
            println!(
                "seed {seed}, {about}: {:?}, at {steps:?}",
                result.as_ref().map_err(ToString::to_string)
            );
        }
        promoted += usize::from(result.is_ok());
        at_once += usize::from(is_at_once);
        as_harm += usize::from(is_at_once && is_harm);
    }
    println!(
        "{all} harmful: {promoted} promoted, {at_once} stopped at the first step, {as_harm} of them as harm"
    );
    assert!(promoted == 0 && at_once * 100 >= all * 99);
}

#[test]
fn a_total_block_of_100_calls_a_second_is_stopped_within_2_s() {
    let take = |seed: u64| {
        simulate(seed, async |mut random| {
            let size = log_uniform(&mut random, 2.0, 30.0) as usize;
            let streams = vec![Stream::steady("pay", 100.0)];
            let world =
                World::new(random, size, &rules("{resource: pay, count: 1e9}"), streams).await;
            let guard = Guard { shadow: seed.is_multiple_of(2), ..Guard::default() };
            let began = tokio::time::Instant::now();
            let outcome =
                world.under_traffic(world.run(&rules("{resource: pay, count: 0}"), &guard)).await;
            assert!(matches!(outcome.failure(), Failure::Harm { .. }) && outcome.steps.len() == 1);
            assert_eq!(world.blocked.get() == 0, guard.shadow);
            began.elapsed()
        })
    };
    let slowest = seeds().map(take).max().unwrap();
    println!("{} total blocks: the slowest was taken back after {slowest:.1?}", seeds().count());
    assert!(slowest <= Duration::from_secs(2));
}
