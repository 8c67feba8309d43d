//! What the other instances of a fleet enforce, which tells a lost key from one that never was.

use std::collections::{HashMap, HashSet};

use rulecast_base::Kind;

use crate::{
    fleet::{Channel, PresenceRecord, Provenance},
    versioned,
};

/// The versions of one document that live instances enforce.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Enforced {
    /// Whether any instance enforces any version.
    pub any: bool,
    /// The stable versions that instances read from the key itself, or from its history while nobody
    /// had a better one.
    pub trusted: HashSet<String>,
}

#[derive(Default)]
pub(super) struct Peers(HashMap<String, Enforced>);

impl Peers {
    pub fn of(records: &[String]) -> Self {
        let mut kinds = HashMap::<_, Enforced>::new();
        let records =
            records.iter().map(|text| versioned::decode::<PresenceRecord>(text.as_bytes()));
        for (kind, report) in records.flatten().flat_map(|record| record.kinds) {
            let Some(version) = report.runs else { continue };
            let enforced = kinds.entry(kind).or_default();
            enforced.any = true;
            let is_trusted = matches!(report.from, Some(Provenance::Center | Provenance::History))
                && !report.behind;
            if is_trusted && report.channel != Channel::Candidate {
                enforced.trusted.insert(version);
            }
        }
        Self(kinds)
    }

    /// Whether nobody enforces anything, as in the moment after a wipe, before instances are listed
    /// again.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn enforced(&self, kind: Option<Kind>) -> Enforced {
        kind.and_then(|kind| self.0.get(kind.name())).cloned().unwrap_or_default()
    }
}
