//! Rollouts, the history and rollbacks.

use rulecast::{rule::Kind, status::Digest};
use rulecast_tests::eventually;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    browser::Browser,
    stage::{SHOP, Stage, announce, at, limit},
};

/// Waits until the chart has a line for the canaries high above one for the rest.
fn charts_harm(page: &Browser) {
    let share = |line: &str| {
        let text = page.value(&format!("document.querySelector('.key.{line} b')?.textContent"));
        text.as_str()?.trim_end_matches('%').parse::<f64>().ok()
    };
    let drawn = "[...document.querySelectorAll('.chart path')].filter(p => p.getTotalLength())";
    page.until("the two lines", || {
        (share("canary"), share("rest")) == (Some(100.0), Some(0.0))
            && page.value(&format!("{drawn}.length")) == 2
    });
}

#[test]
fn a_rollout_is_watched_widened_promoted_and_rolled_back() {
    let stage = Stage::new(Some(&limit(1000)), 4);
    let _calls = stage.drive("order");
    let page = stage.open();
    page.set_threshold("order", 0).click("Review…").click("Canaries first");
    page.fill("share", "0").see("is neither a count").fill("share", "25%");
    page.see("Affects 1 of 4").fill("message", "close the shop").click("Start the rollout");
    page.applied_by(1).click("Watch the rollout").see("Threshold 1000 → 0");
    stage.enforces(&[0, 1000, 1000, 1000]);
    assert_eq!(stage.stored(Kind::Flow)[0]["count"], 1000);
    charts_harm(&page);

    page.click("Fleet").see("canary").click("Rollouts");
    page.click("Widen…")
        .click("Go ahead all the same")
        .click("Widen")
        .applied_by(2)
        .click("Close")
        .see("widened to 2");
    stage.enforces(&[0, 0, 1000, 1000]);
    page.click("Promote…").see("Affects 2 of 4").see_unscrolled("the canaries show harm to order");
    page.click("Go ahead all the same").click("Promote").applied_by(4).click("Close");
    page.see("No rollout is open");
    stage.enforces(&[0; 4]);

    page.click("History").see("#4close the shop Promoted · operator").see("1000 → 0");
    page.click("Roll back to this…").see("0 → 1000").click("Roll back").applied_by(4);
    page.click("Close").see("#5Rolled back to #1");
    stage.enforces(&[1000; 4]);
    page.click("Rules").see("1,000 calls a second").see_no("Unpublished edits");
}

#[test]
fn a_shadow_only_counts_and_an_abort_keeps_the_edits() {
    let mut stage = Stage::new(Some(&limit(1000)), 1);
    stage.join("web-2", |builder| builder.label("zone", "b"));
    let _calls = stage.drive("order");
    let page = stage.open();
    page.set_threshold("order", 0).click("Review…").click("As a shadow").fill("labels", "zone=b");
    page.see("Affects 1 of 2 instances web-2").click("Start the shadow").click("Watch the rollout");
    charts_harm(page.see("The candidate would block"));
    stage.enforces(&[1000, 1000]);
    page.see("Chosen among the instances with zone=b");
    page.click("Promote…").see_unscrolled("no instance has enforced these rules").click("Cancel");
    page.click("Abort…").click("Abort").applied_by(2).click("Close").see("Flow aborted");

    page.click("Rules").see("Unpublished edits").click("Review…").click("Canaries first");
    page.click("Start the rollout").click("Watch the rollout");
    stage.enforces(&[0, 1000]);
    stage.write(Kind::Flow, &limit(500));
    page.see("An edit has overtaken the rollout").click("Abort…").click("Abort").click("Close");
    stage.enforces(&[500, 500]);

    stage.center.write("shop-flow-prod.rollout", "{");
    page.see("cannot open shop-flow-prod.rollout").click("Abort…").click("Abort").click("Close");
    page.see("No rollout is open");
}

#[test]
fn a_receipts_notes_and_every_step_of_a_rollout_are_shown() {
    let stage = Stage::new(Some(&limit(5)), 2);
    let page = stage.open();
    page.set_threshold("order", 6).click("Review…").click("Canaries first").fill("message", "try");
    page.see("Affects 1 of 2").click("Start the rollout").click("Watch the rollout");
    page.click("Widen…").click("Widen").click("Close").click("Rules").set_threshold("order", 7);
    page.click("Review…").see("will be aborted").click("Publish").see("was aborted").click("Close");
    page.click("History")
        .see("#2try Rollout started")
        .see("Rollout widened")
        .see("Rollout aborted");
    assert_eq!(page.text().matches("Roll back to this…").count(), 1);
}

#[test]
fn widening_suggests_a_share_that_adds_someone_and_keeps_a_baseline_to_the_end() {
    let stage = Stage::new(Some(&limit(1000)), 2);
    let _calls = stage.drive("order");
    let page = stage.open();
    page.set_threshold("order", 900).click("Review…").click("Canaries first");
    page.click("Start the rollout").click("Watch the rollout").see("Verdict healthy");
    page.click("Widen…").see("Affects 1 of 2");
    assert_eq!(page.field("share"), "100%");
    page.click("Widen").click("Close").see("against the time before the rollout");
    page.reload().see("against the time before the rollout").see("The stable rules 0%");
}

#[test]
fn a_canary_that_is_stuck_on_the_stable_rules_is_not_called_current() {
    let stage = Stage::new(Some(&limit(5)), 0);
    let (edit, who) = (stage.console.edit(SHOP, &limit(6)), json!({ "instances": "stuck" }));
    let (runtime, runs) = (Runtime::new().unwrap(), Digest::of(limit(5)).short());
    let flow = json!({ "runs": runs, "from": "center", "channel": "stable" });
    let record = json!({ "format": 1, "id": "stuck", "kinds": { "flow": flow } });
    let _record = announce(&runtime, &stage.center.store(), SHOP, &record);
    eventually("it is listed", || stage.console.get(&at(SHOP, "status"))["live"] == 1);
    stage.console.carry_out(SHOP, json!({ "action": "start", "edit": edit, "who": who }));
    stage.open().click("Fleet").see("selected, but on stable").see_no("current");
}

#[test]
fn a_rollout_whose_canaries_have_gone_is_not_promoted_by_one_click() {
    let mut stage = Stage::new(Some(&limit(5)), 2);
    let (edit, who) = (stage.console.edit(SHOP, &limit(6)), json!({ "instances": "web-2" }));
    stage.console.carry_out(SHOP, json!({ "action": "start", "edit": edit, "who": who }));
    stage.instances.pop();
    let page = stage.open();
    page.click("Fleet").see("The rollout has no canaries").click("See the rollout");
    page.see("Verdict no figures").click("Promote…").see("1 change");
    page.see_unscrolled("No live instance is known to run these rules.");
    assert_eq!(page.value("document.querySelector('dialog [type=submit]').ariaDisabled"), "true");
}

#[test]
fn the_history_follows_a_round_trip_and_does_not_call_a_broken_version_good() {
    let stage = Stage::new(None, 0);
    stage.console.publish(SHOP, &limit(55));
    let page = stage.open();
    page.click("History").see("#1").see("stored now");
    [5, 55].into_iter().for_each(|count| stage.console.publish(SHOP, &limit(count)));
    page.see("55 → 5").see("#3");
    stage.write(Kind::Flow, "[{");
    page.see("stored now, and not valid");
    stage.center.delete("shop-flow-prod");
    page.see("deleted now");
}

#[test]
fn the_oldest_version_that_is_kept_does_not_pass_for_the_first() {
    let stage = Stage::new(None, 0);
    (1..=102).for_each(|count| stage.console.publish(SHOP, &limit(count)));
    let history = |page: u32| {
        let path = format!("layers/shop/flow/history?env=prod&view=%7B%22page%22:{page}%7D");
        stage.console.get(&path)["entries"]["items"].take()
    };
    assert_eq!(history(0)[9]["entry"]["changes"][0]["change"], "changed");
    let oldest = &history(9)[9]["entry"];
    assert_eq!((&oldest["number"], &oldest["changes"]), (&json!(3), &json!([])));
    assert_eq!(oldest["problem"]["code"], "predecessor-gone");
    assert_eq!(oldest["restorable"], true);
}
