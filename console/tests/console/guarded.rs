//! Rollouts under the console's guard.

use serde_json::json;

use crate::stage::{SHOP, Stage, at, limit};

#[test]
fn the_guard_goes_on_when_the_tab_is_closed() {
    let stage = Stage::new(Some(&limit(1000)), 2);
    let _calls = stage.drive("order");
    let page = stage.open();
    page.set_threshold("order", 900).click("Review…").click("Under a guard");
    page.fill("steps", "1,100%").fill("bake", "5s").see("Affects 1 of 2").click("Start the guard");
    page.click("Watch the rollout").see("This console's guard Step").see("p99 latency");
    drop(page);
    rulecast_tests::eventually("it is promoted", || {
        stage.console.get(&at(SHOP, "rollouts"))[0]["rollout"]["state"] == "promoted"
    });
    stage.enforces(&[900, 900]);
}

#[test]
fn a_rollout_is_handed_to_the_guard_which_takes_harm_back_and_shows_it() {
    let stage = Stage::new(Some(&limit(1000)), 2);
    let _calls = stage.drive("order");
    let (edit, who) = (stage.console.edit(SHOP, &limit(0)), json!({ "share": "1" }));
    stage.console.carry_out(SHOP, json!({ "action": "start", "edit": edit, "who": who }));
    let page = stage.open();
    page.click("Rollouts").see("Moved by By hand").click("Guard…").click("Start the guard");
    page.click("Watch the rollout")
        .see("The guard stopped the rollout")
        .see("harm")
        .see("100% (0%)");
    stage.enforces(&[1000, 1000]);
    page.click("中文").see("灰度实例的拦截、错误或耗时超出了限度");
}

#[test]
fn a_guard_is_offered_again_with_the_steps_that_it_had() {
    let stage = Stage::new(Some(&limit(1000)), 2);
    let page = stage.open();
    page.set_threshold("order", 900).click("Review…").click("Under a guard");
    page.fill("steps", "1,100%").fill("bake", "9m").see("Affects 1 of 2").click("Start the guard");
    page.click("Watch the rollout");
    stage.console.carry_out(SHOP, json!({ "action": "abort" }));
    let (edit, who) = (stage.console.edit(SHOP, &limit(800)), json!({ "share": "1" }));
    stage.console.carry_out(SHOP, json!({ "action": "start", "edit": edit, "who": who }));
    page.see("Moved by By hand").reload().click("Guard…");
    assert_eq!([page.field("steps"), page.field("bake")], ["1,100%", "9m"]);
}

#[test]
fn one_rule_may_block_more_and_a_fault_stands_at_its_own_field() {
    let stage = Stage::new(Some(&limit(1000)), 2);
    let _calls = stage.drive("order");
    let page = stage.open();
    page.set_threshold("order", 0).click("Review…").click("Under a guard");
    let at_fault = "[...document.querySelectorAll('[aria-invalid=true]')].map(e => e.name)";
    for (field, wrong, right) in [("wait", "soon", "1m"), ("blocks", "ordr=100", "1, order=100")] {
        page.fill(field, wrong).until(wrong, || page.value(at_fault) == json!([field]));
        page.fill(field, right);
    }
    page.fill("blocks", "1,5").see("\"1,5\" is no number").fill("blocks", "1, order=100");
    page.fill("steps", "1,100%").fill("bake", "2s").fill("calls", "5");
    page.see("Affects 1 of 2").click("Start the guard");
    stage.enforces(&[0, 0]);
}
