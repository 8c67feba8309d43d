//! What HTTP and gRPC each mean by a resource, a refusal and a server's error.

use http::{HeaderName, HeaderValue, Response, StatusCode, header::CONTENT_TYPE, request::Parts};

use crate::Blocked;

const GRPC: &str = "application/grpc";
const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const RESOURCE_EXHAUSTED: HeaderValue = HeaderValue::from_static("8");

/// The axum route that the request matched, unless that stands for a whole gRPC service.
#[cfg(feature = "axum")]
pub(super) fn route(request: &Parts) -> Option<&str> {
    let route = request.extensions.get::<axum::extract::MatchedPath>()?.as_str();
    (!is_grpc_service(route)).then_some(route)
}

/// Whether an axum router has found no route for the request.
#[cfg(feature = "axum")]
pub(super) fn is_unrouted(request: &Parts) -> bool {
    request.extensions.get::<axum::extract::OriginalUri>().is_some()
        && request.extensions.get::<axum::extract::MatchedPath>().is_none()
}

#[cfg(not(feature = "axum"))]
pub(super) fn route(_: &Parts) -> Option<&str> {
    None
}

#[cfg(not(feature = "axum"))]
pub(super) fn is_unrouted(_: &Parts) -> bool {
    false
}

/// Whether this is how tonic mounts a whole service in a router: `/shop.Orders/{*rest}`. The route
/// decides, not the request's content type, or a caller could pick the name that it is limited by.
#[cfg(feature = "axum")]
fn is_grpc_service(route: &str) -> bool {
    let service = route.strip_suffix("/{*rest}").and_then(|route| route.rsplit(['/', '.']).next());
    service.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_uppercase()))
}

pub(super) fn refusal<B: Default>(blocked: &Blocked, request: &Parts) -> Response<B> {
    let mut response = Response::new(B::default());
    let content_type = request.headers.get(CONTENT_TYPE);
    match content_type.filter(|content_type| content_type.as_bytes().starts_with(GRPC.as_bytes())) {
        Some(content_type) => {
            let message = blocked.kind().map(|kind| format!("blocked by a {kind} rule"));
            let headers = response.headers_mut();
            headers.insert(CONTENT_TYPE, content_type.clone());
            headers.insert(GRPC_STATUS, RESOURCE_EXHAUSTED);
            headers.extend(message.and_then(|text| Some((GRPC_MESSAGE, text.try_into().ok()?))));
        }
        None => *response.status_mut() = StatusCode::TOO_MANY_REQUESTS,
    }
    response
}

pub(super) fn is_server_error<B>(response: &Response<B>) -> bool {
    let grpc_status = response.headers().get(GRPC_STATUS).map(HeaderValue::as_bytes);
    response.status().is_server_error()
        || matches!(grpc_status, Some(b"2" | b"4" | b"12" | b"13" | b"14" | b"15"))
}

/// Whether a response shows that the service has the path or method. Any path can get an HTTP
/// error, `PERMISSION_DENIED`, `RESOURCE_EXHAUSTED`, `UNIMPLEMENTED` or `UNAUTHENTICATED`.
pub(super) fn confirms_path<B>(response: &Response<B>) -> bool {
    let grpc_status = response.headers().get(GRPC_STATUS).map(HeaderValue::as_bytes);
    response.status().is_success() && !matches!(grpc_status, Some(b"7" | b"8" | b"12" | b"16"))
}
