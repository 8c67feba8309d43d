//! Telling a layer's fleet what this instance runs of that layer, and what it refused.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use rulecast_core::{
    fleet::{KindReport, PresenceRecord},
    sync::keep_announced,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::Composer;
use crate::{
    Layout,
    rule::{Kind, Rules},
    status::{Identity, KeyStatus, LayerSwitches, Status},
    store::Store,
};

/// During a rollout, or under a switch, the counts are sent again after a quarter of the latest
/// change's age, within these bounds: a bad step shows at once, and a long one costs the center little.
const COUNTS_EVERY: (Duration, Duration) = (Duration::from_millis(400), Duration::from_secs(5));

/// Whoever deletes a key may be deleting everything, this record included, and new instances learn
/// from it that the key had rules. So for this long after a deletion it is sent again and again.
const REASSERT_FOR: Duration = Duration::from_secs(5);

pub(crate) struct Reporter {
    pub store: Store,
    pub layout: Layout,
    pub identity: Arc<Identity>,
    /// See [`PresenceRecord::inherits`].
    pub inherits: Vec<String>,
    pub port: Option<SocketAddr>,
    /// Gives the counts of a rollout, for the app's own layer.
    pub composer: Option<Arc<Composer>>,
}

impl Reporter {
    /// Keeps the record listed until `status` closes.
    pub async fn run(self, mut status: watch::Receiver<Status<Rules>>) {
        let loaded = status.wait_for(Status::settled);
        let Ok(first) = loaded.await.map(|status| status.clone()) else { return };
        let (record, latest) = watch::channel(self.record(&first));
        let announce = keep_announced(&self.store, self.layout.fleet(), &self.identity.id, latest);
        tokio::join!(announce, self.keep_current(record, status, first));
    }

    async fn keep_current(
        &self,
        record: watch::Sender<String>,
        mut changes: watch::Receiver<Status<Rules>>,
        mut status: Status<Rules>,
    ) {
        let mut changed_at = Instant::now();
        loop {
            let on_trial = status.keys.iter().any(|key| key.choice.trial.is_some());
            let is_switched = self.switches(&status).is_some_and(|own| !own.in_force.is_empty());
            let pause = (changed_at.elapsed() / 4).clamp(COUNTS_EVERY.0, COUNTS_EVERY.1);
            tokio::select! {
                changed = changes.changed() => match changed {
                    Ok(()) => (status, changed_at) = (changes.borrow_and_update().clone(), Instant::now()),
                    Err(_) => return,
                },
                () = sleep(pause), if on_trial || is_switched || is_reasserting(&status, changed_at) => {}
            }
            let new = self.record(&status);
            if *record.borrow() != new || is_reasserting(&status, changed_at) {
                record.send_replace(new);
            }
        }
    }

    fn record(&self, status: &Status<Rules>) -> String {
        let kinds = status
            .layer(self.layout.app())
            .map(|(kind, key)| (kind.name().into(), self.kind_report(kind, key)));
        PresenceRecord {
            identity: (*self.identity).clone(),
            inherits: self.inherits.clone(),
            port: self.port,
            unsaved: status.keys.iter().any(|key| key.snapshot_error.is_some()),
            switches: self.switches(status).map(Into::into),
            kinds: kinds.collect(),
        }
        .encode()
    }

    fn switches<'a>(&self, status: &'a Status<Rules>) -> Option<&'a LayerSwitches> {
        status.switches.iter().find(|switches| *switches.layer == *self.layout.app())
    }

    fn kind_report(&self, kind: Kind, status: &KeyStatus<Rules>) -> KindReport {
        let counts =
            self.composer.as_ref().and_then(|composer| composer.counts(kind, &status.choice));
        KindReport { counts, ..status.into() }
    }
}

fn is_reasserting(status: &Status<Rules>, changed_at: Instant) -> bool {
    let has_document = |key: &KeyStatus<Rules>| {
        key.choice.stable.as_ref().is_some_and(|stable| stable.digest.is_some())
    };
    changed_at.elapsed() < REASSERT_FOR
        && status.keys.iter().any(|key| key.missing && has_document(key))
}
