//! The page with nothing to show, with no center, and with no server.

use rulecast_tests::{Center, Product};

use crate::{
    browser::Browser,
    stage::{Console, Stage, limit},
};

#[test]
fn an_app_is_typed_or_picked_and_each_empty_page_says_why() {
    let center = Center::start(Product::Files);
    let console = Console::start(&center.url(), None);
    let page = Browser::open(&console.url);
    page.see("No apps found").fill("app", "../elsewhere").click("Open").see("the app name");

    center.write("billing-flow-test", &limit(5));
    page.click("../elsewhere").click("test").see("billing-flow-test").see("5 calls a second");

    page.click("billing").fill("app", "new").click("Open").see("new-flow-rules does not exist yet");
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
