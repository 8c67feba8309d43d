//! The stable rules in force, which outlast a key that is deleted or broken.

use std::collections::BTreeMap;

use rulecast_base::Digest;
use rulecast_core::{
    fleet::{Channel, Provenance},
    history::IndexEntry,
    rollout::Rollout,
    unless_forbidden,
};
use rulecast_rules::rule::{Kind, Rules};

use crate::{Control, ControlError, document::View, fleet::Fleet, history::Index};

/// What the instances enforce, or a new one would.
#[derive(Default)]
pub(crate) struct Enforced {
    /// The stored rules, or else the version of the history that stands in for them.
    pub rules: Option<Rules>,
    pub digest: Option<Digest>,
    /// That version's number, if the key is lost.
    pub number: Option<u64>,
    /// A version that the history lacks, and how many instances enforce it.
    pub unrecorded: Option<(String, usize)>,
}

impl Enforced {
    /// `rules`, with the fields that Rulecast does not use carried over from those in force.
    pub fn continued_by(&self, rules: &Rules) -> Rules {
        self.rules
            .as_ref()
            .map_or_else(|| rules.clone(), |old| rules.keeping_unknown_fields_of(old))
    }

    /// The version that every stable instance should be on.
    pub fn version(&self) -> Option<String> {
        let unrecorded = self.unrecorded.as_ref().map(|(version, _)| version.clone());
        unrecorded.or(self.digest.map(|digest| digest.short()))
    }
}

impl Fleet {
    /// The stable version that most instances run, and how many. Those that read it from the key
    /// itself count first, and then those that have it from a snapshot.
    pub fn leading_version(&self, kind: Kind) -> Option<(String, usize)> {
        let mut counts = BTreeMap::<_, (usize, usize, usize)>::new();
        let reports = self.instances.iter().filter_map(|instance| instance.kinds.get(&kind));
        for report in reports.filter(|report| report.channel != Channel::Candidate) {
            if let Some(version) = &report.runs {
                let (read_it, saved_it, all) = counts.entry(version).or_default();
                *read_it += usize::from(report.from == Some(Provenance::Center));
                *saved_it +=
                    usize::from(report.from == Some(Provenance::Snapshot) && !report.behind);
                *all += 1;
            }
        }
        let leading = counts.into_iter().max_by_key(|(_, counts)| *counts);
        leading.map(|(version, (.., all))| (version.clone(), all))
    }
}

impl Control {
    /// Reads the history and the fleet only if the key is lost.
    pub(crate) async fn enforced(&self, view: &View) -> Result<Enforced, ControlError> {
        if view.rules().is_some() {
            return self.enforced_by(view, &Index::default(), &Fleet::default()).await;
        }
        let fleet = async { Ok(unless_forbidden(self.fleet().await)?) };
        let (index, fleet) = tokio::try_join!(self.index_if_any(view), fleet)?;
        self.enforced_by(view, &index, &fleet).await
    }

    /// [`View::require_base_of`], where a key that is missing must never have had rules.
    pub(crate) async fn require_base(
        &self,
        view: &View,
        rollout: &Rollout,
    ) -> Result<(), ControlError> {
        view.require_base_of(rollout)?;
        if view.stable.is_none() && self.enforced(view).await?.version().is_some() {
            return Err(ControlError::NoStableBase(view.key().clone()));
        }
        Ok(())
    }

    pub(crate) async fn enforced_by(
        &self,
        view: &View,
        index: &Index,
        fleet: &Fleet,
    ) -> Result<Enforced, ControlError> {
        if let Some(rules) = view.rules() {
            return Ok(Enforced {
                rules: Some(rules.clone()),
                digest: view.digest(),
                ..Enforced::default()
            });
        }
        let leading = fleet.leading_version(view.kind());
        let is_leading = |entry: &IndexEntry| {
            leading
                .as_ref()
                .zip(entry.digest)
                .is_some_and(|((version, _), digest)| digest.short() == *version)
        };
        let running = index.history.entries.iter().rev().filter(|entry| is_leading(entry));
        for entry in running.chain(index.history.versions()).collect::<Vec<_>>() {
            if let Ok(rules) = self.revision(view, entry).await?.rules(view.kind()) {
                let unrecorded = leading.clone().filter(|_| !is_leading(entry));
                let (digest, number) = (entry.digest, Some(entry.number));
                return Ok(Enforced { rules: Some(rules), digest, number, unrecorded });
            }
        }
        Ok(Enforced { unrecorded: leading, ..Enforced::default() })
    }
}
