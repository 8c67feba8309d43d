//! Who an instance is, and the record in which it says what it runs.

use std::{collections::BTreeMap, mem::take, net::IpAddr};

use rulecast_base::{Kind, text::json};
use serde::{Deserialize, Serialize};

use crate::versioned::{self, Versioned};

/// The most bytes that a record takes, so that a large fleet is quick to list.
const RECORD_LIMIT: usize = 1000;
/// What an id and its labels may take of a record, as JSON. The rest always holds the versions.
const IDENTITY_LIMIT: usize = 320;

/// What a rollout's selector knows of an instance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Identity {
    /// Its name, unique in its fleet.
    pub id: String,
    /// Its address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ip: Option<IpAddr>,
    /// Its labels, such as `zone=b`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

/// An identity that a fleet cannot list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IdentityError {
    /// The id is blank.
    #[error("the instance id is blank")]
    Blank,
    /// It would leave no room in the record.
    #[error("the instance id and labels take more than {IDENTITY_LIMIT} bytes")]
    TooLong,
}

impl Identity {
    /// Who an instance of `app` is in the fleet of a layer that it inherits. Ids are unique only
    /// within an app, so there it is `app/id`. It also gets the label `app`, unless it has one.
    pub fn inheriting(&self, app: &str) -> Self {
        let mut labels = self.labels.clone();
        labels.entry("app".into()).or_insert_with(|| app.into());
        Self { id: format!("{app}/{}", self.id), ip: self.ip, labels }
    }

    /// Checks that the identity fits a record.
    pub fn check(&self) -> Result<(), IdentityError> {
        if self.id.trim().is_empty() {
            Err(IdentityError::Blank)
        } else if json(&(&self.id, &self.labels)).len() > IDENTITY_LIMIT {
            Err(IdentityError::TooLong)
        } else {
            Ok(())
        }
    }
}

/// An instance's part in a rollout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    /// It enforces the stable document.
    #[default]
    Stable,
    /// It enforces the candidate.
    Candidate,
    /// It enforces the stable document, and counts what the candidate would block.
    Shadow,
}

/// Where a value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Provenance {
    /// Its key in the store.
    Center,
    /// Its key, in a gray release that the center serves to only some instances.
    #[strum(serialize = "gray release")]
    Gray,
    /// The key's history, as the key itself is deleted or broken.
    History,
    /// The disk snapshot of an earlier run.
    Snapshot,
    /// The program's bundled fallback.
    Fallback,
}

/// What an instance says of one kind. The stored names are short because the record is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KindReport {
    /// The short digest of the document that it enforces.
    #[serde(rename = "d", skip_serializing_if = "Option::is_none")]
    pub runs: Option<String>,
    /// Where that came from.
    #[serde(rename = "f", skip_serializing_if = "Option::is_none")]
    pub from: Option<Provenance>,
    /// Its part in the rollout.
    #[serde(rename = "c", skip_serializing_if = "is_default")]
    pub channel: Channel,
    /// The sequence number of the latest rollout document that it has acted on.
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// The short digest of a document that it refused.
    #[serde(rename = "x", skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// Why it refused, or could not read, a document. It may be cut short.
    #[serde(rename = "e", skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether it is not ready because it cannot get the document that other instances enforce.
    #[serde(rename = "b", skip_serializing_if = "is_default")]
    pub behind: bool,
}

/// What an instance says of its switches in one layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SwitchReport {
    /// The short digest of the document that it has.
    #[serde(rename = "d", skip_serializing_if = "Option::is_none")]
    pub runs: Option<String>,
    /// Why it refused, or could not read, the document. It may be cut short.
    #[serde(rename = "e", skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How many of that document's switches are in force on it.
    #[serde(rename = "n", skip_serializing_if = "is_default")]
    pub stored: usize,
    /// For each of those that there is room for, by its scope's id, the calls that it let through.
    #[serde(rename = "w", skip_serializing_if = "BTreeMap::is_empty")]
    pub would_block: BTreeMap<String, u64>,
    /// How many switches from its state directory are in force.
    #[serde(rename = "l", skip_serializing_if = "is_default")]
    pub local: usize,
    /// The calls that those let through.
    #[serde(rename = "v", skip_serializing_if = "is_default")]
    pub local_would_block: u64,
    /// When the last of those ends, in seconds since 1970; `u64::MAX` if one has no expiry.
    #[serde(rename = "u", skip_serializing_if = "Option::is_none")]
    pub local_until: Option<u64>,
}

/// How the backend of an instance's fleet-wide limits is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum BackendState {
    /// The first attempt to reach it is under way.
    #[default]
    Connecting,
    /// It decides calls.
    Counting,
    /// It is back, and is learning what has passed. That takes little more than a second.
    Rejoining,
    /// It cannot be used.
    #[serde(other)]
    Down,
}

/// What an instance says of how it shares fleet-wide rules.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterReport {
    /// The address of its backend, if there is room for it.
    #[serde(rename = "b", skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    /// How that is doing, if it has one.
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub state: Option<BackendState>,
    /// What went wrong with it. It may be cut short.
    #[serde(rename = "e", skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether it has not been able to learn the fleet's size.
    #[serde(rename = "u", skip_serializing_if = "is_default")]
    pub lacks_size: bool,
}

/// What an instance does that is an agent, and so what it can see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AgentRole {
    /// It answers checks. It sees calls begin, and never end.
    #[strum(serialize = "agent for checks")]
    Checks,
    /// It is linked to a Java service, which tells it each resource's counts and mean latency.
    #[strum(serialize = "agent for Java")]
    Java,
    /// It writes files or hands out tokens, and hears nothing back.
    #[serde(other)]
    #[strum(serialize = "agent for files")]
    Files,
}

/// An instance's presence record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PresenceRecord {
    /// Who it is.
    #[serde(flatten)]
    pub identity: Identity,
    /// Its command port, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<std::net::SocketAddr>,
    /// What it does, if it is an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentRole>,
    /// Whether it failed to write a snapshot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsaved: bool,
    /// In its own app's fleet, the apps that it inherits from. Each outranks those before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherits: Vec<String>,
    /// Its switches. The first release knows none, and does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switches: Option<SwitchReport>,
    /// How it shares fleet-wide rules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: ClusterReport,
    /// What it runs, by the kind's name, since a later version may know more kinds than this one.
    /// A kind with nothing to say is left out.
    #[serde(default)]
    pub kinds: BTreeMap<String, KindReport>,
}

impl Versioned for PresenceRecord {}

/// What a record that is too long does without, in order. Each tells whether it removed anything.
const ECONOMIES: [fn(&mut PresenceRecord) -> bool; 12] = [
    |record| record.switches.as_mut().and_then(|own| own.would_block.pop_last()).is_some(),
    |record| record.switches.as_mut().and_then(|own| own.reason.as_mut()).is_some_and(shorten),
    |record| {
        record.cluster.reason.as_mut().is_some_and(|reason| reason.len() > 100 && shorten(reason))
    },
    |record| record.economize(|kind| kind.reason.as_mut().is_some_and(shorten)),
    |record| record.economize(|kind| kind.reason.take().is_some()),
    |record| record.economize(|kind| kind.from.take().is_some()),
    |record| record.cluster.reason.take().or_else(|| record.cluster.backend.take()).is_some(),
    |record| record.inherits.pop().is_some(),
    |record| record.switches.as_mut().is_some_and(|own| take(&mut own.local_would_block) > 0),
    |record| record.switches.as_mut().and_then(|own| own.local_until.take()).is_some(),
    |record| !is_default(&take(&mut record.cluster)),
    |record| record.economize(|kind| kind.refused.take().is_some()),
];

fn shorten(reason: &mut String) -> bool {
    let length = reason.len();
    reason.truncate(reason.floor_char_boundary(length.min(RECORD_LIMIT) * 3 / 4));
    length > 0
}

impl PresenceRecord {
    /// What it says of one kind.
    pub fn of(&self, kind: Kind) -> Option<&KindReport> {
        self.kinds.get(kind.name())
    }

    /// The record, cut down to 1,000 bytes.
    pub fn encode(mut self) -> String {
        self.kinds.retain(|_, kind| !is_default(kind));
        let mut record = versioned::encode(&self);
        for economy in ECONOMIES {
            while record.len() > RECORD_LIMIT && economy(&mut self) {
                record = versioned::encode(&self);
            }
        }
        record
    }

    /// Applies `economy` to the longest kind that it helps.
    fn economize(&mut self, economy: fn(&mut KindReport) -> bool) -> bool {
        let mut kinds: Vec<_> = self.kinds.values_mut().collect();
        kinds.sort_by_cached_key(|kind| json(kind).len());
        kinds.into_iter().rev().any(economy)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_report_fits_and_keeps_its_versions() {
        let identity = Identity {
            id: "i".repeat(IDENTITY_LIMIT - 7),
            ip: Some([0xffff_u16; 8].into()),
            labels: BTreeMap::new(),
        };
        identity.check().unwrap();
        let kind = KindReport {
            runs: Some("a".repeat(12)),
            from: Some(Provenance::Snapshot),
            channel: Channel::Candidate,
            sequence: Some(1_000_000),
            refused: Some("b".repeat(12)),
            reason: Some("原因\"".repeat(1000)),
            behind: false,
        };
        let switches = SwitchReport {
            runs: kind.runs.clone(),
            reason: kind.reason.clone(),
            stored: 100,
            would_block: (0..100).map(|id| (format!("{id:06}"), u64::MAX)).collect(),
            local: 100,
            local_would_block: u64::MAX,
            local_until: Some(u64::MAX),
        };
        let port = identity.ip.map(|ip| (ip, 65535).into());
        for in_use in [&Kind::ALL[..5], &Kind::ALL] {
            let kinds = in_use.iter().map(|name| (name.to_string(), kind.clone())).collect();
            let (identity, inherits) = (identity.clone(), vec!["platform".repeat(20); 4]);
            let record = PresenceRecord {
                identity,
                port,
                agent: Some(AgentRole::Checks),
                unsaved: true,
                inherits,
                switches: Some(switches.clone()),
                cluster: ClusterReport {
                    backend: Some("h".repeat(500)),
                    state: Some(BackendState::Rejoining),
                    reason: kind.reason.clone(),
                    lacks_size: true,
                },
                kinds,
            }
            .encode();
            assert!(record.len() <= RECORD_LIMIT, "{}", record.len());
            let read: PresenceRecord = versioned::decode(record.as_bytes()).unwrap();
            assert_eq!(read.kinds.len(), in_use.len());
            assert!(read.kinds.values().all(|read| read.runs == kind.runs));
            assert_eq!(read.switches.unwrap().runs, switches.runs);
            assert!(in_use.len() > 5 || read.kinds.values().all(|read| read.refused.is_some()));
        }
    }
}
