//! Gateway rules in the layer.

use std::net::SocketAddr;

use axum::{Router, routing::get as on_get};
use rulecast::{
    gateway::{HttpRequest, RequestHead},
    layer::RulecastLayer,
    rule::Kind,
};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{get, serve, still_engine};

const GROUPS: (Kind, &str) =
    (Kind::GwApiGroup, "{apiName: api, predicateItems: [{pattern: '/api/**', matchStrategy: 1}]}");
const BY_CLIENT: (Kind, &str) = (Kind::GwFlow, "{resource: api, count: 1, paramItem: {}}");

fn routes() -> Router {
    Router::new().route("/a", on_get(async || "ok")).route("/b/{id}", on_get(async || "ok"))
}

#[test]
fn a_group_has_the_whole_path_and_the_client_is_the_peer() {
    let ((engine, _), runtime) = (still_engine(&[GROUPS, BY_CLIENT]), Runtime::new().unwrap());
    let limited = routes().layer(RulecastLayer::new(&engine));
    let app = Router::new().nest("/api", limited.clone()).nest("/free", limited);
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    runtime.spawn(axum::serve(listener, app).into_future());

    let status = |path| get(&format!("{url}{path}"), &[("x-forwarded-for", "10.0.0.9")]).0;
    assert_eq!(["/api/a", "/api/b/1", "/free/a", "/free/a"].map(status), [200, 429, 200, 200]);
    assert_eq!(engine.inbound_stats().total.passed, 3);
}

#[test]
fn behind_a_proxy_the_client_is_the_last_address_of_its_header() {
    let ((engine, _), runtime) = (still_engine(&[GROUPS, BY_CLIENT]), Runtime::new().unwrap());
    let layer = RulecastLayer::new(&engine).client_ip_header("x-forwarded-for");
    let url = serve(&runtime, Router::new().nest("/api", routes()).layer(layer));
    let status = |sent| get(&format!("{url}/api/a"), &[("x-forwarded-for", sent)]).0;
    let sent = ["10.0.0.1", "10.9.9.9, 10.0.0.1", "10.0.0.1:4711", "10.0.0.2"];
    assert_eq!(sent.map(status), [200, 429, 429, 200]);
}

#[test]
fn a_rule_may_name_a_route_with_or_without_its_method() {
    let rule = |name, part| {
        format!(
            "{{resource: '{name}', count: 1, paramItem: {{parseStrategy: {part}, fieldName: u}}}}"
        )
    };
    let rules = format!("[{}, {}]", rule("/b/{id}", "query"), rule("GET:/a", "cookie"));
    let ((engine, _), runtime) = (still_engine(&[(Kind::GwFlow, &rules)]), Runtime::new().unwrap());
    let url = serve(&runtime, routes().layer(RulecastLayer::new(&engine)));
    let by_query = |path| get(&format!("{url}{path}"), &[]).0;
    assert_eq!(["/b/1?u=ada", "/b/2?u=%61da", "/b/1?u=bob"].map(by_query), [200, 429, 200]);
    let by_cookie = |cookie| get(&format!("{url}/a"), &[("cookie", cookie)]).0;
    assert_eq!(["u=ada", "uu=1; u=\"ada\"", "u=bob"].map(by_cookie), [200, 429, 200]);
}

#[test]
fn the_host_of_http_2_is_in_the_uri() {
    let request = axum::http::Request::get("https://shop.example/a").body(()).unwrap();
    let head = RequestHead::new(request.uri(), request.headers());
    assert_eq!(head.header("Host").as_deref(), Some("shop.example"));
    assert_eq!(head.host("other").header("host").as_deref(), Some("other"));
    assert_eq!([head.header("not a name"), head.query("a"), head.cookie("")], [None, None, None]);
}
