//! An axum server behind the layer, with Prometheus metrics and a readiness probe.
//!
//! ```text
//! cargo run --example axum
//! curl -i 'localhost:3000/orders/[1-8]' -H 'x-user: ada'
//! curl localhost:3000/metrics
//! ```

use std::{env, time::Duration};

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use metrics_exporter_prometheus::PrometheusBuilder;
use rulecast::{BoxError, Rulecast, layer::RulecastLayer};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let rulecast = Rulecast::builder("examples/rules", "order-service")
        .env("prod")
        .metrics(Duration::from_secs(1))
        .start_async()
        .await?;

    let limits = RulecastLayer::new(&rulecast).origin_header("x-caller").args(|request| {
        vec![request.headers.get("x-user").and_then(|user| user.to_str().ok()).into()]
    });
    let ready = async move || match rulecast.ready() {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    let app = Router::new()
        .route("/orders/{id}", get(async |Path(id): Path<u64>| format!("order {id}\n")))
        .layer(limits)
        // Routes that come after the layer are never limited.
        .route("/ready", get(ready))
        .route("/metrics", get(async move || prometheus.render()));

    let address = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
