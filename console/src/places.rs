//! The apps and environments of one source, and the keys that each has.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, Path, Query, State},
    http::request::Parts,
};
use rulecast::{
    Layout,
    control::{Catalog, Control, ControlError, Place},
    rule::{Kind, table::Field, table_of},
    source::Naming,
    status::{DocumentName, Message},
    store::{Key, KeyError, Store, StoreError},
};
use serde::{Deserialize, Serialize};

use crate::error::{Answer, ApiError};

/// The apps and environments that a console works on.
pub struct Places {
    store: Store,
    naming: Naming,
    app: Option<String>,
    env: Option<String>,
    author: String,
}

impl Places {
    /// All those of `store`. The page opens on `app` in `env`, and the history names `author`.
    pub fn new(
        store: Store,
        naming: Naming,
        app: Option<String>,
        env: Option<String>,
        author: String,
    ) -> Result<Self, KeyError> {
        if let Some(app) = &app {
            naming.layout(app, env.as_deref())?;
        }
        Ok(Self { store, naming, app, env, author })
    }

    /// A key that does not vary with the app, or with the environment, is for the given one alone.
    /// Otherwise an edit of one app's rules would land in another's.
    fn layout(&self, app: &str, env: Option<&str>) -> Result<Layout, KeyError> {
        let mut naming = self.naming.clone();
        naming.keys.retain(|(_, key)| {
            (key.contains("{app}") || Some(app) == self.app.as_deref())
                && (key.contains("{env}") || env == self.env.as_deref())
        });
        naming.layout(app, env)
    }

    /// Works on `layer`, in the environment that a request's query names.
    fn control(&self, layer: &str, request: &Parts) -> Result<Control, ApiError> {
        let Query(Environment { env }) = Query::try_from_uri(&request.uri)?;
        Ok(Control::new(self.store.clone(), self.layout(layer, env.as_deref())?, &self.author))
    }
}

#[derive(Deserialize)]
struct Environment {
    env: Option<String>,
}

/// The layer that a request's path names.
pub struct ChosenLayer(pub Control);

impl FromRequestParts<Arc<Places>> for ChosenLayer {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, places: &Arc<Places>) -> Result<Self, ApiError> {
        let Path(layer) = Path::<String>::from_request_parts(parts, places).await?;
        Ok(Self(places.control(&layer, parts)?))
    }
}

/// The document that a request's path names.
pub struct ChosenDocument(pub Control, pub Kind);

impl FromRequestParts<Arc<Places>> for ChosenDocument {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, places: &Arc<Places>) -> Result<Self, ApiError> {
        let Path(DocumentName { layer, kind }) = Path::from_request_parts(parts, places).await?;
        Ok(Self(places.control(&layer, parts)?, kind))
    }
}

/// What the page starts from.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Settings {
    source: String,
    app: Option<String>,
    env: Option<String>,
    tables: Vec<Table>,
}

/// The fields of one kind, from which the page draws its forms.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Table {
    kind: Kind,
    fields: &'static [Field],
}

/// Who has rules in the source.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PlaceList {
    places: BTreeSet<Place>,
    /// The keys that fit several owners.
    unclear: BTreeSet<Key>,
    /// Why the source does not list its keys.
    unlisted: Option<Message>,
}

/// It does not wait for the center.
pub async fn settings(State(places): State<Arc<Places>>) -> Json<Settings> {
    Json(Settings {
        source: places.store.to_string(),
        app: places.app.clone(),
        env: places.env.clone(),
        tables: Kind::ALL.map(|kind| Table { kind, fields: table_of(kind) }).into(),
    })
}

pub async fn list(State(places): State<Arc<Places>>) -> Answer<PlaceList> {
    let given = places.app.clone().map(|app| Place { app, env: places.env.clone() });
    Ok(Json(match Catalog::read(&places.store, &places.naming, given.clone()).await {
        Ok(Catalog { places, unclear, .. }) => PlaceList { places, unclear, unlisted: None },
        Err(error @ StoreError::Unreachable(_)) => return Err(ControlError::from(error).into()),
        Err(error) => PlaceList {
            places: given.into_iter().collect(),
            unclear: BTreeSet::new(),
            unlisted: Some(ControlError::from(error).message()),
        },
    }))
}
