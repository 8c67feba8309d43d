//! `check DIR`, `apply`, `export`, and the options that gate CI.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::{Ran, Sandbox, eventually};

fn flow(count: u32) -> String {
    format!("- {{resource: a, count: {count}}}\n")
}

fn with_tree(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new().for_every_app();
    files.iter().for_each(|(path, text)| sandbox.write(&format!("tree/{path}"), text));
    sandbox
}

fn stored_files(sandbox: &Sandbox) -> usize {
    fs::read_dir(sandbox.path("rules")).unwrap().count()
}

#[test]
fn the_directory_of_one_app_is_not_taken_for_a_tree() {
    let sandbox = with_tree(&[("shop/prod/flow.yaml", &flow(1))]);
    sandbox.ok("apply tree");
    let stored = stored_files(&sandbox);
    sandbox.write("tree/shop/prod/flow.yaml", flow(2));
    sandbox.write("limits/prod/flow.yaml", flow(2));
    symlink("limits", sandbox.path("shop")).unwrap();
    let pruning = "tree/shop --app shop --prune";
    for tree in ["tree/shop/", "tree/shop/prod/..", "shop", "tree/shop --force", pruning] {
        sandbox.fails(&format!("apply {tree}"), "the environment prod of the app shop");
    }
    assert_eq!(stored_files(&sandbox), stored);
    assert!(sandbox.ok("apply tree --app shop").contains("a count 1 -> 2"));
    assert!(sandbox.ok("apply tree/shop --app prod").contains("prod-flow-rules"));
    sandbox.fails(&format!("apply {pruning}"), "the environment prod of the app shop");
}

#[test]
fn a_tree_that_is_named_after_one_of_its_apps_takes_a_new_one() {
    let (sandbox, apply) =
        (with_tree(&[("tree/flow.yaml", &flow(1))]), "apply tree --key flow={app}-qps");
    sandbox.ok(apply);
    sandbox.write("tree/billing/flow.yaml", flow(2));
    assert!(sandbox.ok(apply).ends_with("1 key written\n"));
}

#[test]
fn apply_shows_one_plan_and_passes_over_the_rest_of_a_repository() {
    let sandbox = with_tree(&[
        ("shop/prod/flow.yml", &flow(1)),
        ("shop/prod/Param_Flow.JSON", r#"[{"resource": "a", "paramIdx": 0, "count": 1}]"#),
        ("cart/flow.yaml", &flow(2)),
    ]);
    for other in [
        "README.md",
        "renovate.json",
        ".git/config.json",
        ".github/workflows/ci.yml",
        "our docs/notes.txt",
        "shop/OWNERS",
        "shop/prod/flow.md",
        "shop/prod/flow.yml~",
        "shop/prod/#flow.yml#",
        "shop/prod/.flow.yml.swp",
        "shop/prod/flow.yml.orig",
    ] {
        sandbox.write(&format!("tree/{other}"), "{");
    }
    symlink("nowhere", sandbox.path("tree/shop/prod/.#flow.yml")).unwrap();
    symlink("prod", sandbox.path("tree/shop/test")).unwrap();
    assert_eq!(sandbox.ok("check tree --strict"), "tree: ok, 5 rules in 5 files\n");

    let plan = sandbox.ok("apply tree --dry-run");
    assert!(
        plan.contains("cart-flow-rules (does not exist): 1 change\n  a added: count 2\n"),
        "{plan}"
    );
    assert!(plan.ends_with("plan: 5 to write, 0 to clear, 0 unchanged\n"), "{plan}");
    let read_only = format!("--source file:{}?read_only=true", sandbox.path("rules").display());
    assert_eq!(sandbox.ok(&format!("apply tree --dry-run {read_only}")), plan);
    sandbox.fails(&format!("apply tree {read_only}"), "cannot be written");
    assert_eq!(stored_files(&sandbox), 0);
    assert!(sandbox.ok("apply tree --env test").ends_with("2 keys written\n"));
    assert_eq!(sandbox.json("apply tree")["applied"]["outcomes"].as_array().unwrap().len(), 3);
    assert!(sandbox.ok("apply tree").ends_with("5 unchanged\nnothing to write\n"));
    assert!(sandbox.ok("history flow --app cart").contains("applied by operator"));
    sandbox.fails("apply tree --app shpo", "nothing for the app");
}

#[test]
fn each_bad_path_is_named_and_nothing_is_written() {
    let good = flow(1);
    let bad = [
        ("shop/prod/degrade.yaml", "- {resource: a, cou", "line 1"),
        ("shop/prod/system.json", "", "blank"),
        ("shop/prod/flows.yaml", &good, "not a kind of rule"),
        ("shop/prod/flow.yml", &good, "tree/shop/prod/flow.yaml is for the key shop-flow-prod too"),
        ("shop-param/prod/flow.yaml", &good, "shop-param-flow-prod too"),
        ("shop/prod/authority.toml", &good, "ends in .yaml"),
        ("flow.yaml", &good, "belongs at"),
        ("shop/prod/old/flow.yaml", &good, "belongs at"),
        ("my shop/flow.yaml", &good, "may hold only"),
        ("shop/rules/flow.yaml", &good, "the environment"),
        ("cart/flow.yaml", "- {resource: a, count: 0, limitAp: x}", "limitApp"),
    ];
    let start = || {
        let hot = "{resource: a, paramIdx: 0, count: 1}";
        with_tree(&[("shop/prod/flow.yaml", &good), ("shop/prod/param-flow.yaml", hot)])
    };
    let is_refused = |sandbox: &Sandbox, path: &str, why: &str| {
        for command in ["check", "apply"] {
            let Ran { code, err, .. } = sandbox.run(&format!("{command} tree"));
            assert!(
                code == 1 && err.contains(&format!("tree/{path}: ")) && err.contains(why),
                "{err}"
            );
        }
        assert_eq!(stored_files(sandbox), 0);
    };
    for (path, text, why) in bad {
        let sandbox = start();
        sandbox.write(&format!("tree/{path}"), text);
        is_refused(&sandbox, path, why);
    }
    let sandbox = start();
    symlink("nowhere", sandbox.path("tree/shop/prod/system.yaml")).unwrap();
    symlink("..", sandbox.path("tree/shop/loop")).unwrap();
    fs::create_dir(sandbox.path("tree/shop/prod/degrade.yaml")).unwrap();
    is_refused(&sandbox, "shop/prod/system.yaml", "No such file");
    is_refused(&sandbox, "shop/loop", "loop");
    is_refused(&sandbox, "shop/prod/degrade.yaml", "not a regular file");
    sandbox.fails("export tree", "3 errors");
    sandbox.fails("apply absent", "absent: No such file");
    sandbox.fails("apply rules --prune", "rules: it has no rule files");
}

#[test]
fn a_hotfix_is_shown_even_after_the_history_has_gone_round() {
    let sandbox = with_tree(&[("shop/flow.yaml", &flow(1))]);
    sandbox.ok("apply tree");
    let hotfix = |count| {
        sandbox.write("hotfix", flow(count));
        sandbox.ok("publish flow hotfix --app shop -m incident");
    };
    hotfix(2);
    for line in ["apply tree", "apply tree --dry-run"] {
        let Ran { code, out, err } = sandbox.run(line);
        assert!(code == 1 && err.contains("--force"), "{err}");
        assert!(out.contains("published by operator: incident\n    a count 1 -> 2\n"), "{out}");
    }
    (3..105).for_each(hotfix);
    sandbox.fails("apply tree", "--force");
    sandbox.write("rules/shop-flow-rules.history.json", "{");
    sandbox.fails("apply tree", "shop-flow-rules.history");
    sandbox.ok("apply tree --force");
    assert_eq!(sandbox.json("get flow --app shop")[0]["count"], 1.0);
}

#[test]
fn prune_clears_an_app_without_a_directory_only_if_it_is_named() {
    let sandbox = with_tree(&[("shop/flow.yaml", &flow(1)), ("cart/prod/flow.yaml", &flow(1))]);
    sandbox.write("rules/other-flow-prod.yaml", flow(1));
    sandbox.ok("apply tree");
    fs::remove_dir_all(sandbox.path("tree/cart")).unwrap();
    let out = sandbox.ok("apply tree --prune");
    assert!(
        out.contains("no directory here: cart in prod;") && out.contains("0 to clear"),
        "{out}"
    );
    for app in ["cart", "cart", "other"] {
        sandbox.ok(&format!("apply tree --prune --app {app}"));
    }
    assert_eq!(sandbox.json("get flow --app cart --env prod"), json!([]));
    assert_eq!(sandbox.read("rules/other-flow-prod.yaml"), flow(1));
}

#[test]
fn an_apply_that_is_killed_finishes_when_run_again() {
    let sandbox = with_tree(&[]);
    (0..300).for_each(|app| sandbox.write(&format!("tree/app{app}/flow.yaml"), flow(1)));
    let running = sandbox.spawn("apply tree");
    eventually(|| sandbox.path("rules/app0-flow-rules.json").exists());
    drop(running);
    sandbox.ok("apply tree");
    assert!(sandbox.ok("apply tree").contains("0 to write, 0 to clear, 300 unchanged"));
}

#[test]
fn export_keeps_what_is_right_in_a_tree_and_every_character_of_the_rest() {
    let commented = "# why\n- {resource: a, count: 1}\n";
    let sandbox = with_tree(&[("shop/flow.yaml", commented), ("cart/flow.yml", &flow(1))]);
    sandbox.ok("apply tree");
    let odd = json!([{
        "resource": "a: #b\n\u{1b}\u{7f}\u{85}\u{2028}\u{feff}订单🔥", "count": 0.5, "limitApp": "007",
        "a note": {"null": [true, 1e30]},
    }]);
    for app in ["cart", "new"] {
        sandbox.write(&format!("rules/{app}-flow-rules.json"), odd.to_string());
    }
    let out = sandbox.ok("export tree");
    assert_eq!(out, "tree/cart/flow.yml\ntree/new/flow.json\n2 files written, 1 unchanged\n");
    assert_eq!(sandbox.read("tree/shop/flow.yaml"), commented);
    assert!(sandbox.read("tree/cart/flow.yml").contains("\n  count: 0.5\n"));
    for file in ["cart/flow.yml", "new/flow.json"] {
        assert_eq!(
            sandbox.json(&format!("check flow tree/{file}")),
            sandbox.json("get flow --app new")
        );
    }
    assert!(sandbox.ok("apply tree --prune").ends_with("3 unchanged\nnothing to write\n"));
}

#[test]
fn export_stays_in_its_directory_and_names_what_it_lacks() {
    let sandbox = with_tree(&[("README.md", "")]);
    for key in ["shop-flow-prod", "shop-flow-..", "..-flow-prod", "shop-flow-flow.json"] {
        sandbox.write(&format!("rules/{key}.yaml"), flow(1));
    }
    sandbox.write("rules/cart-flow-prod.json", "[{");
    fs::create_dir(sandbox.path("outside")).unwrap();
    symlink("../outside", sandbox.path("tree/shop")).unwrap();
    sandbox.fails("export tree", "tree/shop: it leads to");
    assert_eq!(fs::read_dir(sandbox.path("outside")).unwrap().count(), 0);

    let Ran { code, out, err } = sandbox.run("export fresh");
    assert_eq!((code, &*out), (1, "fresh/shop/prod/flow.json\n1 file written, 0 unchanged\n"));
    assert!(
        err.contains("cart-flow-prod: it is not valid") && err.contains("shop-flow-flow.json: "),
        "{err}"
    );
    sandbox.ok("check fresh");
}

#[test]
fn a_warning_a_difference_and_a_problem_can_each_fail_a_job() {
    let sandbox = with_tree(&[("shop/flow.yaml", "- {resource: a, count: 1, warmUpPeriodSec: 3}")]);
    let codes = |line: &str, gate: &str| {
        [line, &format!("{line} {gate}")].map(|line| sandbox.run(line).code)
    };
    assert_eq!(codes("check tree", "--strict"), [0, 1]);
    assert_eq!(codes("check flow tree/shop/flow.yaml", "--strict"), [0, 1]);
    let diff = || codes("diff flow tree/shop/flow.yaml --app shop", "--exit-code");
    assert_eq!(diff(), [0, 1]);
    sandbox.write("tree/cart/prod/flow.yaml", flow(1));
    sandbox.ok("apply tree");
    assert_eq!((diff(), codes("status", "--check")), ([0, 0], [0, 0]));

    fs::remove_file(sandbox.path("rules/shop-flow-rules.json")).unwrap();
    assert_eq!((diff(), codes("status", "--check")), ([0, 1], [0, 1]));
    assert_eq!(codes("status --app shop", "--check"), [0, 1]);
    assert_eq!(codes("status --env prod", "--check"), [0, 0]);
    let out = sandbox.ok("status");
    assert!(
        out.contains("cart  prod  flow 1")
            && out.contains("! shop: flow: shop-flow-rules is deleted"),
        "{out}"
    );
    assert_eq!(sandbox.json("status")["apps"][1]["problems"][0]["type"], "deleted-but-enforced");
}

#[test]
fn a_check_of_nothing_fails_and_says_why() {
    let sandbox = with_tree(&[("orders/prod/flow.yaml", &flow(1))]);
    sandbox.fails("status --check", "has no apps");
    sandbox.ok("apply tree");
    sandbox.ok("status --check --env prod");
    sandbox.fails("status --check --source mistyped", "nothing was checked");
    sandbox.fails("status --check --env prd", "has orders in prod");
    sandbox.fails("status --check --app orders", "did you mean orders in prod?");
    sandbox.fails("status --check --app billing --json", "billing has no rules here");
    sandbox.ok("status --env prd");
}

#[test]
fn export_loses_no_edit_that_is_yet_to_be_applied() {
    let two = |a, b| format!("- {{resource: a, count: {a}}}\n- {{resource: b, count: {b}}}\n");
    let sandbox = with_tree(&[]);
    let edit = |app, a, b| sandbox.write(&format!("tree/{app}/prod/flow.yaml"), two(a, b));
    let file = |app| sandbox.read(&format!("tree/{app}/prod/flow.yaml"));
    let hotfix = |app, a, b| {
        sandbox.write("hotfix", two(a, b));
        sandbox.ok(&format!("publish flow hotfix --app {app} --env prod"));
    };
    let stored = |app| {
        let rules = sandbox.json(&format!("get flow --app {app} --env prod"));
        [0, 1].map(|rule| rules[rule]["count"].as_f64().unwrap())
    };
    for app in ["edited", "fixed", "both"] {
        edit(app, 1, 1);
    }
    sandbox.ok("apply tree");
    edit("edited", 2, 1);
    hotfix("fixed", 3, 1);
    edit("both", 4, 1);
    hotfix("both", 1, 5);
    hotfix("new", 1, 1);
    edit("new", 6, 1);
    sandbox.fails("apply tree", "`rulecast export tree --app fixed --env prod`");
    let Ran { code, err, .. } = sandbox.run("export tree");
    assert!(code == 0 && err.contains("tree/edited/prod/flow.yaml keeps its edits"), "{err}");
    assert_eq!([file("edited"), file("new")], [two(2, 1), two(6, 1)]);
    hotfix("fixed", 7, 1);
    sandbox.ok("export tree");
    sandbox.ok("apply tree");
    assert_eq!(["edited", "fixed", "both"].map(stored), [[2.0, 1.0], [7.0, 1.0], [4.0, 5.0]]);

    edit("both", 8, 5);
    hotfix("both", 9, 5);
    sandbox.fails("export tree", "cannot be merged with tree/both/prod/flow.yaml");
    assert_eq!(file("both"), two(8, 5));
}

#[test]
fn the_advice_for_a_broken_key_is_to_force() {
    let sandbox = with_tree(&[("shop/flow.yaml", &flow(1))]);
    sandbox.ok("apply tree");
    sandbox.write("rules/shop-flow-rules.json", "[{");
    let Ran { code, err, .. } = sandbox.run("apply tree");
    assert!(code == 1 && !err.contains("export"), "{err}");
    assert!(err.contains("`rulecast apply tree --app shop --force`"), "{err}");
    sandbox.ok("apply tree --app shop --force");
}

#[test]
fn a_method_that_the_layer_spells_otherwise_is_a_warning() {
    let sandbox = Sandbox::new();
    let write = |name| sandbox.write("flow", json!([{"resource": name, "count": 1}]).to_string());
    for name in ["post:/login", "POST /login", "POST: /login"] {
        write(name);
        sandbox.fails("check flow flow --strict", "write 'POST:/login'");
    }
    for name in ["POST:/login", "post/login", "/login", "file:/login"] {
        write(name);
        sandbox.ok("check flow flow --strict");
    }
}
