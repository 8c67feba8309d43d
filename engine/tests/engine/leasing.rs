//! A busy thread counts its calls on a lease. That must make no difference.

use std::thread;

use rulecast_engine::{Call, Engine, Entry, Outcome};
use rulecast_rules::rule::Kind;

use crate::Bench;

fn flow_rule(random: &mut fastrand::Rng) -> String {
    let origin = random.choice(["default", "default", "web", "other"]).unwrap();
    let rule = match random.u8(..10) {
        0 | 1 => format!("count: {}, controlBehavior: 1, warmUpPeriodSec: 3", random.u16(..2000)),
        2 => format!("count: {}, grade: 0", random.u8(3..20)),
        3 => format!(
            "count: {}, grade: {}, strategy: 1, refResource: $b",
            random.u8(..),
            random.u8(..2)
        ),
        // With an origin, this limits only some of the calls that its counters count.
        4 | 5 => format!("count: {}, strategy: 1, refResource: $a", random.u16(..1000)),
        _ => format!("count: {}", random.u16(..1000)),
    };
    format!("- {{resource: $a, limitApp: {origin}, {rule}}}\n")
}

fn document(random: &mut fastrand::Rng) -> (Kind, String) {
    let system = |limit: &str, value| (Kind::System, format!("{{{limit}: {value}}}"));
    match random.u8(..9) {
        0 => system("qps", random.u16(1..1500)),
        1 => system("maxThread", random.u16(1..20)),
        2 => system("avgRt", random.u16(1..20)),
        3 => (Kind::System, "[]".into()),
        4 => (Kind::Degrade, "{resource: $a, grade: 2, count: 40, timeWindow: 1}".into()),
        _ => (Kind::Flow, (0..random.u8(1..4)).map(|_| flow_rule(random)).collect()),
    }
}

/// What a seed's traffic sees and leaves, on two resources whose names have this length.
fn story(seed: u64, name_bytes: usize) -> Vec<String> {
    let (bench, random) = (Bench::of(Engine::builder()), &mut fastrand::Rng::with_seed(seed));
    let names = ["a", "b"].map(|letter| letter.repeat(name_bytes));
    let (mut story, mut running) = (Vec::new(), Vec::<Entry>::new());
    for turn in 0..60 {
        if turn < 2 || random.u8(..12) == 0 {
            let (kind, yaml) = document(random);
            bench.load(kind, &yaml.replace("$a", &names[0]).replace("$b", &names[1]));
        }
        let call = Call::new(&names[usize::from(random.u8(..4) == 0)]);
        let call = call.origin(random.choice(["", "web", "cron"]).unwrap());
        let call = if random.bool() { call.inbound() } else { call };
        for _ in 0..random.choice([1, 20, 200]).unwrap() {
            let call = call.count(random.choice([1, 1, 1, 1, 1, 1, 0, 5]).unwrap());
            match bench.engine.entry(if random.u8(..50) == 0 { call.prioritized() } else { call }) {
                Ok(entry) => running.push(entry),
                Err(blocked) => {
                    story.push(format!("{:?}", (blocked.kind(), blocked.retry_after())))
                }
            }
            if !running.is_empty() && random.u8(..40) > 0 {
                let mut entry = running.swap_remove(random.usize(..running.len()));
                let outcomes = [Outcome::Error, Outcome::Blocked];
                entry.set_outcome(*outcomes.get(random.usize(..16)).unwrap_or(&Outcome::Success));
            }
        }
        if random.u8(..8) == 0 {
            running.clear();
            story.push(statistics(&bench.engine));
        }
        let longest = random.choice([20, 1200]).unwrap();
        bench.sleep(random.u64(..longest));
    }
    story.push(statistics(&bench.engine));
    story
}

fn statistics(engine: &Engine) -> String {
    let resources: Vec<_> = engine.stats_where(|_| true);
    let resources: Vec<_> = resources.iter().map(|it| (&it.all, &it.origins)).collect();
    let mut blocks: Vec<_> = engine.blocks().iter().map(|it| (it.total, it.last_minute)).collect();
    blocks.sort_unstable();
    format!("{resources:?} {:?} {blocks:?}", engine.inbound_stats())
}

/// No thread caches the route of a very long name, so its calls never have a lease.
#[test]
fn leases_decide_blame_and_count_as_the_gates_do() {
    for seed in 0..200 {
        let (leased, direct) = (story(seed, 1), story(seed, 300));
        leased.iter().zip(&direct).for_each(|(a, b)| assert_eq!(a, b, "seed {seed}"));
        assert_eq!(leased.len(), direct.len(), "seed {seed}");
    }
}

#[test]
fn credit_ends_when_calls_that_its_rule_does_not_cover_take_the_room() {
    let rule = "{resource: r, limitApp: web, count: 1000, strategy: 1, refResource: r}";
    let (bench, web) = (Bench::new(Kind::Flow, rule), Call::new("r").origin("web"));
    let passed = [(web, 20), ("r".into(), 975), (web, 20)].map(|(call, n)| bench.passes(call, n));
    assert_eq!(passed, [20, 975, 5]);
}

#[test]
fn calls_are_counted_that_outlive_their_thread() {
    let bench = Bench::new(Kind::Flow, "[{resource: r, count: 1000}]");
    let begin = || (0..100).flat_map(|_| bench.engine.entry("r")).collect::<Vec<_>>();
    let running = thread::scope(|scope| scope.spawn(begin).join().unwrap());
    let stats = || bench.engine.stats("r").unwrap().all;
    assert_eq!((stats().total.passed, stats().in_flight), (100, 100));

    drop(running);
    assert_eq!((stats().total.completed, stats().in_flight), (100, 0));
    assert_eq!(bench.passes("r", 2000), 900);
}

#[test]
fn a_node_with_too_many_leases_counts_the_rest_itself() {
    let bench = Bench::new(Kind::System, "[{qps: 450000}]");
    let names = (0..5000).map(|number| format!("r{number}"));
    let passed: usize = names.map(|name| bench.passes(Call::new(&name).inbound(), 100)).sum();
    let total = bench.engine.inbound_stats().total;
    assert_eq!((passed, total.passed, total.completed), (450_000, 450_000, 450_000));
    assert_eq!(total.blocked, 50_000);
}
