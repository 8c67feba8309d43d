//! A fleet-wide rule in a rollout, as a shadow, and switched off.

use std::{
    future,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use rulecast::{
    control::{Guard, Share, SwitchRequest, Target},
    rule::Kind,
    status::SwitchScope,
};
use rulecast_engine::internal::shadow;
use rulecast_tests::{Center, PATIENCE, Product, eventually};

use crate::fleet::{Fleet, WINDOW, assert_about, drain_gently, rules, total, wait};

pub fn first(instances: usize) -> Target {
    Target { instances: (0..instances).map(|n| format!("web-{n}")).collect(), ..Target::default() }
}

fn fleet(redis: Option<&Center>) -> Fleet {
    Fleet::new(redis.map(Center::url))
        .with(Kind::Flow, &[total("a", 1, ""), total("same", 1, "")])
        .started(4)
}

#[test]
fn canaries_have_their_part_of_the_candidate_and_the_others_the_rest_of_the_stable_rule() {
    let redis = Center::start(Product::Redis);
    let (fleet, candidate) =
        (fleet(Some(&redis)), rules(Kind::Flow, &[total("a", 2, ""), total("same", 1, "")]));
    // What a canary has passed before goes with it.
    let before = (0..100).filter(|_| fleet.instances[0].entry("a").is_ok()).count() as u64;
    fleet.carry_out(fleet.control.plan_start(&candidate, &first(1)));
    let mut passed = fleet.drain("a");
    passed[0] += before;
    assert_about(&passed[..1], 2 * WINDOW / 4);
    assert_about(&passed[1..], WINDOW * 3 / 4);
    assert_about(&passed[1..2], WINDOW * 3 / 4);
    // A rule that does not change is not divided.
    assert_about(&fleet.drain("same")[..1], WINDOW);

    // What has passed still counts after the promotion.
    fleet.carry_out(fleet.control.plan_promote(Kind::Flow));
    assert_about(&[passed, fleet.drain("a")].concat(), 2 * WINDOW);
}

#[test]
fn a_total_that_a_canary_has_used_up_is_not_spent_again() {
    let redis = Center::start(Product::Redis);
    let (fleet, candidate) =
        (fleet(Some(&redis)), rules(Kind::Flow, &[total("a", 2, ""), total("same", 1, "")]));
    assert_about(&fleet.drain("a")[..1], WINDOW);
    fleet.carry_out(fleet.control.plan_start(&candidate, &first(1)));
    let passed = fleet.drain("a");
    assert!(passed.iter().sum::<u64>() < WINDOW / 20, "{passed:?}");
    fleet.carry_out(fleet.control.plan_widen(Kind::Flow, &first(4)));
    assert_about(&fleet.drain("a"), WINDOW);
}

#[test]
fn what_a_canary_has_spent_beyond_its_share_counts_once_after_an_abort() {
    let redis = Center::start(Product::Redis);
    let (fleet, candidate) =
        (fleet(Some(&redis)), rules(Kind::Flow, &[total("a", 2, ""), total("same", 1, "")]));
    let call = || fleet.instances[0].entry("a").is_ok();
    let mut spent = 0;
    eventually("it has spent twice its share", || {
        spent += (0..10).filter(|_| call()).count() as u64;
        spent >= WINDOW / 2
    });
    fleet.carry_out(fleet.control.plan_start(&candidate, &first(1)));
    spent += drain_gently(call);
    fleet.carry_out(fleet.control.plan_abort(Kind::Flow));
    assert_about(&[vec![spent], fleet.drain("a")].concat(), WINDOW);
}

#[test]
fn by_shares_each_has_its_share_of_what_it_runs() {
    let (fleet, candidate) = (fleet(None), rules(Kind::Flow, &[total("a", 2, "")]));
    fleet.carry_out(fleet.control.plan_start(&candidate, &first(2)));
    assert_eq!(fleet.drain("a"), [2, 2, 1, 1].map(|count| count * WINDOW / 4));
}

#[test]
fn a_shadow_counts_for_the_fleet_and_spends_no_real_token() {
    let redis = Center::start(Product::Redis);
    let (fleet, candidate) = (
        fleet(Some(&redis)),
        rules(Kind::Flow, &[total("a", 1, r#","limitApp":"web""#), total("same", 1, "")]),
    );
    fleet.carry_out(fleet.control.plan_shadow(&candidate, &first(2)));
    let instance = &fleet.instances[0];
    assert_about(&[drain_gently(|| instance.entry("same").is_ok())], WINDOW);
    let shadowed = shadow(instance, Kind::Flow).unwrap().stats("same").unwrap().all.total;
    assert_about(&[shadowed.passed], WINDOW / 2);
}

#[test]
fn a_rule_that_is_switched_off_spends_no_real_token() {
    let redis = Center::start(Product::Redis);
    let fleet = fleet(Some(&redis));
    let switch = |request| {
        let receipt =
            wait(fleet.control.switch(&wait(fleet.control.plan_switch(&request)).unwrap(), ""))
                .unwrap();
        assert!(wait(fleet.control.wait_for_switches(&receipt, PATIENCE)).unwrap().all_applied());
    };
    switch(SwitchRequest::Disable(SwitchScope::all(), None));
    for _ in 0..2 * WINDOW {
        assert!(fleet.instances[0].entry("a").is_ok());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_about(&[fleet.instances[0].stats("a").unwrap().would_block], WINDOW);
    switch(SwitchRequest::Enable(SwitchScope::all()));
    assert_about(&fleet.drain("a"), WINDOW);
}

#[test]
fn a_guard_aborts_a_raise_whose_split_blocks_a_stable_instance() {
    let redis = Center::start(Product::Redis);
    let limit = |count: u32| {
        let config = r#""clusterMode":true,"clusterConfig":{"flowId":1,"thresholdType":1}"#;
        [format!(r#"{{"resource":"a","count":{count},{config}}}"#)]
    };
    let fleet = Fleet::new(Some(redis.url())).with(Kind::Flow, &limit(80)).started(4);
    let candidate = rules(Kind::Flow, &limit(90));
    let (is_over, deadline) = (AtomicBool::new(false), Instant::now() + 2 * PATIENCE);
    // The three canaries leave the fourth 20 a second, of the 50 that it has.
    let call = |instance: usize, pause: u64| {
        while !is_over.load(Relaxed) && Instant::now() < deadline {
            _ = fleet.instances[instance].entry("a");
            thread::sleep(Duration::from_millis(pause));
        }
    };
    let harm = thread::scope(|scope| {
        scope.spawn(|| call(0, 40));
        scope.spawn(|| call(3, 20));
        let calls = |instance: usize| fleet.instances[instance].stats("a").is_some();
        eventually("both have calls", || calls(0) && calls(3));
        let (steps, bake) = (vec![Share::Count(3)], Duration::from_secs(4));
        let guard = Guard { shadow: false, steps, among: first(3), bake, ..Guard::default() };
        let plan = wait(fleet.control.plan_run(&candidate, &guard)).unwrap();
        let outcome = wait(fleet.control.run(&plan, &guard, "", future::pending(), |_| {}));
        is_over.store(true, Relaxed);
        outcome.map(drop).unwrap_err().to_string()
    });
    assert!(harm.contains("the stable instances blocked"), "{harm}");
}
