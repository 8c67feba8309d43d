//! Redis fails, hangs or is replaced.

use std::{
    pin::pin,
    task::{Context, Waker},
    thread,
    time::Duration,
};

use rulecast::{Rulecast, control::Accuracy, engine::Admission, rule::Kind, status::BackendState};
use rulecast_tests::{Center, Login, Product, Setup, eventually};

use crate::fleet::{Fleet, WINDOW, assert_about, rule, total, wait};

fn comes_to_be(fleet: &Fleet, state: BackendState) {
    let is_so = |one: &Rulecast| one.cluster().backend.unwrap().state == state;
    eventually(&format!("the backend is {state}"), || fleet.instances.iter().all(is_so));
}

#[test]
fn instances_fall_back_to_their_shares_and_the_backend_learns_what_passed() {
    let redis = Center::start(Product::Redis);
    let open = rule("open", 1, "", r#","thresholdType":1,"fallbackToLocalWhenFail":false"#);
    let fleet = Fleet::new(Some(redis.url()))
        .with(Kind::Flow, &[total("a", 1, ""), total("b", 1, ""), open])
        .with(Kind::ParamFlow, &[total("hot", 1, r#","paramIdx":0"#)])
        .started(3);
    redis.kill();
    comes_to_be(&fleet, BackendState::Down);
    let passes = |one: &Rulecast, call: rulecast::Call<'_>| {
        (0..2000).filter(|_| one.entry(call).is_ok()).count() as u64
    };
    let [first, second, _] = &fleet.instances[..] else { unreachable!() };
    assert_eq!([passes(first, "a".into()), passes(second, "a".into())], [WINDOW / 3; 2]);
    assert_eq!(passes(first, rulecast::Call::new("hot").args(&[1.into()])), WINDOW / 3);
    assert_eq!(passes(first, "open".into()), 2000);
    assert_eq!(first.cluster().unenforced, ["open"]);
    let status = fleet.comes_to_report(&["backend-down"]);
    let held: Vec<_> = status.limits.iter().map(|limit| limit.accuracy).collect();
    assert_eq!(held[1..3], [Accuracy::Shares, Accuracy::Unenforced]);
    let problems = status.problems;
    assert!(problems[0].message.to_string().contains("open is not enforced"), "{problems:?}");
    assert!(problems[0].message.to_string().contains("unreachable"), "{problems:?}");

    redis.restart();
    comes_to_be(&fleet, BackendState::Counting);
    fleet.comes_to_report(&[]);
    // Only the share that was not spent is left, though Redis has not seen the other two go.
    assert_about(&fleet.drain("a"), WINDOW / 3);
    assert_about(&fleet.drain("b")[..1], WINDOW);
    let heard = fleet.heard.lock().clone();
    assert!(
        heard.contains(&BackendState::Down) && heard.ends_with(&[BackendState::Counting]),
        "{heard:?}"
    );
}

#[test]
fn a_backend_that_hangs_holds_up_one_call_and_no_thread() {
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::new(Some(redis.url()))
        .with(Kind::Flow, &[total("a", 1, ""), total("b", 1, "")])
        .started(2);
    let instance = &fleet.instances[0];
    redis.pause_node(0);
    let mut first = pin!(instance.entry_async("a"));
    assert!(first.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert!(wait(first).is_ok());

    let at_once = (0..2000).map(|_| instance.admit("b")).filter(|admission| {
        assert!(!matches!(admission, Ok(Admission::Queued(_))));
        admission.is_ok()
    });
    assert_eq!(at_once.count() as u64, WINDOW / 2);
    comes_to_be(&fleet, BackendState::Down);
    redis.resume_node(0);
    comes_to_be(&fleet, BackendState::Counting);
    assert_about(&fleet.drain("b"), WINDOW / 2);
}

#[test]
fn a_break_counts_nothing_twice_and_a_wipe_forgets_nothing() {
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::new(Some(redis.url()))
        .with(Kind::Flow, &[total("a", 1, ""), total("b", 1, "")])
        .started(2);
    for (resource, command) in [("a", "PING"), ("b", "FLUSHALL")] {
        assert!((0..WINDOW / 3).all(|_| fleet.instances[1].entry(resource).is_ok()));
        thread::sleep(Duration::from_millis(500));
        fleet.heard.lock().clear();
        redis.command(0, &[command]);
        redis.command(0, &["CLIENT", "KILL", "TYPE", "normal"]);
        both_come_back(&fleet);
        assert_about(&fleet.drain(resource), WINDOW * 2 / 3);
    }
}

#[test]
fn a_backend_that_is_back_hears_of_more_values_than_can_settle_at_once() {
    const VALUES: i64 = 20_000;
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::new(Some(redis.url()))
        .with(Kind::ParamFlow, &[total("hot", 1, r#","paramIdx":0"#)])
        .started(1);
    redis.kill();
    comes_to_be(&fleet, BackendState::Down);
    for value in 0..VALUES {
        assert!(fleet.instances[0].entry(rulecast::Call::new("hot").args(&[value.into()])).is_ok());
    }
    redis.restart();
    eventually("it has each value, and the instance", || {
        redis.command(0, &["DBSIZE"]) == redis::Value::Int(VALUES + 1)
    });
    comes_to_be(&fleet, BackendState::Counting);
}

fn both_come_back(fleet: &Fleet) {
    let rejoins =
        || fleet.heard.lock().iter().filter(|&&state| state == BackendState::Rejoining).count();
    eventually("both are back", || rejoins() >= 2);
    comes_to_be(fleet, BackendState::Counting);
}

fn the_count_outlives_a_failover(product: Product) {
    let redis = Center::start_with(product, Setup { failover: true, ..Setup::default() });
    let fleet = Fleet::new(Some(redis.url()))
        .with(Kind::Flow, &[total("a", 1, ""), total("b", 1, "")])
        .started(2);
    assert_about(&fleet.drain("a"), WINDOW);
    redis.kill_node(redis.master_of("rulecast/shop/prod/instances"));
    both_come_back(&fleet);
    assert!(fleet.drain("a").iter().sum::<u64>() < WINDOW / 20);
    assert_about(&fleet.drain("b")[..1], WINDOW);
}

#[test]
fn the_count_outlives_a_failover_by_redis_sentinel() {
    the_count_outlives_a_failover(Product::RedisSentinel);
}

#[test]
fn the_count_outlives_a_failover_in_a_cluster() {
    the_count_outlives_a_failover(Product::RedisCluster);
}

#[test]
fn a_wrong_password_is_named_and_costs_no_limit() {
    let redis = Center::start_with(Product::Redis, Setup { auth: true, ..Setup::default() });
    let mut fleet = Fleet::new(Some(redis.url_as(Login::Wrong)))
        .with(Kind::Flow, &[total("a", 1, "")])
        .launched(1);
    let problem = fleet.comes_to_report(&["backend-down"]).problems[0].message.to_string();
    assert!(problem.contains("password") && !problem.contains("secret"), "{problem}");
    assert_eq!(fleet.drain("a"), [WINDOW]);

    let stray = Rulecast::builder(fleet.directory.path().to_str().unwrap(), "shop").env("prod");
    fleet.instances.push(stray.instance("stray").state_dir(None).start().unwrap());
    let status = fleet.comes_to_report(&["backend-down", "several-backends"]);
    assert_eq!(status.limits[0].accuracy, Accuracy::SeveralBackends);
}
