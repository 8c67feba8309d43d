//! An order service as it would run in production: set up from its environment, limited for each
//! user, with a breaker around the payment service, metrics, a readiness probe and a clean exit.
//!
//! ```text
//! export RULECAST_SOURCE=examples/rules RULECAST_APP=order-service RULECAST_ENV=prod
//! cargo run --example axum
//! curl -i 'localhost:3000/orders/[1-8]' -H 'x-user: ada'
//! curl -i -X POST 'localhost:3000/orders/[1-8]/payment'
//! curl localhost:3000/metrics
//! ```
//!
//! Nothing answers at `PAYMENTS_URL` unless you start something there, so the breaker opens.

use std::{env, io, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{Request, StatusCode},
    routing::{get, post},
};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use rulecast::{
    Blocked, BoxError, Builder, Rulecast,
    layer::{ClientLayer, ClientService, RulecastLayer},
};
use tokio::{net::TcpListener, runtime::Runtime, signal, time::timeout};
use tower::ServiceExt;

const PAYMENT_TIME: Duration = Duration::from_secs(2);
/// How long the requests in flight may take after the signal to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);

fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let rulecast = Builder::from_env()?.metrics(Duration::from_secs(1)).start()?;
    let address = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".into());
    let payments_url = env::var("PAYMENTS_URL").unwrap_or_else(|_| "http://127.0.0.1:3001".into());

    let runtime = Runtime::new()?;
    let served = runtime.block_on(serve(&address, app(&rulecast, payments_url, prometheus)));
    // The instance leaves its fleet when the last clone of `rulecast` is dropped, and connections
    // hold clones. To a guarded rollout, an instance that ends without leaving has crashed.
    drop(runtime);
    drop(rulecast);
    Ok(served?)
}

fn app(rulecast: &Rulecast, payments_url: String, prometheus: PrometheusHandle) -> Router {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let payments =
        Payments { client: ClientLayer::new(rulecast, "payments").wrap(client), url: payments_url };
    let limits = RulecastLayer::new(rulecast)
        .origin_header("x-caller")
        .arg_header("x-user")
        .skip(["/ready", "/metrics"]);
    let rulecast = rulecast.clone();
    let ready = async move || match rulecast.ready() {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    Router::new()
        .route("/orders/{id}", get(async |Path(id): Path<u64>| format!("order {id}\n")))
        .route("/orders/{id}/payment", post(pay))
        .route("/ready", get(ready))
        .route("/metrics", get(async move || prometheus.render()))
        .layer(limits)
        .with_state(payments)
}

#[derive(Clone)]
struct Payments {
    client: ClientService<Client<HttpConnector, Body>>,
    url: String,
}

impl Payments {
    /// Whether the charge was accepted. The breaker counts a 5xx, a lost connection and a timeout.
    async fn charge(self, order: u64) -> Result<bool, BoxError> {
        let request = Request::post(format!("{}/charges/{order}", self.url)).body(Body::empty())?;
        let status = timeout(PAYMENT_TIME, self.client.oneshot(request)).await??.status();
        if status.is_server_error() { Err(status.as_str().into()) } else { Ok(status.is_success()) }
    }
}

async fn pay(State(payments): State<Payments>, Path(id): Path<u64>) -> (StatusCode, &'static str) {
    match payments.charge(id).await {
        Ok(true) => (StatusCode::OK, "paid\n"),
        Ok(false) => (StatusCode::PAYMENT_REQUIRED, "declined\n"),
        Err(error) if error.is::<Blocked>() => {
            (StatusCode::SERVICE_UNAVAILABLE, "payments are paused; nothing was charged\n")
        }
        Err(_) => (StatusCode::BAD_GATEWAY, "the payment service failed\n"),
    }
}

/// Serves until the signal to stop, and then finishes the requests in flight.
async fn serve(address: &str, app: Router) -> io::Result<()> {
    let (stop, deadline) = (stop_signal()?, stop_signal()?);
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    tokio::select! {
        drained = axum::serve(listener, app).with_graceful_shutdown(stop) => drained,
        () = async { deadline.await; tokio::time::sleep(DRAIN_TIME).await } => Ok(()),
    }
}

/// Completes at SIGTERM or Ctrl-C.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal::unix::signal(signal::unix::SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = signal::ctrl_c() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = signal::ctrl_c().await })
}

/// The service on the rules that it ships with, and on a clock that moves only when told to.
#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    };

    use axum::{http::header::RETRY_AFTER, response::Response};
    use rulecast::{Engine, ManualClock};

    use super::*;

    fn service(payments_url: String) -> (Router, ManualClock) {
        let clock = ManualClock::new();
        let rulecast = Rulecast::builder("examples/rules", "order-service")
            .env("prod")
            .join_fleet(false)
            .state_dir(None)
            .engine(Engine::builder().clock(clock.clone()).build())
            .start()
            .unwrap();
        (app(&rulecast, payments_url, PrometheusBuilder::new().build_recorder().handle()), clock)
    }

    async fn send(app: &Router, method: &str, path: &str, user: &str) -> Response {
        let request = Request::builder().method(method).uri(path).header("x-user", user);
        app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()
    }

    #[tokio::test]
    async fn a_busy_user_is_told_when_to_come_back_and_others_are_served() {
        let (app, clock) = service(String::new());
        for _ in 0..5 {
            assert_eq!(send(&app, "GET", "/orders/7", "ada").await.status(), 200);
        }
        let refusal = send(&app, "GET", "/orders/7", "ada").await;
        assert_eq!(refusal.status(), 429);
        assert_eq!(send(&app, "GET", "/orders/7", "bob").await.status(), 200);
        assert_eq!(send(&app, "GET", "/ready", "ada").await.status(), 200);

        let seconds = refusal.headers()[RETRY_AFTER].to_str().unwrap().parse().unwrap();
        clock.advance(Duration::from_secs(seconds));
        assert_eq!(send(&app, "GET", "/orders/7", "ada").await.status(), 200);
    }

    #[tokio::test]
    async fn a_failing_payment_service_is_left_alone_for_ten_seconds() {
        let is_up = Arc::new(AtomicBool::new(false));
        let charge = async |State(is_up): State<Arc<AtomicBool>>| match is_up.load(Relaxed) {
            true => StatusCode::OK,
            false => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let payments = Router::new().fallback(charge).with_state(is_up.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (app, clock) = service(format!("http://{}", listener.local_addr().unwrap()));
        tokio::spawn(axum::serve(listener, payments).into_future());
        let pay = async || send(&app, "POST", "/orders/7/payment", "ada").await.status();

        for _ in 0..5 {
            assert_eq!(pay().await, 502);
        }
        is_up.store(true, Relaxed);
        assert_eq!(pay().await, 503);
        clock.advance(Duration::from_secs(10));
        assert_eq!(pay().await, 200);
    }
}
