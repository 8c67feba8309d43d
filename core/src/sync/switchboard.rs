//! Decides which switches are in force, from each layer's document, from those in the state
//! directory, and from the time. The last two need no source, so they work through an outage.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use rulecast_base::Printable;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use super::{
    ApplySwitches, KeyStatus, Layer, LayerSwitches, SourceEvent, Status, SwitchInForce,
    shared::Shared,
};
use crate::{
    key::Key,
    store::{Store, StoreError},
    switches::{Switch, Switches},
    versioned,
};

/// How often the local documents are read. The time of day can jump, so a pending expiry is
/// checked as often.
pub(super) const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Switchboard<T> {
    pub shared: Arc<Shared<T>>,
    pub layers: Vec<Layer>,
    /// What the followers of the layers' documents have read, in the order of `layers`.
    pub stored: watch::Receiver<Status<Switches>>,
    pub apply: ApplySwitches,
}

/// Each layer's local document, once they have been read.
type Local = Option<Vec<Switches>>;

impl<T: Send + Sync + 'static> Switchboard<T> {
    /// Never ends.
    pub async fn run(self, directory: Option<Store>) {
        let keys: Vec<_> =
            self.layers.iter().map(|layer| layer.layout.switches().clone()).collect();
        let (sender, local) = watch::channel(directory.is_none().then(Vec::new));
        let reading = async {
            if let Some(directory) = directory {
                keep_reading(&directory, &keys, &sender).await;
            }
        };
        tokio::join!(reading, self.keep_in_force(local));
    }

    async fn keep_in_force(mut self, mut local: watch::Receiver<Local>) {
        loop {
            let old = self.shared.status.borrow().switches.clone();
            let (stored, now) = (self.stored.borrow_and_update().clone(), (self.shared.clock)());
            let documents = local.borrow_and_update().clone();
            let layers = self.layers.iter().zip(&stored.keys).zip(&old).enumerate();
            let new = layers.map(|(rank, ((layer, stored), old))| LayerSwitches {
                settled: stored.settled && documents.is_some(),
                ..survey(layer, stored, documents.as_ref().and_then(|all| all.get(rank)), old, now)
            });
            let new: Vec<_> = new.collect();
            let ends =
                new.iter().flat_map(|layer| &layer.in_force).filter_map(|one| one.switch.until);
            let next_end = ends.min().map(|until| until.saturating_mul(1000));
            if new != old {
                self.change(&old, new).await;
            }
            let left = next_end.map(|end| end.saturating_sub((self.shared.clock)()));
            let pause = Duration::from_millis(left.unwrap_or_default()).min(LOOK_EVERY);
            tokio::select! {
                Ok(()) = self.stored.changed() => {}
                Ok(()) = local.changed() => {}
                () = sleep(pause), if left.is_some() => {}
            }
        }
    }

    /// Puts `new` in force, and only then tells of it.
    async fn change(&self, old: &[LayerSwitches], new: Vec<LayerSwitches>) {
        if old.iter().zip(&new).any(|(old, new)| old.in_force != new.in_force) {
            let (apply, new) = (self.apply.clone(), new.clone());
            if let Err(error) = spawn_blocking(move || apply(&new)).await {
                return tracing::error!(%error, "cannot put the switches in force");
            }
        }
        self.shared.status.send_modify(|status| status.switches.clone_from(&new));
        for (old, new) in old.iter().zip(new) {
            if (&old.in_force, &old.refusal) != (&new.in_force, &new.refusal) {
                self.shared.events.emit(SourceEvent::Switched(new));
            }
        }
    }
}

/// What a layer's documents mean at `now`. A switch that `old` has too goes on with its count.
fn survey(
    layer: &Layer,
    stored: &KeyStatus<Switches>,
    local: Option<&Switches>,
    old: &LayerSwitches,
    now: u64,
) -> LayerSwitches {
    let id = layer.identity.as_ref().map(|identity| &*identity.id);
    let running = stored.choice.running.as_ref();
    let mut in_force = Vec::new();
    for (document, local) in [(running.map(|running| &*running.value), false), (local, true)] {
        let switches = document.into_iter().flat_map(|document| document.in_force(now));
        let put_in_force = |switch: Switch| {
            let is_it =
                |one: &&SwitchInForce| one.local == local && one.switch.scope == switch.scope;
            let count = old.in_force.iter().find(is_it).map(|one| one.would_block.clone());
            SwitchInForce { switch, local, would_block: count.unwrap_or_default() }
        };
        in_force.extend(switches.filter_map(|switch| switch.on_instance(id)).map(put_in_force));
    }
    let (digest, refusal) = (running.and_then(|it| it.digest), stored.refusals.first().cloned());
    LayerSwitches { digest, refusal, in_force, ..old.clone() }
}

/// A local document that is removed has no switches. One that cannot be read keeps those it had.
async fn keep_reading(directory: &Store, keys: &[Key], sender: &watch::Sender<Local>) {
    let mut documents = vec![Switches::default(); keys.len()];
    let mut failures = vec![None; keys.len()];
    loop {
        let readings = join_all(keys.iter().map(|key| read(directory, key))).await;
        for (rank, reading) in readings.into_iter().enumerate() {
            let failure = reading.map(|document| documents[rank] = document).err();
            if let Some(error) = failure.as_ref().filter(|_| failure != failures[rank]) {
                let (key, error) = (&keys[rank], error.to_string());
                tracing::warn!(%directory, %key, error = %Printable(&error), "cannot read the local switches");
            }
            failures[rank] = failure;
        }
        if sender.borrow().as_ref() != Some(&documents) {
            sender.send_replace(Some(documents.clone()));
        }
        sleep(LOOK_EVERY).await;
    }
}

async fn read(directory: &Store, key: &Key) -> Result<Switches, StoreError> {
    let Some(stored) = directory.read(key).await? else { return Ok(Switches::default()) };
    versioned::decode(&stored.bytes).map_err(|error| StoreError::Refused(error.to_string()))
}
