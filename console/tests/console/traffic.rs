//! Live traffic.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
    time::Duration,
};

use rulecast::{Call, internal, rule::Kind, status::AgentRole};
use rulecast_tests::eventually;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::stage::{SHOP, Stage, announce, any_port, at, limit};

#[test]
fn calls_are_summed_and_a_rule_is_unreached_only_if_it_is_everywhere() {
    let rules =
        "[{resource: order, count: 0}, {resource: pay, count: 99}, {resource: ordr, count: 1}]";
    let mut stage = Stage::new(Some(rules), 2);
    stage.join("no-port", |builder| builder);
    for (instance, calls) in stage.instances.iter().zip([3, 4, 50]) {
        (0..calls).for_each(|_| assert!(instance.entry("order").is_err()));
    }
    drop(stage.instances[1].entry("pay").unwrap());

    let traffic = stage.console.get(&at(SHOP, "traffic"));
    let minute = |index: usize| &traffic["resources"]["items"][index]["counts"]["minute"];
    assert_eq!([&minute(0)["blocked"], &minute(1)["passed"]], [7, 1], "{traffic}");
    let unreached = traffic["unreached"]["items"].as_array().unwrap();
    assert_eq!(unreached.iter().map(|one| &one["rule"]["resource"]).collect::<Vec<_>>(), ["ordr"]);
    assert_eq!(traffic["silent"]["no-port"]["items"], json!(["no-port"]));
}

/// No real instance can be made to hang, or to answer without end.
#[test]
fn a_port_that_hangs_floods_or_is_another_instances_is_named_and_left_out() {
    let stage = Stage::new(None, 1);
    let [hanging, flooding] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = [
        ("hangs", hanging.local_addr().unwrap()),
        ("floods", flooding.local_addr().unwrap()),
        ("twin", stage.instances[0].command_port().unwrap()),
    ];
    let flood = thread::spawn(move || {
        let (mut stream, _) = flooding.accept().unwrap();
        assert!(stream.read(&mut [0; 1000]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        (0..100).take_while(|_| stream.write_all(&[b' '; 1 << 20]).is_ok()).count()
    });
    let runtime = Runtime::new().unwrap();
    let store = stage.center.store();
    let _records = ports.map(|(id, port)| {
        announce(&runtime, &store, SHOP, &json!({ "format": 1, "id": id, "port": port }))
    });
    eventually("all are listed", || stage.console.get(&at(SHOP, "status"))["live"] == 4);

    let traffic = stage.console.get(&at(SHOP, "traffic"));
    for (why, id) in [("late", "hangs"), ("unreadable", "floods"), ("someone-else", "twin")] {
        assert_eq!(traffic["silent"][why]["items"], json!([id]));
    }
    assert_eq!(traffic["answered"], 1);
    assert!(flood.join().unwrap() < 100, "the console read the whole flood");
}

#[test]
fn the_page_charts_a_resource_and_lists_a_misspelt_rule() {
    let stage = Stage::new(Some("[{resource: order, count: 999}, {resource: ordr, count: 1}]"), 2);
    let _calls = stage.drive("order");
    let page = stage.open();
    page.click("Traffic").see("Instances counted 2 of 2");
    page.see("Rules not reached 1 ").see("Resource Kind Rule ordr Flow");
    page.click("order").see_unscrolled("Calls a second: order");
    let passed = "Number(document.querySelector('dialog .key.passed b').textContent)";
    page.until("calls in the chart", || page.value(passed).as_f64() > Some(0.0));
}

#[test]
fn what_no_instance_runs_is_not_said_to_be_reached() {
    let stage = Stage::new(Some(&limit(5)), 1);
    let page = stage.open();
    drop(stage.instances[0].entry("order"));
    page.click("Traffic").see("Rules not reached 0 ");
    stage.write(Kind::Flow, "[{");
    page.see("Rules not reached – Not known for Flow");
}

#[test]
fn an_open_breaker_comes_first_among_hundreds_and_a_filter_stays_with_its_app() {
    let stage = Stage::new(None, 1);
    let breaker = "[{resource: zz, grade: 2, count: 1, minRequestAmount: 1, timeWindow: 600}]";
    stage.write(Kind::Degrade, breaker);
    let instance = &stage.instances[0];
    eventually("the breaker opens", || {
        instance.entry("zz").map(|mut call| call.set_error()).is_err()
    });
    (0..300).for_each(|n| drop(instance.entry(&*format!("r{n:03}"))));
    let page = stage.open();
    page.click("Traffic").see("Actions zzbreaker open on 1").see("1–50 of 301");
    page.click("Resource")
        .see("Actions r000")
        .fill("Filter by resource", "r29")
        .see("Actions r290");
    page.click("Overview").click("Breaker open: zz").see("Actions r290");

    let other =
        rulecast::Rulecast::builder(&stage.center.url(), "shop").env("test").state_dir(None);
    let other = other.command_port(any_port()).start().unwrap();
    drop(other.entry("elsewhere"));
    page.go_to(&stage.console.page("traffic", ("shop", "test"))).see("Actions elsewhere");
}

#[test]
fn the_blocked_are_named_and_a_resource_gets_a_rule_in_one_step() {
    let stage = Stage::new(Some("[{resource: report, count: 0, limitApp: crawler}]"), 2);
    for (instance, calls) in stage.instances.iter().zip([3, 4]) {
        let crawl = || instance.entry(Call::new("report").origin("crawler"));
        (0..calls).for_each(|_| assert!(crawl().is_err()));
        drop(instance.entry(Call::new("search").count(calls * 10)));
    }
    // Only a second that has ended can be the peak.
    thread::sleep(Duration::from_secs(1));
    let page = stage.open();
    page.click("Traffic").see("report crawler Flow · 0 calls a second · from crawler 7");
    page.click("Limit… search").see("The busiest instance had 40 calls in a second");
    page.click("Done").see("added search 60 calls a second").click("Publish").applied_by(2);
    assert_eq!(stage.stored(Kind::Flow)[1]["count"], 60.0);
}

#[test]
fn a_limit_from_traffic_takes_neither_old_edits_nor_a_lost_keys_rules_along_unseen() {
    let stage = Stage::new(Some(&limit(5)), 1);
    stage.enforces(&[5]);
    let _calls = stage.drive("search");
    let page = stage.open();
    page.set_threshold("order", 0).click("Traffic").click("Limit… search").fill("count", "9");
    page.click("Done").see_unscrolled("your earlier edits").see("Go ahead all the same");

    stage.center.delete("shop-flow-prod");
    let page = stage.open();
    page.see("still enforced").click("Traffic").click("Limit… search");
    page.see("Restore from an instance…").see_no("Unpublished edits");
}

#[test]
fn an_agent_for_checks_has_no_errors_or_response_time() {
    let mut stage = Stage::new(None, 0);
    stage.join("edge", |builder| {
        internal::as_agent(builder.command_port(any_port()), AgentRole::Checks, None)
    });
    let _calls = stage.drive("order");
    let page = stage.open();
    let cells = "[...document.querySelectorAll('tbody td')].slice(3, 5).map(e => e.textContent)";
    page.click("Traffic").until("dashes", || page.value(cells) == json!(["–", "–"]));
}
