//! `disable`, `enable` and `--inherit`.

use std::fs;

use crate::{Ran, Running, Sandbox, eventually};

fn company() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("shared.yaml", "[{resource: pay, count: 5}, {resource: list, count: 50}]");
    sandbox.write("own.yaml", "[{resource: pay, count: 7}]");
    sandbox.ok("publish flow shared.yaml --app platform");
    sandbox.ok("publish flow own.yaml");
    sandbox
}

/// An instance that inherits from `platform`, once the fleet lists it.
fn heir(sandbox: &Sandbox) -> Running {
    let watch = sandbox.spawn("watch --instance web-1 --inherit platform");
    watch.line_with("platform/flow: applied");
    eventually(|| sandbox.ok("status").contains("platform/flow"));
    watch
}

#[test]
fn a_switch_is_told_at_every_step_and_outlasts_an_apply() {
    let sandbox = company();
    let watch = heir(&sandbox);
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
    eventually(|| {
        fs::read_dir(sandbox.0.path().join("state"))
            .is_ok_and(|all| all.count() == rulecast::rule::Kind::ALL.len())
    });
    let mut command = sandbox.command("disable --all --local --for 3s");
    assert!(command.env_remove("RULECAST_SOURCE").output().unwrap().status.success());
    watch.line_with("disabled here until");
    watch.line_with("every rule is enabled");
    sandbox.write("pay", "[{resource: pay, count: 1}]");
    sandbox.ok("publish flow pay");
    let doubts =
        |name| sandbox.ok(&format!("disable --resource {name} --local")).contains("right?");
    eventually(|| !doubts("pay"));
    assert!(doubts("pya"));
    let astray = sandbox.json("disable --all --local --state-dir elsewhere");
    assert_eq!(astray["plan"]["notes"][0]["code"], "no-snapshots-there");
}

#[test]
fn an_app_that_has_only_a_switch_is_in_the_overview() {
    let sandbox = company();
    let mut watch = sandbox.spawn("watch --app cart --instance web-1 --inherit platform");
    eventually(|| sandbox.ok("status --app cart").contains("web-1"));
    sandbox.ok("disable --all --app cart");
    watch.interrupt();
    eventually(|| sandbox.ok("status --app cart").contains("no live instances"));
    let sandbox = sandbox.for_every_app();
    let overview = sandbox.ok("status");
    assert!(overview.lines().any(|line| line.starts_with("! cart")), "{overview}");

    for _ in 0..2 {
        sandbox.ok("enable --all --app cart --env prod");
    }
    assert!(!sandbox.ok("status --check").contains("cart"));
}

#[test]
fn a_switch_that_reaches_nothing_is_refused_with_what_is_near() {
    let sandbox = company().for_every_app();
    for place in ["--app shpo --env prod --inherit platform", "--app shop", "--app shop --env prd"]
    {
        for command in ["disable", "enable"] {
            sandbox.fails(&format!("{command} --all {place}"), "did you mean shop in prod?");
        }
    }
    assert_eq!(sandbox.json("status --check")["apps"].as_array().unwrap().len(), 2);
}

#[test]
fn a_switch_names_the_rules_that_the_same_calls_still_meet() {
    let sandbox = Sandbox::new();
    sandbox.write("flow", "[{resource: 'POST:/login', count: 2}, {resource: /other, count: 2}]");
    sandbox.write("authority", "[{resource: /admin, limitApp: ops}]");
    sandbox.ok("publish flow flow");
    sandbox.ok("publish authority authority");
    for (switch, left) in [
        ("flow --resource /login", "flow --resource POST:/login"),
        ("flow --resource GET:/other", "flow --resource /other"),
        ("flow --resource /admin", "authority --resource /admin"),
        ("--resource /admin", "authority --resource /admin"),
    ] {
        let said = sandbox.ok(&format!("disable {switch}"));
        assert!(said.contains(&format!("of their own: {left}\n")), "{said}");
    }
    assert!(!sandbox.ok("disable flow --resource POST:/login").contains("of their own"));
}

#[test]
fn status_says_when_each_switch_ends() {
    let sandbox = company();
    let _watch = sandbox.spawn("watch --instance web-1");
    sandbox.ok("disable --all --for 100s");
    assert!(sandbox.ok("status").contains(" s: all rules"));
    let local = |until: &str| {
        let is_row = |line: &str| line.starts_with("by local") && line.contains(until);
        eventually(|| sandbox.ok("status").lines().any(is_row));
    };
    let said = sandbox.ok("disable --all --local --for 1h");
    local(said.split_once(" until ").unwrap().1.lines().next().unwrap());
    sandbox.ok("disable flow --all --local");
    local("no expiry");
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

#[test]
fn the_mend_of_an_inherited_key_goes_to_its_layer() {
    let sandbox = company();
    let _watch = sandbox.spawn("watch --instance web-1 --inherit platform");
    eventually(|| sandbox.ok("status").contains("platform/flow "));
    fs::remove_file(sandbox.path("rules/platform-flow-prod.json")).unwrap();
    let status = sandbox.ok("status");
    let mend = status.split('`').find_map(|part| part.strip_prefix("rulecast ")).unwrap();
    assert!(sandbox.ok(mend).starts_with("platform-flow-prod"), "{status}");
    assert!(sandbox.ok("get flow --app platform").contains("list"));
    assert!(sandbox.ok("get flow").contains("pay"));
}

#[test]
fn a_rule_that_comes_to_replace_an_inherited_one_is_noted() {
    let sandbox = company();
    sandbox.write("more.yaml", "[{resource: pay, count: 8}, {resource: list, count: 900}]");
    sandbox.write(
        "web.yaml",
        "[{resource: pay, count: 7}, {resource: list, count: 9, limitApp: web}]",
    );
    // First the rule is added, and then one comes to have that role.
    for (command, before) in [("diff", "own.yaml"), ("publish", "web.yaml")] {
        sandbox.ok(&format!("publish flow {before}"));
        let Ran { out, err, .. } =
            sandbox.run(&format!("{command} flow more.yaml --inherit platform"));
        let said = out + &err;
        assert!(said.contains("inherited from platform: list count 50\n"), "{said}");
    }
}

#[test]
fn an_apply_notes_the_inherited_rule_that_it_replaces() {
    let sandbox = company();
    let _watch = heir(&sandbox);
    sandbox.write(
        "tree/shop/prod/flow.yaml",
        "[{resource: pay, count: 8}, {resource: list, count: 9}]",
    );
    let said = sandbox.ok("apply tree --force");
    assert!(said.contains("inherited from platform: list count 50\n"), "{said}");
    let again = sandbox.ok("apply tree");
    assert!(!again.contains("inherited"), "{again}");
}

#[test]
fn a_replay_takes_layers_and_says_when_it_lacks_one() {
    let sandbox = company();
    let calls = |resource| format!("{{\"at\":0,\"resource\":\"{resource}\"}}\n").repeat(60);
    sandbox.write("traffic", calls("pay") + &calls("list"));
    let replay = "replay traffic --inherit platform --rules";
    let both = sandbox.json(&format!("{replay} flow=shared.yaml flow=own.yaml"));
    assert_eq!(both["total"]["passed"], 7 + 50);
    let own = sandbox.run(&format!("{replay} flow=own.yaml"));
    assert!(own.err.contains("does not read the rules of platform"), "{own:?}");
}

#[test]
fn an_app_s_adopted_key_does_not_follow_a_command_to_its_layer() {
    let sandbox = company();
    sandbox.write("rules/limits.json", r#"[{"resource": "adopted", "count": 1}]"#);
    let get = |line| Ran::of(sandbox.command(line).env("RULECAST_KEYS", "flow=limits")).out;
    assert!(get("get flow").contains("adopted"));
    assert!(get("get flow --app platform").contains("list"));
    assert!(get("get flow --app platform --key flow=limits").contains("adopted"));
}
