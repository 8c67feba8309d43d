//! All that an instance tells its fleets: its record in each, and its calls during a rollout.

use futures_util::future::{BoxFuture, join_all};
use rulecast_core::sync::Layer;
use tokio::sync::watch;

use super::{health::report_health, report::Reporter};
use crate::{
    Engine,
    rule::Rules,
    status::{AgentRole, ClusterStatus, Status},
    store::Store,
};

/// Gets the rules to a service in another process, and has the speaker say what has arrived there.
/// It should end soon after its channel closes.
pub type Deputy =
    Box<dyn FnOnce(Speaker, watch::Receiver<Status<Rules>>) -> BoxFuture<'static, ()> + Send>;

/// How the service is that an instance speaks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pulse {
    /// Its calls are being counted.
    Alive,
    /// It does not answer, so this time shows nothing.
    Silent,
    /// It has gone without a word, which a guard is to take for a crash.
    Dead,
}

/// Speaks for one instance.
pub struct Speaker {
    pub(crate) engine: Engine,
    /// `None` where the store has no presence.
    pub(crate) store: Option<Store>,
    /// The app's own, and then those that it inherits, each outranking the next.
    pub(crate) layers: Vec<Layer>,
    pub(crate) port: Option<std::net::SocketAddr>,
    pub(crate) cluster: watch::Receiver<ClusterStatus>,
    pub(crate) agent: Option<AgentRole>,
}

impl Speaker {
    /// The instance's engine.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// How it shares fleet-wide rules, as that changes.
    pub fn cluster(&self) -> watch::Receiver<ClusterStatus> {
        self.cluster.clone()
    }

    /// Lists the instance as running what `status` says, until that closes.
    pub async fn speak(
        &self,
        status: watch::Receiver<Status<Rules>>,
        pulse: watch::Receiver<Pulse>,
    ) {
        let Some(store) = &self.store else { return };
        let report = |(rank, layer): (usize, &Layer)| {
            // Only the first record, that of the app's own fleet, says what it inherits.
            let inherited = self.layers[1..].iter().rev().filter(|_| rank == 0);
            let reporter = Reporter {
                store: store.clone(),
                layout: layer.layout.clone(),
                identity: layer.identity.clone()?,
                inherits: inherited.map(|layer| layer.layout.app().into()).collect(),
                port: self.port,
                cluster: self.cluster(),
                agent: self.agent,
            };
            Some(reporter.run(status.clone()))
        };
        let records = join_all(self.layers.iter().enumerate().filter_map(report));
        tokio::join!(records, report_health(self, store, &status, &pulse));
    }
}
