//! Two people at once.

use rulecast::rule::Kind;
use serde_json::json;

use crate::stage::{SHOP, Stage, limit};

const CONFLICT: &str = "Someone else changed these rules while you were editing";

fn two(order: u32, pay: u32) -> String {
    json!([{ "resource": "order", "count": order }, { "resource": "pay", "count": pay }])
        .to_string()
}

fn stored_counts(stage: &Stage) -> [f64; 2] {
    [0, 1].map(|index| stage.stored(Kind::Flow)[index]["count"].as_f64().unwrap())
}

#[test]
fn an_edit_during_the_review_is_a_conflict_and_can_be_merged() {
    let stage = Stage::new(Some(&two(1, 1)), 1);
    let page = stage.open();
    page.set_threshold("order", 2).click("Review…").fill("message", "mine").see("1 → 2");
    stage.write(Kind::Flow, &two(1, 7));
    page.click("Publish").see(CONFLICT).see("pay Threshold 1 → 7").see("2 calls a second");
    assert_eq!(stored_counts(&stage), [1.0, 7.0]);

    page.click("Merge mine into theirs").see_no(CONFLICT).publish(1);
    assert_eq!(stored_counts(&stage), [2.0, 7.0]);
    page.click("History").see("#2mine").see("#1Written outside Rulecast");
}

#[test]
fn typing_survives_a_conflict_and_a_reload_and_either_side_can_win() {
    let stage = Stage::new(Some(&two(1, 1)), 1);
    let page = stage.open();
    let unfinished = "# for the sale\n- resource: order\n  count: ";
    page.write_document(unfinished).see("count is required");
    stage.write(Kind::Flow, &two(1, 7));
    page.see(CONFLICT).reload().see(CONFLICT);
    assert_eq!(page.document(), unfinished);

    page.write_document(&two(3, 1)).click("Keep only mine").click("Review…");
    page.see("pay Threshold 7 → 1").click("Publish").applied_by(1).click("Close");
    assert_eq!(stored_counts(&stage), [3.0, 1.0]);

    page.click("Forms").set_threshold("order", 4).see("Unpublished edits");
    stage.write(Kind::Flow, &two(9, 9));
    page.click("Take theirs").click("Discard").see("order 9 calls").see_no("Unpublished edits");
}

#[test]
fn only_the_plan_that_was_shown_is_applied() {
    let mut stage = Stage::new(Some(&limit(1)), 1);
    let apply = format!("flow/apply?{SHOP}");
    let edit = stage.console.edit(SHOP, &limit(2));

    let mut swapped = stage.console.approval(SHOP, json!({ "action": "publish", "edit": edit }));
    swapped["change"]["edit"]["text"] = limit(3).into();
    assert_eq!(stage.console.post(&apply, &swapped)["code"], "outdated");

    let start = json!({ "action": "start", "edit": edit, "who": { "share": "100%" } });
    let for_one_instance = stage.console.approval(SHOP, start.clone());
    stage.join("web-2", |builder| builder);
    let console = &stage.console;
    assert_eq!(console.post(&apply, &for_one_instance)["code"], "outdated");

    let unaware_of_the_rollout =
        console.approval(SHOP, json!({ "action": "publish", "edit": edit }));
    console.carry_out(SHOP, start);
    assert_eq!(console.post(&apply, &unaware_of_the_rollout)["code"], "outdated");
    assert_eq!(stage.stored(Kind::Flow)[0]["count"], 1);
    stage.enforces(&[2, 2]);
}
