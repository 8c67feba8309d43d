//! 100 apps, 1,000 instances and 10,000 rules. It holds the answers to their sizes, and prints how
//! long each page takes.

use std::time::Duration;

use axum::{Router, routing::get};
use rulecast::{rule::Kind, status::Digest};
use rulecast_tests::{Product, eventually};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::stage::{SHOP, Stage, announce, at, send};

const RULES: usize = 10_000;
const APPS: usize = 100;
/// Each other app has one. All the rules are the shop's too, which is the hardest way to spread them.
const SHOPS_INSTANCES: usize = 1000 - (APPS - 1);
const RESOURCES_CALLED: usize = 20;

fn document(first: u32) -> String {
    let count = |n| if n == 0 { first } else { 100 };
    let rules = (0..RULES).map(|n| json!({ "resource": format!("r{n:04}"), "count": count(n) }));
    rules.collect::<Value>().to_string()
}

/// A thousand engines would leave the console no processor, so each port repeats a real one's answers.
async fn echo_port(id: String, [mut traffic, mut breakers]: [Value; 2]) -> String {
    (traffic["instance"], breakers["instance"]) = (json!(id), json!(id));
    let answers = [traffic, breakers].map(|answer| axum::body::Bytes::from(answer.to_string()));
    let answer = async move |uri: axum::http::Uri| {
        answers[usize::from(uri.to_string().contains("breakers"))].clone()
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async { axum::serve(listener, Router::new().fallback(get(answer))).await });
    address
}

#[test]
fn each_answer_is_small_and_one_that_has_not_changed_is_not_sent() {
    let mut stage = Stage::on(Product::Redis, None, 0);
    (1..=3).for_each(|count| stage.console.publish(SHOP, &document(count)));
    stage.join("web-0", |builder| builder.command_port(crate::stage::any_port()));
    let (runtime, store, real) =
        (Runtime::new().unwrap(), stage.center.store(), &stage.instances[0]);
    eventually("it has the rules", || real.rules(Kind::Flow).len() == RULES);
    (0..RESOURCES_CALLED).for_each(|n| drop(real.entry(&*format!("r{n:04}"))));

    let answers = ["", "?breakers"].map(|query| {
        let url = format!("http://{}/rulecast/traffic{query}", real.command_port().unwrap());
        serde_json::from_str::<Value>(&send(&url, &[], None).text).unwrap()
    });
    let version = answers[0]["kinds"]["flow"]["version"].as_str().unwrap();
    let fleet = rulecast::Layout::new("shop", Some("prod")).unwrap().fleet().clone();
    let mut record = Value::Null;
    eventually("its record says so", || {
        record =
            serde_json::from_str(&runtime.block_on(store.records(&fleet)).unwrap()[0]).unwrap();
        record.to_string().contains(version)
    });
    let others = (1..APPS).map(|n| format!("app{n:02}"));
    let apps = vec!["shop".to_owned(); SHOPS_INSTANCES - 1].into_iter().chain(others.clone());
    others.for_each(|app| stage.center.write(&format!("{app}-flow-prod"), "[]"));
    let records = apps.enumerate().map(|(n, app)| {
        let id = format!("web-{}", n + 1);
        record["port"] = runtime.block_on(echo_port(id.clone(), answers.clone())).into();
        record["id"] = id.into();
        if app != "shop" {
            let text = record.to_string().replace(version, &Digest::of("[]").short());
            record = serde_json::from_str(&text).unwrap();
        }
        announce(&runtime, &store, (&app, "prod"), &record)
    });
    let _records: Vec<_> = records.collect();
    let console = &stage.console;
    eventually("all are listed", || console.get(&at(SHOP, "status"))["live"] == SHOPS_INSTANCES);

    for (path, most_kb, is_steady) in [
        (at(SHOP, "status"), 2, true),
        (at(SHOP, "fleet"), 40, true),
        (at(SHOP, "flow/history"), 50, true),
        (at(SHOP, "flow/document"), 500, true),
        (at(SHOP, "traffic"), 30, false),
        ("overview".into(), 200, true),
    ] {
        let reply = console.request(&format!("api/{path}"), &[], None);
        println!("{path}: {} bytes", reply.text.len());
        assert!(reply.status == 200 && reply.text.len() < most_kb * 1000, "{path}");
        let known = [("if-none-match", reply.headers["etag"].to_str().unwrap())];
        assert!(!is_steady || console.request(&format!("api/{path}"), &known, None).status == 304);
    }

    let page = stage.open();
    for (name, sign) in [
        ("overview", "app01 / prod no problems"),
        ("rules", "1–50 of 10,000"),
        ("rollouts", "No rollout is open"),
        ("fleet", "1–50 of 901"),
        ("switches", "Nothing is switched off"),
        ("history", "Show 10,000 changes"),
        ("traffic", "By resource"),
    ] {
        page.see("Sign out").go_to(&console.page(name, SHOP)).reload().see(sign);
        let took = Duration::from_secs_f64(page.value("performance.now()").as_f64().unwrap() / 1e3);
        println!("{name}: usable {took:.2?} after a reload");
    }
}
