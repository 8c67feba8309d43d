//! What the followers of one layer share. All but the fleet is the same for a whole source.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, watch},
    time::{Instant, timeout},
};

use super::{Status, event::Events, peers::Peers};
use crate::{
    clock::WallClock,
    key::Key,
    store::{Store, StoreError},
    unless_forbidden,
};

/// How long one listing of the fleet serves, so that the keys of one start share it.
const LISTING_LIFE: Duration = Duration::from_millis(500);
/// How long a listing may hold up a first load.
const LISTING_TIME: Duration = Duration::from_secs(3);

type Listing = Result<Arc<Peers>, StoreError>;

pub(super) struct Shared<T> {
    pub store: Store,
    pub fleet: Option<Key>,
    pub clock: WallClock,
    /// Whether work that may block is done in place, for a simulation.
    pub single_threaded: bool,
    pub events: Events<T>,
    pub status: watch::Sender<Status<T>>,
    pub listing: Mutex<Option<(Instant, Listing)>>,
}

impl<T> Shared<T> {
    /// The same, for the followers of the layer that has this fleet.
    pub fn with_fleet(&self, fleet: &Key) -> Arc<Self> {
        Arc::new(Self {
            store: self.store.clone(),
            fleet: Some(fleet.clone()),
            events: self.events.clone(),
            status: self.status.clone(),
            listing: Mutex::default(),
            ..*self
        })
    }

    /// What the fleet's live instances enforce.
    pub async fn peers(&self) -> Listing {
        let Some(fleet) = &self.fleet else { return Ok(Arc::default()) };
        let mut listing = self.listing.lock().await;
        if let Some((_, peers)) = listing.as_ref().filter(|(at, _)| at.elapsed() < LISTING_LIFE) {
            return peers.clone();
        }
        let silent = |_| StoreError::Unreachable("the fleet was not listed in time".into());
        let records =
            timeout(LISTING_TIME, self.store.records(fleet)).await.map_err(silent).flatten();
        let peers = unless_forbidden(records).map(|records| Arc::new(Peers::of(&records)));
        *listing = Some((Instant::now(), peers.clone()));
        peers
    }
}
