//! The live instances, as their presence records describe them.

use std::{collections::BTreeMap, net::SocketAddr};

use rulecast_core::{
    fleet::{
        AgentRole, Channel, ClusterReport, Identity, KindReport, PresenceRecord, Provenance,
        SwitchReport,
    },
    store::StoreError,
    versioned,
};
use rulecast_rules::rule::Kind;
use serde::Serialize;

use crate::{Control, ControlError, Standing, document::View};

/// A live instance.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Instance {
    /// Who it is.
    #[serde(flatten)]
    pub identity: Identity,
    /// Its command port, if it has one.
    pub port: Option<SocketAddr>,
    /// What it does, if it is an agent.
    pub agent: Option<AgentRole>,
    /// What it says of each kind. One that it has nothing to say of is left out.
    pub kinds: BTreeMap<Kind, InstanceKind>,
    /// What it says of kinds that only a later version of Rulecast knows, by name.
    pub unknown_kinds: BTreeMap<String, InstanceKind>,
    /// Whether it failed to write a snapshot.
    pub unsaved: bool,
    /// In its own app's fleet, the apps that it inherits from. Each outranks those before it.
    pub inherits: Vec<String>,
    #[serde(skip)]
    pub(crate) switches: Option<SwitchReport>,
    #[serde(skip)]
    pub(crate) cluster: ClusterReport,
    /// In a [`FleetStatus`](crate::FleetStatus), whether it runs what it should, for each kind.
    pub standings: BTreeMap<Kind, Standing>,
}

impl Instance {
    fn of(record: PresenceRecord) -> Self {
        let PresenceRecord {
            identity,
            port,
            agent,
            unsaved,
            inherits,
            switches,
            cluster,
            kinds: reports,
        } = record;
        let (mut kinds, mut unknown_kinds) = (BTreeMap::new(), BTreeMap::new());
        for (name, report) in reports {
            match name.parse() {
                Ok(kind) => kinds.insert(kind, report.into()),
                Err(_) => unknown_kinds.insert(name, report.into()),
            };
        }
        Self {
            identity,
            port,
            agent,
            kinds,
            unknown_kinds,
            unsaved,
            inherits,
            switches,
            cluster,
            standings: BTreeMap::new(),
        }
    }
}

/// What an instance says of one kind of rule.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct InstanceKind {
    /// The version that it enforces. Fallback rules have none.
    pub runs: Option<String>,
    /// Where that came from.
    pub from: Option<Provenance>,
    /// Its part in the rollout.
    pub channel: Channel,
    /// The version that it refused.
    pub refused: Option<String>,
    /// Why it refused, or could not read, a document.
    pub reason: Option<String>,
    /// Whether it is not ready, as it cannot get the document that others enforce.
    pub behind: bool,
    /// The latest step of a rollout that it has seen.
    pub sequence: Option<u64>,
}

impl From<KindReport> for InstanceKind {
    fn from(report: KindReport) -> Self {
        let KindReport { runs, from, channel, sequence, refused, reason, behind } = report;
        Self { runs, from, channel, refused, reason, behind, sequence }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Fleet {
    /// In order of id. Two processes may claim the same one.
    pub instances: Vec<Instance>,
    /// How many records could not be opened.
    pub unreadable: usize,
    /// Whether the store has no presence, so that there may be any number of instances.
    pub is_unknown: bool,
}

impl Fleet {
    /// The ids of the instances that `wanted` accepts, in order, each once.
    pub fn ids(&self, wanted: impl Fn(&Identity) -> bool) -> Vec<String> {
        let identities = self.instances.iter().map(|instance| &instance.identity);
        let mut ids: Vec<_> =
            identities.filter(|&one| wanted(one)).map(|one| one.id.clone()).collect();
        ids.dedup();
        ids
    }

    /// The highest sequence number that the store or any instance knows. The store may have
    /// lost its rollout, and instances doubt a number that goes down.
    pub fn last_sequence(&self, view: &View) -> u64 {
        let seen = self.instances.iter().filter_map(|one| one.kinds.get(&view.kind())?.sequence);
        seen.chain(view.latest().map(|rollout| rollout.sequence)).max().unwrap_or(0)
    }
}

impl Control {
    /// The live instances, in order of id.
    pub async fn instances(&self) -> Result<Vec<Instance>, ControlError> {
        Ok(self.fleet().await?.instances)
    }

    /// The keys of a document and the fleet, as a rollout needs them.
    pub(crate) async fn view_and_fleet(&self, kind: Kind) -> Result<(View, Fleet), ControlError> {
        tokio::try_join!(self.view_to_write(kind), async { Ok(self.fleet_if_known().await?) })
    }

    /// The fleet, or an unknown one where the store has no presence.
    pub(crate) async fn fleet_if_known(&self) -> Result<Fleet, StoreError> {
        match self.fleet().await {
            Err(StoreError::Lacks(_)) => Ok(Fleet { is_unknown: true, ..Fleet::default() }),
            fleet => fleet,
        }
    }

    pub(crate) async fn fleet(&self) -> Result<Fleet, StoreError> {
        let records = self.store.records(self.layout.fleet()).await?;
        let reports = records.iter().filter_map(|record| versioned::decode(record.as_bytes()).ok());
        let mut instances: Vec<_> = reports.map(Instance::of).collect();
        instances.sort_by(|a, b| a.identity.id.cmp(&b.identity.id));
        Ok(Fleet { unreadable: records.len() - instances.len(), instances, is_unknown: false })
    }
}
