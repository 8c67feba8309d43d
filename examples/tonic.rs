//! A tonic server behind the layer. It serves gRPC's health service, which needs no `protoc`.
//!
//! The sixth call of `/grpc.health.v1.Health/Check` in a second gets `RESOURCE_EXHAUSTED`.

use std::env;

use rulecast::{BoxError, Rulecast, layer::RulecastLayer};
use tonic::transport::{Server, server::TcpIncoming};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let rulecast =
        Rulecast::builder("examples/rules", "order-service").env("prod").start_async().await?;
    let (_reporter, health) = tonic_health::server::health_reporter();

    let address = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:50051".into());
    let incoming = TcpIncoming::bind(address.parse()?)?;
    println!("listening on {}", incoming.local_addr()?);
    let mut server =
        Server::builder().layer(RulecastLayer::new(&rulecast).origin_header("x-caller"));
    Ok(server.add_service(health).serve_with_incoming(incoming).await?)
}
