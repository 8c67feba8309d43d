//! Not sending again what the page has: it gives the tag of its last answer, and may get a 304.

use axum::{
    body::to_bytes,
    extract::Request,
    http::{
        HeaderMap, Method, StatusCode,
        header::{ETAG, IF_NONE_MATCH},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use rulecast::status::Digest;

use crate::error::{ApiError, ConsoleError};

/// Stands for an answer.
pub struct Tag(String);

impl Tag {
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        Self(format!("\"{}\"", Digest::of(content).half()))
    }

    /// The answer to a request that has it already. A proxy that compresses marks a tag as weak.
    pub fn if_known(&self, request: &HeaderMap) -> Option<Response> {
        let is_known = request.get(IF_NONE_MATCH)?.as_bytes().ends_with(self.0.as_bytes());
        is_known.then(|| self.on(StatusCode::NOT_MODIFIED))
    }

    pub fn on(&self, answer: impl IntoResponse) -> Response {
        ([(ETAG, &*self.0)], answer).into_response()
    }
}

/// Tags each answer to a GET by its body, unless its route had a cheaper way.
pub async fn spare(request: Request, next: Next) -> Result<Response, ApiError> {
    let (is_get, headers) = (request.method() == Method::GET, request.headers().clone());
    let response = next.run(request).await;
    if !is_get || response.status() != StatusCode::OK || response.headers().contains_key(ETAG) {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = (to_bytes(body, usize::MAX).await)
        .map_err(|error| ConsoleError::Crashed { detail: error.to_string() })?;
    let tag = Tag::of(&body);
    Ok(tag.if_known(&headers).unwrap_or_else(|| tag.on((head, body))))
}
