//! The log's summary of blocked calls. It is a program of its own, since it sets the global
//! subscriber, and counts the process's threads.

use std::{
    io, mem,
    sync::Once,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use rulecast_engine::{BlockLog, Call, Engine, ManualClock, internal};
use rulecast_rules::rule::{Kind, Rules};

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Writer;

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives the caller the log to itself.
fn listen() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| {
        tracing_subscriber::fmt().with_ansi(false).without_time().with_writer(|| Writer).init()
    });
    let turn = TURN.lock();
    logged();
    turn
}

/// The lines since the last time.
fn logged() -> Vec<String> {
    let text = String::from_utf8(mem::take(&mut LOG.lock())).unwrap();
    text.lines().map(|line| line.replace(" INFO rulecast::blocks: ", "")).collect()
}

fn rules(kind: Kind, yaml: &str) -> Rules {
    Rules::read(kind, yaml.as_bytes()).unwrap().value
}

fn engine_with(kind: Kind, yaml: &str) -> (Engine, ManualClock) {
    let clock = ManualClock::new();
    let engine = Engine::builder().clock(clock.clone()).build();
    engine.load(&rules(kind, yaml));
    (engine, clock)
}

fn call(engine: &Engine, call: Call<'_>, times: usize) {
    (0..times).for_each(|_| drop(engine.entry(call)));
}

#[test]
fn blocks_are_summed_up_by_resource_rule_and_origin() {
    let _turn = listen();
    let two_rules = "[{resource: a, count: 3}, {resource: a, count: 1, limitApp: web}]";
    let (engine, clock) = engine_with(Kind::Flow, two_rules);
    internal::set_shadow(&engine, Kind::Flow, Some(&rules(Kind::Flow, "{resource: a, count: 0}")));
    call(&engine, Call::new("a").origin("web"), 100);
    call(&engine, Call::new("a"), 10);
    assert_eq!(logged(), [""; 0]);

    // A summary always comes a little late.
    clock.advance(Duration::from_millis(5004));
    call(&engine, Call::new("b"), 1);
    let expected = [
        r#"calls were blocked resource="a" kind="flow" rule="limitApp \"web\", count 1" origin="web" blocked=99 seconds=5"#,
        r#"calls were blocked resource="a" kind="flow" rule="count 3" blocked=8 seconds=5"#,
    ];
    assert_eq!(logged(), expected);

    call(&engine, Call::new("a"), 4);
    drop(engine);
    assert_eq!(
        logged(),
        [r#"calls were blocked resource="a" kind="flow" rule="count 3" blocked=1 seconds=1"#]
    );
}

#[test]
fn a_flood_is_logged_whole_in_few_short_lines_that_it_cannot_forge() {
    let _turn = listen();
    let (engine, clock) = engine_with(Kind::Flow, "{resource: a, count: 0}");
    for turn in 0..6000 {
        let origin = format!("{}\n\x1b[2J\u{202e}{}", turn % 500, "长".repeat(300));
        call(&engine, Call::new("a").origin(&origin), 3);
        clock.advance(Duration::from_millis(10));
    }
    drop(engine);

    let lines = logged();
    assert!((5 * 21..=7 * 21).contains(&lines.len()), "{} lines in a minute", lines.len());
    assert!(lines.iter().all(|line| line.len() < 400 && !line.contains(['\x1b', '\u{202e}'])));
    let blocked = |line: &String| {
        line.split_once(" blocked=").unwrap().1.split(' ').next().unwrap().parse::<u64>().unwrap()
    };
    assert_eq!(lines.iter().map(blocked).sum::<u64>(), 18_000);
}

#[test]
fn values_are_logged_only_when_asked_for_and_nothing_when_it_is_off() {
    let _turn = listen();
    let (engine, clock) = engine_with(Kind::ParamFlow, "{resource: a, paramIdx: 0, count: 0}");
    let summary_with = |detail| {
        engine.set_block_log(detail);
        call(&engine, Call::new("a").args(&["ada\n".into()]), 30);
        call(&engine, Call::new("a").args(&[7.into()]), 40);
        clock.advance(Duration::from_secs(15));
        call(&engine, Call::new("b"), 1);
        logged()
    };
    let start = r#"calls were blocked resource="a" kind="param-flow" rule="paramIdx 0, count 0""#;
    assert_eq!(summary_with(BlockLog::default()), [format!("{start} blocked=70 seconds=15")]);
    assert_eq!(summary_with(BlockLog::Off), [""; 0]);
    let values = r#"values="7" 40, "ada\n" 30"#;
    assert_eq!(summary_with(BlockLog::Values), [format!("{start} {values} blocked=70 seconds=15")]);

    for one_off in 0..5000 {
        call(&engine, Call::new("a").args(&[one_off.into()]), 1);
        call(&engine, Call::new("a").args(&["hot".into()]), usize::from(one_off % 4 == 0));
    }
    drop(engine);
    assert!(logged()[0].contains(r#" values="hot" "#));
}

#[cfg(target_os = "linux")]
#[test]
fn a_burst_is_logged_with_no_later_call_and_leaves_no_thread() {
    fn eventually(holds: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(8);
        while !holds() {
            assert!(Instant::now() < deadline, "it did not happen");
            thread::sleep(Duration::from_millis(5));
        }
    }
    let has_thread = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let mut names = tasks.flat_map(|task| std::fs::read_to_string(task.path().join("comm")));
        names.any(|name| name.starts_with("rulecast-blocks"))
    };

    let _turn = listen();
    let engine = Engine::new();
    engine.load(&rules(Kind::Flow, "{resource: a, count: 0}"));
    call(&engine, Call::new("a").count(5), 1);
    eventually(|| !LOG.lock().is_empty());
    assert!(logged()[0].contains("blocked=5"));
    eventually(|| !has_thread());

    call(&engine, Call::new("a"), 2);
    eventually(has_thread);
    drop(engine);
    assert!(logged()[0].contains("blocked=2"));
    eventually(|| !has_thread());
}
