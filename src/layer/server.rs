//! The layer around a server, whose calls are inbound.

use std::{
    borrow::Cow,
    fmt,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response, request::Parts};
use rulecast_engine::internal::{self, Watched};
use tower_layer::Layer;
use tower_service::Service;

use super::{
    admission::{Mapping, Proxied},
    arguments::ArgSource,
    body::ResponseBody,
    future::{ResponseFuture, State, UnknownPath},
    protocol, route,
};
use crate::{Arg, Blocked, Engine, Entry, engine::Admission};

/// Makes the response to a blocked request. A closure `|&Blocked, &Parts| -> Response<B>` is one.
pub trait OnBlock<B> {
    /// The response.
    fn respond(&self, blocked: &Blocked, request: &Parts) -> Response<B>;
}

/// Answers with 429 or `RESOURCE_EXHAUSTED`, and no body. For an authority rule it is 403 or
/// `PERMISSION_DENIED`.
#[derive(Clone, Copy, Debug)]
pub struct TooManyRequests;

impl<B: Default> OnBlock<B> for TooManyRequests {
    fn respond(&self, blocked: &Blocked, request: &Parts) -> Response<B> {
        protocol::refusal(blocked, request)
    }
}

impl<B, F: Fn(&Blocked, &Parts) -> Response<B>> OnBlock<B> for F {
    fn respond(&self, blocked: &Blocked, request: &Parts) -> Response<B> {
        self(blocked, request)
    }
}

/// Puts each request of an axum or tonic server through the engine. It keeps the rules reloading
/// for as long as it or its services live.
///
/// Each of the `arg` methods adds to the arguments of hot-parameter rules, so the first is
/// `paramIdx` 0. A value that a request lacks is not limited, and one that it repeats is each time.
#[derive(Clone)]
#[must_use]
pub struct RulecastLayer<R = TooManyRequests> {
    engine: Engine,
    mapping: Mapping,
    on_block: R,
}

impl RulecastLayer {
    /// A layer on an [`Engine`] or a [`Rulecast`](crate::Rulecast).
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), mapping: Mapping::default(), on_block: TooManyRequests }
    }
}

impl<R> RulecastLayer<R> {
    /// Names the resource. Where `extract` gives `None`, the route or method does.
    pub fn resource(
        mut self,
        extract: impl Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        self.mapping.resource = Some(Arc::new(extract));
        self
    }

    /// Lists every route with its HTTP method, `GET:/orders/{id}`, in statistics and metrics. It is
    /// Java's `httpMethodSpecify`. Rules of either spelling are enforced with or without it.
    #[cfg(feature = "axum")]
    pub fn method_prefix(mut self) -> Self {
        self.mapping.prefixes_method = true;
        self
    }

    /// Neither limits nor counts these paths, or routes such as `/assets/{*file}`.
    pub fn skip(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.mapping.skipped.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Names the caller, for `limitApp` and authority rules.
    pub fn origin(
        mut self,
        extract: impl Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        self.mapping.origin = Some(Arc::new(extract));
        self
    }

    /// Takes the caller's name from a header. Anyone can send one, so have your gateway set it.
    pub fn origin_header(self, name: &'static str) -> Self {
        self.origin(move |request| {
            Some(String::from_utf8_lossy(request.headers.get(name)?.as_bytes()))
        })
    }

    /// Finds the client's address, for gateway rules. Unless this is set, it is the peer of an axum
    /// server that was started with `into_make_service_with_connect_info::<SocketAddr>()`.
    pub fn client_ip(
        mut self,
        extract: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        self.mapping.client_ip = Some(Arc::new(extract));
        self
    }

    /// Takes the client's address from a header that your proxy sets, such as `x-real-ip`. Of a list,
    /// as in `x-forwarded-for`, it takes the last, which is the one that a client cannot make up.
    pub fn client_ip_header(self, name: &'static str) -> Self {
        self.client_ip(move |request| {
            let line = request.headers.get_all(name).iter().next_back()?.as_bytes();
            let last = str::from_utf8(line.rsplit(|&byte| byte == b',').next()?).ok()?.trim();
            last.parse().ok().or_else(|| Some(last.parse::<SocketAddr>().ok()?.ip()))
        })
    }

    /// Takes the next argument from a header, or from gRPC metadata.
    pub fn arg_header(self, name: &'static str) -> Self {
        self.argument(ArgSource::Header(name))
    }

    /// Takes the next argument from a query parameter, decoded.
    pub fn arg_query(self, name: &'static str) -> Self {
        self.argument(ArgSource::Query(name))
    }

    /// Takes the next argument from a parameter of the route, decoded: `"id"` for `/orders/{id}`.
    /// The layer must be added by `Router::layer` or `route_layer`, so that it runs after routing.
    #[cfg(feature = "axum")]
    pub fn arg_path(self, name: &'static str) -> Self {
        self.argument(ArgSource::Path(name))
    }

    /// Takes the next arguments from `extract`.
    pub fn args(self, extract: impl Fn(&Parts) -> Vec<Arg<'_>> + Send + Sync + 'static) -> Self {
        self.argument(ArgSource::Custom(Arc::new(extract)))
    }

    fn argument(mut self, source: ArgSource) -> Self {
        self.mapping.arguments.push(source);
        self
    }

    /// Replaces the response to a blocked request. A 429 that has no `Retry-After` is given one.
    pub fn on_block<B, F>(self, on_block: F) -> RulecastLayer<F>
    where
        F: Fn(&Blocked, &Parts) -> Response<B>,
    {
        RulecastLayer { engine: self.engine, mapping: self.mapping, on_block }
    }

    /// Decides a request that a proxy asks the agent about. The call ends as soon as it is let in.
    #[doc(hidden)]
    pub async fn decide_for_proxy(
        &self,
        request: &mut Parts,
        client: IpAddr,
        route: Option<&str>,
    ) -> Result<(), Blocked> {
        let proxied = Some(Proxied { client, route });
        match self.mapping.admit(&self.engine, request, proxied).transpose()? {
            Some(Admission::Queued(turn)) => Box::pin(turn.wait()).await.map(drop),
            Some(Admission::Now(_)) | None => Ok(()),
        }
    }

    /// Hands an admitted request to `service`.
    #[inline(always)]
    fn run<S, In, Out>(
        &self,
        service: &mut S,
        parts: Parts,
        body: In,
        entry: Entry,
    ) -> State<S::Future, Out>
    where
        S: Service<Request<In>>,
    {
        let unknown = (internal::is_unknown(&entry) && !route::is_unrouted(&parts))
            .then(|| Box::new(UnknownPath { engine: self.engine.clone(), uri: parts.uri.clone() }));
        let response = Watched::new(entry, service.call(Request::from_parts(parts, body)));
        State::Running { response, unknown }
    }

    fn refuse<F, Out>(&self, blocked: &Blocked, request: &Parts) -> State<F, Out>
    where
        R: OnBlock<Out>,
    {
        let mut response = self.on_block.respond(blocked, request);
        protocol::add_retry_after(&mut response, blocked);
        State::Blocked { response: Some(response) }
    }
}

impl<S, R: Clone> Layer<S> for RulecastLayer<R> {
    type Service = RulecastService<S, R>;

    fn layer(&self, inner: S) -> Self::Service {
        RulecastService { inner, layer: Arc::new(self.clone()) }
    }
}

impl<R> fmt::Debug for RulecastLayer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RulecastLayer").field("engine", &self.engine).finish_non_exhaustive()
    }
}

/// A service behind a [`RulecastLayer`].
#[derive(Clone, Debug)]
pub struct RulecastService<S, R = TooManyRequests> {
    inner: S,
    layer: Arc<RulecastLayer<R>>,
}

impl<S, R, In, Out> Service<Request<In>> for RulecastService<S, R>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    R: OnBlock<Out> + Send + Sync + 'static,
    In: Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, Out>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut parts, body) = request.into_parts();
        let state = match self.layer.mapping.admit(&self.layer.engine, &mut parts, None) {
            None => State::Skipped { response: self.inner.call(Request::from_parts(parts, body)) },
            Some(Ok(Admission::Now(entry))) => self.layer.run(&mut self.inner, parts, body, entry),
            Some(Ok(Admission::Queued(turn))) => {
                // The service that was made ready goes with the request.
                let (layer, unready) = (self.layer.clone(), self.inner.clone());
                let mut ready = std::mem::replace(&mut self.inner, unready);
                let turn = Box::pin(async move {
                    match turn.wait().await {
                        Ok(entry) => layer.run(&mut ready, parts, body, entry),
                        Err(blocked) => layer.refuse(&blocked, &parts),
                    }
                });
                State::Queued { turn }
            }
            Some(Err(blocked)) => self.layer.refuse(&blocked, &parts),
        };
        ResponseFuture { state }
    }
}
