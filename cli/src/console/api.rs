//! The routes, and what every request goes through.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, Request, State},
    middleware::{Next, from_fn_with_state, map_response},
    response::Response,
    routing::{get, post},
};
use rulecast::{
    control::{FleetStatus, Revision},
    read::MAX_DOCUMENT_BYTES,
    rule::Kind,
};
use serde_json::{Value, json};
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    Access, Places, change, editor,
    error::ApiError,
    page,
    places::{self, Chosen},
    traffic,
};

/// A merge sends two documents.
const MAX_BODY_BYTES: usize = 2 * MAX_DOCUMENT_BYTES;
/// For a whole request, the sending of its body included.
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub type Answer<T = Value> = Result<Json<T>, ApiError>;

pub fn router(places: Places, access: Access) -> Router {
    let access = Arc::new(access);
    let api = Router::new()
        .route("/settings", get(places::settings))
        .route("/places", get(places::list))
        .route("/status", get(status))
        .route("/traffic", get(traffic::gather))
        .route("/{kind}/document", get(editor::load))
        .route("/{kind}/history", get(history))
        .route("/{kind}/check", post(editor::check))
        .route("/{kind}/compare", post(editor::compare))
        .route("/{kind}/plan", post(change::plan))
        .route("/{kind}/apply", post(change::apply))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(access.clone(), admit_caller))
        .with_state(Arc::new(places));
    Router::new()
        .nest("/api", api)
        .fallback(get(page::file))
        .layer(from_fn_with_state(access, admit_host))
        .layer(map_response(async |response: Response| (page::HEADERS, response)))
}

async fn admit_host(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    access.check_host(request.headers())?;
    Ok(next.run(request).await)
}

async fn admit_caller(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    access.check_caller(request.headers())?;
    timeout(TIME_LIMIT, next.run(request)).await.or(Err(ApiError::TimedOut))
}

async fn status(Chosen(control): Chosen) -> Answer<FleetStatus> {
    Ok(Json(control.status().await?))
}

async fn history(Chosen(control): Chosen, Path(kind): Path<Kind>) -> Answer {
    let history = control.history(kind).await?;
    Ok(Json(spawn_blocking(move || json!(Revision::with_changes(kind, history))).await?))
}
