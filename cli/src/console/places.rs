//! The apps and environments of one source, and the keys that each has.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use anyhow::Result;
use axum::{
    Json,
    extract::{FromRequestParts, Query, State},
    http::request::Parts,
};
use regex_lite::Regex;
use rulecast::{
    Key, Layout,
    control::{Control, ControlError},
    rule::Kind,
    store::{Store, StoreError},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{api::Answer, error::ApiError};
use crate::args::Place;

pub struct Places {
    store: Store,
    /// What the command line gave.
    given: Place,
    author: String,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Owner {
    app: String,
    env: Option<String>,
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

    fn owners(&self, keys: &[Key]) -> BTreeSet<Owner> {
        let Place { app, env, template, .. } = &self.given;
        let patterns = template.as_deref().map(patterns);
        let owner = |key: &Key| {
            let (app, env) = match &patterns {
                None => Layout::owner_of(key)?,
                Some(patterns) => {
                    let found = patterns.iter().find_map(|one| one.captures(key.as_str()))?;
                    let part = |name| found.name(name).map(|part| part.as_str());
                    (part("app").or(app.as_deref())?, part("env"))
                }
            };
            let owner = Owner { app: app.into(), env: env.map(Into::into) };
            self.layout(&owner).ok()?.kind_of(key).map(|_| owner)
        };
        let given = app.clone().map(|app| Owner { app, env: env.clone() });
        keys.iter().filter_map(owner).chain(given).collect()
    }
}

/// What the keys of a template look like, with `param-flow` before the `flow` that it ends in.
fn patterns(template: &str) -> Vec<Regex> {
    let mut kinds = Kind::ALL.map(Kind::name);
    kinds.sort_by_key(|name| Reverse(name.len()));
    let pattern = |kind: &str| {
        let mut pattern = regex_lite::escape(&template.replace("{kind}", kind));
        for name in ["app", "env"] {
            let slot = format!(r"\{{{name}\}}");
            pattern = pattern.replacen(&slot, &format!("(?<{name}>.+)"), 1).replace(&slot, ".+");
        }
        Regex::new(&format!("^{pattern}$")).ok()
    };
    kinds.into_iter().filter_map(pattern).collect()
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
    let (keys, unlisted) = match places.store.keys().await {
        Ok(keys) => (keys, None),
        Err(error @ StoreError::Unreachable(_)) => return Err(ControlError::from(error).into()),
        Err(error) => (Vec::new(), Some(error.to_string())),
    };
    Ok(Json(json!({ "places": places.owners(&keys), "unlisted": unlisted })))
}
