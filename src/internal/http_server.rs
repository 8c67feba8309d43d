//! Serves the command port, the console and the agent, so that stalled peers cannot use up a
//! process's descriptors. `axum::serve` would keep each of them for ever. It is no part of the API.

use std::{convert::Infallible, net::SocketAddr, pin::pin, time::Duration};

use axum::{BoxError, Router, extract::ConnectInfo, serve::Listener};
use hyper::{
    Request, Response,
    body::{Body, Incoming},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet, time::timeout};

/// How long a connection may take over the head of its next request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a connection takes new requests, and then how long it has to finish its last.
const LIFETIME: Duration = Duration::from_secs(120);

/// Answers requests for as long as it is awaited. Dropping it closes every connection.
///
/// Connections beyond `most` wait in the kernel's queue. A request has its peer as [`ConnectInfo`].
pub async fn serve(listener: TcpListener, router: Router, most: usize) -> Infallible {
    let for_peer = move |peer| {
        let router = TowerToHyperService::new(router.clone());
        service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.call(request)
        })
    };
    serve_each(listener, most, for_peer).await
}

/// As [`serve`], with a service for each connection.
pub async fn serve_each<S, B>(
    mut listener: TcpListener,
    most: usize,
    for_peer: impl Fn(SocketAddr) -> S,
) -> Infallible
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
    S: Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let (stream, peer) = tokio::select! {
            accepted = Listener::accept(&mut listener), if connections.len() < most => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_header_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), for_peer(peer));
        connections.spawn(async move {
            let mut connection = pin!(connection);
            if timeout(LIFETIME, &mut connection).await.is_err() {
                connection.as_mut().graceful_shutdown();
                let _ = timeout(LIFETIME, connection).await;
            }
        });
    }
}
