//! The routes, and what every request goes through.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{ConnectInfo, DefaultBodyLimit, Request, State},
    middleware::{Next, from_fn, from_fn_with_state, map_response},
    response::Response,
    routing::{get, post},
};
use rulecast::read::MAX_DOCUMENT_BYTES;
use tokio::time::timeout;

use crate::{
    access::{Access, Visitor},
    change, editor,
    error::{ApiError, ConsoleError},
    guards::Guards,
    history, overview, page,
    places::{self, Places},
    status, switches, traffic, unchanged,
};

/// A merge sends two documents.
const MAX_BODY_BYTES: usize = 2 * MAX_DOCUMENT_BYTES;
/// For a whole request, the sending of its body included.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// A route about a layer, or about one of its documents, takes the environment as `?env=`.
pub fn router(places: Places, access: Access) -> Router {
    let writes = Router::new()
        .route("/layers/{layer}/switches/plan", post(switches::plan))
        .route("/layers/{layer}/switches/apply", post(switches::apply))
        .route("/layers/{layer}/{kind}/plan", post(change::plan))
        .route("/layers/{layer}/{kind}/apply", post(change::apply))
        .route_layer(from_fn(admit_writer));
    let api = Router::new()
        .route("/settings", get(places::settings))
        .route("/places", get(places::list))
        .route("/overview", get(overview::apps))
        .route("/breakers", get(overview::breakers))
        .route("/layers/{layer}/status", get(status::summary))
        .route("/layers/{layer}/fleet", get(status::fleet))
        .route("/layers/{layer}/rollouts", get(status::rollouts))
        .route("/layers/{layer}/traffic", get(traffic::show))
        .route("/layers/{layer}/{kind}/document", get(editor::load))
        .route("/layers/{layer}/{kind}/inherited", get(status::inherited))
        .route("/layers/{layer}/{kind}/history", get(history::show))
        .route("/layers/{layer}/{kind}/switched", get(switches::history))
        .route("/layers/{layer}/{kind}/check", post(editor::check))
        .route("/layers/{layer}/{kind}/compare", post(editor::compare))
        .merge(writes)
        .layer(from_fn(unchanged::spare))
        .layer(Extension(Guards::default()))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(Arc::new(access), admit))
        .with_state(Arc::new(places));
    Router::new()
        .nest("/api", api)
        .fallback(get(page::file))
        .layer(map_response(async |response: Response| (page::HEADERS, response)))
}

async fn admit(
    State(access): State<Arc<Access>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let visitor = access.check(request.headers(), peer.ip())?;
    request.extensions_mut().insert(visitor);
    Ok(timeout(TIME_LIMIT, next.run(request)).await.or(Err(ConsoleError::TimedOut))?)
}

async fn admit_writer(
    Extension(visitor): Extension<Visitor>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    visitor.restriction.map_or(Ok(()), Err)?;
    Ok(next.run(request).await)
}
