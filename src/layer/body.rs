//! Ending a call by its response: at the head, or for gRPC at the status in the trailers.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::Response;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use rulecast_engine::internal;

use super::protocol;
use crate::{Entry, Outcome};

pin_project! {
    /// The body of a response that has come through a layer. It yields the frames of `B` as they
    /// are, and holds a gRPC call open until its trailers.
    #[derive(Debug)]
    pub struct ResponseBody<B> {
        #[pin]
        frames: Option<B>,
        call: Option<Box<Entry>>,
    }
}

impl<B> ResponseBody<B> {
    /// A body that no call waits for.
    pub(super) fn new(frames: B) -> Self {
        Self { frames: Some(frames), call: None }
    }
}

/// An empty body.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { frames: None, call: None }
    }
}

/// Ends the call that `result` answers, or leaves that to the response's body.
pub(super) fn conclude<B, E>(
    result: Result<Response<B>, E>,
    mut entry: Entry,
) -> Result<Response<ResponseBody<B>>, E> {
    let outcome = result.as_ref().map_or(Some(Outcome::Error), protocol::outcome_of_head);
    // A stream that is dropped before its trailers is one that its reader has had enough of.
    entry.set_outcome(outcome.unwrap_or(Outcome::Cancelled));
    let call = outcome.is_none().then(|| {
        internal::mark_answered(&mut entry);
        Box::new(entry)
    });
    Ok(result?.map(|frames| ResponseBody { frames: Some(frames), call }))
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(frames) = this.frames.as_pin_mut() else { return Poll::Ready(None) };
        let next = ready!(frames.poll_frame(context));
        let outcome = match &next {
            Some(Ok(frame)) => frame.trailers_ref().map(protocol::outcome_of_status),
            Some(Err(_)) | None => Some(Outcome::Error),
        };
        if let Some(outcome) = outcome
            && let Some(mut entry) = this.call.take()
        {
            entry.set_outcome(outcome);
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.frames.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.frames.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}
