//! The same work on each store, and with keys of the user's own.

use rulecast::{Rulecast, rule::Kind, source::Naming};
use rulecast_console::Access;
use rulecast_tests::{Center, Login, Product, Setup, eventually};
use serde_json::json;

use crate::stage::{Console, SHOP, Stage, at};

fn lists_publishes_merges_and_rolls_out(product: Product) {
    let stage = Stage::on(product, None, 2);
    let console = &stage.console;
    let page = stage.open();
    page.click("Add a rule").fill("resource", "order").fill("count", "1").click("Done").publish(2);
    stage.enforces(&[1, 1]);

    page.set_threshold("order", 2).see("Unpublished edits");
    stage.write(Kind::Flow, "[{resource: order, count: 1}, {resource: pay, count: 7}]");
    page.click("Merge mine into theirs").see_no("Someone else changed");
    page.click("Review…").click("Canaries first").see("Affects 1 of 2").click("Start the rollout");
    page.applied_by(1).click("Watch the rollout");
    stage.enforces(&[1, 2]);
    page.click("Promote…").click("Promote").applied_by(2).click("Close");
    stage.enforces(&[2, 2]);
    assert_eq!(stage.stored(Kind::Flow)[1]["count"], 7.0);

    console.carry_out(SHOP, json!({ "action": "rollback", "to": 1 }));
    assert_eq!(stage.stored(Kind::Flow)[0]["count"], 1.0);
    assert_eq!(
        console.get(&at(SHOP, "flow/history"))["entries"]["items"][0]["entry"]["cause"],
        "rollback"
    );
    assert_eq!(console.get(&at(SHOP, "traffic"))["answered"], 2);

    stage.center.write("billing-system-rules", "[]");
    let ruleless = Rulecast::builder(&stage.center.url(), "new-app").env("test").state_dir(None);
    let _instance = ruleless.start().unwrap();
    let places = json!([
        { "app": "billing", "env": null },
        { "app": "new-app", "env": "test" },
        { "app": "shop", "env": "prod" },
    ]);
    eventually("all apps are listed", || console.get("places")["places"] == places);
}

#[test]
fn on_files() {
    lists_publishes_merges_and_rolls_out(Product::Files);
}

#[test]
fn on_nacos() {
    lists_publishes_merges_and_rolls_out(Product::Nacos);
}

#[test]
fn on_etcd() {
    lists_publishes_merges_and_rolls_out(Product::Etcd);
}

#[test]
fn on_zookeeper() {
    lists_publishes_merges_and_rolls_out(Product::ZooKeeper);
}

#[test]
fn on_redis() {
    lists_publishes_merges_and_rolls_out(Product::Redis);
}

#[test]
fn on_consul() {
    lists_publishes_merges_and_rolls_out(Product::Consul);
}

#[test]
fn no_answer_holds_a_credential() {
    let center = Center::start_with(Product::Etcd, Setup { auth: true, ..Setup::default() });
    let about_shop = ["status", "fleet", "rollouts", "traffic", "flow/document", "flow/history"]
        .map(|path| at(SHOP, path));
    for (login, expected) in [(Login::Writer, 200), (Login::Wrong, 502)] {
        let console = Console::start(&center.url_as(login), None);
        let (_, password) = login.credentials().unwrap();
        for path in about_shop.iter().map(String::as_str).chain(["settings", "places", "overview"])
        {
            let reply = console.request(&format!("api/{path}"), &[], None);
            assert!(!reply.text.contains(password), "{path}: {}", reply.text);
            assert!(path != about_shop[0] || reply.status == expected, "{login:?}: {}", reply.text);
        }
    }
}

#[test]
fn a_template_is_listed_and_an_adopted_key_stays_with_its_app() {
    let center = Center::start(Product::Files);
    center.write("prod.order-service.param-flow", "[]");
    center.write("other-flow-prod", "[]");
    let naming = Naming {
        template: Some("{env}.{app}.{kind}".into()),
        keys: vec![(Kind::Flow, "legacy".into())],
    };
    let console = Console::with(&center.url(), Some(SHOP), naming, Access::random().unwrap());
    let places =
        json!([{ "app": "order-service", "env": "prod" }, { "app": "shop", "env": "prod" }]);
    assert_eq!(console.get("places")["places"], places);

    for (place, key) in [
        (SHOP, "legacy"),
        (("order-service", "prod"), "prod.order-service.flow"),
        (("shop", "test"), "test.shop.flow"),
    ] {
        assert_eq!(center.read(key), None);
        console.carry_out(place, json!({ "action": "publish", "edit": console.edit(place, "[]") }));
        assert_eq!(center.read(key).as_deref(), Some("[]\n"));
    }
}

/// Apollo lists no instances, so a rollout names its canary.
#[test]
fn on_apollo() {
    let stage = Stage::on(Product::Apollo, Some("[{resource: order, count: 1}]"), 0);
    let page = stage.open();
    page.set_threshold("order", 2).see("Unpublished edits");
    stage.write(Kind::Flow, "[{resource: order, count: 1}, {resource: pay, count: 7}]");
    page.click("Merge mine into theirs").see_no("Someone else changed");
    page.click("Review…").click("Publish").see("Published").click("Close");
    assert_eq!([0, 1].map(|at| stage.stored(Kind::Flow)[at]["count"].clone()), [2.0, 7.0]);

    page.set_threshold("order", 3).click("Review…").click("Canaries first");
    page.fill("share", "").fill("instances", "web-1").see("this source has no presence");
    page.click("Start the rollout").click("Watch the rollout").see("Verdict no figures");
    page.click("Promote…").click("Go ahead all the same").click("Promote").click("Close");
    assert_eq!(stage.stored(Kind::Flow)[0]["count"], 3.0);
}
