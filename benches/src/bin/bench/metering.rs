//! What a call costs on an instance that meters it for a rollout, beside what it costs otherwise.

use std::{hint::black_box, time::Duration};

use anyhow::Result;
use rulecast::{
    Call, Engine,
    rule::{Kind, Rules},
};
use rulecast_benches::{
    Row,
    documents::{OPEN, flow_json, load, resource},
    timing::{median, nanos_per_call},
};
use rulecast_engine::internal::Metering;
use rulecast_rules::subject::subjects;

use crate::Effort;

/// With the warm-up before it, this is about how long an instance goes between two readings.
const SPAN: Duration = Duration::from_millis(500);
/// Metering is to add under 10%.
const TARGET: f64 = 1.0 / 1.1;

/// In each work every rule is a changed one.
pub fn run(effort: Effort) -> Result<Vec<Row>> {
    let names: Vec<_> = (0..200).map(resource).collect();
    let compare = |work, threads, kind, rules: &str, call: &(dyn Fn(&Engine, usize) + Sync)| {
        let engine = Engine::new();
        load(&engine, kind, rules);
        let time = || nanos_per_call(threads, SPAN, |turn| call(&engine, turn));
        let round = |_| {
            let metering =
                Metering::start(&engine, kind, subjects(&Rules::empty(kind), &engine.rules(kind)));
            let metered = time();
            assert!(!metering.read().rules.is_empty());
            drop(metering);
            (metered, time())
        };
        let (metered, plain) = (0..3 * effort.rounds).map(round).unzip();
        Row::new(work, median(metered), "ns").beside("not metered", median(plain), TARGET)
    };
    let rule = |fields: &str| format!("{{resource: '{}', {fields}}}", names[0]);
    let first = || Call::new(black_box(&names[0]));
    let pass = |engine: &Engine, call: Call<'_>| assert!(engine.entry(call).is_ok());
    let [open, by_origin, by_value] = ["", "limitApp: billing, ", "paramIdx: 0, "]
        .map(|more| rule(&format!("{more}count: {OPEN}")));
    Ok(vec![
        compare("metered", 1, Kind::Flow, &open, &|engine, _| pass(engine, first())),
        compare("metered-2-threads", 2, Kind::Flow, &open, &|engine, _| pass(engine, first())),
        compare("metered-blocked", 1, Kind::Flow, &rule("count: 0"), &|engine, _| {
            assert!(engine.entry(first()).is_err())
        }),
        compare("metered-origin", 1, Kind::Flow, &by_origin, &|engine, _| {
            pass(engine, first().origin(black_box("billing")))
        }),
        compare("metered-hot-param", 1, Kind::ParamFlow, &by_value, &|engine, turn| {
            pass(engine, first().args(&[(turn % 1000).into()]))
        }),
        compare(
            "metered-200-resources",
            1,
            Kind::Flow,
            &flow_json(names.len(), OPEN),
            &|engine, turn| pass(engine, Call::new(&names[turn % names.len()])),
        ),
    ])
}
