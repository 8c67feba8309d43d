//! `disable`, `enable` and `--inherit`.

use std::fs;

use crate::{Sandbox, eventually};

fn company() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("shared.yaml", "[{resource: pay, count: 5}, {resource: list, count: 50}]");
    sandbox.write("own.yaml", "[{resource: pay, count: 7}]");
    sandbox.ok("publish flow shared.yaml --app platform");
    sandbox.ok("publish flow own.yaml");
    sandbox
}

#[test]
fn a_switch_is_told_at_every_step_and_outlasts_an_apply() {
    let sandbox = company();
    let watch = sandbox.spawn("watch --instance web-1 --inherit platform");
    watch.line_with("platform/flow: applied");
    eventually(|| sandbox.ok("status").contains("platform/flow"));
    let status = sandbox.ok("status --check");
    let row = status.lines().find(|line| line.contains("pay count 5")).unwrap();
    assert_eq!(row.split_whitespace().last(), Some("shop"), "{status}");

    let said = sandbox.ok("disable flow --resource list --for 30m -m sale --wait 30s");
    for part in ["platform/flow: list count 50", "Java", "1 of 1 applied"] {
        assert!(said.contains(part), "{said}");
    }
    watch.line_with("the flow rules of list");
    assert_eq!(sandbox.json("disable flow --resource list --for 30m")["written"], false);

    sandbox.ok("export tree");
    sandbox.ok("apply tree");
    assert!(sandbox.ok("status").contains("the flow rules of list"));
    sandbox.fails("status --check", "1 problem");
    let history = sandbox.ok("history flow");
    assert!(
        history.starts_with("-  ") && history.contains("switched by operator: sale"),
        "{history}"
    );

    sandbox.ok("enable --all --wait 30s");
    watch.line_with("every rule is enabled");
    sandbox.ok("status --check");
}

#[test]
fn a_local_switch_needs_no_source() {
    let sandbox = company();
    let watch = sandbox.spawn("watch --instance web-1");
    eventually(|| fs::read_dir(sandbox.0.path().join("state")).is_ok_and(|all| all.count() == 5));
    let mut command = sandbox.command("disable --all --local --for 3s");
    assert!(command.env_remove("RULECAST_SOURCE").output().unwrap().status.success());
    watch.line_with("disabled here until");
    watch.line_with("every rule is enabled");
    let astray = sandbox.json("disable --all --local --state-dir elsewhere");
    assert_eq!(astray["plan"]["notes"][0]["code"], "no-snapshots-there");
}

#[test]
fn an_app_that_has_only_a_switch_is_in_the_overview() {
    let sandbox = company();
    sandbox.ok("disable --all --app cart");
    let overview = sandbox.command("status").env_remove("RULECAST_APP").output().unwrap();
    let overview = String::from_utf8(overview.stdout).unwrap();
    assert!(overview.lines().any(|line| line.starts_with("! cart")), "{overview}");
}

#[test]
fn what_to_switch_is_never_guessed() {
    let sandbox = company();
    for line in
        ["disable", "disable flow", "enable flow --all --resource a", "disable --all --for 0s"]
    {
        assert_eq!(sandbox.run(line).code, 2, "{line}");
    }
    sandbox.fails("disable --resource=", "1024 bytes");
    assert!(!sandbox.0.path().join("rules/shop-off-prod.switches.json").exists());
}
