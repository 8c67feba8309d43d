//! Telling a mistyped app or environment from one that exists, and finding what was meant.

use rulecast_core::{Naming, store::Store};
use strsim::normalized_damerau_levenshtein as likeness;

use crate::{Apps, Catalog, Control, ControlError, FleetStatus, KindStatus, Place};

/// How alike two apps' names must be, from 0 to 1, for one to be a slip for the other.
const SLIP: f64 = 0.5;
/// How many places are named.
const NAMED: usize = 5;

impl FleetStatus {
    /// Whether the app has no key of rules, no rules in force, and no live instance.
    pub fn is_vacant(&self) -> bool {
        let is_unused = |of: &KindStatus| of.stored.is_none() && of.enforced.is_none();
        self.instances.is_empty() && self.kinds.iter().all(is_unused)
    }
}

impl Control {
    /// The refusal for an app that [is vacant](FleetStatus::is_vacant), with those that are near.
    pub async fn vacancy(&self) -> ControlError {
        let Self { store, layout, .. } = self;
        let (own, naming) = (Place::from(layout), Naming { template: None, keys: layout.forms() });
        let mut near = near(store, &naming, Some(layout.app()), layout.env()).await;
        near.retain(|place| *place != own);
        let near = near.iter().map(ToString::to_string).collect();
        ControlError::VacantApp { app: own.to_string(), near }
    }
}

impl Apps {
    /// The few apps and environments of the source that are most like those of the scope.
    pub async fn near(&self) -> Vec<Place> {
        let scope = &self.scope;
        near(&self.store, &scope.naming, scope.app.as_deref(), scope.env.as_deref()).await
    }
}

/// A source that cannot be listed has none.
async fn near(store: &Store, naming: &Naming, app: Option<&str>, env: Option<&str>) -> Vec<Place> {
    let score = |wanted: Option<&str>, name: &str| {
        wanted.map_or(1.0, |wanted| likeness(&wanted.to_lowercase(), &name.to_lowercase()))
    };
    let places = Catalog::read(store, naming, None).await.unwrap_or_default().places;
    let scored = places.into_iter().map(|place| {
        (score(app, &place.app), score(env, place.env.as_deref().unwrap_or_default()), place)
    });
    let mut scored: Vec<_> = scored.filter(|(of_app, ..)| *of_app >= SLIP).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
    scored.into_iter().take(NAMED).map(|(.., place)| place).collect()
}
