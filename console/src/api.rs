//! The routes, and what every request goes through.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{Next, from_fn_with_state, map_response},
    response::Response,
    routing::{get, post},
};
use rulecast::{
    control::{FleetStatus, HistoryEntry, Revision, traffic::FleetTraffic},
    read::MAX_DOCUMENT_BYTES,
};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    access::Access,
    change, editor,
    error::{Answer, ApiError, ConsoleError},
    page,
    places::{self, ChosenDocument, ChosenLayer, Places},
};

/// A merge sends two documents.
const MAX_BODY_BYTES: usize = 2 * MAX_DOCUMENT_BYTES;
/// For a whole request, the sending of its body included.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// A route about a layer, or about one of its documents, takes the environment as `?env=`.
pub fn router(places: Places, access: Access) -> Router {
    let api = Router::new()
        .route("/settings", get(places::settings))
        .route("/places", get(places::list))
        .route("/layers/{layer}/status", get(status))
        .route("/layers/{layer}/traffic", get(traffic))
        .route("/layers/{layer}/{kind}/document", get(editor::load))
        .route("/layers/{layer}/{kind}/history", get(history))
        .route("/layers/{layer}/{kind}/check", post(editor::check))
        .route("/layers/{layer}/{kind}/compare", post(editor::compare))
        .route("/layers/{layer}/{kind}/plan", post(change::plan))
        .route("/layers/{layer}/{kind}/apply", post(change::apply))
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
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    access.check(request.headers())?;
    Ok(timeout(TIME_LIMIT, next.run(request)).await.or(Err(ConsoleError::TimedOut))?)
}

async fn status(ChosenLayer(control): ChosenLayer) -> Answer<FleetStatus> {
    Ok(Json(control.status().await?))
}

async fn traffic(ChosenLayer(control): ChosenLayer) -> Answer<FleetTraffic> {
    Ok(Json(control.traffic().await?))
}

async fn history(ChosenDocument(control, kind): ChosenDocument) -> Answer<Vec<HistoryEntry>> {
    let history = control.history(kind).await?;
    Ok(Json(spawn_blocking(move || Revision::with_changes(kind, history)).await?))
}
