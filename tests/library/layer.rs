//! The tower layer, over real HTTP and gRPC.

use std::{
    io::Write,
    net::TcpStream,
    time::{Duration, Instant},
};

use axum::{Router, extract::Path, http::StatusCode, response::IntoResponse, routing};
use rulecast::{Engine, layer::RulecastLayer, rule::Kind, rule::Rules};
use rulecast_engine::internal;
use tokio::runtime::Runtime;
use tonic::{Code, Request, Response, Status, service::Routes, transport::Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse,
    health_client::HealthClient,
    health_server::{Health, HealthServer},
};

use crate::{eventually, get, serve, still_engine};

fn routes() -> Router {
    Router::new()
        .route(
            "/status/{code}",
            routing::get(async |Path(code)| StatusCode::from_u16(code).unwrap()),
        )
        .route("/files/{*rest}", routing::get(async || "file"))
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

const BREAKER: &str =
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

fn names(engine: &Engine) -> Vec<String> {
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

/// An engine whose last step keeps every call pending, and then refuses those of one resource.
pub fn refusing_engine(resource: &'static str) -> Engine {
    let builder = internal::with_last_step(Engine::builder(), "remote", move |call| {
        let (allowed, (sender, answer)) =
            (call.resource != resource, tokio::sync::oneshot::channel());
        std::thread::spawn(move || sender.send(allowed));
        Some(Box::pin(async { answer.await.unwrap() }))
    });
    builder.build()
}

#[test]
fn a_refusal_by_the_last_step_is_answered_as_a_block() {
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

/// Answers with the status code that the request names.
struct Echo;

#[tonic::async_trait]
impl Health for Echo {
    type WatchStream = tonic::codegen::BoxStream<HealthCheckResponse>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match Code::from_bytes(request.get_ref().service.as_bytes()) {
            Code::Ok => Ok(Response::new(HealthCheckResponse::default())),
            code => Err(Status::new(code, "as asked")),
        }
    }

    async fn watch(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        Err(Status::unimplemented("not needed"))
    }
}

pub async fn grpc_codes(url: String, services: &[String]) -> Vec<Code> {
    let mut client = HealthClient::new(Endpoint::new(url).unwrap().connect().await.unwrap());
    let mut codes = Vec::new();
    for service in services.iter().cloned() {
        let answer = client.check(HealthCheckRequest { service }).await;
        codes.push(answer.map_or_else(|status| status.code(), |_| Code::Ok));
    }
    codes
}

#[tokio::test]
async fn grpc_methods_are_resources_and_their_server_errors_open_a_breaker() {
    use Code::{Internal, InvalidArgument, NotFound, Ok, ResourceExhausted, Unavailable, Unknown};

    for inside_the_router in [false, true] {
        let (engine, _) = still_engine(&[(Kind::Degrade, BREAKER)]);
        let (layer, routes) = (RulecastLayer::new(&engine), Routes::new(HealthServer::new(Echo)));
        let incoming =
            tonic::transport::server::TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let mut server = tonic::transport::Server::builder();
        if inside_the_router {
            let routes = routes.into_axum_router().layer(layer).into();
            tokio::spawn(server.add_routes(routes).serve_with_incoming(incoming));
        } else {
            tokio::spawn(server.layer(layer).add_routes(routes).serve_with_incoming(incoming));
        }

        let asked = [Ok, NotFound, InvalidArgument, NotFound, Internal, Unavailable, Unknown, Ok];
        let codes = grpc_codes(url, &asked.map(|code| (code as i32).to_string())).await;
        assert_eq!(codes, [&asked[..7], &[ResourceExhausted]].concat());
        assert_eq!(engine.stats("/grpc.health.v1.Health/Check").unwrap().all.total.errors, 3);
    }
}

#[tokio::test]
async fn a_grpc_method_without_a_rule_is_listed_once_the_server_shows_that_it_has_it() {
    let (engine, _) = still_engine(&[]);
    let incoming = tonic::transport::server::TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let mut server = tonic::transport::Server::builder().layer(RulecastLayer::new(&engine));
    tokio::spawn(server.add_service(HealthServer::new(Echo)).serve_with_incoming(incoming));

    grpc_codes(url.clone(), &["12".into(), "16".into()]).await;
    assert_eq!(names(&engine), ["(unknown)"]);
    grpc_codes(url, &["0".into(), "0".into()]).await;
    assert_eq!(engine.stats("/grpc.health.v1.Health/Check").unwrap().all.total.passed, 1);
}
