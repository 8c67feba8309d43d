//! What an engine tells: statistics, causes, reach, slots and shadows.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use rulecast_engine::{Call, Engine, Load, LoadProbe, Outcome, Slot, internal};
use rulecast_rules::rule::{FlowRule, Kind, Rules};

use crate::{Bench, rules};

#[test]
fn statistics_by_resource_origin_and_context() {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 3}");
    let mut slow = bench.engine.entry(Call::new("r").origin("a").context("web").inbound()).unwrap();
    bench.passes(Call::new("r").origin("b"), 5);
    assert_eq!(bench.engine.stats("r").unwrap().all.in_flight, 1);
    bench.sleep(30);
    slow.set_error();
    drop(slow);

    let stats = bench.engine.stats("r").unwrap();
    let all = stats.all.last_second;
    assert_eq!((all.passed, all.blocked, all.completed, all.errors), (3, 3, 3, 1));
    assert_eq!(all.average_rt(), Duration::from_millis(10));
    assert_eq!(stats.origins["b"].last_second.blocked, 3);
    assert_eq!(stats.contexts["web"].last_second.errors, 1);
    assert_eq!(bench.engine.inbound_stats().total.passed, 1);

    bench.sleep(2000);
    let later = bench.engine.stats("r").unwrap().all;
    assert_eq!((later.last_second.passed, later.last_minute, later.seconds.len()), (0, all, 1));
    bench.sleep(60_000);
    let much_later = bench.engine.stats("r").unwrap().all;
    assert_eq!((much_later.last_minute.passed, much_later.total), (0, all));
}

#[test]
fn a_block_names_its_rule() {
    let bench = Bench::new(Kind::Flow, "[{resource: r, count: 5}, {resource: r, count: 0}]");
    let blocked = bench.engine.entry("r").unwrap_err();
    assert_eq!(blocked.rule(), Some(FlowRule::qps("r", 0.0).build().unwrap().into()));
    assert_eq!(blocked.to_string(), "\"r\" is blocked by its flow rule (count 0)");
}

#[test]
fn a_misspelt_resource_shows_as_unreached() {
    let document = "[{resource: order, count: 5}, {resource: ordr, count: 5}, {resource: order, count: 1, limitApp: x}]";
    let bench = Bench::new(Kind::Flow, document);
    bench.passes("order", 1);
    assert_eq!(internal::reach(&bench.engine, Kind::Flow).1, [true, false, false]);
    bench.load(Kind::Flow, &document.replace('5', "6"));
    assert_eq!(bench.engine.flow().unreached().len(), 2);
}

#[test]
fn a_handle_follows_reloads() {
    let bench = Bench::new(Kind::Flow, "[]");
    let handle = bench.engine.handle("r");
    assert!(handle.entry().is_ok());
    bench.load(Kind::Flow, "{resource: r, count: 2}");
    assert!(bench.engine.entry("r").is_ok() && handle.entry().is_err());
}

#[test]
fn a_slot_hears_how_each_call_that_it_admitted_ended() {
    struct Recorder(Arc<Mutex<Vec<Outcome>>>);
    impl Slot for Recorder {
        fn name(&self) -> &str {
            "recorder"
        }
        fn admits(&self, call: &Call<'_>) -> bool {
            call.count == 1
        }
        fn finish(&self, _: &str, outcome: Outcome, _: Duration) {
            self.0.lock().unwrap().push(outcome);
        }
    }
    let outcomes = Arc::default();
    let engine = Engine::builder().slot(Recorder(Arc::clone(&outcomes))).build();
    assert_eq!(engine.entry(Call::new("r").count(2)).unwrap_err().cause(), "recorder");
    assert!(engine.entry("r").unwrap().run(|| Err::<(), _>(())).is_err());
    assert_eq!(*outcomes.lock().unwrap(), [Outcome::Error]);
}

#[test]
fn a_shadow_counts_but_neither_blocks_nor_delays() {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 8}");
    let candidate = rules(Kind::Flow, "{resource: r, count: 4, controlBehavior: 2}");
    internal::set_shadow(&bench.engine, Kind::Flow, Some(&candidate));
    let waits: Vec<_> = (0..10).flat_map(|_| bench.engine.entry("r")).map(|e| e.waited()).collect();
    assert_eq!(waits, [Duration::ZERO; 8]);
    let shadow = internal::shadow(&bench.engine, Kind::Flow).unwrap().stats("r").unwrap().all;
    assert_eq!((shadow.total.passed, shadow.total.blocked, shadow.in_flight), (3, 7, 0));
    internal::set_shadow(&bench.engine, Kind::Flow, None);
    assert!(internal::shadow(&bench.engine, Kind::Flow).is_none());
}

/// Says whether it is running, and lives as long as the engine keeps it.
struct Probe(Arc<AtomicBool>);

impl LoadProbe for Probe {
    fn read(&self) -> Load {
        Load::default()
    }

    fn set_needed(&self, needed: bool) {
        self.0.store(needed, Relaxed);
    }
}

#[test]
fn a_shadow_cannot_stop_the_probe_and_a_dropped_engine_keeps_nothing_of_the_user_s() {
    let running = Arc::new(AtomicBool::new(false));
    let engine = Engine::builder().load_probe(Probe(running.clone())).build();
    engine.load(&Rules::read(Kind::System, b"{highestCpuUsage: 0.9}").unwrap().value);
    internal::set_shadow(&engine, Kind::System, Some(&Rules::empty(Kind::System)));
    assert!(engine.entry("a").is_ok());
    internal::set_shadow(&engine, Kind::System, None);
    assert!(engine.entry("a").is_ok() && running.load(Relaxed));
    drop(engine);
    assert_eq!(Arc::strong_count(&running), 1);
}

#[test]
fn two_engines_on_one_thread_keep_their_own_rules() {
    let [open, shut] = [9999.0, 0.0].map(|count| {
        let engine = Engine::new();
        engine.flow().load_rules(vec![FlowRule::qps(".*", count).regex().build().unwrap()]);
        engine
    });
    for name in (0..500).map(|number| number.to_string()) {
        assert!(
            open.entry(&name).is_ok() && shut.entry(&name).is_err() && open.entry(&name).is_ok()
        );
    }
}

#[test]
fn a_name_without_counters_of_its_own_is_still_told_as_it_was_called() {
    struct Names(Arc<Mutex<Vec<String>>>);
    impl Slot for Names {
        fn name(&self) -> &str {
            "names"
        }
        fn admits(&self, _: &Call<'_>) -> bool {
            true
        }
        fn finish(&self, resource: &str, _: Outcome, _: Duration) {
            self.0.lock().unwrap().push(resource.into());
        }
    }
    let names = Arc::default();
    let bench = Bench::of(Engine::builder().max_names(0).slot(Names(Arc::clone(&names))));
    bench.load(Kind::Flow, "{resource: 'r.', regex: true, count: 2}");
    assert_eq!(["r1", "r2", "s"].map(|name| bench.passes(name, 1)), [1, 1, 1]);
    assert_eq!(bench.engine.entry("r3").unwrap_err().resource(), "r3");
    assert_eq!(*names.lock().unwrap(), ["r1", "r2", "s"]);
    drop(bench);
    assert_eq!(Arc::strong_count(&names), 1);
}
