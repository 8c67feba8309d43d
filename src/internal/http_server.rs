//! Serves the command port and the console, so that stalled peers cannot use up a process's
//! descriptors. `axum::serve` would keep each of them for ever. It is no part of the API.

use std::{convert::Infallible, net::SocketAddr, pin::pin, time::Duration};

use axum::{Router, extract::ConnectInfo, serve::Listener};
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};

/// How long a connection may take over the head of its next request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection takes new requests, and then how long it has to finish its last.
const LIFETIME: Duration = Duration::from_secs(120);

/// Answers requests for as long as it is awaited. Dropping it closes every connection.
///
/// Connections beyond `most` wait in the kernel's queue. A request has its peer as [`ConnectInfo`].
pub async fn serve(mut listener: TcpListener, router: Router, most: usize) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (stream, peer) = Listener::accept(&mut listener), if connections.len() < most => {
                connections.spawn(converse(stream, peer, router.clone()));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn converse(stream: TcpStream, peer: SocketAddr, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    if timeout(LIFETIME, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(LIFETIME, connection).await;
    }
}
