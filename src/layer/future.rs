//! A request on its way through a server's layer.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::future::BoxFuture;
use http::{Response, Uri};
use pin_project_lite::pin_project;
use rulecast_engine::internal::{self, Watched};

use super::{
    body::{self, ResponseBody},
    protocol,
};
use crate::Engine;

pin_project! {
    /// The response of a [`RulecastService`](super::RulecastService). Dropping it ends the call.
    pub struct ResponseFuture<F, B> {
        #[pin]
        pub(super) state: State<F, B>,
    }
}

pin_project! {
    #[project = Projected]
    pub(super) enum State<F, B> {
        Queued { turn: BoxFuture<'static, State<F, B>> },
        Running { #[pin] response: Watched<F>, unknown: Option<Box<UnknownPath>> },
        Skipped { #[pin] response: F },
        Blocked { response: Option<Response<B>> },
    }
}

/// A path that becomes a resource if the response shows that the service has it.
pub(super) struct UnknownPath {
    pub engine: Engine,
    pub uri: Uri,
}

impl<F, B, E> Future for ResponseFuture<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                Projected::Queued { turn } => {
                    let next = ready!(turn.as_mut().poll(context));
                    state.set(next);
                }
                Projected::Running { response, unknown } => {
                    let (result, entry) = ready!(response.poll(context));
                    if let Some(path) = unknown
                        && result.as_ref().is_ok_and(protocol::confirms_path)
                    {
                        internal::make_known(&path.engine, path.uri.path());
                    }
                    return Poll::Ready(body::conclude(result, entry));
                }
                Projected::Skipped { response } => {
                    return response
                        .poll(context)
                        .map_ok(|response| response.map(ResponseBody::new));
                }
                Projected::Blocked { response } => {
                    let response = response.take().expect("polled after completion");
                    return Poll::Ready(Ok(response.map(ResponseBody::new)));
                }
            }
        }
    }
}
