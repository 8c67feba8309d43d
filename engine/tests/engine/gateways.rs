//! HTTP requests, through API groups and gateway rules.

use std::{
    borrow::Cow,
    net::IpAddr,
    time::{Duration, Instant},
};

use rulecast_engine::{Blocked, Engine, Entry, HttpCall, HttpRequest, internal};
use rulecast_rules::rule::Kind::{self, Degrade, Flow, GwApiGroup, GwFlow, System};

use crate::{
    Bench,
    metering::{counts, meter},
    rules,
};

const ORDERS: &str =
    "{apiName: orders, predicateItems: [{pattern: '/orders/**', matchStrategy: 1}]}";

/// A path, and a value for whichever other part is asked for.
struct Request<'a>(&'a str, &'a str);

impl HttpRequest for Request<'_> {
    fn path(&self) -> &str {
        self.0
    }

    fn client_ip(&self) -> Option<IpAddr> {
        self.1.parse().ok()
    }

    fn host(&self) -> Option<Cow<'_, str>> {
        Some(self.1.into())
    }

    fn header(&self, _: &str) -> Option<Cow<'_, str>> {
        self.host()
    }

    fn query(&self, _: &str) -> Option<Cow<'_, str>> {
        self.host()
    }

    fn cookie(&self, _: &str) -> Option<Cow<'_, str>> {
        self.host()
    }
}

impl Bench {
    fn with(documents: &[(Kind, &str)]) -> Self {
        let bench = Self::of(Engine::builder());
        documents.iter().for_each(|(kind, text)| bench.load(*kind, text));
        bench
    }

    fn request(&self, path: &str, value: &str) -> Result<Entry, Blocked> {
        self.engine.http_entry(HttpCall::new(&Request(path, value)).route("shop"))
    }

    fn served(&self, path: &str, value: &str, requests: usize) -> usize {
        (0..requests).filter(|_| self.request(path, value).is_ok()).count()
    }

    fn totals(&self, resource: &str) -> (u64, u64, u64) {
        let stats = self.engine.stats(resource).unwrap().all;
        (stats.total.passed, stats.total.blocked, stats.in_flight)
    }
}

#[test]
fn a_client_over_its_own_limit_takes_nothing_from_the_others() {
    let limits = "[{resource: shop, count: 6}, {resource: shop, count: 2, paramItem: {}},
        {resource: orders, count: 1, paramItem: {}}]";
    let bench = Bench::with(&[(GwApiGroup, ORDERS), (GwFlow, limits)]);
    assert_eq!(bench.served("/orders/1", "10.0.0.1", 50), 1);
    assert_eq!(bench.served("/cart", "10.0.0.2", 50), 2);
    let others = (3..9).map(|host| bench.served("/cart", &format!("10.0.0.{host}"), 1));
    assert_eq!(others.sum::<usize>(), 3);
}

#[test]
fn a_request_is_one_inbound_call_that_ends_by_all_its_names() {
    let breaker = "{resource: orders, grade: 2, count: 0, minRequestAmount: 1, timeWindow: 5}";
    let bench = Bench::with(&[(GwApiGroup, ORDERS), (System, "{qps: 3}"), (Degrade, breaker)]);
    let mut entry = bench.request("/orders/1", "").unwrap();
    assert_eq!([bench.totals("orders"), bench.totals("shop")], [(1, 0, 1); 2]);
    entry.set_error();
    drop(entry);
    assert_eq!(bench.engine.stats("shop").unwrap().all.total.errors, 1);
    let blocked = bench.request("/orders/1", "").unwrap_err();
    assert_eq!((blocked.resource(), blocked.kind()), ("orders", Some(Degrade)));

    let nameless = || bench.engine.http_entry(HttpCall::new(&Request("/junk", ""))).is_ok();
    assert_eq!([(); 3].map(|()| nameless()), [true, true, false]);
    assert_eq!(bench.totals("(unknown)"), (2, 1, 0));
}

#[test]
fn a_request_that_its_route_blocks_counts_as_blocked_in_its_groups() {
    let bench = Bench::with(&[(GwApiGroup, ORDERS), (GwFlow, "{resource: shop, count: 1}")]);
    assert_eq!(bench.served("/orders/1", "", 3), 1);
    assert_eq!([bench.totals("orders"), bench.totals("shop")], [(1, 2, 0); 2]);
}

#[test]
fn groups_and_a_route_of_one_name_are_entered_once() {
    let groups = "[{apiName: shop, predicateItems: [{pattern: /a}]},
        {apiName: b, predicateItems: [{pattern: /a}]},
        {apiName: b, predicateItems: [{pattern: /a}, {pattern: /b, matchStrategy: ant}]}]";
    let bench = Bench::new(GwApiGroup, groups);
    assert_eq!(bench.served("/a", "", 1) + bench.served("/b", "", 1), 2);
    assert_eq!([bench.totals("b"), bench.totals("shop")], [(2, 0, 0); 2]);
}

#[test]
fn no_spelling_of_a_path_leaves_its_group() {
    let groups =
        "{apiName: g, predicateItems: [{pattern: /a/b}, {pattern: '/订单/**', matchStrategy: 1}]}";
    let bench = Bench::with(&[(GwApiGroup, groups), (GwFlow, "{resource: g, count: 0}")]);
    for path in [
        "/%61/b",
        "/a%2Fb",
        "//a/b",
        "/x/../a/./b",
        "/../a/b",
        "/a;x/b;y=1",
        "/%E8%AE%A2%E5%8D%95/1",
    ] {
        assert!(bench.request(path, "").is_err(), "{path}");
    }
    for path in ["/a/b/", "/a/b/..", "/a/.b", "/A/b", "/%", "/%ff", "", "*"] {
        assert!(bench.request(path, "").is_ok(), "{path}");
    }
}

#[test]
fn no_spelling_of_a_host_or_an_address_gets_a_bucket_of_its_own() {
    for (part, one, same) in
        [("host", "shop.example", "Shop.EXAMPLE"), ("client-ip", "10.0.0.1", "::ffff:10.0.0.1")]
    {
        for pattern in ["", one] {
            let item = format!("{{parseStrategy: {part}, pattern: '{pattern}'}}");
            let bench =
                Bench::new(GwFlow, &format!("{{resource: shop, count: 1, paramItem: {item}}}"));
            assert_eq!([one, same].map(|value| bench.served("/", value, 1)), [1, 0], "{item}");
        }
    }
}

#[test]
fn a_prefix_limits_only_its_values_whatever_the_resource_mode() {
    let item = "{parseStrategy: header, fieldName: ua, pattern: bot, matchStrategy: prefix}";
    let rule = format!("{{resource: shop, resourceMode: 1, count: 1, paramItem: {item}}}");
    let bench = Bench::new(GwFlow, &rule);
    assert_eq!(["bot-1", "bot-2", "robot"].map(|agent| bench.served("/", agent, 3)), [1, 1, 3]);
    let blocked = bench.request("/", "bot-1").unwrap_err();
    let expected =
        r#""shop" is blocked by its gw-flow rule (resourceMode 1, count 1, for each header ua)"#;
    assert_eq!(blocked.to_string(), expected);
}

#[test]
fn an_hours_quota_outlasts_reloads_and_tells_when_to_retry() {
    let quota =
        |count| format!("{{resource: shop, count: {count}, intervalSec: 3600, paramItem: {{}}}}");
    let bench = Bench::new(GwFlow, &quota(3));
    assert_eq!(bench.served("/", "::1", 5), 3);
    bench.sleep(600_000);
    bench.load(GwFlow, &quota(4));
    assert_eq!(bench.served("/", "::1", 5), 1);
    let wait = bench.request("/", "::1").unwrap_err().retry_after();
    assert_eq!(wait, Some(Duration::from_millis(3_000_001)));
}

#[test]
fn a_plain_call_meets_only_the_rules_that_need_no_request() {
    let limits = "[{resource: shop, count: 2}, {resource: shop, count: 0, paramItem: {}}]";
    let bench = Bench::new(GwFlow, limits);
    assert_eq!(bench.passes("shop", 5), 2);
    assert_eq!(bench.engine.unreached(GwFlow).len(), 1);
}

#[tokio::test]
async fn a_request_waits_for_the_slowest_of_its_names() {
    let engine = Engine::new();
    engine.load(&rules(GwApiGroup, ORDERS));
    let queue = "{resource: shop, count: 1, controlBehavior: 2, maxQueueingTimeoutMs: 9000}";
    engine.load(&rules(GwFlow, queue));
    let call = HttpCall::new(&Request("/orders/1", "")).route("shop");
    let began = Instant::now();
    drop(engine.try_http_entry(call).unwrap());
    assert!(engine.try_http_entry(call).is_err());
    let second =
        tokio::spawn(async move { engine.http_entry_async(call).await.map(|it| it.waited()) });
    assert!(!second.await.unwrap().unwrap().is_zero());
    assert!(began.elapsed() >= Duration::from_millis(990));
}

#[test]
fn a_group_that_is_switched_off_takes_its_rules_along() {
    let limits = "[{resource: orders, count: 1}, {resource: shop, count: 4}]";
    let bench = Bench::with(&[(GwApiGroup, ORDERS), (GwFlow, limits)]);
    let board = bench.switch_off(|rule| rule.kind == GwApiGroup);
    assert_eq!(bench.served("/orders/1", "", 4), 4);
    assert_eq!((bench.would_block("orders"), board.counted()), (3, 3));
    assert_eq!(bench.served("/orders/1", "", 1), 0);
}

#[test]
fn a_rollout_counts_and_shadows_the_requests_of_a_changed_rule() {
    let new =
        "{resource: shop, count: 1, paramItem: {parseStrategy: 3, fieldName: u, pattern: bot}}";
    let bench = Bench::with(&[]);
    let metering = meter(&bench, GwFlow, "[]", new);
    internal::set_shadow(&bench.engine, GwFlow, Some(&rules(GwFlow, new)));
    assert_eq!(["bot", "ada"].map(|user| bench.served("/", user, 4)), [4, 4]);
    let reading = metering.read();
    assert_eq!(counts(&reading.rules), [("shop:query u=bot", (4, 0))].into());
    assert_eq!(reading.rules[0].1.would_block, 3);
}

#[test]
fn a_rollout_counts_the_paths_that_a_group_gains_with_or_without_the_candidate() {
    let new = ORDERS.replace("]}", ", {pattern: /cart}]}");
    let bench = Bench::new(GwApiGroup, ORDERS);
    let metering = meter(&bench, GwApiGroup, ORDERS, &new);
    let read = || {
        bench.sleep(2000);
        bench.served("/cart", "", 5);
        bench.served("/other", "", 5);
        let reading = metering.read();
        let (_, cart) = reading.rules.iter().find(|(name, _)| &**name == "orders=/cart").unwrap();
        (cart.calls(), cart.blocked, cart.would_block)
    };
    bench.load(Flow, "{resource: orders, count: 3}");
    assert_eq!(read(), (5, 0, 0));
    internal::set_shadow(&bench.engine, GwApiGroup, Some(&rules(GwApiGroup, &new)));
    assert_eq!(read(), (5, 0, 2));
    bench.load(GwFlow, "{resource: orders, count: 1}");
    assert_eq!(read(), (5, 0, 4));
    internal::set_shadow(&bench.engine, GwApiGroup, None);
    bench.load(GwApiGroup, &new);
    assert_eq!(read(), (5, 4, 0));
}

#[test]
fn a_request_that_matches_no_group_allocates_nothing() {
    let bench = Bench::with(&[
        (GwApiGroup, ORDERS),
        (GwFlow, "{resource: shop, count: 999, paramItem: {}}"),
    ]);
    bench.served("/cart", "10.0.0.1", 10);
    let measured =
        allocation_counter::measure(|| assert_eq!(bench.served("/cart", "10.0.0.1", 9), 9));
    assert_eq!(measured.count_total, 0);
}
