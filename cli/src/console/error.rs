//! Why a request failed, as the page is told.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use rulecast::{control::ControlError, read::Diagnostic, store::StoreError};
use serde_json::json;
use tokio::task::JoinError;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("without a token, the console answers only as localhost or a loopback address")]
    ForeignHost,
    #[error("the console does not answer other sites")]
    ForeignOrigin,
    #[error("the token is missing or wrong")]
    Token,
    /// A name or a selector that cannot be read.
    #[error("{0}")]
    Input(#[from] anyhow::Error),
    #[error(transparent)]
    Invalid(#[from] Diagnostic),
    #[error("the rules were changed by someone else after the editor loaded them")]
    Edited,
    #[error("the rules, the rollout or the fleet changed after the review; nothing was written")]
    Outdated,
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error("the request was not done in time")]
    TimedOut,
    #[error(transparent)]
    Task(#[from] JoinError),
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, code) = match &self {
            Self::ForeignHost | Self::ForeignOrigin => (StatusCode::FORBIDDEN, "foreign"),
            Self::Token => (StatusCode::UNAUTHORIZED, "token"),
            Self::Input(_) => (StatusCode::BAD_REQUEST, "input"),
            Self::Invalid(_) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid"),
            Self::Edited => (StatusCode::CONFLICT, "edited"),
            Self::Outdated => (StatusCode::CONFLICT, "outdated"),
            Self::Control(error) if error.is_conflict() => (StatusCode::CONFLICT, "outdated"),
            Self::Control(ControlError::Store(StoreError::Unreachable(_))) | Self::TimedOut => {
                (StatusCode::SERVICE_UNAVAILABLE, "down")
            }
            Self::Control(ControlError::Store(StoreError::Forbidden(_))) => {
                (StatusCode::BAD_GATEWAY, "forbidden")
            }
            Self::Control(_) => (StatusCode::UNPROCESSABLE_ENTITY, "refused"),
            Self::Task(_) => (StatusCode::INTERNAL_SERVER_ERROR, "failed"),
        };
        (status, Json(json!({ "code": code, "message": self.to_string() }))).into_response()
    }
}
