//! Loading rules, and what that costs the calls around it.

use std::{
    fs,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rulecast::{Engine, Event, Rulecast, rule::Kind};
use rulecast_benches::{
    Row,
    documents::{OPEN, count_in_force, flow_json, load, resource},
    timing::{median, quantile, samples},
};

use crate::{Effort, peers::Contest};

pub fn contests() -> Vec<Contest> {
    vec![
        Contest::new("load-10k", "ms", 2.0, |span| text_to_enforced(10_000, span)),
        Contest::new("load-100k", "ms", 2.0, |span| text_to_enforced(100_000, span)),
        Contest::new("file-to-enforced", "ms", 100.0, |span| median(file_to_enforced(span))),
    ]
}

fn text_to_enforced(rules: usize, span: Duration) -> f64 {
    let engine = Engine::new();
    median(samples(span, |count| {
        let text = flow_json(rules, count);
        let began = Instant::now();
        load(&engine, Kind::Flow, &text);
        let took = began.elapsed();
        assert_eq!(count_in_force(&engine), Some(count));
        took
    }))
}

/// Linear is taken to mean that a rule among 100,000 costs at most 1.5 times one among 10,000.
pub fn scaling(effort: Effort) -> Result<Vec<Row>> {
    let [small, large] =
        [10_000, 100_000].map(|rules| text_to_enforced(rules, effort.span) * 1e6 / rules as f64);
    Ok(vec![Row::new("load-scaling", large, "ns a rule").beside("10,000 rules", small, 1.0 / 1.5)])
}

/// From the start of an in-place write to the event that follows the swap.
fn file_to_enforced(span: Duration) -> Vec<f64> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let file = directory.path().join("bench-flow-rules.json");
    let (sender, applied) = mpsc::channel();
    let builder =
        Rulecast::builder(&directory.path().to_string_lossy(), "bench").on_event(move |event| {
            if let Event::Applied(..) = event {
                let _ = sender.send(Instant::now());
            }
        });
    let rulecast =
        builder.state_dir(Some(directory.path().join(".state"))).start().expect("an instance");
    samples(span, |count| {
        thread::sleep(Duration::from_millis(20));
        let (text, began) = (flow_json(8, count), Instant::now());
        fs::write(&file, text).expect("a writable directory");
        let enforced = applied.recv_timeout(Duration::from_secs(10)).expect("a reload");
        assert_eq!(count_in_force(&rulecast), Some(count));
        enforced - began
    })
}

pub fn file_tail(effort: Effort) -> Result<Vec<Row>> {
    let p99 = quantile(&mut file_to_enforced(effort.span * 6), 0.99);
    Ok(vec![Row::new("file-to-enforced-p99", p99, "ms").within(10.0)])
}

/// Single calls on 100 resources, with the clock's own cost, while every one of their rules
/// changes 100 times a second.
pub fn entry_during_reloads(effort: Effort) -> Result<Vec<Row>> {
    let (engine, names): (_, Vec<_>) = (Engine::new(), (0..100).map(resource).collect());
    load(&engine, Kind::Flow, &flow_json(names.len(), OPEN));
    let p99 = || {
        let (began, mut nanos) = (Instant::now(), Vec::new());
        for name in names.iter().cycle() {
            let start = Instant::now();
            assert!(engine.entry(name).is_ok());
            nanos.push(start.elapsed().as_nanos() as f64);
            if start - began > effort.span {
                break;
            }
        }
        quantile(&mut nanos, 0.99)
    };
    let round = |_| {
        let (quiet, done) = (p99(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                let began = Instant::now();
                for reload in (1..).take_while(|_| !done.load(Relaxed)) {
                    load(&engine, Kind::Flow, &flow_json(names.len(), OPEN + reload));
                    thread::sleep(
                        (Duration::from_millis(10) * reload).saturating_sub(began.elapsed()),
                    );
                }
            });
            let busy = p99();
            done.store(true, Relaxed);
            (busy, quiet)
        })
    };
    let (busy, quiet) = (0..effort.rounds).map(round).unzip();
    Ok(vec![Row::new("entry-during-reloads-p99", median(busy), "ns").beside(
        "quiet",
        median(quiet),
        0.5,
    )])
}
