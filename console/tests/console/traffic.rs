//! Live traffic.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use rulecast::Layout;
use rulecast_tests::eventually;
use serde_json::{Value, json};
use tokio::{runtime::Runtime, sync::watch};

use crate::stage::{SHOP, Stage, at};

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
    let minute = |index: usize| &traffic["resources"][index]["counts"]["minute"];
    assert_eq!([&minute(0)["blocked"], &minute(1)["passed"]], [7, 1], "{traffic}");
    let unreached = traffic["unreached"].as_array().unwrap();
    assert_eq!(unreached.iter().map(|one| &one["rule"]["resource"]).collect::<Vec<_>>(), ["ordr"]);
    assert_eq!(traffic["silent"], json!({ "no-port": ["no-port"] }));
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
    let _records = ports.map(|(id, port)| {
        let (record, kept) =
            watch::channel(json!({ "format": 1, "id": id, "port": port }).to_string());
        let (store, layout) = (stage.center.store(), Layout::new("shop", Some("prod")).unwrap());
        runtime.spawn(async move { store.announce(layout.fleet(), id, kept).await });
        record
    });
    eventually("all are listed", || {
        stage.console.get(&at(SHOP, "status"))["instances"][3] != Value::Null
    });

    let traffic = stage.console.get(&at(SHOP, "traffic"));
    let silent = json!({ "late": ["hangs"], "unreadable": ["floods"], "someone-else": ["twin"] });
    assert_eq!((&traffic["silent"], &traffic["answered"]), (&silent, &json!(1)));
    assert!(flood.join().unwrap() < 100, "the console read the whole flood");
}

#[test]
fn the_page_charts_a_resource_and_lists_a_misspelt_rule() {
    let stage = Stage::new(Some("[{resource: order, count: 999}, {resource: ordr, count: 1}]"), 2);
    let _calls = stage.drive("order");
    let page = stage.open();
    page.click("Traffic").see("Instances counted 2 of 2");
    page.see("Rules not reached 1 ").see("Resource Kind Rule ordr Flow");
    page.click("order").see("Calls a second: order");
    let passed = "Number(document.querySelector('.key.passed b').textContent)";
    page.until("calls in the chart", || page.value(passed).as_f64() > Some(0.0));
}
