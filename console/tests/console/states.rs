//! The page with nothing to show, with no center, and with no server.

use rulecast_tests::{Center, Product};
use serde_json::json;

use crate::{
    browser::Browser,
    stage::{Console, SHOP, Stage, limit},
};

#[test]
fn an_app_is_typed_or_picked_and_each_empty_page_says_why() {
    let center = Center::start(Product::Files);
    let console = Console::start(&center.url(), None);
    let page = Browser::open(&console.url);
    page.see("No apps found").fill("app", "../elsewhere").click("Open").see("the app name");

    center.write("billing-flow-test", &limit(5));
    page.click("Overview").click("billing / test").see("billing-flow-test").see("5 calls a second");

    page.click("Overview")
        .fill("app", "new")
        .click("Open")
        .see("new-flow-rules does not exist yet");
    page.click("Rollouts").see("No rollout is open");
    page.click("Fleet").see("No live instances");
    page.click("Traffic").see("No instance reports its traffic");
    page.click("History").see("No history yet");
    drop(console);
    page.see("The console's server does not answer");
}

#[test]
fn editing_goes_on_while_the_center_is_down_and_publishing_when_it_is_back() {
    const DOWN: &str = "The config center does not answer";
    let stage = Stage::on(Product::ZooKeeper, Some(&limit(5)), 1);
    let page = stage.open();
    page.see("ZooKeeper · connected");
    stage.center.kill();
    page.see(DOWN).set_threshold("order", 6).see("6 calls a second");
    page.click("Review…").see(DOWN).click("Cancel");
    page.reload().see(DOWN).see("Nothing to show yet");
    page.click("中文").see("无法连接：").click("English");

    stage.center.restart();
    page.see("6 calls a second").see_no(DOWN).click("Review…").click("Publish").see("Published");
    stage.enforces(&[6]);
}

#[test]
fn a_key_that_fits_several_owners_is_shown_as_unclear() {
    let center = Center::start(Product::Files);
    center.write("sys-param-flow-prod", "[]");
    let console = Console::start(&center.url(), None);
    let page = Browser::open(&console.url);
    page.see("Keys whose owner is unclear").see("sys-param-flow-prod").see("No apps found");
}

#[test]
fn a_deleted_key_that_is_still_enforced_is_no_drift() {
    let stage = Stage::new(None, 1);
    let edit = stage.console.edit(SHOP, &limit(5));
    stage.console.carry_out(SHOP, json!({ "action": "publish", "edit": edit }));
    stage.center.delete("shop-flow-prod");
    let page = stage.open();
    page.see("deleted, but version")
        .click("Fleet")
        .see("Deleted, but still enforced")
        .see("current");
    assert!(!page.text().contains("differs"));
    page.click("中文").see("shop-flow-prod 已被删除，但历史第 1 版仍在生效");
}

#[test]
fn a_source_that_is_only_read_and_has_no_presence_offers_no_change_and_claims_no_health() {
    let stage = Stage::new(Some(&limit(5)), 1);
    let console = Console::start(&format!("{}?read_only=true", stage.center.url()), Some(SHOP));
    let page = Browser::open(&console.url);
    page.see("Read-only").see("5 calls a second").see_no("Add a rule").see_no("Remove");
    page.click("Fleet").see("The instances are not known").see_no("Every instance runs");
    page.click("Overview").see("shop / prod The instances are not known – 1");
}
