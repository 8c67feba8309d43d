//! The request path, under names that come in no order. `benches/peers/README.md` has each work.

use std::time::Duration;

use rulecast::{Call, Engine};
use rulecast_benches::{
    documents::{OPEN, load},
    timing::nanos_per_call,
};

use crate::calls::{BREAKER, PARAM, QPS, engine_with, one_resource, pass};

pub const PICKS: usize = 1 << 20;

/// Numbers from 0 to 1, by splitmix64, as Java's `SplittableRandom` gives them.
pub fn fractions(seed: u64) -> impl Iterator<Item = f64> {
    (1..=PICKS as u64).map(move |index| {
        let mut bits = seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ bits >> 31) >> 11) as f64 / (1_u64 << 53) as f64
    })
}

fn shuffled(values: &[String], seed: u64) -> Vec<&str> {
    fractions(seed).map(|fraction| &*values[(fraction * values.len() as f64) as usize]).collect()
}

fn route_names() -> Vec<String> {
    let name =
        |n| format!("GET:/api/v2/tenants/{{tenant}}/projects/{{project}}/collection-{n}/{{id}}");
    (0..400).map(name).collect()
}

pub fn routes(span: Duration) -> f64 {
    let (engine, names) = (Engine::new(), route_names());
    let names = shuffled(&names, 1);
    nanos_per_call(1, span, |turn| pass(&engine, Call::new(names[turn % PICKS])))
}

pub fn ruled_routes(span: Duration) -> f64 {
    let (engine, names) = (Engine::new(), route_names());
    for (kind, fields) in [QPS, BREAKER] {
        let rules = names.iter().map(|name| format!("- {{resource: '{name}', {fields}}}\n"));
        load(&engine, kind, &rules.collect::<String>().replace("OPEN", &OPEN.to_string()));
    }
    let origins: Vec<_> = (0..20).map(|number| format!("caller-service-{number}")).collect();
    let (names, origins) = (shuffled(&names, 1), shuffled(&origins, 2));
    nanos_per_call(1, span, |turn| {
        pass(&engine, Call::new(names[turn % PICKS]).origin(origins[turn % PICKS]))
    })
}

pub fn users(span: Duration) -> f64 {
    let mut random = fastrand::Rng::with_seed(4);
    let id = |number: u32| {
        let (head, middle) = (random.u32(..), random.u16(..));
        format!("user-{head:08x}-{middle:04x}-4000-8000-{number:012x}")
    };
    let (engine, ids): (_, Vec<_>) = (engine_with(&[PARAM]), (0..100_000).map(id).collect());
    let ids = shuffled(&ids, 3);
    nanos_per_call(1, span, |turn| pass(&engine, one_resource().args(&[ids[turn % PICKS].into()])))
}

pub fn scan(span: Duration) -> f64 {
    let names: Vec<_> = (0..PICKS).map(|number| format!("/wp-admin/probe-{number}")).collect();
    let engine = engine_with(&[QPS]);
    nanos_per_call(1, span, |turn| pass(&engine, Call::new(&names[turn % PICKS])))
}
