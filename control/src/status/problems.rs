//! Judging what is stored and what each instance runs.

use std::{collections::BTreeMap, fmt, sync::Arc};

use rulecast_base::{Kind, Message};
use rulecast_core::{
    fleet::{Channel, Provenance},
    key::Key,
    rollout::State,
    store::{Ability, Finding, StoreError},
    switches::Switch,
};
use serde::Serialize;

use super::{KindStatus, Mover};
use crate::{InstanceKind, document::View, enforced::Enforced, fleet::Fleet};

/// Something that needs attention.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Problem {
    /// What sort of thing.
    #[serde(rename = "type")]
    pub problem: ProblemType,
    /// The inherited layer that it is in, unless it is the app's own.
    pub layer: Option<Arc<str>>,
    /// The kind of rule, if it concerns one.
    pub kind: Option<Kind>,
    /// The instances that it concerns.
    pub instances: Vec<String>,
    /// What it is, and how to mend it. [`Trouble`] and [`Finding`] list the codes.
    #[serde(flatten)]
    pub message: Message,
}

/// The sorts of [`Problem`], the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ProblemType {
    /// A stored document cannot be read.
    Invalid,
    /// A key is gone, and its last rules are still enforced.
    DeletedButEnforced,
    /// A key is lost, and some instances lack what the others enforce.
    Split,
    /// Rules are switched off.
    SwitchedOff,
    /// A fleet-wide limit is not held as it should be.
    FleetLimit,
    /// Rules cannot work where they are meant to.
    Futile,
    /// An edit of the stable key has overtaken the open rollout.
    Superseded,
    /// The open rollout's canaries are over a limit.
    Harm,
    /// The open rollout's guard has gone.
    LostGuard,
    /// The open rollout selects no live instance.
    NoCanaries,
    /// A promotion has begun and not finished.
    Promoting,
    /// Instances refused a document.
    Refused,
    /// Instances run something other than what is stored for them.
    Drift,
    /// Rules are stored where nobody reads them, or the center treats some instances differently.
    Store,
    /// Instances cannot write their snapshots.
    Unsaved,
    /// Two live processes have the same id.
    DuplicateId,
    /// Some presence records cannot be read.
    UnreadableRecords,
    /// The store has no presence, so nothing is known of the instances.
    NoPresence,
}

/// Whether an instance runs what it should, for one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Standing {
    /// It runs the stable rules, or the candidate that is meant for it.
    Current,
    /// It refused a document, or could not read one.
    Refused,
    /// It runs something else.
    Drift,
}

/// What an instance enforces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Runs {
    /// The version. Fallback rules have none.
    pub version: Option<String>,
    /// Where it came from; `None` if it has no rules.
    pub from: Option<Provenance>,
}

impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.version, self.from) {
            (Some(version), None | Some(Provenance::Center)) => f.write_str(version),
            (Some(version), Some(from)) => write!(f, "{version} from the {from}"),
            (None, Some(_)) => f.write_str("fallback rules"),
            (None, None) => f.write_str("no rules"),
        }
    }
}

/// The codes and parameters of a [`Problem`]'s message.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each sentence documents its variant")]
pub enum Trouble {
    #[error("{key} is not valid: {reason}")]
    InvalidDocument { key: Key, reason: Message },
    #[error("{reason}")]
    UnreadableRollout { reason: Message },
    #[error(
        "{key} is {loss}, but version {number} of its history is still enforced; \
         `rulecast rollback {kind} --app {app}` puts it back, and publishing [] clears it",
        loss = loss(*.deleted)
    )]
    LostButRecorded { key: Key, deleted: bool, app: Arc<str>, kind: Kind, number: u64 },
    #[error(
        "{key} is {loss}, but {version} is still enforced, and its history lacks that; \
         `rulecast restore {kind} --app {app}` puts it back",
        loss = loss(*.deleted)
    )]
    LostAndUnrecorded { key: Key, deleted: bool, app: Arc<str>, kind: Kind, version: String },
    #[error(
        "the fleet is split until the key is mended: running {runs}, not {expected}{}",
        if *.ready { "" } else { ", and not ready" }
    )]
    Split { runs: Runs, expected: String, ready: bool },
    #[error(
        "{alias} exists too, but only {key} is read; put the rules that you want in one of the two, and then delete the other"
    )]
    AliasIgnored { key: Key, alias: Key },
    #[error("rollout {id} is superseded by a change of {key}; abort it")]
    RolloutSuperseded { id: String, key: Key },
    #[error("rollout {id} is half promoted; promote it again")]
    HalfPromoted { id: String },
    #[error("rollout {id} has no canaries; widen or abort it")]
    NoCanaries { id: String },
    #[error("rollout {id} does harm to {name}; abort it")]
    Harm { id: String, name: String },
    #[error(
        "the guard of rollout {id} has gone, so its canaries return to the stable rules; the same `rollout run` resumes it"
    )]
    LostGuard { id: String },
    #[error("refused, and running {runs}: {reason}")]
    Refused { runs: Runs, reason: String },
    #[error("drift: running {runs}, not {expected}")]
    Drift { runs: Runs, expected: String },
    #[error("drift: running the candidate {runs}")]
    StrayCandidate { runs: Runs },
    #[error(
        "cannot write a snapshot, so a restart during an outage would have no rules; set RULECAST_STATE_DIR to a writable directory"
    )]
    Unsaved,
    #[error(
        "switched off by {}{}: {switch}",
        .switch.author,
        .seconds_left.map(for_another).unwrap_or_default()
    )]
    SwitchedOff { switch: Box<Switch>, seconds_left: Option<u64> },
    #[error(
        "local switches are in force; `rulecast enable --all --local --app {app}` on the host ends them"
    )]
    LocalSwitches { app: Arc<str> },
    #[error(
        "{key} is deleted or broken, and instances keep their switches; `rulecast disable` or `enable` writes it again"
    )]
    SwitchesLost { key: Key },
    #[error(
        "running other switches than the stored ones{}",
        .reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
    )]
    OtherSwitches { reason: Option<String> },
    #[error("enforcing rules that are switched off, as this version of Rulecast has no switches")]
    SwitchesIgnored,
    #[error(
        "the backend of the fleet-wide limits is down, so {}: {reason}", without_backend(.unenforced)
    )]
    BackendDown { reason: String, unenforced: Vec<String> },
    #[error("where the backend declines a fleet-wide limit, {}: {reason}", without_backend(.unenforced))]
    BackendDeclines { reason: String, unenforced: Vec<String> },
    #[error(
        "there are fleet-wide totals, and no instance is listed; one that may not list itself, and has no backend, enforces the whole of each"
    )]
    NobodyListed,
    #[error(
        "instances differ in their cluster backend, so together they can pass more than a total; give all the same RULECAST_CLUSTER"
    )]
    SeveralBackends,
    #[error(
        "enforcing up to the whole of each fleet-wide total, as the fleet's size cannot be read"
    )]
    SizeUnknown,
    #[error(
        "enforcing the whole of each fleet-wide total, as this version of Rulecast cannot share one"
    )]
    TotalsIgnored,
    #[error(
        "an agent that answers checks never sees a call end, so these cannot work there: {}",
        .rules.join(", ")
    )]
    NeedsEnds { rules: Vec<String> },
    #[error("these API groups do not exist, so their rules limit nothing: {}", .names.join(", "))]
    NoSuchGroups { names: Vec<String> },
    #[error(
        "several processes are listed with one id; unless one has just crashed, give each its own RULECAST_INSTANCE"
    )]
    DuplicateId,
    #[error("{count} instances have records that cannot be read")]
    UnreadableRecords { count: usize },
    #[error("{}", StoreError::Lacks(Ability::Presence))]
    NoPresence,
    #[error("running {runs}, not {expected}; merge or abandon it in the center")]
    OnGrayRelease { runs: Runs, expected: String },
}

fn without_backend(unenforced: &[String]) -> String {
    let verb = match unenforced {
        [] => return "instances go by their shares".into(),
        [_] => "is",
        _ => "are",
    };
    format!(
        "{} {verb} not enforced, as fallbackToLocalWhenFail is false, and any other rule goes by shares",
        rulecast_base::Printable(&unenforced.join(", "))
    )
}

fn loss(deleted: bool) -> &'static str {
    if deleted { "deleted" } else { "broken" }
}

impl Trouble {
    pub(crate) fn about(&self, kind: Option<Kind>, instances: Vec<String>) -> Problem {
        let problem = match self {
            Self::LostButRecorded { deleted: true, .. }
            | Self::LostAndUnrecorded { deleted: true, .. } => ProblemType::DeletedButEnforced,
            Self::InvalidDocument { .. }
            | Self::UnreadableRollout { .. }
            | Self::LostButRecorded { .. }
            | Self::LostAndUnrecorded { .. } => ProblemType::Invalid,
            Self::Split { .. } => ProblemType::Split,
            Self::AliasIgnored { .. } | Self::OnGrayRelease { .. } => ProblemType::Store,
            Self::NoPresence => ProblemType::NoPresence,
            Self::RolloutSuperseded { .. } => ProblemType::Superseded,
            Self::HalfPromoted { .. } => ProblemType::Promoting,
            Self::Harm { .. } => ProblemType::Harm,
            Self::LostGuard { .. } => ProblemType::LostGuard,
            Self::NoCanaries { .. } => ProblemType::NoCanaries,
            Self::Refused { .. } => ProblemType::Refused,
            Self::Drift { .. } | Self::StrayCandidate { .. } => ProblemType::Drift,
            Self::SwitchedOff { .. } | Self::LocalSwitches { .. } => ProblemType::SwitchedOff,
            Self::SwitchesLost { .. } => ProblemType::Invalid,
            Self::OtherSwitches { .. } | Self::SwitchesIgnored => ProblemType::Drift,
            Self::BackendDown { .. }
            | Self::BackendDeclines { .. }
            | Self::SeveralBackends
            | Self::NobodyListed
            | Self::SizeUnknown
            | Self::TotalsIgnored => ProblemType::FleetLimit,
            Self::NeedsEnds { .. } | Self::NoSuchGroups { .. } => ProblemType::Futile,
            Self::Unsaved => ProblemType::Unsaved,
            Self::DuplicateId => ProblemType::DuplicateId,
            Self::UnreadableRecords { .. } => ProblemType::UnreadableRecords,
        };
        Problem { problem, layer: None, kind, instances, message: Message::of(self) }
    }
}

pub(super) fn of_store(finding: &Finding) -> Problem {
    Problem {
        problem: ProblemType::Store,
        layer: None,
        kind: None,
        instances: Vec::new(),
        message: Message::of(finding),
    }
}

pub(super) fn of_fleet(fleet: &Fleet) -> Vec<Problem> {
    let namesakes = fleet.instances.chunk_by(|a, b| a.identity.id == b.identity.id);
    let twins = namesakes.filter(|same| same.len() > 1).map(|same| same[0].identity.id.clone());
    let unsaved =
        fleet.instances.iter().filter(|one| one.unsaved).map(|one| one.identity.id.clone());
    let groups =
        [(Trouble::DuplicateId, twins.collect::<Vec<_>>()), (Trouble::Unsaved, unsaved.collect())];
    let groups = groups.into_iter().filter(|(_, ids)| !ids.is_empty());
    let mut problems: Vec<_> = groups.map(|(trouble, ids)| trouble.about(None, ids)).collect();
    problems.extend(fleet.is_unknown.then(|| Trouble::NoPresence.about(None, Vec::new())));
    if fleet.unreadable > 0 {
        problems
            .push(Trouble::UnreadableRecords { count: fleet.unreadable }.about(None, Vec::new()));
    }
    problems
}

pub(super) fn of_keys(
    view: &View,
    status: &KindStatus,
    enforced: &Enforced,
    ignored_alias: Option<Key>,
    fleet: &Fleet,
) -> Vec<Problem> {
    let (kind, key, deleted) = (view.kind(), || view.key().clone(), view.stable.is_none());
    let mut troubles = Vec::new();
    if let Some(error) = view.stable.as_ref().and_then(|stable| stable.rules().err()) {
        troubles.push(Trouble::InvalidDocument { key: key(), reason: Message::of(error) });
    }
    troubles.extend(
        view.require_readable()
            .err()
            .map(|error| Trouble::UnreadableRollout { reason: error.message() }),
    );
    troubles.extend(ignored_alias.map(|alias| Trouble::AliasIgnored { key: key(), alias }));
    if let Some(rollout) = status.rollout.as_ref().filter(|_| view.open().is_some()) {
        let id = rollout.id.clone();
        troubles.extend(match rollout.state {
            _ if !rollout.under_way => Some(Trouble::RolloutSuperseded { id, key: key() }),
            State::Promoting => Some(Trouble::HalfPromoted { id }),
            _ if rollout.mover == Mover::LostGuard => Some(Trouble::LostGuard { id }),
            _ if let Some(harmed) = rollout.health.harm() => {
                Some(Trouble::Harm { id, name: harmed.name.clone() })
            }
            _ => (rollout.canaries.is_empty() && !fleet.is_unknown)
                .then_some(Trouble::NoCanaries { id }),
        });
    }
    let mut problems: Vec<_> =
        troubles.iter().map(|trouble| trouble.about(Some(kind), Vec::new())).collect();

    // A key that was cleared and then deleted is no loss.
    let has_rules = enforced.rules.as_ref().is_some_and(|rules| !rules.is_empty());
    let app = view.name.layer.clone();
    let lost =
        match (enforced.unrecorded.clone(), enforced.number.filter(|_| has_rules || !deleted)) {
            (Some((version, _)), _) => {
                Some(Trouble::LostAndUnrecorded { key: key(), deleted, app, kind, version })
            }
            (None, number) => number.map(|number| Trouble::LostButRecorded {
                key: key(),
                deleted,
                app,
                kind,
                number,
            }),
        };
    let holders = (fleet.instances.iter())
        .filter(|instance| instance.kinds.get(&kind).is_some_and(|of| of.runs == status.enforced))
        .map(|instance| instance.identity.id.clone());
    problems.extend(lost.map(|lost| lost.about(Some(kind), holders.collect())));
    problems
}

/// Gives each instance its standing. Instances with the same trouble share one problem.
pub(super) fn judge_instances(
    view: &View,
    status: &KindStatus,
    enforced: &Enforced,
    fleet: &mut Fleet,
) -> Vec<Problem> {
    let (kind, silent) = (view.kind(), InstanceKind::default());
    let mut problems = BTreeMap::new();
    for instance in &mut fleet.instances {
        let (id, report) = (&instance.identity.id, instance.kinds.get(&kind).unwrap_or(&silent));
        let trial = (status.rollout.as_ref())
            .filter(|rollout| !rollout.shadow && rollout.canaries.binary_search(id).is_ok());
        let expected =
            trial.map(|rollout| rollout.candidate.clone()).or_else(|| enforced.version());
        let runs = || Runs { version: report.runs.clone(), from: report.from };
        let is_lost = view.rules().is_none();
        // An instance that starts while the key is lost joins no rollout, and none stays without its guard.
        let may_be_stable =
            is_lost || trial.is_some_and(|rollout| rollout.mover == Mover::LostGuard);
        let is_current = report.runs == expected
            || may_be_stable && report.runs == status.enforced && report.runs.is_some();

        let refused = report.reason.clone().map(|reason| Trouble::Refused { runs: runs(), reason });
        let drift = match expected {
            _ if is_current => None,
            Some(expected) if report.from == Some(Provenance::Gray) => {
                Some(Trouble::OnGrayRelease { runs: runs(), expected })
            }
            Some(expected) if is_lost && status.enforced.is_some() => {
                Some(Trouble::Split { runs: runs(), expected, ready: !report.behind })
            }
            _ if refused.is_some() => None,
            Some(expected) => Some(Trouble::Drift { runs: runs(), expected }),
            None => (report.channel == Channel::Candidate)
                .then(|| Trouble::StrayCandidate { runs: runs() }),
        };
        let standing = match (&refused, &drift) {
            (Some(_), _) => Standing::Refused,
            (_, Some(_)) => Standing::Drift,
            _ => Standing::Current,
        };
        for trouble in refused.into_iter().chain(drift) {
            let problem = problems
                .entry(trouble.to_string())
                .or_insert_with(|| trouble.about(Some(kind), Vec::new()));
            problem.instances.push(id.clone());
        }
        instance.standings.insert(kind, standing);
    }
    problems.into_values().collect()
}

fn for_another(seconds: u64) -> String {
    match seconds {
        ..120 => format!(" for another {seconds} s"),
        _ => format!(" for another {} min", seconds / 60),
    }
}
