//! The `sentinel-core` crate. Its API takes names and arguments as owned strings.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sentinel_core::config::{ConfigEntity, SystemStatConfig};
use sentinel_core::{EntryBuilder, circuitbreaker, flow, hotspot, isolation};

use crate::RESOURCE;
use crate::timing::{median_millis, nanos_per_call};

/// The peer's name in a report.
pub const PEER: &str = "sentinel-rust 0.1.3";

const RESOURCE_PREFIX: &str = "GET:/api/resource-";
const MANY: usize = 5_000;
const KEYS: usize = 1 << 20;
/// A threshold that nothing reaches.
const OPEN: f64 = 1e9;

/// Starts Sentinel with its cached clock, and without background collectors.
pub fn start() {
    let mut settings = ConfigEntity::new();
    settings.config.use_cache_time = true;
    settings.config.stat.system = SystemStatConfig {
        system_interval_ms: 0,
        load_interval_ms: 0,
        cpu_interval_ms: 0,
        memory_interval_ms: 0,
    };
    sentinel_core::init_with_config(settings).expect("valid settings");
}

/// The figure and its unit, if the peer has this work.
pub fn measure(work: &str, span: Duration) -> Option<(f64, &'static str)> {
    Some(match work {
        "entry" => (passing(qps(RESOURCE, OPEN), 1, span), "ns"),
        "entry-2-threads" => (passing(qps(RESOURCE, OPEN), 2, span), "ns"),
        "blocked" => (blocked(span), "ns"),
        "many-resources" => (many_resources(span), "ns"),
        "breaker" => (breaker(span), "ns"),
        "hot-param" => (hot_param(span), "ns"),
        "warm-up" => (passing(warm_up_rule(), 1, span), "ns"),
        "queueing" => (passing(queueing_rule(), 1, span), "ns"),
        "concurrency" => (concurrency(span), "ns"),
        "load-10k" => (load(10_000, span), "ms"),
        "load-100k" => (load(100_000, span), "ms"),
        _ => return None,
    })
}

/// Enters and exits a resource, which must let the call through.
pub fn pass(resource: &str) {
    EntryBuilder::new(resource.to_owned()).build().expect("the call passes").exit();
}

/// Gives each of many resources an open rule, and returns their names.
pub fn load_many_resources() -> Vec<String> {
    let names: Vec<_> = (0..MANY).map(|i| format!("{RESOURCE_PREFIX}{i}")).collect();
    load_flow(names.iter().map(|name| qps(name, OPEN)).collect());
    names
}

fn qps(resource: &str, threshold: f64) -> flow::Rule {
    flow::Rule { resource: resource.to_owned(), threshold, ..Default::default() }
}

fn warm_up_rule() -> flow::Rule {
    flow::Rule {
        calculate_strategy: flow::CalculateStrategy::WarmUp,
        warm_up_period_sec: 10,
        ..qps(RESOURCE, 2e8)
    }
}

fn queueing_rule() -> flow::Rule {
    flow::Rule {
        control_strategy: flow::ControlStrategy::Throttling,
        max_queueing_time_ms: 500,
        ..qps(RESOURCE, OPEN)
    }
}

fn concurrency(span: Duration) -> f64 {
    let (resource, threshold) = (RESOURCE.into(), OPEN as u32);
    let rule = isolation::Rule { resource, threshold, ..Default::default() };
    isolation::load_rules(vec![Arc::new(rule)]);
    assert_eq!(isolation::get_rules().len(), 1, "rule refused");
    nanos_per_call(1, span, |_| pass(RESOURCE))
}

fn load_flow(rules: Vec<flow::Rule>) {
    let count = rules.len();
    flow::load_rules(rules.into_iter().map(Arc::new).collect());
    assert_eq!(flow::get_rules().len(), count, "rule refused");
}

fn passing(rule: flow::Rule, threads: usize, span: Duration) -> f64 {
    load_flow(vec![rule]);
    nanos_per_call(threads, span, |_| pass(RESOURCE))
}

fn blocked(span: Duration) -> f64 {
    load_flow(vec![qps(RESOURCE, 0.0)]);
    nanos_per_call(1, span, |_| assert!(EntryBuilder::new(RESOURCE.to_owned()).build().is_err()))
}

fn many_resources(span: Duration) -> f64 {
    let names = load_many_resources();
    nanos_per_call(1, span, |turn| pass(&names[turn % MANY]))
}

fn breaker(span: Duration) -> f64 {
    circuitbreaker::load_rules(vec![Arc::new(circuitbreaker::Rule {
        resource: RESOURCE.to_owned(),
        strategy: circuitbreaker::BreakerStrategy::ErrorRatio,
        threshold: 0.5,
        retry_timeout_ms: 10_000,
        min_request_amount: 5,
        stat_interval_ms: 1000,
        ..Default::default()
    })]);
    assert_eq!(circuitbreaker::get_rules().len(), 1, "breaker refused");
    nanos_per_call(1, span, |_| pass(RESOURCE))
}

fn hot_param(span: Duration) -> f64 {
    hotspot::load_rules(vec![Arc::new(hotspot::Rule {
        resource: RESOURCE.to_owned(),
        metric_type: hotspot::MetricType::QPS,
        threshold: OPEN as u64,
        duration_in_sec: 1,
        ..Default::default()
    })]);
    assert_eq!(hotspot::get_rules().len(), 1, "param rule refused");
    let keys = skewed_keys();
    nanos_per_call(1, span, |turn| {
        let arguments = vec![keys[turn % KEYS].clone()];
        let entry = EntryBuilder::new(RESOURCE.to_owned()).with_args(Some(arguments)).build();
        entry.expect("the call passes").exit();
    })
}

/// Keys below a million, skewed to the small ones, drawn with splitmix64.
fn skewed_keys() -> Vec<String> {
    let mut state = 42_u64;
    let next = || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        let uniform = ((z ^ (z >> 31)) >> 11) as f64 / (1_u64 << 53) as f64;
        (1e6_f64.powf(uniform) as u64).to_string()
    };
    std::iter::repeat_with(next).take(KEYS).collect()
}

/// Parses with serde_json as the crate's converter does, which also prints each document.
fn load(rules: usize, span: Duration) -> f64 {
    let mut threshold = 1000;
    median_millis(span, || {
        threshold += 1;
        let text = flow_document(rules, threshold);
        let start = Instant::now();
        let parsed: Vec<flow::Rule> = serde_json::from_str(&text).expect("a valid document");
        flow::load_rules(parsed.into_iter().map(Arc::new).collect());
        let elapsed = start.elapsed();
        let in_force = flow::get_rules();
        assert_eq!((in_force.len(), in_force[0].threshold), (rules, f64::from(threshold)));
        elapsed
    })
}

fn flow_document(rules: usize, threshold: u32) -> String {
    let strategies = r#""calculate_strategy":"Direct","control_strategy":"Reject","relation_strategy":"Current""#;
    let rule = |i| {
        format!(r#"{{"resource":"{RESOURCE_PREFIX}{i}","threshold":{threshold},{strategies}}}"#)
    };
    format!("[{}]", (0..rules).map(rule).collect::<Vec<_>>().join(","))
}
