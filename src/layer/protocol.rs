//! What HTTP and gRPC each mean by a refusal, a server's error and the end of a call.

use std::time::Duration;

use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
    request::Parts,
};

use crate::{Blocked, Outcome, rule::Kind};

const GRPC: &[u8] = b"application/grpc";
const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const GRPC_PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
/// Tells a client's own refusal from a server's `UNAVAILABLE`.
const BLOCKED_BY: HeaderName = HeaderName::from_static("rulecast-blocked");

const PERMISSION_DENIED: u16 = 7;
const RESOURCE_EXHAUSTED: u16 = 8;
const UNAVAILABLE: u16 = 14;

/// The content type, if it is that of gRPC or of gRPC-Web.
fn grpc_content_type(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get(CONTENT_TYPE).filter(|content_type| content_type.as_bytes().starts_with(GRPC))
}

fn grpc_status(headers: &HeaderMap) -> Option<&[u8]> {
    headers.get(GRPC_STATUS).map(HeaderValue::as_bytes)
}

pub(super) fn is_health_check(request: &Parts) -> bool {
    let method = request.uri.path().strip_prefix("/grpc.health.v1.Health/");
    matches!(method, Some("Check" | "Watch" | "List"))
        && grpc_content_type(&request.headers).is_some()
}

/// A server's answer to a request that it has blocked.
pub(super) fn refusal<B: Default>(blocked: &Blocked, request: &Parts) -> Response<B> {
    let (status, code) = match blocked.kind() {
        Some(Kind::Authority) => (StatusCode::FORBIDDEN, PERMISSION_DENIED),
        _ => (StatusCode::TOO_MANY_REQUESTS, RESOURCE_EXHAUSTED),
    };
    grpc_refusal(blocked, &request.headers, code).unwrap_or_else(|| {
        let mut response = Response::default();
        *response.status_mut() = status;
        response
    })
}

/// What a gRPC client gets for a call that was not sent; `None` for any other request.
pub(super) fn unsent<B: Default>(blocked: &Blocked, request: &HeaderMap) -> Option<Response<B>> {
    let mut response = grpc_refusal(blocked, request, UNAVAILABLE)?;
    let cause = blocked.cause().try_into().unwrap_or(HeaderValue::from_static("slot"));
    response.headers_mut().insert(BLOCKED_BY, cause);
    Some(response)
}

fn grpc_refusal<B: Default>(
    blocked: &Blocked,
    request: &HeaderMap,
    code: u16,
) -> Option<Response<B>> {
    let content_type = grpc_content_type(request)?.clone();
    let message = blocked.kind().map(|kind| format!("blocked by a {kind} rule"));
    let mut response = Response::default();
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type);
    headers.insert(GRPC_STATUS, code.into());
    headers.extend(message.and_then(|text| Some((GRPC_MESSAGE, text.try_into().ok()?))));
    let millis = blocked.retry_after().map(|wait| rounded_up(wait, Duration::from_millis(1)));
    headers.extend(millis.map(|millis| (GRPC_PUSHBACK, millis.into())));
    Some(response)
}

/// Gives a 429 that has none its `Retry-After`.
pub(super) fn add_retry_after<B>(response: &mut Response<B>, blocked: &Blocked) {
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        response.headers_mut().entry(RETRY_AFTER).or_insert_with(|| retry_after(blocked));
    }
}

/// The `Retry-After` of a blocked request: a second at least, and where the time is unknown.
pub fn retry_after(blocked: &Blocked) -> HeaderValue {
    rounded_up(blocked.retry_after().unwrap_or_default(), Duration::from_secs(1)).max(1).into()
}

fn rounded_up(time: Duration, unit: Duration) -> u64 {
    time.as_nanos().div_ceil(unit.as_nanos()) as u64
}

/// How a call ended, by the head of its response; `None` if the trailers are to tell.
pub(super) fn outcome_of_head<B>(response: &Response<B>) -> Option<Outcome> {
    let headers = response.headers();
    // gRPC-Web has its trailers within the body's data.
    let has_trailers = |content_type: &HeaderValue| {
        matches!(content_type.as_bytes()[GRPC.len()..], [] | [b'+' | b';', ..])
    };
    if response.status().is_server_error() {
        Some(Outcome::Error)
    } else if headers.contains_key(GRPC_STATUS) {
        Some(outcome_of_status(headers))
    } else if grpc_content_type(headers).is_some_and(has_trailers) {
        None
    } else {
        Some(Outcome::Success)
    }
}

/// How a gRPC call ended. One with no status at all was cut short.
pub(super) fn outcome_of_status(trailers: &HeaderMap) -> Outcome {
    match grpc_status(trailers) {
        None | Some(b"2" | b"4" | b"12" | b"13" | b"14" | b"15") => Outcome::Error,
        Some(_) => Outcome::Success,
    }
}

/// Whether a response shows that the service has the path or method. Any path can get an HTTP
/// error, `PERMISSION_DENIED`, `RESOURCE_EXHAUSTED`, `UNIMPLEMENTED` or `UNAUTHENTICATED`.
pub(super) fn confirms_path<B>(response: &Response<B>) -> bool {
    response.status().is_success()
        && !matches!(grpc_status(response.headers()), Some(b"7" | b"8" | b"12" | b"16"))
}
