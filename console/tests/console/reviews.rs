//! What the review shows before a write.

use rulecast::rule::Kind;
use serde_json::{Value, json};

use crate::stage::{Stage, limit};

#[test]
fn warnings_stand_at_the_button_however_long_the_diff_is() {
    let rules: Value =
        (0..40).map(|n| json!({ "resource": format!("r{n}"), "count": 1 })).collect();
    let stage = Stage::new(Some(&rules.to_string()), 2);
    let page = stage.open();
    page.see("r39").write_document("[]").click("Review…").see("40 changes");
    for release in ["Everyone at once", "Under a guard", "As a shadow", "Canaries first"] {
        page.click(release).until("the plan", || {
            page.value("document.querySelector('.plan').ariaBusy") == "false"
        });
        page.see_unscrolled("this removes every flow rule");
        assert_eq!(
            page.value("document.querySelector('dialog [type=submit]').ariaDisabled"),
            "true"
        );
    }
    page.click("Go ahead all the same").click("Start the rollout").click("Watch the rollout");

    page.click("Rules").write_document("[{resource: r0, count: 0.5}]").click("Review…");
    page.see_unscrolled("will be aborted").see_unscrolled("rule 1 (r0): Threshold");
}

#[test]
fn a_change_is_shown_with_its_argument_its_exceptions_and_its_sort_of_list() {
    let stage = Stage::new(None, 0);
    let hot = |count| {
        format!(
            "[{{resource: item, paramIdx: 2, count: {count}, paramFlowItemList: [{{object: vip, count: 77}}]}}]"
        )
    };
    stage.write(Kind::ParamFlow, &hot(5));
    stage.write(Kind::Authority, "[{resource: report, strategy: 1, limitApp: a}]");
    let page = stage.open();
    page.click("Hot parameters").see("item").write_document(&hot(6)).click("Review…").see("5 → 6");
    page.see("for each value of argument 2").see("Value vip, Threshold 77").click("Cancel");
    page.click("Authority")
        .click("Forms")
        .click("Edit report")
        .fill("limitApp", "a,b")
        .click("Done");
    page.click("Review…").see("a → a,b").see("Denies a,b");
}

#[test]
fn a_refusal_stands_at_the_field_that_it_is_about() {
    let stage = Stage::new(Some(&limit(5)), 2);
    let page = stage.open();
    page.set_threshold("order", 6).click("Review…").click("Under a guard");
    let marked = "[...document.querySelectorAll('[aria-invalid=true]')].map(e => e.name).join()";
    for (name, wrong, right) in [
        ("steps", "1,shadow", "1"),
        ("bake", "soon", "1m"),
        ("errors", "200", ""),
        ("labels", "zone", ""),
        ("accepted", "ordr", "order"),
    ] {
        page.fill(name, wrong).until(name, || page.value(marked) == name).fill(name, right);
    }
}
