//! The live instances, as their presence records describe them.

use std::{collections::BTreeMap, net::SocketAddr};

use rulecast_core::{
    fleet::{Identity, KindReport, Report},
    sync::{Channel, Provenance},
    versioned,
};
use rulecast_rules::rule::Kind;
use serde::Serialize;

use crate::{Control, ControlError, Traffic, document::View};

/// A live instance.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Instance {
    /// Who it is.
    #[serde(flatten)]
    pub identity: Identity,
    /// Its command port, if it has one.
    pub port: Option<SocketAddr>,
    /// What it says of each kind. One that it has nothing to say of is left out.
    pub kinds: BTreeMap<Kind, InstanceKind>,
}

/// What an instance says of one kind of rule.
#[derive(Clone, Debug, Default, Serialize)]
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
    /// Its calls on the resources that a rollout changes, since the rollout's latest step.
    pub traffic: Option<Traffic>,
    /// The latest step of a rollout that it has seen.
    pub sequence: Option<u64>,
    #[serde(skip)]
    pub(crate) block_rate_before: Option<f64>,
}

impl From<KindReport> for InstanceKind {
    fn from(report: KindReport) -> Self {
        let KindReport { runs, from, channel, sequence, refused, reason, counts } = report;
        let traffic = counts.map(|counts| Traffic {
            passed: counts.passed,
            blocked: counts.blocked,
            would_block: counts.would_block,
        });
        let block_rate_before =
            counts.and_then(|counts| counts.rate_before).map(|rate| f64::from(rate) / 100.0);
        Self { runs, from, channel, refused, reason, traffic, sequence, block_rate_before }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Fleet {
    /// In order of id. Two processes may claim the same one.
    pub instances: Vec<Instance>,
    /// How many records could not be opened.
    pub unreadable: usize,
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
        let seen = self.instances.iter().filter_map(|one| one.kinds.get(&view.kind)?.sequence);
        seen.chain(view.latest().map(|rollout| rollout.sequence)).max().unwrap_or(0)
    }
}

impl Control {
    /// The live instances, in order of id.
    pub async fn instances(&self) -> Result<Vec<Instance>, ControlError> {
        Ok(self.fleet().await?.instances)
    }

    pub(crate) async fn fleet(&self) -> Result<Fleet, ControlError> {
        let records = self.store.records(self.layout.fleet()).await?;
        let reports = records.iter().filter_map(|record| versioned::decode(record.as_bytes()).ok());
        let instance = |Report { identity, port, kinds }| {
            let kinds = kinds.into_iter().map(|(kind, report)| (kind, report.into())).collect();
            Instance { identity, port, kinds }
        };
        let mut instances: Vec<_> = reports.map(instance).collect();
        instances.sort_by(|a, b| a.identity.id.cmp(&b.identity.id));
        Ok(Fleet { unreadable: records.len() - instances.len(), instances })
    }
}
