//! The server's layer over real gRPC, and the service that other tests call.

use std::time::Duration;

use axum::{Router, body::Body, routing::post};
use futures_util::{StreamExt, stream};
use rulecast::{BoxError, Engine, engine::BreakerState, layer::RulecastLayer, rule::Kind};
use tonic::{
    Code::{self, *},
    Request, Response, Status, Streaming,
    client::GrpcService,
    service::Routes,
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_prost::ProstCodec;

use crate::{
    layer::{BREAKER, names},
    still_engine,
};

/// `Create` answers with the status code that it is sent. `List` sends one message and then that
/// code in its trailers, or with `stay` never ends.
fn orders() -> Routes {
    let answer = async |request: Request<String>| {
        let code = Code::from_bytes(request.get_ref().as_bytes());
        if code == Ok {
            Result::Ok(Response::new(String::new()))
        } else {
            Err(Status::new(code, ""))
        }
    };
    let list = async |request: Request<String>| {
        let end = match request.get_ref().as_bytes() {
            b"stay" => stream::pending().boxed(),
            b"0" => stream::empty().boxed(),
            code => stream::iter([Err(Status::new(Code::from_bytes(code), ""))]).boxed(),
        };
        Result::Ok(Response::new(stream::iter([Result::Ok(String::new())]).chain(end)))
    };
    let method = async move |request: axum::http::Request<Body>| {
        let mut grpc = tonic::server::Grpc::new(ProstCodec::default());
        match request.uri().path() {
            "/shop.Orders/List" => grpc.server_streaming(tower::service_fn(list), request).await,
            _ => grpc.unary(tower::service_fn(answer), request).await,
        }
    };
    let (_, health) = tonic_health::server::health_reporter();
    Routes::from(Router::new().route("/shop.Orders/{*rest}", post(method))).add_service(health)
}

pub fn connect(url: String) -> Channel {
    Endpoint::new(url).unwrap().connect_lazy()
}

pub fn serve(engine: &Engine, inside_the_router: bool) -> Channel {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let (mut server, layer) = (Server::builder(), RulecastLayer::new(engine));
    if inside_the_router {
        let routes = orders().into_axum_router().layer(layer).into();
        tokio::spawn(server.add_routes(routes).serve_with_incoming(incoming));
    } else {
        tokio::spawn(server.layer(layer).add_routes(orders()).serve_with_incoming(incoming));
    }
    connect(url)
}

/// What tonic's generated clients ask of a channel.
pub trait Transport:
    GrpcService<
        tonic::body::Body,
        ResponseBody: http_body::Body<Error: Into<BoxError>> + Send + 'static,
    > + Clone
{
}

impl<T> Transport for T where
    T: GrpcService<
            tonic::body::Body,
            ResponseBody: http_body::Body<Error: Into<BoxError>> + Send + 'static,
        > + Clone
{
}

pub async fn open(
    channel: impl Transport,
    method: &str,
    text: &str,
) -> Result<Streaming<String>, Status> {
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let (request, path) = (Request::new(text.to_owned()), format!("/shop.Orders/{method}"));
    let opened = client.server_streaming(request, path.parse().unwrap(), ProstCodec::default());
    opened.await.map(Response::into_inner)
}

/// Calls a method once with each text, and gives the codes that the calls end with.
pub async fn codes(channel: impl Transport, method: &str, texts: &[&str]) -> Vec<Code> {
    let mut codes = Vec::new();
    for text in texts {
        let end = async { open(channel.clone(), method, text).await?.trailers().await };
        codes.push(end.await.map_or_else(|status| status.code(), |_| Ok));
    }
    codes
}

#[tokio::test]
async fn methods_are_resources_and_their_errors_count_in_the_head_or_the_trailers() {
    for (inside_the_router, method) in
        [(false, "Create"), (true, "Create"), (false, "List"), (true, "List")]
    {
        let (engine, _) = still_engine(&[(Kind::Degrade, BREAKER)]);
        let channel = serve(&engine, inside_the_router);
        let codes = codes(channel, method, &["0", "5", "3", "5", "13", "14", "2", "0"]).await;
        let served = [Ok, NotFound, InvalidArgument, NotFound, Internal, Unavailable, Unknown];
        assert_eq!(codes, [&served[..], &[ResourceExhausted]].concat());
        let stats = engine.stats(&format!("/shop.Orders/{method}")).unwrap().all;
        assert_eq!((stats.total.completed, stats.total.errors, stats.in_flight), (7, 3, 0));
    }
}

#[tokio::test]
async fn a_method_without_a_rule_is_listed_once_the_server_shows_that_it_has_it() {
    let (engine, _) = still_engine(&[]);
    let channel = serve(&engine, false);
    codes(channel.clone(), "Create", &["12", "16"]).await;
    assert_eq!(names(&engine), ["(unknown)"]);
    codes(channel, "Create", &["0", "0"]).await;
    assert_eq!(engine.stats("/shop.Orders/Create").unwrap().all.total.passed, 1);
}

#[tokio::test]
async fn a_refusal_has_its_code_and_says_when_to_retry() {
    let (engine, _) = still_engine(&[
        (Kind::Flow, "{resource: /shop.Orders/Create, count: 1}"),
        (Kind::Authority, "{resource: /shop.Orders/List, limitApp: web}"),
    ]);
    let channel = serve(&engine, false);
    assert_eq!(codes(channel.clone(), "Create", &["0"]).await, [Ok]);
    let refusal = open(channel.clone(), "Create", "0").await.unwrap_err();
    assert_eq!(refusal.code(), ResourceExhausted);
    assert_eq!(refusal.metadata().get("grpc-retry-pushback-ms").unwrap(), "1000");
    assert_eq!(codes(channel, "List", &["0"]).await, [PermissionDenied]);
}

#[tokio::test]
async fn health_is_never_limited() {
    for inside_the_router in [false, true] {
        let every_name = "{resource: '.*', regex: true, count: 0}";
        let (engine, _) = still_engine(&[(Kind::System, "{qps: 0}"), (Kind::Flow, every_name)]);
        let channel = serve(&engine, inside_the_router);
        let mut health = HealthClient::new(channel.clone());
        health.check(HealthCheckRequest::default()).await.unwrap();
        health.watch(HealthCheckRequest::default()).await.unwrap();
        assert_eq!(codes(channel, "Create", &["0"]).await, [ResourceExhausted]);
        assert_eq!(names(&engine), ["/shop.Orders/Create"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_stream_keeps_its_place_but_is_neither_slow_nor_an_error() {
    let slow = "{resource: /shop.Orders/List, count: 100, timeWindow: 9, minRequestAmount: 1}";
    let one_at_a_time = "{resource: /shop.Orders/List, grade: 0, count: 1}";
    let (engine, clock) = still_engine(&[(Kind::Degrade, slow), (Kind::Flow, one_at_a_time)]);
    let channel = serve(&engine, false);
    let stream = open(channel.clone(), "List", "stay").await.unwrap();
    assert_eq!(codes(channel.clone(), "List", &["0"]).await, [ResourceExhausted]);

    clock.advance(Duration::from_secs(3600));
    drop(stream);
    let calls = || engine.stats("/shop.Orders/List").unwrap().all;
    crate::eventually(|| calls().in_flight == 0);
    assert_eq!((calls().total.errors, calls().total.rt_micros), (0, 0));
    assert_eq!(codes(channel, "List", &["0"]).await, [Ok]);
}

#[tokio::test]
async fn a_stream_that_probes_a_breaker_opens_it_by_its_trailers_or_closes_it_by_lasting() {
    let (engine, clock) = still_engine(&[(Kind::Degrade, BREAKER)]);
    let channel = serve(&engine, false);
    let state = || engine.stats("/shop.Orders/List").unwrap().breakers[0];
    codes(channel.clone(), "List", &["13"; 3]).await;
    clock.advance(Duration::from_secs(9));
    assert_eq!(codes(channel.clone(), "List", &["13", "0"]).await, [Internal, ResourceExhausted]);
    assert_eq!(state(), BreakerState::Open);

    clock.advance(Duration::from_secs(9));
    let _probe = open(channel.clone(), "List", "stay").await.unwrap();
    assert_eq!(state(), BreakerState::HalfOpen);
    clock.advance(Duration::from_secs(9));
    let _next = open(channel, "List", "stay").await.unwrap();
    assert_eq!(state(), BreakerState::Closed);
}
