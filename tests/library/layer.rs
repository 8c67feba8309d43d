//! The tower layer, over real HTTP.

use std::{
    io::Write,
    net::TcpStream,
    time::{Duration, Instant},
};

use axum::{Router, extract::Path, http::StatusCode, response::IntoResponse, routing};
use rulecast::{Engine, ManualClock, layer::RulecastLayer, rule::Kind, rule::Rules};
use rulecast_engine::internal;
use rulecast_rules::subject::subjects;
use tokio::runtime::Runtime;

use crate::{answer, eventually, get, http, serve, still_engine};

fn routes() -> Router {
    Router::new()
        .route(
            "/status/{code}",
            routing::get(async |Path(code)| StatusCode::from_u16(code).unwrap()),
        )
        .route("/files/{*rest}", routing::get(async || "file"))
        .route("/login", routing::any(async || "in"))
        .route("/hang", routing::get(std::future::pending::<()>))
}

#[test]
fn a_route_is_one_resource_whatever_its_path_or_content_type() {
    let rules = "[{resource: '/status/{code}', count: 2}, {resource: '/files/{*rest}', count: 0}]";
    let (engine, _) = still_engine(&[(Kind::Flow, rules)]);
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, routes().layer(RulecastLayer::new(&engine)));
    let codes = [200, 201, 202].map(|code| get(&format!("{url}/status/{code}"), &[]).0);
    assert_eq!(codes, [200, 201, 429]);
    assert_eq!(get(&format!("{url}/files/a"), &[("content-type", "application/grpc")]).1, "");
    assert_eq!(engine.inbound_stats().total.blocked, 2);
}

#[test]
fn origin_and_arguments_come_from_extractors_and_the_refusal_is_replaceable() {
    let (engine, _) = still_engine(&[
        (Kind::Authority, "{resource: GET /files, limitApp: 账单}"),
        (Kind::ParamFlow, "{resource: GET /files, paramIdx: 0, count: 1}"),
    ]);
    let layer = RulecastLayer::new(&engine)
        .resource(|request| Some(format!("{} /files", request.method).into()))
        .origin(|request| request.headers.contains_key("x-billing").then_some("账单".into()))
        .args(|request| vec![request.uri.path().into()])
        .on_block(|blocked, _| (StatusCode::FORBIDDEN, blocked.cause().to_owned()).into_response());
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, routes().layer(layer));
    let billing = |file: &str| get(&format!("{url}/files/{file}"), &[("x-billing", "1")]);
    assert_eq!(get(&format!("{url}/files/a"), &[]), (403, "authority".into()));
    assert_eq!([billing("a").0, billing("b").0], [200, 200]);
    assert_eq!(billing("a"), (403, "param-flow".into()));
}

pub const BREAKER: &str =
    "{resource: '.*', regex: true, grade: 2, count: 2, timeWindow: 9, minRequestAmount: 1}";

#[test]
fn only_server_errors_open_a_breaker() {
    let (engine, _) = still_engine(&[(Kind::Degrade, BREAKER)]);
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, routes().layer(RulecastLayer::new(&engine)));
    let codes =
        [404, 400, 404, 500, 502, 503, 200].map(|code| get(&format!("{url}/status/{code}"), &[]).0);
    assert_eq!(codes, [404, 400, 404, 500, 502, 503, 429]);
}

#[test]
fn a_client_that_hangs_up_gives_its_place_back() {
    let (engine, _) = still_engine(&[(Kind::Flow, "{resource: /hang, grade: 0, count: 1}")]);
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, routes().layer(RulecastLayer::new(&engine)));
    let in_flight = || engine.stats("/hang").map(|stats| stats.all.in_flight);

    let mut client = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    client.write_all(b"GET /hang HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    eventually(|| in_flight() == Some(1));
    assert_eq!(get(&format!("{url}/hang"), &[]).0, 429);
    drop(client);
    eventually(|| in_flight() == Some(0));
    assert_eq!(engine.stats("/hang").unwrap().all.total.errors, 0);
}

#[test]
fn a_client_that_hangs_up_is_no_error_of_the_calls_that_its_handler_makes() {
    let (engine, _) = still_engine(&[]);
    let (runtime, handlers) = (Runtime::new().unwrap(), engine.clone());
    let handler = async move || {
        let entry = handlers.entry_async("db").await.unwrap();
        entry.run_async(std::future::pending::<Result<(), ()>>()).await
    };
    let app = Router::new().route("/", routing::get(handler)).layer(RulecastLayer::new(&engine));
    let url = serve(&runtime, app);
    let calls = || engine.stats("db").map(|stats| stats.all);

    let mut client = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    client.write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    eventually(|| calls().is_some_and(|calls| calls.in_flight == 1));
    drop(client);
    eventually(|| calls().is_some_and(|calls| calls.total.completed == 1));
    assert_eq!(calls().unwrap().total.errors, 0);
}

pub fn names(engine: &Engine) -> Vec<String> {
    engine.stats_where(|_| true).iter().map(|stats| stats.resource.to_string()).collect()
}

#[test]
fn paths_that_no_route_and_no_rule_knows_are_counted_under_one_name() {
    let rules =
        "[{resource: /old, count: 0}, {resource: '[^/].*|/admin/.*', regex: true, count: 0}]";
    for status in [StatusCode::NOT_FOUND, StatusCode::OK] {
        let (engine, _) = still_engine(&[(Kind::Flow, rules)]);
        let runtime = Runtime::new().unwrap();
        let url = serve(&runtime, routes().fallback(status).layer(RulecastLayer::new(&engine)));
        let paths = ["/reset/token-SECRET", "/reset/token-SECRET", "/junk", "/old", "/admin/x"];
        let codes = paths.map(|path| get(&format!("{url}{path}"), &[]).0);
        assert_eq!(codes, [status.as_u16(), status.as_u16(), status.as_u16(), 429, 429]);
        assert_eq!(names(&engine), ["(unknown)", "/admin/x", "/old"]);
        assert_eq!(engine.stats("(unknown)").unwrap().all.total.passed, 3);
    }
}

/// A fleet that keeps each call pending, and then refuses it.
struct Refusing;

impl internal::Fleet for Refusing {
    fn prepare(&self, _: &Rules) {}

    fn share(
        &self,
        _: &rulecast::rule::AnyRule,
        _: usize,
        _: internal::Purpose,
    ) -> internal::Share {
        internal::Share::Counted(std::sync::Arc::new(Self))
    }
}

impl internal::Quota for Refusing {
    fn take(&self, _: &internal::Claim<'_>) -> internal::Decision {
        let (sender, answer) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || sender.send(Err(internal::Refused { retry_at: 0 })));
        internal::Decision::Later(Box::pin(async { answer.await.unwrap() }))
    }
}

/// An engine with a fleet-wide rule on one resource, which is slow to say no.
pub fn refusing_engine(resource: &str) -> Engine {
    let rule = format!(
        "{{resource: '{resource}', count: 9, clusterMode: true, clusterConfig: {{flowId: 1}}}}"
    );
    let (engine, _) = crate::still_engine(&[(Kind::Flow, &rule)]);
    internal::share(&engine, &(std::sync::Arc::new(Refusing) as _));
    engine
}

#[test]
fn a_late_refusal_is_answered_as_a_block() {
    let (engine, runtime) = (refusing_engine("/files/{*rest}"), Runtime::new().unwrap());
    let url = serve(&runtime, routes().layer(RulecastLayer::new(&engine)));
    let codes = ["/files/a", "/status/201"].map(|path| get(&format!("{url}{path}"), &[]).0);
    assert_eq!(codes, [429, 201]);
}

#[test]
fn queued_requests_are_spaced_out() {
    let engine = Engine::new();
    let rule =
        b"{resource: '/status/{code}', count: 10, controlBehavior: 2, maxQueueingTimeMs: 5000}";
    engine.load(&Rules::read(Kind::Flow, rule).unwrap().value);
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, routes().layer(RulecastLayer::new(&engine)));
    let began = Instant::now();
    assert!((0..4).all(|_| get(&format!("{url}/status/200"), &[]).0 == 200));
    assert!(began.elapsed() >= Duration::from_millis(299));
}

/// The routes behind a layer, on an engine whose clock stands still.
struct Site {
    engine: Engine,
    clock: ManualClock,
    url: String,
    _runtime: Runtime,
}

impl Site {
    fn new(
        documents: &[(Kind, &str)],
        set_up: impl FnOnce(RulecastLayer) -> RulecastLayer,
    ) -> Self {
        let ((engine, clock), runtime) = (still_engine(documents), Runtime::new().unwrap());
        let url = serve(&runtime, routes().layer(set_up(RulecastLayer::new(&engine))));
        Self { engine, clock, url, _runtime: runtime }
    }

    fn get(&self, path: &str, headers: &[(&str, &str)]) -> u16 {
        get(&format!("{}{path}", self.url), headers).0
    }

    fn post(&self, path: &str) -> u16 {
        answer(http().post(format!("{}{path}", self.url)).send_empty()).0
    }

    /// The calls of a resource that passed, and that were blocked.
    fn totals(&self, resource: &str) -> (u64, u64) {
        let total = self.engine.stats(resource).unwrap().all.total;
        (total.passed, total.blocked)
    }
}

fn status_and_retry_after(url: String) -> (u16, Option<String>) {
    let response = http().get(url).call().unwrap();
    let retry_after = response.headers().get("retry-after");
    (response.status().as_u16(), retry_after.map(|value| value.to_str().unwrap().into()))
}

#[test]
fn a_429_says_when_to_retry_and_an_authority_rule_gives_403() {
    let site = Site::new(
        &[
            (Kind::Degrade, BREAKER),
            (Kind::Flow, "{resource: /hang, grade: 0, count: 0}"),
            (Kind::Authority, "{resource: /login, limitApp: web}"),
        ],
        |layer| layer,
    );
    let ask = |path| status_and_retry_after(format!("{}{path}", site.url));
    assert_eq!([(); 3].map(|()| ask("/status/500")), [const { (500, None) }; 3]);
    site.clock.advance(Duration::from_millis(1500));
    assert_eq!(ask("/status/200"), (429, Some("8".into())));
    assert_eq!(ask("/hang"), (429, Some("1".into())));
    assert_eq!(ask("/login"), (403, None));
    site.clock.advance(Duration::from_secs(8));
    assert_eq!(ask("/status/200"), (200, None));
}

#[test]
fn a_429_of_your_own_gets_retry_after_unless_it_has_one() {
    let (engine, _) = still_engine(&[(Kind::Flow, "{resource: '.*', regex: true, count: 0}")]);
    let layer = RulecastLayer::new(&engine).on_block(|blocked, _| match blocked.resource() {
        "/login" => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "60")]).into_response(),
        _ => (StatusCode::TOO_MANY_REQUESTS, "slow down").into_response(),
    });
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, routes().layer(layer));
    assert_eq!(status_and_retry_after(format!("{url}/login")), (429, Some("60".into())));
    assert_eq!(status_and_retry_after(format!("{url}/hang")), (429, Some("1".into())));
}

#[test]
fn arguments_come_from_a_header_the_query_and_the_path_in_the_order_given() {
    let site = |index: u8| {
        let rule = format!("{{resource: '/files/{{*rest}}', paramIdx: {index}, count: 1}}");
        let set_up =
            |layer: RulecastLayer| layer.arg_header("X-User").arg_query("q").arg_path("rest");
        Site::new(&[(Kind::ParamFlow, &rule)], set_up)
    };
    let by_header = site(0);
    let users = [&["ada"][..], &["ada"], &["bob"], &["eve", "bob"], &[], &[]].map(|users| {
        by_header.get("/files/a", &users.iter().map(|&user| ("x-user", user)).collect::<Vec<_>>())
    });
    assert_eq!(users, [200, 429, 200, 429, 200, 200]);

    let by_query = site(1);
    let queries = ["q=a+b", "x=1&%71=a%20b", "q=c", "q=d&q=c", "qq=c", "q=%ff&%"];
    let codes = queries.map(|query| by_query.get(&format!("/files/a?{query}"), &[]));
    assert_eq!(codes, [200, 429, 200, 429, 200, 200]);

    let by_path = site(2);
    let codes =
        ["a/b", "%61/b", "c", "%ff"].map(|rest| by_path.get(&format!("/files/{rest}"), &[]));
    assert_eq!(codes, [200, 429, 200, 200]);
}

#[test]
fn a_rule_that_names_a_method_limits_that_method_with_no_setting() {
    for rule in ["resource: 'POST:/login'", "resource: '(PUT|POST):/log.*', regex: true"] {
        let site = Site::new(&[(Kind::Flow, &format!("{{{rule}, count: 3}}"))], |layer| layer);
        assert_eq!([(); 5].map(|()| site.post("/login")), [200, 200, 200, 429, 429]);
        assert_eq!(site.get("/login", &[]), 200);
        assert_eq!(names(&site.engine), ["/login", "POST:/login"]);
        let inbound = site.engine.inbound_stats();
        assert_eq!((inbound.total.passed, inbound.total.blocked, inbound.in_flight), (4, 2, 0));
    }
}

#[test]
fn a_request_meets_the_rules_of_both_its_names_and_a_block_takes_from_neither() {
    let flow = "[{resource: 'GET:/login', count: 2}, {resource: /login, count: 3}]";
    let authority = "{resource: /login, limitApp: cron, strategy: 1}";
    for set_up in [|layer| layer, RulecastLayer::method_prefix] {
        let documents = [(Kind::Flow, flow), (Kind::Authority, authority)];
        let site = Site::new(&documents, |layer| set_up(layer).origin_header("x-caller"));
        assert_eq!([(); 3].map(|()| site.get("/login", &[("x-caller", "cron")])), [403; 3]);
        assert_eq!([(); 4].map(|()| site.get("/login", &[])), [200, 200, 429, 429]);
        assert_eq!([(); 2].map(|()| site.post("/login")), [200, 429]);
        assert_eq!([site.totals("GET:/login"), site.totals("/login")], [(2, 5), (3, 4)]);
    }
}

#[test]
fn both_names_hear_how_a_request_ended_after_a_queue() {
    let engine = Engine::new();
    let rules = b"[{resource: 'GET:/status/{code}', count: 20, controlBehavior: 2},
                   {resource: '/status/{code}', count: 10, controlBehavior: 2}]";
    engine.load(&Rules::read(Kind::Flow, rules).unwrap().value);
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, routes().layer(RulecastLayer::new(&engine)));
    let began = Instant::now();
    let codes = [200, 500, 200].map(|code| get(&format!("{url}/status/{code}"), &[]).0);
    assert_eq!(codes, [200, 500, 200]);
    assert!(began.elapsed() >= Duration::from_millis(199));
    let totals = engine.stats_where(|_| true).into_iter().map(|stats| stats.all.total);
    assert_eq!(
        totals.map(|total| (total.completed, total.errors)).collect::<Vec<_>>(),
        [(3, 1); 2]
    );
}

#[test]
fn a_rollout_of_a_rule_with_a_method_sees_its_calls_where_the_rule_is_not_in_force() {
    let candidate = Rules::read(Kind::Flow, b"{resource: 'POST:/login', count: 1}").unwrap().value;
    let shadowed = Site::new(&[], |layer| layer);
    internal::set_shadow(&shadowed.engine, Kind::Flow, Some(&candidate));
    assert_eq!([(); 3].map(|()| shadowed.post("/login")), [200; 3]);
    let shadow = internal::shadow(&shadowed.engine, Kind::Flow).unwrap();
    assert_eq!(shadow.stats("POST:/login").unwrap().all.total.blocked, 2);

    let stable = Site::new(&[], |layer| layer);
    let changed = subjects(&Rules::empty(Kind::Flow), &candidate);
    let metering = internal::Metering::start(&stable.engine, Kind::Flow, changed);
    stable.post("/login");
    assert_eq!(&*metering.read().rules[0].0, "POST:/login");
}

#[test]
fn routes_are_listed_with_their_methods_when_asked_but_not_with_made_up_ones() {
    let every_name = "{resource: '.*', regex: true, count: 9}";
    let site = Site::new(&[(Kind::Flow, every_name)], RulecastLayer::method_prefix);
    assert_eq!([site.post("/login"), site.get("/status/201", &[])], [200, 201]);
    let mut client = TcpStream::connect(site.url.trim_start_matches("http://")).unwrap();
    client.write_all(b"JUNK /login HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
    eventually(|| names(&site.engine) == ["/login", "GET:/status/{code}", "POST:/login"]);
}

#[test]
fn skipped_paths_and_routes_are_neither_limited_nor_counted() {
    let skipped = ["/status/204", "/files/{*rest}"];
    let site = Site::new(&[(Kind::System, "{qps: 0}")], |layer| layer.skip(skipped));
    let codes = ["/status/204?x=1", "/files/a/b", "/status/200"].map(|path| site.get(path, &[]));
    assert_eq!(codes, [204, 200, 429]);
    assert_eq!(names(&site.engine), ["/status/{code}"]);
}

#[test]
fn a_route_is_limited_even_at_the_path_of_grpc_health() {
    let (engine, _) = still_engine(&[(Kind::Flow, "{resource: '/{user}/{repo}', count: 0}")]);
    let app = Router::new().route("/{user}/{repo}", routing::get(async || "secret"));
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, app.layer(RulecastLayer::new(&engine)));
    let headers = [("content-type", "application/grpc")];
    assert_eq!(get(&format!("{url}/grpc.health.v1.Health/Check"), &headers).1, "");
}
