//! The page's files, which are built into the binary.

use axum::{
    http::{
        StatusCode, Uri,
        header::{self, HeaderName},
    },
    response::{IntoResponse, Response},
};

#[derive(rust_embed::Embed)]
#[folder = "page"]
struct Files;

/// The page runs its own files and nothing else, and cannot turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// What every answer carries.
pub const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn file(uri: Uri) -> Response {
    let path = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    let media_type = match path.rsplit('.').next() {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    match media_type.zip(Files::get(path)) {
        Some((media_type, file)) => {
            ([(header::CONTENT_TYPE, media_type)], file.data).into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
