//! Redis holds the counts.

use std::time::Duration;

use axum::{Router, body::Body, http::Request, routing::get};
use redis::{FromRedisValue, Value};
use rulecast::{Call, Rulecast, control::Accuracy, layer::RulecastLayer, rule::Kind};
use rulecast_tests::{Center, Product, Setup, eventually};
use tower::ServiceExt;

use crate::fleet::{Fleet, WINDOW, assert_about, drain, drain_gently, rule, total, wait};

fn ask<T: FromRedisValue>(redis: &Center, words: &[&str]) -> T {
    T::from_redis_value(redis.command(0, words)).unwrap()
}

fn one_instance_may_take_the_whole_total(product: Product, setup: Setup) {
    let redis = Center::start_with(product, setup);
    let fleet = Fleet::new(Some(redis.url())).with(Kind::Flow, &[total("a", 1, "")]).started(3);
    let passed = fleet.drain("a");
    assert_about(&passed, WINDOW);
    assert_about(&passed[..1], WINDOW);
    eventually("status has it", || {
        fleet.comes_to_report(&[]).limits[0].accuracy == Accuracy::Counted
    });
    assert!(!serde_json::to_string(&fleet.comes_to_report(&[])).unwrap().contains("secret"));
}

#[test]
fn on_one_node_with_a_login_and_tls() {
    one_instance_may_take_the_whole_total(
        Product::Redis,
        Setup { auth: true, tls: true, ..Setup::default() },
    );
}

#[test]
fn under_redis_sentinel() {
    one_instance_may_take_the_whole_total(
        Product::RedisSentinel,
        Setup { auth: true, ..Setup::default() },
    );
}

#[test]
fn in_a_cluster() {
    one_instance_may_take_the_whole_total(Product::RedisCluster, Setup::default());
}

#[test]
fn the_permissions_that_the_manual_lists_are_enough() {
    let manual = include_str!("../../../docs/fleet-limits.md");
    let user = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let user = user.replace("PASSWORD", "secret").replace('~', "~rules:");
    for (product, nodes) in
        [(Product::Redis, 1), (Product::RedisSentinel, 2), (Product::RedisCluster, 3)]
    {
        let redis = Center::start(product);
        (0..nodes).for_each(|node| _ = redis.command(node, &user.split(' ').collect::<Vec<_>>()));
        let url = redis.url().replace("://", "://limits:secret@");
        let fleet = Fleet::new(Some(url)).with(Kind::Flow, &[total("a", 1, "")]).started(2);
        assert_about(&fleet.drain("a")[..1], WINDOW);
        for node in 0..nodes {
            assert_eq!(redis.command(node, &["ACL", "LOG"]), Value::Array(Vec::new()), "{product}");
        }
    }
}

#[test]
fn a_count_for_each_instance_is_multiplied_even_where_the_store_lists_nobody() {
    let redis = Center::start(Product::Redis);
    let mut fleet = Fleet::new(Some(redis.url())).with(Kind::Flow, &[rule("a", 1, "", "")]);
    fleet.instances =
        (0..2).map(|_| fleet.builder("web").join_fleet(false).start().unwrap()).collect();
    fleet.settle(2);
    assert_about(&fleet.drain("a")[..1], 2 * WINDOW);
}

#[test]
fn each_value_and_each_other_origin_has_a_count_of_its_own() {
    let redis = Center::start(Product::Redis);
    let hot = r#"{"resource":"hot","paramIdx":0,"count":200,"durationInSec":600,"clusterMode":true,
        "clusterConfig":{"flowId":1,"thresholdType":1},"paramFlowItemList":[{"object":"vip","count":400}]}"#;
    let fleet = Fleet::new(Some(redis.url()))
        .with(Kind::ParamFlow, &[hot.into()])
        .with(Kind::Flow, &[total("a", 1, r#","limitApp":"other""#)])
        .started(2);
    assert_about(&fleet.drain(Call::new("hot").args(&[7.into()])), 200);
    assert_about(&fleet.drain(Call::new("hot").args(&["vip".into()])), 400);
    assert!(fleet.instances[1].entry(Call::new("hot").args(&["7".into()])).is_err());
    assert_about(&fleet.drain(Call::new("a").origin("web")), WINDOW);
    assert!(fleet.instances[1].entry(Call::new("a").origin("cron")).is_ok());

    let keys: Vec<String> = ask(&redis, &["KEYS", "*"]);
    assert!(keys.len() >= 4 && keys.iter().all(|key| !key.contains("vip")), "{keys:?}");
    for key in keys {
        assert!(
            matches!(redis.command(0, &["PTTL", &key]), Value::Int(1..)),
            "{key} does not expire"
        );
    }
}

#[test]
fn apps_environments_and_rules_never_share_a_count() {
    let redis = Center::start(Product::Redis);
    // These have one `flowId`, and two of them one role.
    let document = [total("ab", 1, ""), total("ba", 1, ""), total("ba", 2, "")];
    for (app, env) in [("a:b", "c"), ("a", "b:c"), ("a", "c")] {
        let fleet = Fleet::of(app, env, Some(redis.url())).with(Kind::Flow, &document).started(1);
        for resource in ["ab", "ba"] {
            assert_about(&[drain(|| fleet.instances[0].entry(resource).is_ok())], WINDOW);
        }
    }
}

#[test]
fn places_in_one_center_never_share_a_count() {
    let redis = Center::start(Product::Redis);
    for place in ["staging:", "prod:"] {
        let key = format!("{place}shop-flow-rules");
        redis.command(0, &["SET", &key, &format!("[{}]", total("a", 1, ""))]);
        let builder =
            Rulecast::builder(&format!("redis://{}?prefix={place}", redis.address()), "shop");
        let instance = builder.cluster(&redis.url()).state_dir(None).start().unwrap();
        eventually("it counts", || {
            instance.cluster().is_counting()
                && instance.entry("a").is_ok()
                && instance.flow().rules().len() == 1
        });
        assert_about(&[drain_gently(|| instance.entry("a").is_ok())], WINDOW);
    }
}

#[test]
fn the_layer_reaches_the_total_and_then_says_when_to_come_again() {
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::new(Some(redis.url())).with(Kind::Flow, &[total("/a", 1, "")]).started(3);
    let request = |instance: &Rulecast| {
        let router =
            Router::new().route("/a", get(async || ())).layer(RulecastLayer::new(instance));
        wait(router.oneshot(Request::get("/a").body(Body::empty()).unwrap())).unwrap()
    };
    assert_about(&[drain_gently(|| request(&fleet.instances[0]).status() == 200)], WINDOW);
    // This instance has all of its share left, so only Redis can refuse the call.
    eventually("another instance refuses", || request(&fleet.instances[1]).status() == 429);
    let refusal = request(&fleet.instances[1]);
    let seconds: u64 = refusal.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!(seconds > WINDOW * 3 / 4, "{seconds}");
    assert!(fleet.instances[1].stats("/a").unwrap().all.total.passed < WINDOW / 20);
}

#[test]
fn every_way_of_entering_reaches_the_total() {
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::new(Some(redis.url()))
        .with(Kind::Flow, &[total("try", 1, ""), total("async", 1, "")])
        .started(3);
    let each = |passes: &dyn Fn(&Rulecast) -> bool| -> Vec<_> {
        fleet.instances.iter().map(|one| drain_gently(|| passes(one))).collect()
    };
    for passed in [
        each(&|one| one.try_entry("try").is_ok()),
        each(&|one| wait(one.entry_async("async")).is_ok()),
    ] {
        assert_about(&passed, WINDOW);
        assert_about(&passed[..1], WINDOW);
    }
    let blocked = fleet.instances[2].entry("async").unwrap_err();
    assert_eq!((blocked.kind(), blocked.rule().unwrap().resource()), (Some(Kind::Flow), "async"));
    assert!(blocked.retry_after().unwrap() > Duration::from_secs(WINDOW * 3 / 4));
    let stats = fleet.instances[0].stats("async").unwrap().all;
    assert_about(&[stats.total.completed], WINDOW);
}

#[test]
fn calls_that_a_hot_value_refuses_take_nothing_from_the_flow_rule() {
    let redis = Center::start(Product::Redis);
    let hot = r#"{"resource":"a","paramIdx":0,"count":1,"durationInSec":600,"clusterMode":true,
        "clusterConfig":{"flowId":1,"thresholdType":1}}"#;
    let fleet = Fleet::new(Some(redis.url()))
        .with(Kind::ParamFlow, &[hot.into()])
        .with(Kind::Flow, &[total("a", 1, "")])
        .started(2);
    let both = |user: i64| {
        fleet
            .instances
            .iter()
            .filter(|one| one.entry(Call::new("a").args(&[user.into()])).is_ok())
            .count() as u64
    };
    let by_users: u64 = (0..200).map(both).sum();
    assert_about(&[by_users], 200);
    assert_about(&[by_users, fleet.drain("a").iter().sum()], WINDOW);
}

#[test]
fn busy_calls_cost_few_commands_and_unspent_leases_come_back() {
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::new(Some(redis.url())).with(Kind::Flow, &[total("a", 100, "")]).started(2);
    let commands = || {
        let stats: String = ask(&redis, &["INFO", "commandstats"]);
        let calls = stats.split_once("cmdstat_evalsha:calls=").unwrap().1;
        calls.split_once(',').unwrap().0.parse::<u64>().unwrap()
    };
    let (before, mut passed) = (commands(), 0);
    for _ in 0..1000 {
        passed += (0..20).filter(|_| fleet.instances[0].entry("a").is_ok()).count() as u64;
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(passed == 20_000 && commands() - before < 200, "{passed} {}", commands() - before);
    let rest = drain(|| fleet.instances[1].entry("a").is_ok());
    assert_about(&[rest], 100 * WINDOW - passed);
}
