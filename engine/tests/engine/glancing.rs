//! Most calls are decided without asking each step. That must make no difference.

use rulecast_engine::{Call, Engine, Slot};
use rulecast_rules::rule::Kind;

use crate::Bench;

/// With a slot, every call walks the whole chain.
struct Bystander;

impl Slot for Bystander {
    fn name(&self) -> &str {
        "bystander"
    }

    fn admits(&self, _: &Call<'_>) -> bool {
        true
    }
}

fn flow_rule(random: &mut fastrand::Rng) -> String {
    let origin = random.choice(["default", "default", "web", "other"]).unwrap();
    let rule = match random.u8(..3) {
        0 => format!("count: {}, controlBehavior: 1, warmUpPeriodSec: 3", random.u8(20..90)),
        _ => format!("count: {}", random.u8(..40)),
    };
    format!("- {{resource: a, limitApp: {origin}, {rule}}}\n")
}

#[test]
fn a_glance_decides_blames_and_counts_as_the_whole_chain_does() {
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let both = [Engine::builder(), Engine::builder().slot(Bystander)].map(Bench::of);
        let load = |kind, yaml: &str| both.iter().for_each(|bench| bench.load(kind, yaml));
        load(Kind::Flow, &(0..random.u8(1..4)).map(|_| flow_rule(random)).collect::<String>());
        if random.bool() {
            load(Kind::System, &format!("{{qps: {}}}", random.u8(1..60)));
        }
        if random.bool() {
            load(Kind::Degrade, "{resource: a, grade: 2, count: 6, timeWindow: 1}");
        }
        for _ in 0..100 {
            let call = Call::new("a").origin(random.choice(["", "web", "cron"]).unwrap());
            let call = if random.bool() { call.inbound() } else { call };
            for _ in 0..random.choice([1, 50]).unwrap() {
                let fails = random.u8(..8) == 0;
                let [glanced, walked] = both.each_ref().map(|bench| {
                    let entry = bench.engine.entry(call);
                    let blocked = entry.map(|mut entry| fails.then(|| entry.set_error())).err();
                    blocked.map(|blocked| (blocked.rule(), blocked.retry_after()))
                });
                assert_eq!(glanced, walked, "seed {seed}");
            }
            let pause = random.u64(..1200);
            both.iter().for_each(|bench| bench.sleep(pause));
        }
        let [glanced, walked] = both.each_ref().map(|bench| bench.engine.stats("a"));
        assert_eq!(glanced, walked, "seed {seed}");
    }
}
