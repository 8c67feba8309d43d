//! Telling a layer's fleet what this instance runs of that layer, and what it refused.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use rulecast_core::{fleet::PresenceRecord, rollout::Census, sync::keep_announced};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{
    Layout,
    rule::Rules,
    status::{AgentRole, ClusterStatus, Identity, KeyStatus, LayerSwitches, Status},
    store::Store,
};

/// Whoever deletes a key may be deleting everything, this record included, and new instances learn
/// from it that the key had rules. So for this long after a deletion it is sent again and again.
const REASSERT_FOR: Duration = Duration::from_secs(5);
const REASSERT_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Reporter {
    pub store: Store,
    pub layout: Layout,
    pub identity: Arc<Identity>,
    /// See [`PresenceRecord::inherits`].
    pub inherits: Vec<String>,
    pub port: Option<SocketAddr>,
    pub cluster: watch::Receiver<ClusterStatus>,
    pub agent: Option<AgentRole>,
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
        let (mut changed_at, mut cluster) = (Instant::now(), self.cluster.clone());
        loop {
            let is_switched = self.switches(&status).is_some_and(|own| !own.in_force.is_empty());
            // What switches have let through is sent ever more rarely, as by one of a large fleet.
            let pause = match is_reasserting(&status, changed_at) {
                true => REASSERT_EVERY,
                false => Census::default().pause(record.borrow().len(), changed_at.elapsed()),
            };
            tokio::select! {
                changed = changes.changed() => match changed {
                    Ok(()) => (status, changed_at) = (changes.borrow_and_update().clone(), Instant::now()),
                    Err(_) => return,
                },
                Ok(()) = cluster.changed() => {}
                () = sleep(pause), if is_switched || is_reasserting(&status, changed_at) => {}
            }
            let new = self.record(&status);
            if *record.borrow() != new || is_reasserting(&status, changed_at) {
                record.send_replace(new);
            }
        }
    }

    fn record(&self, status: &Status<Rules>) -> String {
        let kinds =
            status.layer(self.layout.app()).map(|(kind, key)| (kind.name().into(), key.into()));
        PresenceRecord {
            identity: (*self.identity).clone(),
            inherits: self.inherits.clone(),
            port: self.port,
            agent: self.agent,
            unsaved: status.keys.iter().any(|key| key.snapshot_error.is_some()),
            switches: self.switches(status).map(Into::into),
            cluster: (&*self.cluster.borrow()).into(),
            kinds: kinds.collect(),
        }
        .encode()
    }

    fn switches<'a>(&self, status: &'a Status<Rules>) -> Option<&'a LayerSwitches> {
        status.switches.iter().find(|switches| *switches.layer == *self.layout.app())
    }
}

fn is_reasserting(status: &Status<Rules>, changed_at: Instant) -> bool {
    let has_document = |key: &KeyStatus<Rules>| {
        key.choice.stable.as_ref().is_some_and(|stable| stable.digest.is_some())
    };
    changed_at.elapsed() < REASSERT_FOR
        && status.keys.iter().any(|key| key.missing && has_document(key))
}
