//! Who runs what, and what about that needs attention.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use rulecast_base::{Digest, Printable};
use rulecast_core::{
    key::Key,
    rollout::{Rollout, Selector, State},
    sync::{Channel, Provenance},
};
use rulecast_rules::{diff::RuleChange, rule::Kind};
use serde::Serialize;

use crate::{
    Control, ControlError, Health, Instance, InstanceKind,
    document::View,
    fleet::Fleet,
    plan::{changes, rules_of},
};

/// One app in one environment: what is stored, and what its instances make of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FleetStatus {
    /// The store's address, without credentials.
    pub source: String,
    /// Each kind's keys.
    pub kinds: Vec<KindStatus>,
    /// The live instances, in order of id.
    pub instances: Vec<Instance>,
    /// What needs attention.
    pub problems: Vec<Problem>,
}

/// What is stored for one kind.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KindStatus {
    /// The kind.
    pub kind: Kind,
    /// Its key.
    pub key: Key,
    /// The stable document, if there is one.
    pub stored: Option<StoredStatus>,
    /// The latest rollout, open or not.
    pub rollout: Option<RolloutStatus>,
}

/// A stable document.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoredStatus {
    /// The start of its digest.
    pub version: String,
    /// How many rules it has; `None` if it is not valid.
    pub rules: Option<usize>,
}

/// A rollout.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RolloutStatus {
    /// Its id.
    pub id: String,
    /// Its latest step. The figures in `health` start over with each.
    pub sequence: u64,
    /// How far it has come.
    pub state: State,
    /// Whether it is open, and has not been superseded.
    pub under_way: bool,
    /// Whether its instances only count.
    pub shadow: bool,
    /// The candidate's version.
    pub candidate: String,
    /// Who is to take part.
    pub selector: Selector,
    /// While it is under way, the live instances that it selects.
    pub canaries: Vec<String>,
    /// While it is under way, how the candidate differs from the stable rules.
    pub changes: Vec<RuleChange>,
    /// The traffic since its latest step.
    pub health: Health,
    /// Who took that step.
    pub author: String,
    /// Why.
    pub message: String,
    /// When, in seconds since 1970.
    pub at: u64,
}

/// Something that needs attention.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What sort of thing.
    #[serde(rename = "type")]
    pub problem: ProblemType,
    /// The kind of rule, if it concerns one.
    pub kind: Option<Kind>,
    /// The instances that it concerns.
    pub instances: Vec<String>,
    /// The problem in a sentence, safe to print.
    pub message: String,
}

/// The sorts of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ProblemType {
    /// A stored document cannot be read.
    Invalid,
    /// A key is gone, and instances still enforce its last rules.
    DeletedButEnforced,
    /// An edit of the stable key has overtaken the open rollout.
    Superseded,
    /// The open rollout selects no live instance.
    NoCanaries,
    /// A promotion has begun and not finished.
    Promoting,
    /// Instances refused a document.
    Refused,
    /// Instances run something other than what is stored for them.
    Drift,
    /// Two live processes have the same id.
    DuplicateId,
    /// Some presence records cannot be read.
    UnreadableRecords,
}

impl Control {
    /// Reads every key and every instance's record.
    pub async fn status(&self) -> Result<FleetStatus, ControlError> {
        let views = try_join_all(Kind::ALL.map(|kind| self.view(kind)));
        let (views, fleet) = tokio::try_join!(views, self.fleet())?;
        let kinds: Vec<_> = views.iter().map(|view| kind_status(view, &fleet)).collect();
        let mut problems = fleet_problems(&fleet);
        for (view, status) in views.iter().zip(&kinds) {
            problems.extend(stored_problems(view, status));
            problems.extend(instance_problems(view, status, &fleet));
        }
        problems.sort_by_key(|problem| problem.problem);
        let source = self.store.to_string();
        Ok(FleetStatus { source, kinds, instances: fleet.instances, problems })
    }
}

fn kind_status(view: &View, fleet: &Fleet) -> KindStatus {
    let stored = (view.digest()).map(|digest| StoredStatus {
        version: digest.short(),
        rules: view.rules().map(|r| r.len()),
    });
    let rollout = view.latest().map(|rollout| rollout_status(view, rollout, fleet));
    KindStatus { kind: view.kind, key: view.key.clone(), stored, rollout }
}

fn rollout_status(view: &View, rollout: &Rollout, fleet: &Fleet) -> RolloutStatus {
    let under_way = rollout.is_open() && !view.supersedes(rollout);
    let candidate = under_way.then(|| rules_of(view.kind, &rollout.candidate)).flatten();
    RolloutStatus {
        id: rollout.id.clone(),
        sequence: rollout.sequence,
        state: rollout.state,
        under_way,
        shadow: rollout.shadow,
        candidate: Digest::of(&rollout.candidate).short(),
        selector: rollout.selector.clone(),
        canaries: fleet.ids(|instance| under_way && rollout.selects(instance)),
        changes: (candidate.map(|candidate| changes(view.kind, view.rules(), Some(&candidate))))
            .unwrap_or_default(),
        health: Health::of(view.kind, rollout, fleet),
        author: rollout.author.clone(),
        message: rollout.message.clone(),
        at: rollout.at,
    }
}

fn fleet_problems(fleet: &Fleet) -> Vec<Problem> {
    let twins = fleet.instances.chunk_by(|a, b| a.identity.id == b.identity.id);
    let twins: Vec<_> =
        twins.filter(|same| same.len() > 1).map(|same| same[0].identity.id.clone()).collect();
    let mut problems = Vec::new();
    if !twins.is_empty() {
        let message = "several processes have one id; give each its own RULECAST_INSTANCE".into();
        problems.push(Problem {
            problem: ProblemType::DuplicateId,
            kind: None,
            instances: twins,
            message,
        });
    }
    if fleet.unreadable > 0 {
        let message = format!("{} instances have records that cannot be read", fleet.unreadable);
        let problem = ProblemType::UnreadableRecords;
        problems.push(Problem { problem, kind: None, instances: Vec::new(), message });
    }
    problems
}

fn stored_problems(view: &View, status: &KindStatus) -> Vec<Problem> {
    let mut found = Vec::new();
    let mut note = |problem, message: String| {
        let message = Printable(&message).to_string();
        found.push(Problem { problem, kind: Some(view.kind), instances: Vec::new(), message });
    };
    if let Some(Err(error)) = view.stable.as_ref().map(|document| &document.rules) {
        note(ProblemType::Invalid, format!("{} is not valid: {error}", view.key));
    }
    if let Err(error) = view.require_readable() {
        note(ProblemType::Invalid, error.to_string());
    }
    if let Some(rollout) = status.rollout.as_ref().filter(|_| view.open().is_some()) {
        let id = &rollout.id;
        if !rollout.under_way {
            let message =
                format!("rollout {id} is superseded by a change of {}; abort it", view.key);
            note(ProblemType::Superseded, message);
        } else if rollout.state == State::Promoting {
            note(
                ProblemType::Promoting,
                format!("rollout {id} is half promoted; promote it again"),
            );
        } else if rollout.canaries.is_empty() {
            note(
                ProblemType::NoCanaries,
                format!("rollout {id} has no canaries; widen or abort it"),
            );
        }
    }
    found
}

/// Instances with the same problem share one entry.
fn instance_problems(view: &View, status: &KindStatus, fleet: &Fleet) -> Vec<Problem> {
    let mut found: BTreeMap<_, Vec<String>> = BTreeMap::new();
    let silent = InstanceKind::default();
    for Instance { identity, kinds, .. } in &fleet.instances {
        let report = kinds.get(&view.kind).unwrap_or(&silent);
        if let Some(problem) = problem_of(&identity.id, report, status) {
            found.entry(problem).or_default().push(identity.id.clone());
        }
    }
    let problem = |((problem, message), instances): ((_, String), _)| {
        let message = Printable(&message).to_string();
        Problem { problem, kind: Some(view.kind), instances, message }
    };
    found.into_iter().map(problem).collect()
}

fn problem_of(
    id: &String,
    report: &InstanceKind,
    of: &KindStatus,
) -> Option<(ProblemType, String)> {
    let canary = (of.rollout.as_ref())
        .filter(|rollout| !rollout.shadow && rollout.canaries.binary_search(id).is_ok());
    let stored = of.stored.as_ref().map(|stored| &stored.version);
    let expected = canary.map(|rollout| &rollout.candidate).or(stored);
    let runs = match (&report.runs, report.from) {
        (Some(version), Some(Provenance::Snapshot)) => format!("{version} from a snapshot"),
        (Some(version), _) => version.clone(),
        (None, Some(_)) => "fallback rules".into(),
        (None, None) => "no rules".into(),
    };
    match (&report.reason, expected) {
        (Some(reason), _) => {
            Some((ProblemType::Refused, format!("refused, and running {runs}: {reason}")))
        }
        _ if report.runs.as_ref() == expected => None,
        (None, Some(expected)) => {
            Some((ProblemType::Drift, format!("drift: running {runs}, not {expected}")))
        }
        (None, None) if report.channel == Channel::Candidate => {
            Some((ProblemType::Drift, format!("drift: running the candidate {runs}")))
        }
        (None, None) => {
            let message =
                format!("{} was deleted, but is still enforced; publish [] to clear it", of.key);
            Some((ProblemType::DeletedButEnforced, message))
        }
    }
}
