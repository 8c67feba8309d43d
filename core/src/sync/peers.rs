//! What the other instances of a fleet enforce, which tells a lost key from one that never was.

use std::collections::{HashMap, HashSet};

use rulecast_base::Kind;

use crate::{
    fleet::{Channel, PresenceRecord, Provenance},
    versioned,
};

/// The versions of one document that live instances enforce.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct PeerVersions {
    /// Whether any instance enforces any version, a candidate included.
    pub any: bool,
    /// The stable versions, by where instances got them.
    stable: HashMap<Provenance, HashSet<String>>,
}

impl PeerVersions {
    pub fn has_stable(&self) -> bool {
        !self.stable.is_empty()
    }

    /// Whether instances that know better than one that got `version` from `from` run another. The
    /// key itself knows best, and a snapshot has seen edits that the history has not.
    pub fn outdates(&self, version: &str, from: Provenance) -> bool {
        let better = [Provenance::Center, Provenance::Snapshot]
            .into_iter()
            .take_while(|&other| other != from);
        better
            .filter_map(|other| self.stable.get(&other))
            .next()
            .is_some_and(|theirs| !theirs.contains(version))
    }
}

#[derive(Default)]
pub(super) struct Peers(HashMap<String, PeerVersions>);

impl Peers {
    pub fn of(records: &[String]) -> Self {
        let mut kinds = HashMap::<_, PeerVersions>::new();
        let records =
            records.iter().map(|text| versioned::decode::<PresenceRecord>(text.as_bytes()));
        for (kind, report) in records.flatten().flat_map(|record| record.kinds) {
            let Some(version) = report.runs else { continue };
            let enforced = kinds.entry(kind).or_default();
            enforced.any = true;
            if let Some(from) =
                report.from.filter(|_| report.channel != Channel::Candidate && !report.behind)
            {
                enforced.stable.entry(from).or_default().insert(version);
            }
        }
        Self(kinds)
    }

    /// Whether nobody enforces any stable document, as in the moment after a wipe, before instances are listed
    /// again.
    pub fn is_empty(&self) -> bool {
        !self.0.values().any(PeerVersions::has_stable)
    }

    pub fn enforced(&self, kind: Option<Kind>) -> PeerVersions {
        kind.and_then(|kind| self.0.get(kind.name())).cloned().unwrap_or_default()
    }
}
