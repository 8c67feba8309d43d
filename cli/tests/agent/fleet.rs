//! Three Java services and two Rust instances as one fleet, on etcd and Redis.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use rulecast::Rulecast;
use rulecast_tests::{Center, PATIENCE, Product, eventually};

use crate::{service::Service, stage::Stage};

const TOTAL: f64 = 100.0;

fn rules(pay: u32) -> String {
    let shared = "clusterMode: true, clusterConfig: {flowId: 1, thresholdType: 1}";
    format!("{{resource: pay, count: {pay}}}, {{resource: order, count: {TOTAL}, {shared}}}")
}

/// Ends the Rust instances' traffic, also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn java_and_rust_share_a_limit_and_their_rollouts() {
    let (center, redis) = (Center::start(Product::Etcd), Center::start(Product::Redis));
    let mut stage = Stage::new();
    stage.source = center.url();
    stage.publish("flow", &rules(5000));

    let mut services = ["java-1", "java-2", "java-3"].map(Service::new);
    let options = format!("--cluster {}", redis.url());
    let _agents = services.each_ref().map(|service| service.agent(&stage, &options));
    // Shares alone would pass 20 of the first one's orders, and 60 in all.
    for (service, orders) in services.iter_mut().zip([150, 10, 10]) {
        service.start(&stage, None);
        service.load("pay", 100);
        service.load("order", orders);
    }
    let instances = ["rust-1", "rust-2"].map(|id| {
        let builder = Rulecast::builder(&stage.source, "shop").instance(id).state_dir(None);
        builder.cluster(&redis.url()).first_load_timeout(PATIENCE).start().unwrap()
    });
    let (is_over, orders, refused_payments) = Default::default();
    thread::scope(|scope| {
        let _stop = Stop(&is_over);
        for instance in &instances {
            scope.spawn(|| serve(instance, &is_over, &orders, &refused_payments));
        }
        stage.until_listed(5);
        one_limit_holds(&mut services, &orders);
        a_bad_threshold_is_taken_back(&stage, &mut services);
        stage.run(
            "rollout run flow RULES --bake 3s",
            &rules(4000),
            0,
            &["promoted", "5 of 5 applied"],
        );
    });
    assert_eq!(services.map(|service| service.threshold("pay")), [Some(4000.0); 3]);
    assert!(instances.iter().all(|instance| instance.flow().rules()[0].count == 4000.0));
    assert_eq!(refused_payments.into_inner(), 0);
}

/// Makes about 100 payments and 10 orders a second.
fn serve(instance: &Rulecast, is_over: &AtomicBool, orders: &AtomicU64, refused: &AtomicU64) {
    while !is_over.load(Relaxed) {
        orders.fetch_add(instance.entry("order").is_ok().into(), Relaxed);
        refused
            .fetch_add((0..10).filter(|_| instance.entry("pay").is_err()).count() as u64, Relaxed);
        sleep(Duration::from_millis(100));
    }
}

fn one_limit_holds(services: &mut [Service], in_rust: &AtomicU64) {
    let mut passed = || {
        let in_java = services.iter_mut().map(|service| service.counts("order").0);
        (Instant::now(), Vec::from_iter(in_java.chain([in_rust.load(Relaxed)])))
    };
    // The first seconds go by shares, until Java has connected.
    eventually("the fleet passes its total", || {
        let (began, before) = passed();
        sleep(Duration::from_secs(5));
        let (ended, after) = passed();
        let each: Vec<_> = after.iter().zip(before).map(|(after, before)| after - before).collect();
        let rate = each.iter().sum::<u64>() as f64 / (ended - began).as_secs_f64();
        eprintln!("{rate:.1} orders a second, of {each:?}");
        (0.9..=1.05).contains(&(rate / TOTAL)) && !each.contains(&0)
    });
}

fn a_bad_threshold_is_taken_back(stage: &Stage, services: &mut [Service; 3]) {
    let line = "rollout run flow RULES --instance java-2 --steps 1,100% --bake 60s";
    let said = ["adding java-2", "pay: the canaries blocked", "back on the stable rules: 5 of 5"];
    stage.run(line, &rules(1), 1, &said);
    let has_blocked = services.each_mut().map(|service| service.counts("pay").1 > 0);
    assert_eq!(has_blocked, [false, true, false]);
    assert_eq!(services[1].threshold("pay"), Some(5000.0));
}
