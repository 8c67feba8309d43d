//! A tonic server behind the layer.
//!
//! The sixth call of `/shop.Orders/Create` in a second gets `RESOURCE_EXHAUSTED`. The health service
//! beside it is never limited.

use std::env;

use axum::{Router, extract::Request, response::IntoResponse, routing::post};
use rulecast::{BoxError, Rulecast, layer::RulecastLayer};
use tonic::{
    server::Grpc,
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let rulecast =
        Rulecast::builder("examples/rules", "order-service").env("prod").start_async().await?;
    let (_reporter, health) = tonic_health::server::health_reporter();
    let orders = Routes::from(Router::new().route("/shop.Orders/Create", post(create)));

    let address = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:50051".into());
    let incoming = TcpIncoming::bind(address.parse()?)?;
    println!("listening on {}", incoming.local_addr()?);
    let mut server =
        Server::builder().layer(RulecastLayer::new(&rulecast).origin_header("x-caller"));
    Ok(server.add_routes(orders).add_service(health).serve_with_incoming(incoming).await?)
}

/// A method from one `google.protobuf.StringValue` to another, by hand so that it needs no `protoc`.
async fn create(request: Request) -> impl IntoResponse {
    let order = tower::service_fn(async |item: tonic::Request<String>| {
        Ok(tonic::Response::new(format!("ordered {}", item.get_ref())))
    });
    Grpc::new(ProstCodec::default()).unary(order, request).await
}
