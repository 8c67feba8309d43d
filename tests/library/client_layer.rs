//! The layer around a client.

use std::{
    future::{Pending, pending},
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::Path,
    http::{Request, StatusCode},
    routing::get,
};
use futures_util::FutureExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rulecast::{Blocked, BoxError, Engine, layer::ClientLayer, rule::Kind};
use tokio::runtime::Runtime;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{Service, ServiceBuilder, ServiceExt};

use crate::{grpc, layer::BREAKER, serve, still_engine};

#[tokio::test]
async fn a_breaker_around_a_tonic_client_counts_errors_in_the_head_and_the_trailers() {
    let ((engine, clock), server) = (still_engine(&[(Kind::Degrade, BREAKER)]), Engine::new());
    let channel = ClientLayer::new(&engine, "orders").wrap(grpc::serve(&server, false));
    HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    grpc::codes(channel.clone(), "Create", &["0", "5", "13"]).await;
    grpc::codes(channel.clone(), "List", &["0", "5", "13", "14"]).await;

    let refusal = grpc::open(channel.clone(), "Create", "0").await.unwrap_err();
    assert_eq!(refusal.code(), Code::Unavailable);
    assert_eq!(refusal.metadata().get("rulecast-blocked").unwrap(), "degrade");
    assert_eq!(server.inbound_stats().total.passed, 7);
    assert_eq!(engine.inbound_stats().total.passed, 0);

    clock.advance(Duration::from_secs(9));
    assert_eq!(grpc::codes(channel, "List", &["0", "0"]).await, [Code::Ok; 2]);
}

#[tokio::test]
async fn each_method_can_have_a_breaker_of_its_own() {
    let (engine, _) = still_engine(&[(Kind::Degrade, BREAKER)]);
    let layer =
        ClientLayer::new(&engine, "orders").resource(|request| Some(request.uri.path().into()));
    let channel = ServiceBuilder::new().layer(layer).service(grpc::serve(&Engine::new(), false));
    let codes = grpc::codes(channel.clone(), "List", &["13", "13", "13", "0"]).await;
    assert_eq!(codes[3], Code::Unavailable);
    assert_eq!(grpc::codes(channel, "Create", &["0"]).await, [Code::Ok]);
}

#[test]
fn a_breaker_around_an_http_client_counts_a_5xx_a_timeout_and_a_lost_connection() {
    let ((engine, _), runtime) =
        (still_engine(&[(Kind::Degrade, BREAKER)]), Runtime::new().unwrap());
    let app = Router::new()
        .route("/{code}", get(async |Path(code)| StatusCode::from_u16(code).unwrap()))
        .route("/hang", get(pending::<()>));
    let url = serve(&runtime, app);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hangs_up = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || drop(listener.accept()));

    let client =
        ClientLayer::new(&engine, "api").wrap(Client::builder(TokioExecutor::new()).build_http());
    let fetch = async |url: String| {
        let response = client.clone().oneshot(Request::get(url).body(Body::empty()).unwrap()).await;
        response.map(|response| response.status().as_u16())
    };
    runtime.block_on(async {
        for code in [200, 404, 429, 503] {
            assert_eq!(fetch(format!("{url}/{code}")).await.unwrap(), code);
        }
        let hung = tokio::time::timeout(Duration::from_millis(20), fetch(format!("{url}/hang")));
        assert!(hung.await.is_err());
        assert!(!fetch(hangs_up).await.unwrap_err().is::<Blocked>());
        let blocked = fetch(format!("{url}/200")).await.unwrap_err().downcast::<Blocked>().unwrap();
        assert_eq!(blocked.retry_after(), Some(Duration::from_secs(9)));
    });
}

#[tokio::test]
async fn a_service_of_any_protocol_fails_by_its_errors() {
    let (engine, _) = still_engine(&[(Kind::Degrade, BREAKER)]);
    let parse = tower::service_fn(async |text: &str| text.parse::<u8>());
    let client = ClientLayer::any_protocol(&engine, "parser").wrap(parse);
    assert_eq!(client.clone().oneshot("7").await.unwrap(), 7);
    for _ in 0..3 {
        assert!(client.clone().oneshot("x").await.unwrap_err().is::<std::num::ParseIntError>());
    }
    assert!(client.oneshot("7").await.unwrap_err().is::<Blocked>());
}

#[derive(Clone)]
struct NeverReady;

impl Service<()> for NeverReady {
    type Response = ();
    type Error = BoxError;
    type Future = Pending<Result<(), BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Pending
    }

    fn call(&mut self, (): ()) -> Self::Future {
        pending()
    }
}

#[test]
fn a_client_that_is_never_ready_opens_the_breaker_which_then_answers_at_once() {
    let (engine, _) = still_engine(&[(Kind::Degrade, BREAKER)]);
    let client = ClientLayer::any_protocol(&engine, "stuck").wrap(NeverReady);
    let call = || client.clone().oneshot(()).now_or_never();
    assert!((0..3).all(|_| call().is_none()));
    assert!(call().unwrap().unwrap_err().is::<Blocked>());
}
