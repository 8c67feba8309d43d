//! A server or a center that hangs, refuses, or loses an answer.

use std::time::{Duration, Instant};

use rulecast::rule::Kind;
use rulecast_tests::{Center, Login, Product, Setup};

use crate::{
    browser::Browser,
    front::{Fault, Front},
    stage::{Console, SHOP, Stage, limit},
};

const CENTER_DOWN: &str = "The config center does not answer";
const SERVER_DOWN: &str = "The console's server does not answer";
/// The page takes 3 to 6 s. A store's own time limit would take 15.
const NOTICED_WITHIN: Duration = Duration::from_secs(12);

#[test]
fn a_server_that_hangs_shows_soon_and_its_figures_go() {
    let stage = Stage::new(Some(&limit(1000)), 1);
    let _calls = stage.drive("order");
    let front = Front::plain(&stage.console);
    let page = Browser::open(&front.url);
    page.click("Traffic").see("Instances counted 1 of 1").see("Files · connected");
    front.impose(Fault::Hold("api"));
    let began = Instant::now();
    page.see_unscrolled(SERVER_DOWN);
    assert!(began.elapsed() < NOTICED_WITHIN);
    page.see("What you see is from")
        .see("Passed a second –")
        .see("Files · unknown")
        .see_no("TypeError");
    front.mend();
    page.see("Instances counted 1 of 1").see_no(SERVER_DOWN).see("connected");
}

#[test]
fn a_center_that_hangs_shows_soon_and_nothing_reassures() {
    const WELL: &str = "Every instance runs what is stored for it.";
    let stage = Stage::on(Product::Etcd, Some(&limit(5)), 1);
    let page = stage.open();
    page.click("Fleet").see(WELL).see("current");
    stage.center.pause_node(0);
    let began = Instant::now();
    page.see(CENTER_DOWN);
    assert!(began.elapsed() < NOTICED_WITHIN);
    assert!(!page.text().contains(WELL));
    assert_eq!(page.value("document.querySelectorAll('.stale table').length"), 1);
    stage.center.resume_node(0);
    page.see(WELL).see_no(CENTER_DOWN);
}

#[test]
fn a_center_that_refuses_writes_is_named_and_the_edits_stay() {
    let center = Center::start_with(Product::Etcd, Setup { auth: true, ..Setup::default() });
    center.write("shop-flow-prod", &limit(5));
    let console = Console::start(&center.url_as(Login::Reader), Some(SHOP));
    let page = Browser::open(&console.url);
    page.set_threshold("order", 6).click("Review…").click("Publish");
    page.see_unscrolled("The config center refuses the console's credentials").click("Cancel");
    page.see("6 calls a second").see("Unpublished edits");
    assert_eq!(center.read("shop-flow-prod"), Some(limit(5)));
}

#[test]
fn a_write_whose_answer_is_lost_or_overtaken_is_known_to_have_been_made() {
    let stage = Stage::new(Some(&limit(5)), 1);
    let front = Front::plain(&stage.console);
    let page = Browser::open(&front.url);
    front.impose(Fault::LoseAnswer("apply"));
    page.set_threshold("order", 6).click("Review…").click("Publish");
    page.see("The answer was lost, but the write was made.").click("Close");
    page.see("6 calls a second").see_no("Unpublished edits");

    front.impose(Fault::HoldAnswer("apply"));
    page.set_threshold("order", 7).click("Review…").click("Publish");
    front.holds_an_answer();
    stage.enforces(&[7]);
    stage.write(Kind::Flow, &limit(8));
    front.mend();
    page.click("Close").see("8 calls a second");
    assert!(!page.text().contains("Someone else changed"));
}

#[test]
fn an_outages_error_makes_way_for_the_plan() {
    let stage = Stage::new(Some(&limit(5)), 1);
    let front = Front::plain(&stage.console);
    let page = Browser::open(&front.url);
    front.impose(Fault::LoseAnswer("plan"));
    page.set_threshold("order", 6).click("Review…").see(SERVER_DOWN);
    front.mend();
    assert!(!page.see("5 → 6").text().contains(SERVER_DOWN));
}
