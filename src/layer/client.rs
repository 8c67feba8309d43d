//! The layer around a client, whose calls are outbound.

use std::{
    borrow::Cow,
    fmt,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{Request, Response, request::Parts};
use rulecast_engine::internal::Watched;
use tower_layer::Layer;
use tower_service::Service;

use super::{
    admission::Text,
    body::{self, ResponseBody},
    protocol,
};
use crate::{BoxError, Engine};

/// Puts each request of a tower or tonic client through the engine, as a call of one resource.
///
/// ```
/// # use rulecast::{Engine, layer::ClientLayer};
/// # use tonic::transport::Channel;
/// # use tonic_health::pb::health_client::HealthClient as PaymentsClient;
/// # fn connect(rulecast: &Engine, channel: Channel) {
/// let payments = PaymentsClient::new(ClientLayer::new(&rulecast, "payments").wrap(channel));
/// # }
/// ```
///
/// A blocked request is not sent. A gRPC one gets `UNAVAILABLE`, with the kind of the rule in its
/// `rulecast-blocked` metadata. Any other fails with an error that downcasts to
/// [`Blocked`](crate::Blocked).
///
/// Breakers count a server's error, a failure to connect or to read, and a future that is dropped
/// before the response's head, as by a timeout. The service is always ready: waiting for the client
/// inside it is part of the call, so that an open breaker answers at once when that is stuck.
#[derive(Clone)]
#[must_use]
pub struct ClientLayer<P = Http> {
    engine: Engine,
    resource: Arc<str>,
    protocol: P,
}

/// A [`ClientLayer`] for HTTP and gRPC, whose responses can tell of an error.
#[derive(Clone, Default)]
pub struct Http {
    resource: Option<Text>,
}

/// A [`ClientLayer`] for any request and response, where only `Err` is an error.
#[derive(Clone, Copy, Debug)]
pub struct AnyProtocol;

impl ClientLayer {
    /// A layer for an HTTP or gRPC client, on an [`Engine`] or a [`Rulecast`](crate::Rulecast).
    pub fn new(engine: &Engine, resource: &str) -> Self {
        Self { engine: engine.clone(), resource: resource.into(), protocol: Http::default() }
    }

    /// Names the resource of each request, as for a breaker on each gRPC method. Where `extract`
    /// gives `None`, the layer's name does.
    pub fn resource(
        self,
        extract: impl Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        Self { protocol: Http { resource: Some(Arc::new(extract)) }, ..self }
    }
}

impl ClientLayer<AnyProtocol> {
    /// A layer for a tower service that does not speak HTTP.
    pub fn any_protocol(engine: &Engine, resource: &str) -> Self {
        Self { engine: engine.clone(), resource: resource.into(), protocol: AnyProtocol }
    }
}

impl<P> ClientLayer<P> {
    /// Puts `client` behind this layer.
    pub fn wrap<S>(self, client: S) -> ClientService<S, P> {
        ClientService { inner: client, layer: Arc::new(self) }
    }
}

impl<S, P: Clone> Layer<S> for ClientLayer<P> {
    type Service = ClientService<S, P>;

    fn layer(&self, client: S) -> Self::Service {
        self.clone().wrap(client)
    }
}

impl<P> fmt::Debug for ClientLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientLayer").field("resource", &self.resource).finish_non_exhaustive()
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}

/// A client behind a [`ClientLayer`].
#[derive(Clone, Debug)]
pub struct ClientService<S, P = Http> {
    inner: S,
    layer: Arc<ClientLayer<P>>,
}

impl<S, In, Out> Service<Request<In>> for ClientService<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    In: Send + 'static,
    Out: 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let Self { inner, layer } = self.clone();
        Box::pin(async move {
            let (parts, content) = request.into_parts();
            let name = layer.protocol.resource.as_ref().and_then(|extract| extract(&parts));
            let name = name.as_deref().unwrap_or(&layer.resource);
            let entry = match layer.engine.entry_async(name).await {
                Ok(entry) => entry,
                Err(blocked) => {
                    return protocol::unsent(&blocked, &parts.headers)
                        .ok_or_else(|| blocked.into());
                }
            };
            let response = send(inner, Request::from_parts(parts, content));
            let (result, entry) = Watched::new(entry, response).await;
            body::conclude(result, entry)
        })
    }
}

impl<S, R> Service<R> for ClientService<S, AnyProtocol>
where
    S: Service<R> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    R: Send + 'static,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        let Self { inner, layer } = self.clone();
        Box::pin(async move {
            let entry = layer.engine.entry_async(&layer.resource).await?;
            entry.run_async(send(inner, request)).await
        })
    }
}

async fn send<S, R>(mut client: S, request: R) -> Result<S::Response, BoxError>
where
    S: Service<R, Error: Into<BoxError>>,
{
    poll_fn(|context| client.poll_ready(context)).await.map_err(Into::into)?;
    client.call(request).await.map_err(Into::into)
}
