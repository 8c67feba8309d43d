//! Who an instance is, and the record in which it says what it runs.

use std::{collections::BTreeMap, net::IpAddr};

use rulecast_base::Kind;
use serde::{Deserialize, Serialize};

use crate::{
    store::RECORD_LIMIT,
    sync::{Channel, Provenance},
    versioned,
};

/// What an id and its labels may take of a record, as JSON. The rest always holds the versions.
const IDENTITY_LIMIT: usize = 320;

/// What a rollout's selector knows of an instance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
pub enum IdentityError {
    /// The id is blank.
    #[error("the instance id is blank")]
    Blank,
    /// It would leave no room in the record.
    #[error("the instance id and labels take more than {IDENTITY_LIMIT} bytes")]
    TooLong,
}

impl Identity {
    /// Checks that the identity fits a record.
    pub fn check(&self) -> Result<(), IdentityError> {
        if self.id.trim().is_empty() {
            Err(IdentityError::Blank)
        } else if rulecast_base::text::json(&(&self.id, &self.labels)).len() > IDENTITY_LIMIT {
            Err(IdentityError::TooLong)
        } else {
            Ok(())
        }
    }
}

/// Calls on the resources whose rules a rollout changes, since its latest step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Calls that passed.
    #[serde(rename = "p")]
    pub passed: u64,
    /// Calls that were blocked.
    #[serde(rename = "b")]
    pub blocked: u64,
    /// On a shadowing instance, calls that the candidate would have blocked.
    #[serde(rename = "w", default, skip_serializing_if = "Option::is_none")]
    pub would_block: Option<u64>,
    /// On a canary, the calls in 10,000 that were blocked in its last minute on the stable rules.
    #[serde(rename = "r", default, skip_serializing_if = "Option::is_none")]
    pub rate_before: Option<u16>,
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
    /// Its traffic, during a rollout.
    #[serde(rename = "n", skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
}

/// An instance's presence record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Who it is.
    #[serde(flatten)]
    pub identity: Identity,
    /// Its command port, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<std::net::SocketAddr>,
    /// What it runs. A kind with nothing to say is left out.
    #[serde(default)]
    pub kinds: BTreeMap<Kind, KindReport>,
}

impl Report {
    /// The record, within [`RECORD_LIMIT`]: reasons are cut, and then counts dropped, until it fits.
    pub fn encode(mut self) -> String {
        self.kinds.retain(|_, kind| !is_default(kind));
        let mut room = RECORD_LIMIT;
        loop {
            let record = versioned::encode(&self);
            if record.len() <= RECORD_LIMIT {
                return record;
            }
            room = room * 3 / 4;
            if room > 0 {
                let reasons = self.kinds.values_mut().filter_map(|kind| kind.reason.as_mut());
                reasons.for_each(|reason| reason.truncate(reason.floor_char_boundary(room - 1)));
            } else if !self.kinds.values_mut().rev().any(|kind| kind.counts.take().is_some())
                && !self.kinds.values_mut().rev().any(|kind| kind.reason.take().is_some())
            {
                return record;
            }
        }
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
            counts: Some(Counts { passed: u64::MAX, blocked: u64::MAX, ..Counts::default() }),
        };
        let port = identity.ip.map(|ip| (ip, 65535).into());
        let report = Report { identity, port, kinds: Kind::ALL.map(|k| (k, kind.clone())).into() };
        let record = report.encode();
        assert!(record.len() <= RECORD_LIMIT, "{}", record.len());
        let read: Report = versioned::decode(record.as_bytes()).unwrap();
        assert_eq!(read.kinds[&Kind::Authority].refused, kind.refused);
    }
}
