//! The apps and environments of one source, and the keys that each has.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Extension, Json,
    extract::{FromRequestParts, Path, Query, State},
    http::request::Parts,
};
use futures_util::{StreamExt, stream};
use rulecast::{
    Layout,
    control::{Catalog, Control, ControlError, Place},
    rule::{Kind, table::Field, table_of},
    source::Naming,
    status::{DocumentName, Message},
    store::{Key, KeyError, Store, StoreError},
};
use serde::{Deserialize, Serialize};

use crate::{
    access::Visitor,
    error::{Answer, ApiError},
};

/// How many apps are read at once.
pub const AT_ONCE: usize = 16;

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
        let author = self.author(request.extensions.get());
        Ok(Control::new(self.store.clone(), self.layout(layer, env.as_deref())?, author))
    }

    fn author<'a>(&'a self, visitor: Option<&'a Visitor>) -> &'a str {
        visitor.and_then(|visitor| visitor.name.as_deref()).unwrap_or(&self.author)
    }

    /// Who has rules or instances in the source.
    pub(crate) async fn list(&self) -> Result<PlaceList, ApiError> {
        let given = self.app.clone().map(|app| Place { app, env: self.env.clone() });
        Ok(match Catalog::read(&self.store, &self.naming, given.clone()).await {
            Ok(Catalog { mut places, unclear, .. }) => {
                places.extend(self.without_keys(&places).await);
                PlaceList { places, unclear, unlisted: None }
            }
            Err(error @ StoreError::Unreachable(_)) => return Err(ControlError::from(error).into()),
            Err(error) => PlaceList {
                places: given.into_iter().collect(),
                unclear: BTreeSet::new(),
                unlisted: Some(ControlError::from(error).message()),
            },
        })
    }

    /// The apps that have live instances, besides those that are `known` by their keys.
    async fn without_keys(&self, known: &BTreeSet<Place>) -> Vec<Place> {
        let fleets = BTreeSet::from_iter(self.store.fleets().await.unwrap_or_default());
        let owners = fleets.iter().filter_map(|fleet| self.naming.owner_of_fleet(fleet));
        let if_live = |layout: Layout| async move {
            // Other records, such as those of a fleet's size, are listed under names like a fleet's.
            let control = Control::new(self.store.clone(), layout, &self.author);
            let instances = control.instances().await.ok()?;
            (!instances.is_empty()).then(|| Place::from(control.layout()))
        };
        let unknown = owners.filter(|layout| !known.contains(&layout.into()));
        let live = stream::iter(unknown.map(if_live).collect::<Vec<_>>()).buffered(AT_ONCE);
        live.collect::<Vec<_>>().await.into_iter().flatten().collect()
    }

    /// What reads each of these places.
    pub(crate) fn controls(&self, places: &BTreeSet<Place>) -> Vec<Control> {
        let layouts = places.iter().flat_map(|place| self.layout(&place.app, place.env.as_deref()));
        layouts.map(|layout| Control::new(self.store.clone(), layout, &self.author)).collect()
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
    /// Whom the history will name.
    author: String,
    /// Why nothing can be changed: the visitor may not, or the source cannot be written.
    restriction: Option<Message>,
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
    pub places: BTreeSet<Place>,
    /// The keys that fit several owners.
    unclear: BTreeSet<Key>,
    /// Why the source does not list its keys.
    unlisted: Option<Message>,
}

/// It does not wait for the center.
pub async fn settings(
    State(places): State<Arc<Places>>,
    Extension(visitor): Extension<Visitor>,
) -> Json<Settings> {
    let unwritable = places.store.size_limit().err().map(|why| ControlError::from(why).message());
    Json(Settings {
        author: places.author(Some(&visitor)).into(),
        restriction: visitor.restriction.as_ref().map(Message::of).or(unwritable),
        source: places.store.to_string(),
        app: places.app.clone(),
        env: places.env.clone(),
        tables: Kind::ALL.map(|kind| Table { kind, fields: table_of(kind) }).into(),
    })
}

pub async fn list(State(places): State<Arc<Places>>) -> Answer<PlaceList> {
    Ok(Json(places.list().await?))
}
