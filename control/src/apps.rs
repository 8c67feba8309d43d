//! Every app of a source at once.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use rulecast_base::Message;
use rulecast_core::{
    Layout, Naming,
    key::{Key, KeyError},
    store::{Store, StoreError},
};
use serde::Serialize;

use crate::{Catalog, Control, ControlError, FleetStatus, Place};

/// How many apps are read at once.
pub(crate) const AT_ONCE: usize = 16;

/// Which apps and environments are meant, and how their keys are named. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The forms of the keys.
    pub naming: Naming,
    /// Only this app.
    pub app: Option<String>,
    /// Only this environment.
    pub env: Option<String>,
}

impl Scope {
    /// Whether this app in this environment is meant.
    pub fn covers(&self, place: &Place) -> bool {
        self.covers_app(place) && self.covers_env(place)
    }

    fn covers_app(&self, place: &Place) -> bool {
        self.app.as_ref().is_none_or(|app| *app == place.app)
    }

    fn covers_env(&self, place: &Place) -> bool {
        self.env.is_none() || self.env == place.env
    }

    /// An adopted key that does not vary with the app or the environment is for the named one alone.
    pub(crate) fn layout(&self, place: &Place) -> Result<Layout, KeyError> {
        let mut naming = self.naming.clone();
        naming.keys.retain(|(_, key)| {
            (key.contains("{app}") || self.covers_app(place))
                && (key.contains("{env}") || self.covers_env(place))
        });
        naming.layout(&place.app, place.env.as_deref())
    }
}

/// Operates all the apps of a [`Scope`], as [`Control`] does one.
#[derive(Clone, Debug)]
pub struct Apps {
    pub(crate) store: Store,
    pub(crate) scope: Scope,
    author: String,
}

/// The status of every app.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// The store's address, without credentials.
    pub source: String,
    /// Each app in each environment, in order of name.
    pub apps: Vec<AppStatus>,
    /// The keys that fit several owners, and are not looked into.
    pub unclear: BTreeSet<Key>,
}

/// One app in an [`Overview`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AppStatus {
    /// Which it is.
    #[serde(flatten)]
    pub place: Place,
    /// Its status, if that could be read.
    #[serde(flatten)]
    pub status: Option<FleetStatus>,
    /// Why it could not.
    pub error: Option<Message>,
}

impl Overview {
    /// How many things need attention. An app or a key of which nothing is known counts as one.
    pub fn problems(&self) -> usize {
        let of = |app: &AppStatus| app.status.as_ref().map_or(1, |status| status.problems.len());
        self.apps.iter().map(of).sum::<usize>() + self.unclear.len()
    }
}

impl Apps {
    /// `author` is who the history will say made each change.
    pub fn new(store: impl Into<Store>, scope: Scope, author: &str) -> Self {
        Self { store: store.into(), scope, author: author.into() }
    }

    pub(crate) fn control(&self, layout: Layout) -> Control {
        Control::new(self.store.clone(), layout, &self.author)
    }

    /// The apps in scope that have rules in the source, or had, and the keys whose owner is unclear.
    pub(crate) async fn list(&self) -> Result<(Vec<Layout>, BTreeSet<Key>), StoreError> {
        let Scope { naming, app, env } = &self.scope;
        let named = app.clone().map(|app| Place { app, env: env.clone() });
        let Catalog { places, mut unclear } = Catalog::read(&self.store, naming, named).await?;
        unclear.retain(|key| {
            let claimants = naming.claimants(key, app.as_deref());
            claimants.iter().any(|(layout, _)| self.scope.covers(&layout.into()))
        });
        let places = places.iter().filter(|place| self.scope.covers(place));
        Ok((places.filter_map(|place| self.scope.layout(place).ok()).collect(), unclear))
    }

    /// [`Control::status`] of each app that has switches in the source, or has or had rules. A
    /// shared layer is listed once, as an app, and not again under those that inherit it.
    pub async fn status(&self) -> Result<Overview, ControlError> {
        let (layouts, unclear) = self.list().await?;
        let ask = |layout: Layout| async move {
            let place = Place::from(&layout);
            let status = self.control(layout).own_status().await.map(|(status, _)| status);
            let error = status.as_ref().err().map(ControlError::message);
            AppStatus { place, status: status.ok(), error }
        };
        let apps = stream::iter(layouts).map(ask).buffered(AT_ONCE).collect().await;
        Ok(Overview { source: self.store.to_string(), apps, unclear })
    }
}
