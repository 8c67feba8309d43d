//! `check`, `watch`, `demo`, and what every command has in common.

use std::fs;

use serde_json::{Value, json};

use crate::{Ran, Sandbox};

#[test]
fn check_validates_and_prints_what_java_reads() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "good.yaml",
        "- resource: a\n  count: '5'\n  grade: qps\n  remark: x\n  warmUpPeriodSec: 3\n",
    );
    let ran = sandbox.run("check flow good.yaml --json");
    let rules: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!((ran.code, &rules[0]["count"], &rules[0]["grade"]), (0, &json!(5.0), &json!(1)));
    assert!(ran.err.contains("warmUpPeriodSec"), "{ran:?}");

    sandbox.write("slip.yaml", "- resource: a\n  count: 0\n  limitAp: x\n");
    sandbox.fails("check flow slip.yaml", "limitApp");

    sandbox.write("bad.json", "[\n  {\"resource\": \"a\", \"count\": -1}\n]");
    sandbox.fails("check flow bad.json", "bad.json: line 2, column");
    sandbox.fails("check flow absent.json", "absent.json");
    sandbox.fails("check flow -", "blank");
    sandbox.fails("check flow /dev/zero", "16 MiB");
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    for line in [
        "check flows x",
        "check flow",
        "rollout start flow x",
        "rollout widen flow --percent 0",
        "publish flow",
    ] {
        assert_eq!(sandbox.run(line).code, 2, "{line}");
    }
    let ran = Ran::of(sandbox.command("get flow").env_remove("RULECAST_APP"));
    assert!(ran.code == 2 && ran.err.contains("RULECAST_APP"), "{ran:?}");
}

#[test]
fn no_output_shows_a_password() {
    let sandbox = Sandbox::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for source in
        [format!("nacos://u:hunter2@{closed}?bad=1"), format!("nacoss://u:hunter2@{closed}")]
    {
        for line in ["--help", "status --help", "status", "watch"] {
            let ran = Ran::of(sandbox.command(line).env("RULECAST_SOURCE", &source));
            assert!(!format!("{ran:?}").contains("hunter2"), "{ran:?}");
        }
    }
}

#[test]
fn a_users_text_cannot_drive_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox
        .write("f.json", r#"[{"resource":"a\u001b[2J\u009b2J\u202e","count":1,"x\u001b[2J":1}]"#);
    sandbox.write("t", r#"{"at":0,"resource":"b\u001b[2J"}"#);
    for line in [
        "diff flow f.json",
        "publish flow f.json -m \u{1b}[2J",
        "history flow",
        "history flow --json",
        "check flow f.json --json",
        "get flow",
        "replay t --rules flow=f.json",
    ] {
        let ran = sandbox.run(line);
        let drives = |text: &str| text.contains(['\u{1b}', '\u{9b}', '\u{202e}']);
        assert!(ran.code == 0 && !drives(&ran.out) && !drives(&ran.err), "{ran:?}");
    }
    assert_eq!(sandbox.json("get flow")[0]["resource"], "a\u{1b}[2J\u{9b}2J\u{202e}");
}

#[test]
fn watch_prints_a_line_an_event_and_stays_out_of_the_fleet() {
    let sandbox = Sandbox::new();
    let mut watch = sandbox.spawn("watch --json");
    watch.line_with(r#""event":"connected""#);
    watch.line_with(r#""event":"missing""#);
    sandbox.write("rules/shop-flow-prod.yaml", "- {resource: a, count: 5}\n");
    let applied = watch.line_with(r#"{"event":"applied","kind":"flow","channel":"stable","#);
    assert_eq!(serde_json::from_str::<Value>(&applied).unwrap()["rules"][0]["count"], 5.0);
    sandbox.write("rules/shop-flow-prod.yaml", "- {resource: a}\n");
    assert!(watch.line_with(r#""event":"rejected""#).contains("count"));
    assert_eq!(sandbox.json("status")["instances"], json!([]));
    assert_eq!(watch.interrupt(), Some(0));
}

#[test]
fn the_demo_tells_its_story_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let temporary = sandbox.0.path().join("rules");
    let ran = Ran::of(sandbox.command("demo --seconds 12").env("TMPDIR", &temporary));
    let mut rest = ran.out.as_str();
    for expected in [
        "passed/blocked",
        "refused",
        "count 80 -> 8\n",
        "aborted and rolled back: createOrder: the candidate would block",
        "count 80 -> 880\n",
        "calls failed on the canaries",
        "  promoted",
        "200 is the total",
    ] {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("{expected}: {ran:?}")).1;
    }
    let together =
        rest.split_once("together ").and_then(|(_, rest)| rest.lines().next()?.parse().ok());
    assert!(matches!(together, Some(150..=210)), "{ran:?}");
    assert_eq!((ran.code, fs::read_dir(temporary).unwrap().count()), (0, 0));
}

#[test]
fn completions_know_the_commands_and_kinds() {
    let script = Sandbox::new().ok("completions bash");
    assert!(script.contains("rollback") && script.contains("param-flow"));
}

#[test]
fn the_login_of_the_source_is_not_sent_to_the_presence_store() {
    use rulecast_tests::{Center, Login, Product, Setup};

    let redis = Center::start_with(Product::Redis, Setup { auth: true, ..Setup::default() });
    let sandbox = Sandbox::new();
    let status = |option: &str, login| {
        let mut command = sandbox.command(&format!("status {option} {}", redis.url_as(login)));
        crate::Ran::of(command.envs(Product::Redis.variables(Login::Writer)))
    };
    assert_eq!(status("--source", Login::Anonymous).code, 0);
    assert_eq!(status("--presence", Login::Writer).code, 0);
    let ran = status("--presence", Login::Anonymous);
    assert!(ran.err.contains("wants a password"), "{ran:?}");
}

#[test]
fn status_names_a_directory_that_is_gone() {
    let status = Sandbox::new().ok("status --source moved");
    assert!(status.contains("moved does not exist"), "{status}");
}
