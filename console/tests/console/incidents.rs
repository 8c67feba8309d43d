//! The overview, the off switch, and bringing back a lost key.

use rulecast::rule::Kind;
use rulecast_tests::eventually;
use serde_json::json;

use crate::stage::{SHOP, Stage, limit};

const OFF: &str = "Rules are switched off";

#[test]
fn the_overview_puts_the_worst_first_and_leads_to_each_mend() {
    let stage = Stage::new(Some(&limit(5)), 2);
    stage.center.write("accounts-flow-prod", &limit(1));
    stage.center.write("warehouse-degrade-prod", "[{");
    let (edit, who) = (stage.console.edit(SHOP, &limit(6)), json!({ "share": "1" }));
    stage.console.carry_out(SHOP, json!({ "action": "start", "edit": edit, "who": who }));
    let page = stage.open();
    page.click("Overview").see("Problems 1 Switches in force 0 Open breakers 0 Open rollouts 1");
    let order = "[...document.querySelectorAll('td .name')].map(e => e.textContent)";
    assert_eq!(page.value(order), json!(["warehouse / prod", "shop / prod", "accounts / prod"]));
    page.click("Circuit breakers · The stored document is not valid").see("warehouse-degrade-prod");
    page.click("Overview").click("Rollout: Flow").see("Threshold 5 → 6");
}

#[test]
fn a_switch_is_thrown_shown_on_every_page_and_turned_on_again() {
    let stage = Stage::new(Some(&limit(0)), 1);
    let is_blocked = || stage.instances[0].entry("order").is_err();
    let page = stage.open();
    page.click("Switches").click("Switch off…").see_unscrolled("the rules of every resource");
    page.fill("resource", "order ").fill("message", "blocks customers").see_no("every resource");
    page.see("1 rule stops blocking").click("Switch off").applied_by(1).click("Close");
    assert!(!is_blocked());
    for name in ["Rules", "Rollouts", "Fleet", "Traffic", "History"] {
        page.click(name).see_unscrolled(OFF).see("for another 30 min");
    }
    page.see("blocks customers operator").click("Overview").see_unscrolled(OFF);

    page.click("shop / prod").click("Turn on…").click("Turn on").applied_by(1).click("Close");
    page.see("Nothing is switched off").see_no(OFF);
    assert!(is_blocked());
}

#[test]
fn a_lost_key_comes_back_from_an_instance_or_from_the_history() {
    let stage = Stage::new(Some(&limit(5)), 1);
    stage.enforces(&[5]);
    let page = stage.open();
    page.see("5 calls a second");
    let lose_and_mend = |offer, verb| {
        stage.center.delete("shop-flow-prod");
        page.click(offer)
            .see("that the instances enforce")
            .click(verb)
            .applied_by(1)
            .click("Close")
            .see_no("still enforced");
        eventually("the key is back", || stage.stored(Kind::Flow)[0]["count"] == 5.0);
    };
    lose_and_mend("Restore from an instance…", "Restore");
    lose_and_mend("Put it back…", "Roll back");
}

#[test]
fn switches_that_only_the_instances_hold_are_not_called_none() {
    let stage = Stage::new(Some(&limit(0)), 1);
    let page = stage.open();
    page.click("Switches").click("Switch off…").fill("resource", "order").see("1 rule stops");
    page.click("Switch off").applied_by(1).click("Close");
    for key in ["shop-off-prod.switches.history", "shop-off-prod.switches"] {
        stage.center.delete(key);
    }
    page.see("The stored switches are lost").see("What is switched off is not known");
    page.click("Rules").see_unscrolled("Rules may be switched off");
    page.click("Overview").see("Switches in force –");
}

#[test]
fn a_lost_key_is_no_colleague_s_edit_and_its_rules_are_not_dropped_unseen() {
    let stage = Stage::new(None, 1);
    stage.console.publish(SHOP, &limit(5));
    let page = stage.open();
    page.set_threshold("order", 6).see("Unpublished edits");
    stage.center.delete("shop-flow-prod");
    page.see("The key was lost while you were editing").see_no("Someone else");
    page.click("Go on with mine").click("Text").write_document("[{resource: pay, count: 1}]");
    page.click("Review…")
        .see_unscrolled("rules that are still enforced")
        .see("Go ahead all the same");
}
