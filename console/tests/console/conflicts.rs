//! Two people at once.

use rulecast::rule::{Kind, Rules};
use serde_json::json;

use crate::{
    browser::Browser,
    stage::{SHOP, Stage, at, limit},
};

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
    let apply = at(SHOP, "flow/apply");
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

/// Types my version over the base while they store theirs, and asks for the merge.
fn merge(stage: &Stage, page: &Browser, kind: Kind, [base, mine, theirs]: [&str; 3]) {
    stage.write(kind, base);
    page.go_to(&format!("{}#/rules?app=shop&env=prod&kind={kind}", stage.console.address()));
    page.click("Text").until("the base", || page.document() == base);
    page.write_document(mine).see("Unpublished edits");
    stage.write(kind, theirs);
    page.click("Merge mine into theirs");
}

#[track_caller]
fn publishes(stage: &Stage, page: &Browser, kind: Kind, expected: &str) {
    page.see_no(CONFLICT).click("Review…").click("Publish").click("Close");
    assert_eq!(stage.stored(kind), json!(Rules::read(kind, expected.as_bytes()).unwrap().value));
}

#[test]
fn exceptions_callers_and_a_rename_merge_without_a_question() {
    let stage = Stage::new(None, 0);
    let page = stage.open();
    page.see("No rules of this kind");
    let merges = |kind, [base, mine, theirs, expected]: [String; 4]| {
        merge(&stage, &page, kind, [&base, &mine, &theirs]);
        publishes(&stage, &page, kind, &expected);
    };
    let exceptions = [
        "{object: 0, count: 20}",
        "{object: 0, count: 20}, {object: 7, count: 9}",
        "{object: 0, count: 50}",
        "{object: 0, count: 50}, {object: 7, count: 9}",
    ];
    let hot =
        |items| format!("[{{resource: a, paramIdx: 0, count: 5, paramFlowItemList: [{items}]}}]");
    merges(Kind::ParamFlow, exceptions.map(hot));

    let deny = |callers| format!("[{{resource: a, strategy: 1, limitApp: '{callers}'}}]");
    merges(Kind::Authority, ["x", "x,scraper", "x,badbot", "x,badbot,scraper"].map(deny));

    let flow = |(name, count)| format!("[{{resource: {name}, count: {count}}}]");
    merges(Kind::Flow, [("ordr", 5), ("order", 5), ("ordr", 9), ("order", 9)].map(flow));
}

#[test]
fn each_true_conflict_is_shown_with_both_sides_and_chosen() {
    let stage = Stage::new(None, 0);
    let page = stage.open();
    page.see("No rules of this kind");
    merge(&stage, &page, Kind::Flow, [&limit(1), &two(2, 10), &two(1, 30)]);
    page.see("pay Both of you added this. Mine Threshold 10 Theirs Threshold 30");
    assert_eq!(page.value("document.querySelector('dialog [type=submit]').ariaDisabled"), "true");
    page.click("Cancel")
        .see(CONFLICT)
        .click("Merge mine into theirs")
        .click("Theirs")
        .click("Merge");
    publishes(&stage, &page, Kind::Flow, &two(2, 30));

    let breaker = |(grade, count, window)| {
        format!("[{{resource: pay, grade: {grade}, count: {count}, timeWindow: {window}}}]")
    };
    let [base, mine, theirs] = [(1, 0.5, 10), (1, 0.6, 10), (0, 200.0, 30)].map(breaker);
    merge(&stage, &page, Kind::Degrade, [&base, &mine, &theirs]);
    page.see("Both of you changed this.").see("Share of errors 0.6").see("Slow is over (ms) 200");
    page.click("Mine").click("Merge");
    publishes(&stage, &page, Kind::Degrade, &breaker((1, 0.6, 30)));
}
