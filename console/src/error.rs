//! Why a request failed, as the page is told.

use axum::{
    Json,
    extract::rejection::{PathRejection, QueryRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use rulecast::{
    control::ControlError,
    read::Diagnostic,
    status::Message,
    store::{KeyError, StoreError},
};
use serde::Serialize;
use tokio::task::JoinError;

pub type Answer<T> = Result<Json<T>, ApiError>;

/// The codes and parameters of the console's own messages. A `detail` is another library's English.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
pub enum ConsoleError {
    #[error("the console does not answer other sites")]
    ForeignOrigin,
    #[error("the token is missing or wrong")]
    Token,
    #[error("this token only reads")]
    ReadOnly,
    #[error("the login proxy did not name one person in {header}, so nothing can be changed")]
    Unnamed { header: String },
    #[error("{detail}")]
    BadRequest { detail: String },
    #[error("{detail}")]
    BadName { detail: String },
    #[error("{text:?} is neither a count from 1, such as 3, nor a share up to 100%, such as 25%")]
    BadShare { text: String },
    #[error("{text:?} is not NAME=VALUE")]
    BadLabel { text: String },
    #[error("no instance has two values of the label {name}")]
    LabelTwice { name: String },
    #[error("{text:?} is no address or network")]
    BadNetwork { text: String },
    #[error(
        "{text:?} is no list of steps, such as shadow,1,25%,100%; a shadow can only come first"
    )]
    BadSteps { text: String },
    #[error("{text:?} is no time, such as 90s, 30m or 2h")]
    BadTime { text: String },
    #[error("{text:?} is no number from {min} to {max}")]
    BadLimit { field: &'static str, text: String, min: f64, max: f64 },
    #[error("the rules were changed by someone else after the editor loaded them")]
    Edited,
    #[error("the rules, the rollout or the fleet changed after the review; nothing was written")]
    Outdated,
    #[error("the request was not done in time")]
    TimedOut,
    #[error("{detail}")]
    Crashed { detail: String },
}

/// The body of every answer that is no success.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ApiError {
    #[serde(rename = "type")]
    sort: ErrorType,
    #[serde(flatten)]
    message: Message,
}

/// What a failure means for the page, whatever its message.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
pub enum ErrorType {
    Foreign,
    Token,
    Restricted,
    Input,
    Invalid,
    Edited,
    Outdated,
    Down,
    Forbidden,
    Refused,
    Failed,
}

impl From<ConsoleError> for ApiError {
    fn from(error: ConsoleError) -> Self {
        let sort = match error {
            ConsoleError::ForeignOrigin => ErrorType::Foreign,
            ConsoleError::Token => ErrorType::Token,
            ConsoleError::ReadOnly | ConsoleError::Unnamed { .. } => ErrorType::Restricted,
            ConsoleError::BadRequest { .. }
            | ConsoleError::BadSteps { .. }
            | ConsoleError::BadTime { .. }
            | ConsoleError::BadLimit { .. }
            | ConsoleError::BadName { .. }
            | ConsoleError::BadShare { .. }
            | ConsoleError::BadLabel { .. }
            | ConsoleError::LabelTwice { .. }
            | ConsoleError::BadNetwork { .. } => ErrorType::Input,
            ConsoleError::Edited => ErrorType::Edited,
            ConsoleError::Outdated => ErrorType::Outdated,
            ConsoleError::TimedOut => ErrorType::Down,
            ConsoleError::Crashed { .. } => ErrorType::Failed,
        };
        Self { sort, message: Message::of(&error) }
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        let sort = match &error {
            _ if error.is_conflict() => ErrorType::Outdated,
            ControlError::Store(StoreError::Unreachable(_)) => ErrorType::Down,
            ControlError::Store(StoreError::Forbidden(_) | StoreError::BadLogin(_)) => {
                ErrorType::Forbidden
            }
            ControlError::Unwritable(_) => ErrorType::Invalid,
            _ => ErrorType::Refused,
        };
        Self { sort, message: error.message() }
    }
}

impl From<Diagnostic> for ApiError {
    fn from(diagnostic: Diagnostic) -> Self {
        ControlError::Unwritable(diagnostic.into()).into()
    }
}

macro_rules! with_detail {
    ($($foreign:ty => $variant:ident,)+) => {$(
        impl From<$foreign> for ApiError {
            fn from(error: $foreign) -> Self {
                ConsoleError::$variant { detail: error.to_string() }.into()
            }
        }
    )+};
}

with_detail! {
    PathRejection => BadRequest,
    QueryRejection => BadRequest,
    serde_json::Error => BadRequest,
    KeyError => BadName,
    JoinError => Crashed,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.sort {
            ErrorType::Foreign | ErrorType::Restricted => StatusCode::FORBIDDEN,
            ErrorType::Token => StatusCode::UNAUTHORIZED,
            ErrorType::Input => StatusCode::BAD_REQUEST,
            ErrorType::Invalid | ErrorType::Refused => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorType::Edited | ErrorType::Outdated => StatusCode::CONFLICT,
            ErrorType::Down => StatusCode::SERVICE_UNAVAILABLE,
            ErrorType::Forbidden => StatusCode::BAD_GATEWAY,
            ErrorType::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(self)).into_response()
    }
}
