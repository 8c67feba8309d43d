//! Floods of names, origins and arguments leave memory bounded and every rule in force.

use std::{
    cell::RefCell,
    fmt::Write,
    sync::{Barrier, mpsc},
    thread,
};

use rulecast_engine::{Call, Engine, Entry, internal};
use rulecast_rules::rule::Kind;

use crate::{Bench, rules};

/// The most that one thread's heap grows while `work` runs on it, in MiB.
fn peak_mib(work: impl FnOnce()) -> u64 {
    allocation_counter::measure(work).bytes_max >> 20
}

fn for_each_name(prefix: &str, names: usize, mut visit: impl FnMut(&str)) {
    let mut name = String::new();
    for number in 0..names {
        name.clear();
        write!(name, "{prefix}{number}").unwrap();
        visit(&name);
    }
}

#[test]
fn the_request_path_allocates_nothing() {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 500}");
    bench.load(Kind::Degrade, "{resource: r, grade: 2, count: 9, timeWindow: 1}");
    let in_flight = "{resource: r, paramIdx: 0, grade: 0, count: 9}";
    bench
        .load(Kind::ParamFlow, &format!("[{{resource: r, paramIdx: 0, count: 900}}, {in_flight}]"));
    let args = ["user".into()];
    let call = Call::new("r").origin("app").args(&args).inbound();
    // The first calls make the route and list the thread's lease.
    bench.passes(call, 10);
    let heap = allocation_counter::measure(|| assert_eq!(bench.passes(call, 490), 490));
    assert_eq!(heap.count_total, 0);
    for cause in ["flow", "param-flow"] {
        // Likewise, a rule's first blocks make its counter and a lease.
        assert_eq!(bench.engine.entry(call).unwrap_err().cause(), cause);
        bench.passes(call, 99);
        let heap = allocation_counter::measure(|| assert_eq!(bench.passes(call, 300), 0));
        assert_eq!(heap.count_total, 0);
    }
}

#[test]
fn reading_every_resource_holds_the_minute_of_one_at_a_time() {
    let bench = Bench::new(Kind::Flow, "[]");
    for _ in 0..61 {
        for_each_name("route/", 500, |name| {
            for origin in ["app", "web"] {
                assert_eq!(bench.passes(Call::new(name).origin(origin), 1), 1);
            }
        });
        bench.sleep(1000);
    }
    let mut seconds = 0;
    let heap = allocation_counter::measure(|| {
        seconds = internal::overall_stats(&bench.engine).map(|it| it.all.seconds.len()).sum();
    });
    assert_eq!(seconds, 500 * 59);
    assert!(heap.bytes_max < 20_000, "{} bytes", heap.bytes_max);
}

#[test]
fn ten_million_arguments_do_not_evict_a_hot_one() {
    let bench = Bench::new(Kind::ParamFlow, "{resource: r, paramIdx: 0, count: 5}");
    let passes = |value: i64| bench.passes(Call::new("r").args(&[value.into()]), 1);
    let mut hot = 0;
    let peak = peak_mib(|| {
        for value in 0..10_000_000 {
            assert_eq!(passes(value), 1);
            hot += if value % 10_000 == 0 { passes(-1) } else { 0 };
        }
    });
    assert_eq!(hot, 5);
    assert!(peak < 40, "{peak} MiB");
}

/// An engine whose table of values is soon full, and a flood of so many values that each call twice.
fn flooded(rule: &str) -> (Bench, impl FnMut(&Bench, usize) + use<>) {
    let bench = Bench::of(Engine::builder().max_param_values(16_384));
    bench.load(Kind::ParamFlow, &beside_the_flood(rule));
    let mut values = 0_i64..;
    let flood = move |bench: &Bench, count| {
        for value in values.by_ref().take(count) {
            assert_eq!(bench.passes(Call::new("flood").args(&[value.into()]), 2), 2);
        }
    };
    (bench, flood)
}

fn beside_the_flood(rule: &str) -> String {
    let flood = "{resource: flood, paramIdx: 0, count: 5, durationInSec: 3600}";
    format!("[{flood}, {{resource: r, paramIdx: 0, {rule}}}]")
}

#[test]
fn a_refused_value_stays_limited_in_a_flood_though_its_rule_is_lengthened() {
    let (bench, mut flood) = flooded("count: 5");
    let args = ["abuser".into()];
    assert_eq!(bench.passes(Call::new("r").args(&args), 9), 5);
    flood(&bench, 100_000);
    bench.load(Kind::ParamFlow, &beside_the_flood("count: 5, durationInSec: 3600"));
    for _ in 0..10 {
        assert_eq!(bench.passes(Call::new("r").args(&args), 1), 0);
        bench.sleep(5000);
        flood(&bench, 20_000);
    }
}

#[test]
fn a_large_batch_saves_up_for_its_turn_in_a_flood() {
    let (bench, mut flood) = flooded("count: 10, controlBehavior: 2");
    let args = ["exporter".into()];
    let tries = (0..10).map(|_| {
        let passed = bench.passes(Call::new("r").args(&args).count(100), 2);
        bench.sleep(1001);
        flood(&bench, 20_000);
        passed
    });
    assert_eq!(tries.collect::<Vec<_>>(), [0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
}

#[test]
fn a_million_names_turn_no_rule_off() {
    let document = "[{resource: named, count: 2}, {resource: 'api/.*', regex: true, count: 3}]";
    let bench = Bench::new(Kind::Flow, document);
    let peak =
        peak_mib(|| for_each_name("junk/", 1_000_000, |name| assert_eq!(bench.passes(name, 1), 1)));
    assert!(peak < 40, "{peak} MiB");
    assert_eq!((bench.passes("named", 9), bench.passes("api/late", 9)), (2, 3));

    // Once the room for covered names is gone too, the newcomers share one limit.
    for_each_name("api/", 20_002, |name| _ = bench.passes(name, 1));
    assert_eq!(bench.passes("api/latest", 9), 0);
    // What has gone idle makes room again.
    bench.sleep(120_000);
    assert_eq!((bench.passes("api/new", 9), bench.passes("api/newer", 9)), (3, 3));
    assert!(bench.engine.stats_where(|_| true).len() < 10);
}

#[test]
fn a_million_origins_turn_no_rule_off() {
    let document =
        "[{resource: r, count: 2, limitApp: vip}, {resource: r, count: 1, limitApp: other}]";
    let bench = Bench::new(Kind::Flow, document);
    let mut passed = 0;
    let peak = peak_mib(|| {
        for_each_name("caller-", 1_000_000, |name| {
            passed += bench.passes(Call::new("r").origin(name), 1)
        });
    });
    assert!(peak < 60, "{peak} MiB");
    assert_eq!(passed, 20_001);
    assert_eq!(bench.passes(Call::new("r").origin("vip"), 9), 2);
}

/// What `work` adds to the heap, in KiB. Memory that another thread allocated counts when freed.
fn kept_kib(work: impl FnOnce()) -> i64 {
    allocation_counter::measure(work).bytes_current / 1024
}

#[test]
fn two_hundred_threads_share_ten_thousand_names() {
    let (bench, all_called) = (Bench::of(Engine::builder()), Barrier::new(200));
    let call_all = || {
        let kept = kept_kib(|| for_each_name("/api/", 10_000, |name| _ = bench.passes(name, 1)));
        all_called.wait();
        kept
    };
    let kept: i64 = thread::scope(|scope| {
        let threads: Vec<_> = (0..200).map(|_| scope.spawn(call_all)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!(kept < 40 << 10, "{kept} KiB");
    assert_eq!(bench.engine.stats("/api/77").unwrap().all.total.completed, 200);
}

#[test]
fn idle_names_are_freed_by_later_calls_a_few_at_a_time() {
    let bench = Bench::of(Engine::builder());
    let busy = kept_kib(|| {
        for_each_name("/api/", 10_000, |name| _ = bench.passes(Call::new(name).origin("app"), 1))
    });
    bench.sleep(120_000);
    let freed: Vec<_> = (0..3000).map(|_| -kept_kib(|| _ = bench.passes("other", 1))).collect();
    let (total, most) = (freed.iter().sum::<i64>(), freed.iter().max().unwrap());
    assert!(
        total > busy * 9 / 10 && *most < busy / 20,
        "{busy} KiB, {total} freed, {most} at once"
    );
}

#[test]
fn batches_whose_route_no_thread_caches_leave_nothing_behind() {
    let (bench, name) = (Bench::new(Kind::Flow, "[]"), "r".repeat(300));
    let batch = Call::new(&name).count(100).inbound();
    bench.passes(batch, 1);
    assert_eq!(kept_kib(|| assert_eq!(bench.passes(batch, 5000), 5000)), 0);
}

#[test]
fn a_lease_on_an_idle_resource_does_not_keep_the_counts_of_a_rule_that_is_gone() {
    let bench = Bench::new(Kind::Flow, "{resource: r, count: 500}");
    assert_eq!(bench.passes(Call::new("r").inbound(), 600), 500);
    bench.load(Kind::Flow, "{resource: r, count: 900}");
    let counters = [(); 8].map(|()| (bench.engine.blocks().len(), bench.sleep(20_000)).0);
    assert_eq!((counters[0], counters[7]), (1, 0));
}

#[test]
fn a_shadow_leaves_nothing_behind() {
    let bench = Bench::of(Engine::builder());
    let candidate = rules(Kind::ParamFlow, "{resource: '.*', regex: true, paramIdx: 0, count: 1}");
    let rollouts = |is_shadowed: bool, prefix| {
        for_each_name(prefix, 50, |name| {
            internal::set_shadow(
                &bench.engine,
                Kind::ParamFlow,
                Some(&candidate).filter(|_| is_shadowed),
            );
            assert_eq!(bench.passes(Call::new(name).args(&[1.into()]), 2), 2);
            internal::set_shadow(&bench.engine, Kind::ParamFlow, None);
        });
        // The thread's cache is tidied a part at a time.
        (0..20).for_each(|_| _ = (bench.sleep(1000), bench.passes("other", 1)));
    };
    rollouts(true, "warm-");
    let (plain, shadowed) = (kept_kib(|| rollouts(false, "a-")), kept_kib(|| rollouts(true, "b-")));
    assert!(shadowed < plain + 50, "{shadowed} KiB against {plain}");
}

#[test]
fn a_name_beyond_the_bound_allocates_almost_nothing() {
    let bench = Bench::new(Kind::Flow, "{resource: 'api/.*', regex: true, count: 1e9}");
    for (prefix, room) in [("junk/", 10_000), ("api/", 20_000)] {
        for_each_name(prefix, room + 1, |name| _ = bench.passes(name, 1));
        let late = format!("{prefix}late-");
        let heap = allocation_counter::measure(|| {
            for_each_name(&late, 10_000, |name| assert_eq!(bench.passes(name, 1), 1))
        });
        // One name in 16 gets a shortcut and a lane.
        assert!(heap.count_total < 1500, "{prefix}: {heap:?}");
    }
}

#[test]
fn names_without_a_rule_take_no_room_from_those_with_one() {
    let bench = Bench::new(Kind::Flow, "{resource: 'api/.*', regex: true, count: 10}");
    for prefix in ["junk/", "api/"] {
        for_each_name(prefix, 10_000, |name| _ = bench.passes(name, 1));
    }
    for_each_name("api/new-", 100, |name| assert_eq!(bench.passes(name, 11), 10));
}

#[test]
fn names_whose_pattern_is_removed_give_up_its_room_though_they_are_busy() {
    let bench = Bench::of(Engine::builder().max_names(10));
    let pattern = |prefix| format!("{{resource: '{prefix}.*', regex: true, count: 1}}");
    bench.load(Kind::Flow, &pattern("old/"));
    for _ in 0..20 {
        for_each_name("old/", 20, |name| _ = bench.passes(name, 1));
        bench.load(Kind::Flow, &pattern("new/"));
        bench.sleep(1000);
    }
    for_each_name("new/", 20, |name| assert_eq!(bench.passes(name, 2), 1));
}

#[test]
fn a_listed_origin_is_told_from_the_rest_when_there_is_no_room() {
    let bench = Bench::of(Engine::builder().max_names(0));
    bench.load(Kind::Authority, "{resource: r, limitApp: bot, strategy: 1}");
    let passes = |origin| bench.passes(Call::new("r").origin(origin).context("web"), 1);
    assert_eq!(["a", "bot", "b", "bot"].map(passes), [1, 0, 1, 0]);
}

#[test]
fn the_origins_that_a_pattern_lists_are_bounded_and_keep_their_verdicts() {
    let bench = Bench::of(Engine::builder().max_names(5));
    let rules = "[{resource: 'api/.*', regex: true, limitApp: 'a,b,c,bot'},
                  {resource: '.*', regex: true, limitApp: bot, strategy: 1}]";
    bench.load(Kind::Authority, rules);
    for_each_name("api/", 30, |name| {
        let [a, guest, bot, b, c] = ["a", "guest", "bot", "b", "c"].map(|origin| {
            bench.engine.entry(Call::new(name).origin(origin)).err().map(|block| block.rule())
        });
        assert!(a.is_none() && b.is_none() && c.is_none(), "{name}");
        assert!(guest.is_some() && bot.is_some() && guest != bot, "{name}");
    });
    let stats = bench.engine.stats_where(|_| true);
    let origins = stats.iter().flat_map(|resource| resource.origins.keys());
    assert_eq!(origins.filter(|origin| &***origin != "(overflow)").count(), 5);
}

#[test]
fn a_cached_route_to_shared_counters_ends_with_the_shortage() {
    let bench = Bench::of(Engine::builder().max_names(1));
    let call_from = |origin| bench.passes(Call::new("r").origin(origin), 1);
    let is_listed = |origin: &str| bench.engine.stats("r").unwrap().origins.contains_key(origin);
    call_from("first");
    // Housekeeping will move the origin that this names, and so make room without an eviction.
    bench.load(Kind::Flow, "{resource: r, count: 9, limitApp: first}");
    call_from("late");
    bench.sleep(6000);
    assert!(!is_listed("late"));
    call_from("late");
    assert!(is_listed("late"));
}

#[test]
fn a_handle_s_call_that_is_renamed_has_the_counters_of_its_new_name() {
    let bench = Bench::new(Kind::Flow, "{resource: b, count: 2}");
    let handle = bench.engine.handle("a");
    let mut renamed = handle.call();
    renamed.resource = "b";
    let calls = [handle.call(), renamed, Call::new("b"), handle.call()];
    assert_eq!(calls.map(|call| bench.passes(call, 9)), [9, 2, 0, 9]);
}

#[test]
fn a_thread_local_may_end_and_begin_calls_as_its_thread_ends() {
    struct Last(Engine, Option<Entry>, mpsc::Sender<usize>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.1 = None;
            self.2.send((0..9000).filter(|_| self.0.entry("r").is_ok()).count()).unwrap();
        }
    }
    thread_local!(static LAST: RefCell<Option<Last>> = const { RefCell::new(None) });

    let (bench, (sender, passed)) = (Bench::of(Engine::builder()), mpsc::channel());
    let engine = bench.engine.clone();
    let thread = thread::spawn(move || {
        LAST.set(None);
        (0..9000).for_each(|_| drop(engine.entry("r")));
        LAST.set(Some(Last(engine.clone(), engine.entry("r").ok(), sender)));
    });
    thread.join().unwrap();
    let stats = bench.engine.stats("r").unwrap().all;
    assert_eq!((passed.recv(), stats.total.completed, stats.in_flight), (Ok(9000), 18_001, 0));
}

#[test]
fn a_doubtful_call_does_not_take_the_cached_route_of_a_name_with_no_room() {
    let bench = Bench::of(Engine::builder().max_names(0));
    bench.load(Kind::Flow, "{resource: 'api/.*', regex: true, count: 1}");
    for_each_name("page/", 1000, |name| {
        bench.passes(name, 1);
        bench.passes(internal::doubtful(Call::new(name)), 1);
    });
    assert_eq!(bench.engine.stats("(unknown)").unwrap().all.total.passed, 1000);
}

/// What passes of a seed's calls, and the totals that they leave, with room for three names.
fn crowded_story(seed: u64, has_handles: bool) -> (Vec<usize>, Vec<(String, u64)>) {
    let names: Vec<_> = (0..12).map(|n| format!("n{n}")).chain(["n".repeat(2000)]).collect();
    let (random, mut passes) = (&mut fastrand::Rng::with_seed(seed), Vec::new());
    let bench = Bench::of(Engine::builder().max_names(3));
    for _ in 0..300 {
        let [name, other] = [(); 2].map(|()| random.choice(&names).unwrap());
        match random.u8(..60) {
            0..3 => bench.load(Kind::Flow, &format!("{{resource: {name}, count: 0}}")),
            3 => bench.load(Kind::Flow, "{resource: 'n1.*', regex: true, count: 1}"),
            4 => {
                let relating = format!("count: 1, strategy: 1, refResource: {other}");
                bench.load(Kind::Flow, &format!("{{resource: {name}, {relating}}}"));
            }
            5 => bench.load(Kind::Degrade, "{resource: '*', grade: 2, count: 1, timeWindow: 1}"),
            6 => bench.load(Kind::Degrade, "[]"),
            7..12 => bench.sleep(random.choice([600, 6000, 70_000]).unwrap()),
            turn => {
                let handle = bench.engine.handle(name);
                let call = if has_handles { handle.call() } else { Call::new(name) };
                let call = call.origin(if turn % 2 == 0 { "" } else { "web" });
                let call = if turn % 3 == 0 { internal::doubtful(call) } else { call };
                passes.push(bench.passes(call, 2));
            }
        }
    }
    let stats = bench.engine.stats_where(|_| true).into_iter();
    let mut totals: Vec<_> =
        stats.map(|it| (it.resource.to_string(), it.all.total.passed)).collect();
    totals.sort();
    (passes, totals)
}

/// A handle's call takes the registry's lock where a call by name trusts its sieve.
#[test]
fn names_beyond_the_bound_fare_alike_by_name_and_through_a_handle() {
    for seed in 0..300 {
        // What else a thread has cached sets the pace at which idle names go, so each gets its own.
        let [by_name, by_handle] = [false, true].map(|has_handles| {
            std::thread::spawn(move || crowded_story(seed, has_handles)).join().unwrap()
        });
        assert_eq!(by_name, by_handle, "seed {seed}");
    }
}
