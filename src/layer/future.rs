use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::future::BoxFuture;
use http::Response;
use pin_project_lite::pin_project;

use super::protocol;
use crate::{Entry, Outcome};

pin_project! {
    /// The response of a [`RulecastService`](super::RulecastService). Dropping it ends the call.
    pub struct ResponseFuture<F, B> {
        #[pin]
        state: State<F, B>,
    }
}

pin_project! {
    #[project = Projected]
    enum State<F, B> {
        Queued { turn: BoxFuture<'static, (F, Entry)> },
        Running { #[pin] response: F, entry: Option<Entry> },
        Blocked { response: Option<Response<B>> },
    }
}

impl<F, B> ResponseFuture<F, B> {
    pub(super) fn queued(turn: BoxFuture<'static, (F, Entry)>) -> Self {
        Self { state: State::Queued { turn } }
    }

    pub(super) fn running(response: F, mut entry: Entry) -> Self {
        entry.set_outcome(Outcome::Cancelled);
        Self { state: State::Running { response, entry: Some(entry) } }
    }

    pub(super) fn blocked(response: Response<B>) -> Self {
        Self { state: State::Blocked { response: Some(response) } }
    }
}

impl<F, B, E> Future for ResponseFuture<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
{
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        loop {
            match self.as_mut().project().state.project() {
                Projected::Queued { turn } => {
                    let (response, entry) = ready!(turn.as_mut().poll(context));
                    self.set(Self::running(response, entry));
                }
                Projected::Running { response, entry } => {
                    let result = ready!(response.poll(context));
                    if let Some(mut entry) = entry.take() {
                        let failed = result.as_ref().map_or(true, protocol::is_server_error);
                        entry.set_outcome(if failed { Outcome::Error } else { Outcome::Success });
                    }
                    return Poll::Ready(result);
                }
                Projected::Blocked { response } => {
                    return Poll::Ready(Ok(response.take().expect("polled after completion")));
                }
            }
        }
    }
}
