use std::{thread::sleep, time::Duration};

use rulecast_tests::{PATIENCE, eventually, wait_until};
use serde_json::{Value, json};

use crate::{
    service::{Load, load},
    shop::{Shop, health},
};

const STABLE: &str = "{resource: pay, count: 1000}";
const HARMLESS: &str = "{resource: pay, count: 900}";
const GUARD_SILENCE: Duration = Duration::from_secs(45);

fn open(shop: &mut Shop, size: usize) {
    shop.open(STABLE, size, &[load("pay", 100)]);
}

fn calls(figures: &Value) -> f64 {
    figures["calls"].as_f64().unwrap_or(0.0)
}

pub fn a_total_block_beside_a_busy_change_is_caught_in_the_shadow(shop: &mut Shop) {
    let stable = format!("{STABLE}, {{resource: search, count: 50000}}");
    shop.open(&stable, 2, &[load("pay", 100), load("search", 10_000)]);
    let candidate = "{resource: pay, count: 0}, {resource: search, count: 40000}";
    let said = [
        "aborted: pay: the candidate would block",
        "the limit is 5 points",
        "back on the stable rules: 2 of 2",
    ];
    let ended = shop.guard("--bake 1m", candidate).end().is(1, &said);
    assert!(!ended.text.contains("step 2"), "{}", ended.text);
    shop.run("status", "").is(0, &["pay: the candidate would block"]);

    let ended = shop.guard("--bake 1m --steps 1,100% --json", candidate).end().is(1, &[]);
    let mut events = ended.text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let finding =
        events.find(|event| event["event"] == "aborted").unwrap()["why"]["finding"].take();
    assert_eq!(
        (&finding["name"], &finding["excess"]["measure"]),
        (&json!("pay"), &json!("blocks"))
    );
    assert_eq!(finding["excess"]["limit"], 5.0);
}

pub fn a_block_of_one_caller_is_harm_unless_it_is_meant(shop: &mut Shop) {
    let billing = Load { origin: "billing".into(), ..load("search", 50) };
    shop.open("{resource: search, count: 50000}", 2, &[billing, load("search", 5000)]);
    let candidate =
        "{resource: search, count: 50000}, {resource: search, count: 0, limitApp: billing}";
    let said =
        ["search@billing: the canaries blocked", "--max-block-increase 'search@billing=100'"];
    shop.guard("--bake 2s --steps 1", candidate).end().is(1, &said);
    shop.guard("--bake 2s --steps 1 --max-block-increase search@billing=100", candidate)
        .end()
        .is(0, &["promoted"]);
}

pub fn a_rule_with_no_calls_is_named_and_can_be_accepted(shop: &mut Shop) {
    open(shop, 2);
    let candidate = format!("{HARMLESS}, {{resource: refund, count: 0}}");
    let said = ["not shown to be harmless: refund: no calls", "--accept 'refund'"];
    shop.guard("--bake 2s --max-wait 8s", &candidate).end().is(1, &said);
    shop.guard("--accept refnud", &candidate).end().is(1, &["they are: pay, refund"]);
    shop.guard("--bake 2s --accept refund", &candidate).end().is(0, &["promoted"]);
}

pub fn a_raised_limit_that_overloads_the_downstream_is_stopped(shop: &mut Shop) {
    shop.open("{resource: pay, count: 5}", 3, &[Load { capacity: 35, ..load("pay", 80) }]);
    let said = ["step 2 of 4 (1)", "calls failed on the canaries", "the limit is 2 points"];
    let ended = shop.guard("--bake 3s", "{resource: pay, count: 100}").end().is(1, &said);
    assert!(!ended.text.contains("step 3"), "{}", ended.text);
    eventually("all are back", || shop.on(5.0).len() == 3);
}

pub fn an_aborted_candidate_is_no_baseline(shop: &mut Shop) {
    open(shop, 2);
    shop.run("rollout start flow RULES --percent 100", "{resource: pay, count: 0}").is(0, &[]);
    sleep(Duration::from_secs(3));
    shop.run("rollout abort flow", "").is(0, &[]);
    let ended = shop.guard("--bake 3s --steps 100%", "{resource: pay, count: 30}").end();
    ended.is(1, &["a shadow comes before it", "against 0.0% under the stable rules"]);
}

pub fn time_with_the_center_down_or_the_canary_frozen_is_no_health(shop: &mut Shop) {
    open(shop.alone(), 2);
    let options = "--bake 10s --max-wait 5s --steps 1 --min-calls 1 --wait 10s";
    let guard = shop.guard(options, HARMLESS);
    eventually("it is acknowledged", || guard.printed().contains("1 of 1 applied"));
    let canary = shop.canary(900.0);
    shop.signal(&canary, "STOP");
    let ended = guard.end().is(1, &["aborted"]);
    assert!(
        ended.text.contains("could be watched for only") || ended.text.contains("crashed"),
        "{}",
        ended.text
    );
    shop.signal(&canary, "CONT");
    shop.until(|status| {
        status["instances"].as_array().unwrap().len() == 2 && status["problems"] == json!([])
    });

    let guard = shop.guard(&options.replace("--wait 10s", "--wait 2m"), HARMLESS);
    eventually("it is acknowledged", || guard.printed().contains("1 of 1 applied"));
    shop.center().kill();
    sleep(Duration::from_secs(12));
    shop.center().restart();
    guard.end().is(1, &["could be watched for only"]);
}

pub fn a_canary_leaves_a_killed_guard_and_the_same_command_resumes(shop: &mut Shop) {
    open(shop, 2);
    let options = "--bake 6s --steps 1,100%";
    let guard = shop.guard(options, HARMLESS);
    shop.canary(900.0);
    drop(guard);
    let took = wait_until(GUARD_SILENCE + PATIENCE, || shop.on(900.0).is_empty()).unwrap();
    assert!(took > GUARD_SILENCE / 2, "{took:?}");
    shop.until(|status| status["problems"][0]["code"] == "lost-guard");
    shop.guard(options, HARMLESS).end().is(0, &["this resumes", "2 of 2 applied", "promoted"]);
}

pub fn a_canary_leaves_the_candidate_while_the_center_is_down(shop: &mut Shop) {
    open(shop.alone(), 2);
    let guard = shop.guard("--bake 6s --max-wait 4m --steps 1 --wait 2m", HARMLESS);
    eventually("it is acknowledged", || guard.printed().contains("1 of 1 applied"));
    shop.canary(900.0);
    shop.center().kill();
    wait_until(GUARD_SILENCE + PATIENCE, || shop.on(900.0).is_empty()).unwrap();
    shop.center().restart();
    guard.end().is(0, &["promoted"]);
}

pub fn a_rolling_deploy_goes_through_and_a_crash_does_not(shop: &mut Shop) {
    open(shop, 3);
    let guard = shop.guard("--bake 10s --steps 1,100%", HARMLESS);
    let mut old: Vec<_> = shop.instances.keys().cloned().collect();
    let canary = shop.canary(900.0);
    old.sort_by_key(|id| *id != canary);
    for id in old {
        shop.add_instance();
        shop.stop_cleanly(&id);
    }
    guard.end().is(0, &["promoted"]);

    let guard = shop.guard("--bake 1m --steps 1", "{resource: pay, count: 800}");
    eventually("it is acknowledged", || guard.printed().contains("1 of 1 applied"));
    let canary = shop.canary(800.0);
    shop.instances.remove(&canary);
    shop.add_instance();
    guard.end().is(1, &["canaries crashed", &canary]);
}

pub fn an_old_rollout_on_a_large_fleet_writes_next_to_nothing(shop: &mut Shop) {
    open(shop, 2);
    shop.run("rollout start flow RULES --percent 100", HARMLESS).is(0, &[]);
    let key = format!("{}.rollout", shop.key());
    let mut rollout: Value = serde_json::from_str(&shop.center().read(&key).unwrap()).unwrap();
    rollout["at"] = json!(rollout["at"].as_u64().unwrap() - 7 * 86_400);
    (rollout["sequence"], rollout["census"]["canaries"]) = (json!(100), json!(1000));
    shop.center().write(&key, &rollout.to_string());
    shop.until(|status| {
        status["instances"]
            .as_array()
            .unwrap()
            .iter()
            .all(|one| one["kinds"]["flow"]["sequence"] == 100)
    });
    sleep(Duration::from_secs(7));
    let before = shop.until(|status| calls(&health(status)["rules"][0]["canaries"]) > 0.0);
    sleep(Duration::from_secs(7));
    assert_eq!(shop.until(|_| true), before);
    shop.run("rollout abort flow", "").is(0, &["2 of 2 applied"]);
}

pub fn a_shadow_s_figures_are_those_of_real_canaries(shop: &mut Shop) {
    shop.open(STABLE, 2, &[load("pay", 75), Load { origin: "bot".into(), ..load("pay", 25) }]);
    shop.run("publish authority RULES", "{resource: pay, limitApp: bot, strategy: deny}")
        .is(0, &[]);
    for shadow in [" --shadow", ""] {
        shop.run(
            &format!("rollout start flow RULES --count 1{shadow}"),
            "{resource: pay, count: 50}",
        )
        .is(0, &[]);
        let status = shop.until(|status| calls(&health(status)["rules"][0]["canaries"]) > 800.0);
        for (side, expected) in [("canaries", 0.5), ("baseline", 0.25)] {
            let figures = &health(&status)["rules"][0][side];
            assert!(
                (figures["blocked"].as_f64().unwrap() / calls(figures) - expected).abs() < 0.08,
                "{status}"
            );
        }
        shop.run("rollout abort flow", "").is(0, &[]);
    }
}

pub fn a_lost_key_hides_no_figures(shop: &mut Shop) {
    open(shop, 2);
    shop.run("rollout start flow RULES --count 1", "{resource: pay, count: 0}").is(0, &[]);
    shop.center().write(&shop.key(), "[{broken");
    for loss in ["invalid", "deleted-but-enforced"] {
        let status = shop.until(|status| {
            status["problems"][0]["type"] == loss && health(status)["rules"][0]["verdict"] == "harm"
        });
        assert_eq!(status["kinds"][0]["rollout"]["under_way"], true);
        if loss == "invalid" {
            shop.center().delete(&shop.key());
        }
    }
}

pub fn a_mistyped_label_is_refused_and_a_step_that_adds_nobody_says_so(shop: &mut Shop) {
    open(shop, 2);
    shop.run("rollout start flow RULES --label zone=a --count 1", HARMLESS).is(0, &[]);
    shop.run("rollout widen flow --label zone=A", "")
        .is(1, &["none of the 2 live instances has these labels"]);
    shop.run("rollout widen flow --instance wbe-2", "").is(0, &["this adds no live instance"]);
    let status = shop.until(|_| true);
    assert_eq!(status["kinds"][0]["rollout"]["selector"]["labels"], json!({ "zone": "a" }));
    shop.run("rollout abort flow", "").is(0, &[]);
    let said = ["step 3 of 4 (25%): adds nobody, so it is skipped", "promoted"];
    shop.guard("--bake 1s", HARMLESS).end().is(0, &said);
}

/// One report is then longer than Nacos lets an instance's metadata be.
pub fn the_figures_of_hundreds_of_resources_arrive(shop: &mut Shop) {
    let loads: Vec<_> = (0..300).map(|number| load(&format!("GET:/订单/{number}"), 2)).collect();
    shop.open(STABLE, 2, &loads);
    shop.run("rollout start flow RULES --count 1", HARMLESS).is(0, &[]);
    shop.until(|status| health(status)["healthy_resources"] == 300);
    shop.run("rollout abort flow", "").is(0, &[]);
}
