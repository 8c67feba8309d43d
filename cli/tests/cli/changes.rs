//! The commands that write, against `watch` processes as the fleet.

use rulecast::{CommandPort, Rulecast};
use serde_json::json;

use crate::{Running, Sandbox, eventually};

const KEY: &str = "rules/shop-flow-prod.json";

/// A sandbox whose stored limit is 100, with the files `50` and `200` to try.
fn published() -> Sandbox {
    let sandbox = Sandbox::new();
    for count in [50, 100, 200] {
        sandbox.write(&count.to_string(), format!("- resource: createOrder\n  count: {count}\n"));
    }
    sandbox.ok("publish flow 100");
    sandbox
}

fn fleet(sandbox: &Sandbox, size: usize) -> Vec<Running> {
    let watch = |n| {
        sandbox.spawn(&format!(
            "watch --json --instance web-{n} --label zone={} --ip 192.0.2.{n}",
            n % 2
        ))
    };
    let fleet = (1..=size).map(watch).collect();
    eventually(|| sandbox.json("status")["instances"].as_array().unwrap().len() == size);
    fleet
}

#[test]
fn publish_shows_its_diff_and_writes_only_a_change() {
    let sandbox = published();
    assert!(sandbox.ok("diff flow 200").contains("createOrder count 100 -> 200"));
    assert_eq!(sandbox.json("get flow")[0]["count"], 100.0);

    let by_hand = "// by hand\n[{\"resource\": \"createOrder\", \"count\": 200}]";
    sandbox.write(KEY, by_hand);
    assert!(sandbox.ok("publish flow 200").contains("nothing to write"));
    sandbox.write("broken", "[{");
    sandbox.fails("publish flow broken", "line 1");
    assert_eq!(sandbox.ok("get flow --raw"), by_hand);
    sandbox.fails("get flow --env staging", "shop-flow-staging does not exist");
}

#[test]
fn history_has_edits_made_elsewhere_and_rollback_restores_them() {
    let sandbox = published();
    sandbox.write(KEY, r#"[{"resource":"createOrder","count":7}]"#);
    sandbox.ok("publish flow 200 -m sale");
    assert!(sandbox.ok("rollback flow").contains("count 200 -> 7"));
    assert!(sandbox.ok("rollback flow").contains("rolled back already, by operator"));
    assert!(sandbox.ok("rollback flow --to 1").contains("count 7 -> 100"));
    sandbox.fails("rollback flow --to 99", "not in the history");

    let history = sandbox.json("history flow");
    let causes: Vec<_> = history.as_array().unwrap().iter().map(|entry| &entry["cause"]).collect();
    assert_eq!(causes, ["rollback", "rollback", "publish", "external", "publish"]);
    assert!(
        sandbox
            .ok("history flow")
            .contains("published by operator: sale\n    createOrder count 7 -> 200")
    );
}

#[test]
fn a_rollout_goes_step_by_step() {
    let sandbox = published();
    sandbox.fails("rollout start flow 50 --percent 50", "select nobody");
    let fleet = fleet(&sandbox, 4);
    let stable = sandbox.read(KEY);

    let started = sandbox.ok("rollout start flow 50 --ip 192.0.2.3");
    assert!(
        started.contains("affects 1 of 4 instances: web-3") && started.contains("1 of 1 applied")
    );
    fleet[2].line_with(r#""channel":"candidate""#);
    sandbox.fails("rollout start flow 200 --count 1", "promote or abort it first");
    assert!(sandbox.ok("rollout widen flow --label zone=0").contains("3 of 3 applied"));
    assert_eq!(sandbox.ok("status").matches("(candidate)").count(), 3);
    assert_eq!(sandbox.read(KEY), stable);

    assert!(sandbox.ok("rollout promote flow").contains("4 of 4 applied"));
    assert!(sandbox.ok("rollout promote flow").contains("promoted already"));
    sandbox.fails("rollout abort flow", "too late");
    assert_eq!(sandbox.json("get flow")[0]["count"], 50.0);
    assert_eq!(sandbox.json("status")["problems"], json!([]));
}

#[test]
fn status_calls_out_what_needs_attention() {
    let sandbox = published();
    let mut fleet = fleet(&sandbox, 2);
    let shows = |text: &str| eventually(|| sandbox.ok("status").contains(text));
    sandbox.ok("rollout start flow 50 --instance web-1");
    fleet[0].interrupt();
    shows("has no canaries");
    sandbox.write(KEY, r#"[{"resource":"a","count":1}]"#);
    shows("is superseded");
    sandbox.fails("rollout promote flow", "was edited after the rollout began");
    sandbox.ok("rollout abort flow");
    sandbox.write(KEY, "[{");
    shows("refused, and running");
    std::fs::remove_file(sandbox.0.path().join(KEY)).unwrap();
    shows("is deleted, but version 3 of its history is still enforced");
    sandbox.fails("rollout start flow 50 --count 1", "mend it first");
}

#[test]
fn run_takes_no_data_for_harm() {
    let sandbox = published();
    let _fleet = fleet(&sandbox, 2);
    sandbox.fails("rollout run flow 50 --bake 1s --max-wait 5s", "harmless: createOrder: no calls");
    assert_eq!(sandbox.json("status")["kinds"][0]["rollout"]["state"], "aborted");
}

#[test]
fn run_refuses_steps_and_limits_that_make_no_sense() {
    for wrong in [
        "--steps 1,shadow",
        "--steps shadow",
        "--max-latency-factor 0.5",
        "--max-block-increase pay",
    ] {
        assert_eq!(Sandbox::new().run(&format!("rollout run flow 50 {wrong}")).code, 2, "{wrong}");
    }
}

#[test]
fn run_aborts_at_ctrl_c_and_resumes_after_a_kill() {
    let sandbox = published();
    let _fleet = fleet(&sandbox, 3);
    let rollout = || sandbox.json("status")["kinds"][0]["rollout"].clone();

    let mut run = sandbox.spawn("rollout run flow 50 --bake 10m");
    run.line_with("3 of 3 applied");
    assert_eq!((run.interrupt(), &rollout()["state"]), (Some(1), &json!("aborted")));

    sandbox.spawn("rollout run flow 50 --steps 2,100% --bake 10m").line_with("2 of 2 applied");
    let id = rollout()["id"].clone();
    let again = "rollout run flow 50 --steps 1,2,100% --bake 100ms --min-calls 0";
    let resumed = sandbox.ok(again);
    assert!(
        ["resumes", "(1): adds nobody, so it is skipped", "(2): they are in already"]
            .iter()
            .all(|said| resumed.contains(said)),
        "{resumed}"
    );
    assert_eq!((&rollout()["id"], &rollout()["state"]), (&id, &json!("promoted")));
    let repeated = sandbox.ok(again);
    assert!(repeated.contains("nothing to write") && !repeated.contains("promoted"), "{repeated}");
}

#[test]
fn a_document_in_another_encoding_is_given_exactly_and_never_restored() {
    let sandbox = published();
    let gbk = b"[{\"resource\":\"\xb6\xa9\xb5\xa5\",\"count\":7}]";
    sandbox.write(KEY, gbk);
    assert_eq!(sandbox.command("get flow --raw").output().unwrap().stdout, gbk);
    sandbox.ok("publish flow 200");
    sandbox.fails("rollback flow --to 2", "not UTF-8");
    assert!(sandbox.ok("rollback flow").contains("createOrder count 200 -> 100"));
}

#[test]
fn a_damaged_history_names_its_remedy() {
    let sandbox = published();
    sandbox.write("rules/shop-flow-prod.history.json", "{");
    sandbox.fails("history flow", "the next write sets it aside");
    assert!(sandbox.ok("publish flow 200").contains("note: the history was damaged"));
    assert!(sandbox.ok("history flow").contains("count 100 -> 200"));
}

#[test]
fn restore_takes_the_stable_rules_from_a_canarys_port_or_snapshots() {
    let sandbox = published();
    let (source, state) = (sandbox.0.path().join("rules"), sandbox.0.path().join("held"));
    let canary =
        Rulecast::builder(source.to_str().unwrap(), "shop").env("prod").state_dir(Some(state));
    let port = CommandPort::new().listen(([127, 0, 0, 1], 0).into());
    let canary = canary.instance("web").command_port(port).start().unwrap();
    let port = canary.command_port().unwrap().port();

    for from in [format!("localhost:{port}"), "held".into()] {
        eventually(|| sandbox.run("rollout start flow 50 --count 1").code == 0);
        for name in [KEY, "rules/shop-flow-prod.history.json"] {
            std::fs::remove_file(sandbox.0.path().join(name)).unwrap();
        }
        sandbox.fails("rollback flow", "`rulecast restore");
        let restore = format!("restore flow --from {from}");
        sandbox.fails(&format!("{restore} --env test"), "shop-flow-test");
        assert!(sandbox.ok(&restore).contains("restored: version"));
        assert!(sandbox.ok(&restore).contains("nothing to write"));
        assert_eq!(sandbox.json("get flow")[0]["count"], 100.0);
        eventually(|| canary.flow().rules()[0].count == 100.0);
    }
    assert_eq!(sandbox.run("restore flow --from nowhere").code, 2);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let restore = format!("restore flow --from {}", silent.local_addr().unwrap());
    sandbox.fails(&restore, "nothing answers at 127.0.0.1");
}

#[test]
fn a_read_only_source_is_read_and_names_what_it_lacks() {
    let sandbox = published();
    let on_it = |line: &str| format!("{line} --source file:rules?read_only=true");
    assert_eq!(sandbox.json(&on_it("get flow"))[0]["count"], 100.0);
    assert!(sandbox.ok(&on_it("diff flow 200")).contains("count 100 -> 200"));
    let watch = sandbox.spawn(&on_it("watch --instance web"));
    watch.line_with("flow: applied");
    sandbox.ok("publish flow 200");
    watch.line_with("count 100 -> 200");
    for command in ["publish flow 50", "rollback flow", "rollout abort flow"] {
        sandbox.fails(&on_it(command), "this source cannot be written");
    }
    let status = sandbox.ok(&on_it("status"));
    assert!(status.contains("this source cannot tell which instances are alive"), "{status}");
    assert!(!status.contains("no live instances"), "{status}");
    sandbox.fails(&on_it("status --check"), "1 problem");

    std::fs::create_dir(sandbox.0.path().join("fleet")).unwrap();
    let _listed = sandbox.spawn(&on_it("watch --instance web-2 --presence fleet"));
    eventually(|| sandbox.ok(&on_it("status --presence fleet")).contains("web-2"));
}

#[test]
fn a_canary_tells_when_an_abort_leaves_it_without_rules() {
    let sandbox = published();
    let fleet = fleet(&sandbox, 1);
    sandbox.write("first", "{qps: 5}");
    sandbox.ok("rollout start system first --count 1");
    fleet[0].line_with(r#""kind":"system","channel":"candidate""#);
    sandbox.ok("rollout abort system");
    assert!(fleet[0].line_with("shop-system-prod").contains(r#""event":"missing""#));
}

#[test]
fn after_a_wipe_the_totals_are_unknown_and_restore_says_that_it_writes() {
    let sandbox = published();
    let _fleet = fleet(&sandbox, 1);
    eventually(|| sandbox.json("status")["instances"][0]["kinds"]["flow"]["runs"].is_string());
    for name in [KEY, "rules/shop-flow-prod.history.json"] {
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }
    assert!(sandbox.ok("status").contains("unknown: instances enforce a version"));
    eventually(|| {
        sandbox.run("restore flow --from state").out.contains("is lost: this writes back")
    });
}
