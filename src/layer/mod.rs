//! A tower layer that puts each request of an axum or tonic server through the engine.
//!
//! ```
//! use axum::{Router, routing::get};
//! use rulecast::{Engine, layer::RulecastLayer};
//!
//! # let rulecast = Engine::new();
//! let app: Router = Router::new()
//!     .route("/orders/{id}", get(async || "ok"))
//!     .layer(RulecastLayer::new(&rulecast).origin_header("x-caller"));
//! ```
//!
//! | | HTTP | gRPC |
//! |---|---|---|
//! | The resource | the matched route, `/orders/{id}`, else the path | the method, `/shop.Orders/Create` |
//! | A block | 429 | `RESOURCE_EXHAUSTED` |
//! | An error, to breakers | 5xx | `UNKNOWN`, `DEADLINE_EXCEEDED`, `UNIMPLEMENTED`, `INTERNAL`, `UNAVAILABLE`, `DATA_LOSS` |
//!
//! Calls are inbound, so system rules cover them. A call ends with the head of its response; a
//! streamed body, and an error in its trailers, come after that. A client that hangs up is no
//! error, neither of its own call nor of the calls that its handler had begun.
//!
//! A path that no route and no rule knows is counted as `(unknown)`. Outside an axum router only
//! the response tells, so a path or method without a rule is listed from its first success on.

mod future;
mod protocol;

use std::{
    borrow::Cow,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response, request::Parts};
use rulecast_engine::internal::{self, Watched};
use tower_layer::Layer;
use tower_service::Service;

pub use self::future::ResponseFuture;
use self::future::{State, UnknownPath};
use crate::{Arg, Blocked, Call, Engine, Entry, engine::Admission};

type Text = Arc<dyn Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync>;
type Args = Arc<dyn Fn(&Parts) -> Vec<Arg<'_>> + Send + Sync>;

/// Makes the response to a blocked request. A closure `|&Blocked, &Parts| -> Response<B>` is one.
pub trait OnBlock<B> {
    /// The response.
    fn respond(&self, blocked: &Blocked, request: &Parts) -> Response<B>;
}

/// Answers with 429 or `RESOURCE_EXHAUSTED`, and no body.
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

/// The layer. It keeps the rules reloading for as long as it or its services live.
#[derive(Clone)]
#[must_use]
pub struct RulecastLayer<R = TooManyRequests> {
    engine: Engine,
    resource: Option<Text>,
    origin: Option<Text>,
    args: Option<Args>,
    on_block: R,
}

impl RulecastLayer {
    /// A layer on an [`Engine`] or a [`Rulecast`](crate::Rulecast).
    pub fn new(engine: &Engine) -> Self {
        let engine = engine.clone();
        Self { engine, resource: None, origin: None, args: None, on_block: TooManyRequests }
    }
}

impl<R> RulecastLayer<R> {
    /// Names the resource. Where `extract` gives `None`, the route or method does.
    pub fn resource(
        self,
        extract: impl Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        Self { resource: Some(Arc::new(extract)), ..self }
    }

    /// Names the caller, for `limitApp` and authority rules.
    pub fn origin(
        self,
        extract: impl Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        Self { origin: Some(Arc::new(extract)), ..self }
    }

    /// Takes the caller's name from a header. Anyone can send one, so have your gateway set it.
    pub fn origin_header(self, name: &'static str) -> Self {
        self.origin(move |request| {
            Some(String::from_utf8_lossy(request.headers.get(name)?.as_bytes()))
        })
    }

    /// Gives the arguments, for hot-parameter rules.
    pub fn args(self, extract: impl Fn(&Parts) -> Vec<Arg<'_>> + Send + Sync + 'static) -> Self {
        Self { args: Some(Arc::new(extract)), ..self }
    }

    /// Replaces the response to a blocked request.
    pub fn on_block<B, F>(self, on_block: F) -> RulecastLayer<F>
    where
        F: Fn(&Blocked, &Parts) -> Response<B>,
    {
        let Self { engine, resource, origin, args, .. } = self;
        RulecastLayer { engine, resource, origin, args, on_block }
    }

    fn admit(&self, request: &Parts) -> Result<Admission, Blocked> {
        let text = |extract: &Option<Text>| extract.as_ref().and_then(|extract| extract(request));
        let name = text(&self.resource).or_else(|| protocol::route(request).map(Into::into));
        let origin = text(&self.origin).unwrap_or_default();
        let args = self.args.as_ref().map(|extract| extract(request)).unwrap_or_default();
        let call = match &name {
            Some(name) => Call::new(name),
            None => internal::doubtful(Call::new(request.uri.path())),
        };
        self.engine.admit(call.origin(&origin).args(&args).inbound())
    }

    /// Hands an admitted request to `service`.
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
        let unknown = (internal::is_unknown(&entry) && !protocol::is_unrouted(&parts))
            .then(|| Box::new(UnknownPath { engine: self.engine.clone(), uri: parts.uri.clone() }));
        let response = Watched::new(entry, service.call(Request::from_parts(parts, body)));
        State::Running { response, unknown }
    }

    fn refuse<F, Out>(&self, blocked: &Blocked, request: &Parts) -> State<F, Out>
    where
        R: OnBlock<Out>,
    {
        State::Blocked { response: Some(self.on_block.respond(blocked, request)) }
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
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, Out>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (parts, body) = request.into_parts();
        let state = match self.layer.admit(&parts) {
            Ok(Admission::Now(entry)) => self.layer.run(&mut self.inner, parts, body, entry),
            Ok(Admission::Queued(turn)) => {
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
            Err(blocked) => self.layer.refuse(&blocked, &parts),
        };
        ResponseFuture { state }
    }
}
