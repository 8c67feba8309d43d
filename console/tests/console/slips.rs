//! Slips of the hand, which must cost nothing.

use fantoccini::key::Key;
use rulecast::rule::Kind;

use crate::{
    browser::Browser,
    front::{Fault, Front},
    stage::{Stage, limit},
};

#[test]
fn a_double_click_removes_one_rule_and_that_can_be_undone() {
    let rules = "[{resource: a, count: 1}, {resource: b, count: 2}, {resource: c, count: 3}]";
    let stage = Stage::new(Some(rules), 0);
    let page = stage.open();
    page.double_click("Remove a").click("Review…").see("1 change removed a").click("Cancel");
    page.click("Undo").see("a 1 call a second").see_no("Unpublished edits");
    assert_eq!(page.value("document.activeElement.tagName"), "MAIN");
}

#[test]
fn escape_keeps_a_filled_form_and_cancel_beats_a_slow_done() {
    let stage = Stage::new(Some(&limit(5)), 0);
    let front = Front::plain(&stage.console);
    let page = Browser::open(&front.url);
    page.click("Edit order").fill("count", "9").press(&Key::Escape).press(&Key::Escape);
    assert_eq!(page.see("What you typed is kept.").field("count"), "9");

    front.impose(Fault::Hold("check"));
    page.click("Done").click("Cancel");
    front.mend();
    let checks =
        "performance.getEntriesByType('resource').filter(e => /check/.test(e.name)).length";
    page.until("the late answers", || page.value(checks) == 2);
    assert!(!page.see("5 calls a second").text().contains("Unpublished edits"));
}

#[test]
fn a_number_keeps_its_meaning_and_a_fault_is_told_in_the_forms_words() {
    let stage = Stage::new(None, 0);
    stage.write(Kind::Degrade, "[{resource: pay, grade: 1, count: 0.5, timeWindow: 10}]");
    let page = stage.open();
    page.click("Circuit breakers").click("Edit pay").click("Share of slow calls");
    assert_eq!(page.field("count"), "");
    page.click("Done").see("Slow is over (ms) is required").click("Cancel");

    page.click("System")
        .click("Add a rule")
        .click("Done")
        .see("CPU usage, Inbound calls a second, ");
    assert!(!page.text().contains("maxThread"));
    page.fill("qps", "-100").click("Done").see("Inbound calls a second must be 0 or more");
    page.click("Cancel").write_document("- qps: 1\n- avgRt: 2\n");
    assert_eq!(page.value("document.querySelector('.editor pre').textContent"), "1\n2\n3");
}

#[test]
fn a_draft_in_another_environment_is_pointed_out_even_after_a_reload() {
    let stage = Stage::new(Some(&limit(5)), 0);
    let page = stage.open();
    page.set_threshold("order", 6).see("Unpublished edits");
    page.go_to(&stage.console.page("rules", ("shop", "test"))).see("shop-flow-test").reload();
    page.see("You have unpublished edits elsewhere");
    assert_eq!(page.value("document.title"), "Rules · shop / test · Rulecast");
    page.click("shop / prod · Flow").see("6 calls a second").see_no("elsewhere");
}
