//! The request path. `benches/peers/README.md` describes each work.

use std::{hint::black_box, time::Duration};

use anyhow::Result;
use rulecast::{Blocked, Call, Engine, resource, rule::Kind};
use rulecast_benches::{
    Row,
    documents::{OPEN, flow_json, load, resource},
    timing::{median, nanos_per_call},
};

use crate::{Effort, output, peers::Contest, sibling, traffic};

const RESOURCE: &str = "GET:/api/orders";
pub const QPS: (Kind, &str) = (Kind::Flow, "count: OPEN");
pub const BREAKER: (Kind, &str) = (Kind::Degrade, "grade: 1, count: 0.5, timeWindow: 10");
pub const PARAM: (Kind, &str) = (Kind::ParamFlow, "paramIdx: 0, count: OPEN");

pub fn contests() -> Vec<Contest> {
    let contest = |work, target, ours| Contest::new(work, "ns", target, ours);
    vec![
        contest("entry", 15.0, |span| by_name(1, span, QPS)),
        Contest {
            targets: vec![("sentinel", 10.0), ("governor", 1.0)],
            ..contest("entry-2-threads", 10.0, |span| by_name(2, span, QPS))
        },
        contest("blocked", 20.0, blocked),
        contest("many-resources", 10.0, many_resources),
        Contest { targets: vec![("governor", 1.0 / 2.5)], ..contest("handle", 0.0, handle) },
        contest("breaker", 10.0, |span| by_name(1, span, BREAKER)),
        contest("hot-param", 10.0, hot_param),
        contest("warm-up", 10.0, |span| {
            by_name(1, span, (Kind::Flow, "count: 2e8, controlBehavior: 1"))
        }),
        contest("queueing", 10.0, |span| {
            by_name(1, span, (Kind::Flow, "count: OPEN, controlBehavior: 2"))
        }),
        contest("concurrency", 10.0, |span| {
            by_name(1, span, (Kind::Flow, "count: OPEN, grade: 0"))
        }),
        contest("regex", 10.0, regex),
        contest("origins", 10.0, origins),
        contest("all-kinds", 10.0, all_kinds),
        contest("routes", 10.0, traffic::routes),
        contest("ruled-routes", 10.0, traffic::ruled_routes),
        contest("users", 10.0, traffic::users),
        contest("scan", 2.0, traffic::scan),
        // The other Sentinels keep 10 s of statistics, where Java and Rulecast keep a minute.
        Contest {
            work: "memory",
            unit: "bytes",
            ours: |_| memory().expect("the memory program runs"),
            targets: vec![("java", 10.0)],
        },
    ]
}

/// An engine with these rules on the one resource.
pub fn engine_with(rules: &[(Kind, &str)]) -> Engine {
    let engine = Engine::new();
    for same_kind in rules.chunk_by(|a, b| a.0 == b.0) {
        let lines =
            same_kind.iter().map(|(_, fields)| format!("- {{resource: '{RESOURCE}', {fields}}}\n"));
        load(
            &engine,
            same_kind[0].0,
            &lines.collect::<String>().replace("OPEN", &OPEN.to_string()),
        );
    }
    engine
}

#[inline(always)]
pub fn pass(engine: &Engine, call: Call<'_>) {
    assert!(engine.entry(call).is_ok());
}

/// The name is opaque, so that nothing about it is worked out at compile time.
pub fn one_resource<'a>() -> Call<'a> {
    Call::new(black_box(RESOURCE))
}

fn by_name(threads: usize, span: Duration, rule: (Kind, &str)) -> f64 {
    let engine = engine_with(&[rule]);
    nanos_per_call(threads, span, |_| pass(&engine, one_resource()))
}

fn blocked(span: Duration) -> f64 {
    let engine = engine_with(&[(Kind::Flow, "count: 0")]);
    nanos_per_call(1, span, |_| assert!(engine.entry(one_resource()).is_err()))
}

fn many_resources(span: Duration) -> f64 {
    let (engine, names): (_, Vec<_>) = (Engine::new(), (0..5000).map(resource).collect());
    load(&engine, Kind::Flow, &flow_json(names.len(), OPEN));
    nanos_per_call(1, span, |turn| pass(&engine, Call::new(&names[turn % 5000])))
}

fn handle(span: Duration) -> f64 {
    let handle = engine_with(&[QPS]).handle(RESOURCE);
    nanos_per_call(1, span, |_| assert!(black_box(&handle).entry().is_ok()))
}

/// Keys below a million, skewed to the small ones.
fn skewed_keys() -> Vec<i64> {
    traffic::fractions(42).map(|fraction| 1e6_f64.powf(fraction) as i64).collect()
}

fn hot_param(span: Duration) -> f64 {
    let (engine, keys) = (engine_with(&[PARAM]), skewed_keys());
    nanos_per_call(1, span, |turn| {
        pass(&engine, one_resource().args(&[keys[turn % traffic::PICKS].into()]))
    })
}

fn regex(span: Duration) -> f64 {
    let engine = Engine::new();
    load(
        &engine,
        Kind::Flow,
        &format!(r"{{resource: '{RESOURCE}/\d+', regex: true, count: {OPEN}}}"),
    );
    let names: Vec<_> = (0..100).map(|number| format!("{RESOURCE}/{number}")).collect();
    let nanos = nanos_per_call(1, span, |turn| pass(&engine, Call::new(&names[turn % 100])));
    assert!(engine.flow().unreached().is_empty());
    nanos
}

fn origins(span: Duration) -> f64 {
    let [named, others] = ["count: OPEN, limitApp: app-0", "count: OPEN, limitApp: other"];
    let engine = engine_with(&[(Kind::Flow, named), (Kind::Flow, others), QPS]);
    let origins: Vec<_> = (0..10).map(|number| format!("app-{number}")).collect();
    nanos_per_call(1, span, |turn| {
        pass(&engine, one_resource().context(black_box("web")).origin(&origins[turn % 10]))
    })
}

fn all_kinds(span: Duration) -> f64 {
    let engine = engine_with(&[QPS, BREAKER, PARAM, (Kind::Authority, "limitApp: 'app-0,app-1'")]);
    load(&engine, Kind::System, &format!("{{qps: {OPEN}}}"));
    let keys = skewed_keys();
    nanos_per_call(1, span, |turn| {
        let call = one_resource().context(black_box("web")).origin(black_box("app-0")).inbound();
        pass(&engine, call.args(&[keys[turn % traffic::PICKS].into()]));
    })
}

fn memory() -> Result<f64> {
    Ok(output(&mut sibling("memory")?)?.trim().parse()?)
}

#[resource("GET:/api/orders", engine = engine)]
fn guarded(engine: &Engine, turn: usize) -> Result<usize, Blocked> {
    Ok(turn)
}

pub fn through_the_macro(effort: Effort) -> Result<Vec<Row>> {
    let engine = engine_with(&[QPS]);
    let round = |_| {
        let ours = nanos_per_call(1, effort.span, |turn| assert!(guarded(&engine, turn).is_ok()));
        (ours, by_name(1, effort.span, QPS))
    };
    let (ours, by_hand) = (0..effort.rounds).map(round).unzip();
    Ok(vec![Row::new("macro", median(ours), "ns").beside("entry by hand", median(by_hand), 0.9)])
}
