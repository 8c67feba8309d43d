//! The apps and environments that a source has.

use std::{collections::BTreeSet, fmt};

use futures_util::{StreamExt, TryStreamExt, stream};
use rulecast_core::{
    Layout, Naming,
    history::History,
    key::Key,
    store::{Store, StoreError},
    unless_forbidden,
};
use rulecast_rules::rule::{Kind, Rules};
use serde::{Deserialize, Serialize};

use crate::Control;

/// How many keys are looked into at once.
const AT_ONCE: usize = 16;

/// An app in an environment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Place {
    /// The app.
    pub app: String,
    /// The environment.
    pub env: Option<String>,
}

impl From<&Layout> for Place {
    fn from(layout: &Layout) -> Self {
        Self { app: layout.app().into(), env: layout.env().map(Into::into) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.env {
            Some(env) => write!(f, "{} in {env}", self.app),
            None => f.write_str(&self.app),
        }
    }
}

/// Who has rules in a source, or had: a deleted key's last rules are still enforced.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Catalog {
    /// The owners of its keys.
    pub places: BTreeSet<Place>,
    /// The keys that fit several owners, where nothing tells which it is.
    pub unclear: BTreeSet<Key>,
}

type Claimants = Vec<(Layout, Kind)>;

impl Catalog {
    /// Lists the keys, and finds whose each is. `known` is a place that the operator has named.
    pub async fn read(
        store: &Store,
        naming: &Naming,
        known: Option<Place>,
    ) -> Result<Self, StoreError> {
        let app = known.as_ref().map(|known| known.app.as_str());
        let keys = store.keys().await?.into_iter().map(document_of);
        let keys = keys.collect::<BTreeSet<_>>().into_iter();
        let claimed: Vec<_> = keys.map(|key| (naming.claimants(&key, app), key)).collect();
        let mut catalog = Self { places: known.into_iter().collect(), ..Self::default() };
        // An app that inherits all its rules has no other key than that of its switches.
        let switched = claimed.iter().filter_map(|(_, key)| naming.owner_of_switches(key));
        let switched: Vec<_> = switched.map(|layout| if_in_use(store, layout)).collect();
        let switched: Vec<_> = stream::iter(switched).buffered(AT_ONCE).collect().await;
        catalog.places.extend(switched.into_iter().flatten());

        let witnessed: Vec<_> =
            claimed.into_iter().map(|(claimants, key)| by_witness(store, claimants, key)).collect();
        let witnessed: Vec<_> = stream::iter(witnessed).buffered(AT_ONCE).try_collect().await?;
        let (clear, open): (Vec<_>, Vec<_>) =
            witnessed.into_iter().partition(|(claimants, _)| claimants.len() <= 1);
        catalog.places.extend(
            clear.iter().flat_map(|(claimants, _)| claimants).map(|(layout, _)| layout.into()),
        );

        let read: Vec<_> =
            open.iter().map(|(claimants, key)| by_content(store, claimants, key)).collect();
        let fitting: Vec<_> = stream::iter(read).buffered(AT_ONCE).try_collect().await?;
        let established = catalog.places.clone();
        let is_established = |(layout, _): &(Layout, Kind)| established.contains(&layout.into());
        for ((claimants, key), fitting) in open.into_iter().zip(fitting) {
            match &*fitting {
                _ if fitting.iter().any(is_established) => {}
                // Beside an app that is known to claim the key, it may just be that app's mistake.
                [(layout, _)] if !claimants.iter().any(is_established) => {
                    _ = catalog.places.insert(layout.into())
                }
                _ => _ = catalog.unclear.insert(key),
            }
        }
        Ok(catalog)
    }
}

/// The owner of a key of switches, unless it is known to have no switch left, and no live instance.
async fn if_in_use(store: &Store, layout: Layout) -> Option<Place> {
    let control = Control::new(store.clone(), layout, "");
    let is_spent = control.switch_view().await.is_ok_and(|view| {
        let is_broken = view.is_lost && view.stored.is_some();
        !is_broken && view.switches.in_force((control.clock)()).next().is_none()
    });
    let is_gone = is_spent && control.fleet().await.is_ok_and(|fleet| fleet.instances.is_empty());
    (!is_gone).then(|| control.layout().into())
}

/// The key whose history this is, or else the key itself.
fn document_of(key: Key) -> Key {
    key.as_str().strip_suffix(".history").and_then(|home| home.parse().ok()).unwrap_or(key)
}

/// Narrows several claimants to the one that the history names, or else to those with live instances.
async fn by_witness(
    store: &Store,
    claimants: Claimants,
    key: Key,
) -> Result<(Claimants, Key), StoreError> {
    if claimants.len() <= 1 {
        return Ok((claimants, key));
    }
    let history = unless_forbidden(store.read(&key.history()).await)?;
    let owner = history.and_then(|stored| History::decode(&stored.bytes).ok()?.owner);
    let owner = owner.map(|owner| Place { app: owner.app, env: owner.env });
    if let Some(recorded) = claimants.iter().find(|(layout, _)| Some(layout.into()) == owner) {
        return Ok((vec![recorded.clone()], key));
    }
    let mut live = Vec::new();
    for claimant in &claimants {
        if !unless_forbidden(store.records(claimant.0.fleet()).await)?.is_empty() {
            live.push(claimant.clone());
        }
    }
    Ok((if live.is_empty() { claimants } else { live }, key))
}

/// The claimants whose kind the key holds, or all of them if it holds no kind's rules. Flow rules
/// may also read as gateway rules, though with more warnings.
async fn by_content(
    store: &Store,
    claimants: &Claimants,
    key: &Key,
) -> Result<Claimants, StoreError> {
    let stored = unless_forbidden(store.read(key).await)?;
    let warnings = |(_, kind): &(Layout, Kind)| {
        let parsed = stored.as_ref().and_then(|stored| Rules::read(*kind, &stored.bytes).ok());
        parsed.map_or(usize::MAX, |parsed| parsed.warnings.len())
    };
    let warnings: Vec<_> = claimants.iter().map(warnings).collect();
    let fewest = warnings.iter().min();
    let fitting = claimants.iter().zip(&warnings).filter(|(_, own)| Some(*own) == fewest);
    Ok(fitting.map(|(claimant, _)| claimant.clone()).collect())
}
