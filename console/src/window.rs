//! Sending only the part of a long list that the page shows.

use axum::{
    extract::{FromRequestParts, Query},
    http::request::Parts,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::error::ApiError;

/// How many rows of a list are shown at a time.
pub const ROWS: usize = 50;
/// How many names are shown in a line of text.
pub const NAMES: usize = 12;

/// What the page shows of a route's answer. It comes as JSON, in `?view=`.
pub struct View<T>(pub T);

impl<T: DeserializeOwned + Default, S: Sync> FromRequestParts<S> for View<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Given {
            view: Option<String>,
        }
        let Query(Given { view }) = Query::try_from_uri(&parts.uri)?;
        Ok(Self(view.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default()))
    }
}

/// The page of a list that is wanted.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Window {
    filter: String,
    pub page: usize,
}

/// Part of a list.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Slice<T> {
    pub items: Vec<T>,
    /// The place of the first of them, from 0.
    pub from: usize,
    /// How many there are in all, of those that pass the filter.
    pub total: usize,
}

impl Window {
    /// A page that is past the end gives the last. `text_of` is what the filter looks in.
    pub fn of<T>(&self, mut all: Vec<T>, text_of: impl Fn(&T) -> String) -> Slice<T> {
        let wanted = self.filter.trim().to_lowercase();
        if !wanted.is_empty() {
            all.retain(|item| text_of(item).to_lowercase().contains(&wanted));
        }
        let total = all.len();
        let from = self.page.min(total.saturating_sub(1) / ROWS) * ROWS;
        Slice { items: all.into_iter().skip(from).take(ROWS).collect(), from, total }
    }
}

impl<T> Slice<T> {
    pub fn first(count: usize, mut items: Vec<T>) -> Self {
        let total = items.len();
        items.truncate(count);
        Self { items, from: 0, total }
    }

    pub fn map<U>(self, each: impl FnMut(T) -> U) -> Slice<U> {
        Slice {
            items: self.items.into_iter().map(each).collect(),
            from: self.from,
            total: self.total,
        }
    }
}
