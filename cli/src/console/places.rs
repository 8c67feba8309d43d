//! The apps and environments of one source, and the keys that each has.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json,
    extract::{FromRequestParts, Query, State},
    http::request::Parts,
};
use rulecast::{
    Layout,
    control::{Catalog, Control, ControlError, Place as Owner},
    store::{Store, StoreError},
};
use serde_json::{Value, json};

use super::{api::Answer, error::ApiError};
use crate::args::Place;

pub struct Places {
    store: Store,
    /// What the command line gave.
    given: Place,
    author: String,
}

impl Places {
    pub fn new(given: Place, author: String) -> Result<Self> {
        let store = given.store()?;
        if given.app.is_some() || given.keys.iter().any(|(_, key)| !key.contains("{app}")) {
            given.layout()?;
        }
        Ok(Self { store, given, author })
    }

    /// A `--key` that does not vary with the app, or with the environment, is for the given one
    /// alone. Otherwise an edit of one app's rules would land in another's.
    fn layout(&self, Owner { app, env }: &Owner) -> Result<Layout> {
        let mut place = Place { app: Some(app.clone()), env: env.clone(), ..self.given.clone() };
        place.keys.retain(|(_, key)| {
            (key.contains("{app}") || place.app == self.given.app)
                && (key.contains("{env}") || place.env == self.given.env)
        });
        place.layout()
    }
}

/// The app and environment that a request names in its query.
pub struct Chosen(pub Control);

impl FromRequestParts<Arc<Places>> for Chosen {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, places: &Arc<Places>) -> Result<Self, ApiError> {
        let Query(owner) = Query::try_from_uri(&parts.uri).map_err(anyhow::Error::new)?;
        Ok(Self(Control::new(places.store.clone(), places.layout(&owner)?, &places.author)))
    }
}

/// What the page starts from. It does not wait for the center.
pub async fn settings(State(places): State<Arc<Places>>) -> Json<Value> {
    let Place { app, env, .. } = &places.given;
    Json(json!({ "source": places.store.to_string(), "app": app, "env": env }))
}

pub async fn list(State(places): State<Arc<Places>>) -> Answer {
    let Place { app, env, .. } = places.given.clone();
    let given = app.map(|app| Owner { app, env });
    Ok(Json(match Catalog::read(&places.store, &places.given.naming(), given.clone()).await {
        Ok(catalog) => {
            json!({ "places": catalog.places, "unclear": catalog.unclear, "unlisted": null })
        }
        Err(error @ StoreError::Unreachable(_)) => return Err(ControlError::from(error).into()),
        Err(error) => {
            json!({ "places": given.as_slice(), "unclear": [], "unlisted": error.to_string() })
        }
    }))
}
