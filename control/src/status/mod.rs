//! Who runs what, and what about that needs attention.

mod futile;
mod inherited;
mod limits;
mod problems;

use std::sync::Arc;

use futures_util::future::try_join_all;
use rulecast_base::{Digest, Message};
use rulecast_core::{
    absence,
    key::Key,
    rollout::{Rollout, Selector, State},
    unless_forbidden,
};
use rulecast_rules::{
    diff::RuleChange,
    rule::{Kind, Rules},
};
use serde::Serialize;

pub(crate) use self::futile::missing_groups;
pub use self::{
    inherited::{InheritedRule, LayerStatus},
    limits::{Accuracy, BackendUse, FleetLimit},
    problems::{Problem, ProblemType, Runs, Standing, Trouble},
};
use crate::{
    Control, ControlError, Health, Instance, SwitchesStatus,
    document::View,
    enforced::Enforced,
    fleet::Fleet,
    history::Index,
    plan::{changes, rules_of},
};

/// One app in one environment: what is stored, and what its instances make of it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct FleetStatus {
    /// The store's address, without credentials.
    pub source: String,
    /// Each kind's keys.
    pub kinds: Vec<KindStatus>,
    /// What is switched off.
    pub switches: SwitchesStatus,
    /// The layers that the app inherits, each outranking the next.
    pub inherited: Vec<LayerStatus>,
    /// The stable rules that are for the whole fleet.
    pub limits: Vec<FleetLimit>,
    /// What counts their calls.
    pub backends: Vec<BackendUse>,
    /// The live instances, in order of id.
    pub instances: Vec<Instance>,
    /// Whether the store can tell which instances are alive. If not, none is listed.
    pub has_presence: bool,
    /// What needs attention.
    pub problems: Vec<Problem>,
}

/// What is stored for one kind.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct KindStatus {
    /// The app whose document it is.
    pub layer: Arc<str>,
    /// The kind.
    pub kind: Kind,
    /// Its key.
    pub key: Key,
    /// The stable document, if there is one.
    pub stored: Option<StoredStatus>,
    /// The stable version in force. It outlasts a key that is deleted or broken.
    pub enforced: Option<String>,
    /// The latest rollout, open or not.
    pub rollout: Option<RolloutStatus>,
}

/// A stable document.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct StoredStatus {
    /// The start of its digest.
    pub version: String,
    /// How many rules it has; `None` if it is not valid.
    pub rules: Option<usize>,
}

/// A rollout.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct RolloutStatus {
    /// Its id.
    pub id: String,
    /// Rises with each write of it.
    pub sequence: u64,
    /// Its latest step. The figures in `health` start over with each.
    pub step: u64,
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
    /// While it is under way, what moves it.
    pub mover: Mover,
    /// The calls since its latest step, and the verdict on them.
    pub health: Health,
    /// Who took that step.
    pub author: String,
    /// Why.
    pub message: String,
    /// When, in seconds since 1970.
    pub at: u64,
}

/// What moves a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mover {
    /// An operator.
    Hand,
    /// A guard that is running.
    Guard,
    /// A guard that has gone. Its canaries return to the stable rules.
    LostGuard,
}

/// The rules of one kind that these layers come to, each of which outranks the next.
fn in_force(layers: &[Rules], kind: Kind) -> Rules {
    let layers = layers.iter().filter(|rules| rules.kind() == kind);
    layers.fold(Rules::empty(kind), |upper, lower| upper.over(lower))
}

impl Control {
    /// Reads every key and every instance's record, in each layer that the app has.
    pub async fn status(&self) -> Result<FleetStatus, ControlError> {
        let (mut status, mut rules) = self.own_status().await?;
        self.add_inherited(&mut status, &mut rules).await?;
        status.add_limits(&rules);
        status.add_futile_rules(&rules);
        Ok(status)
    }

    /// [`status`](Self::status) without the layers that the app inherits, for a list of all apps.
    pub async fn layer_status(&self) -> Result<FleetStatus, ControlError> {
        let (mut status, rules) = self.own_status().await?;
        status.add_limits(&rules);
        // An inherited layer may have what the app's own rules seem to lack.
        if self.inherited(&status.instances).is_empty() {
            status.add_futile_rules(&rules);
        }
        Ok(status)
    }

    /// The status of the app's own layer, and its stable rules.
    pub(crate) async fn own_status(&self) -> Result<(FleetStatus, Vec<Rules>), ControlError> {
        let views = try_join_all(Kind::ALL.map(|kind| self.view(kind)));
        let (views, mut fleet) =
            tokio::try_join!(views, async { Ok(self.fleet_if_known().await?) })?;
        let surveys = try_join_all(views.iter().map(|view| self.survey(view, &fleet))).await?;
        let keys: Vec<_> = views.iter().map(|view| view.key().clone()).collect();
        // An app that inherits needs no key of its own.
        let is_unknown_here = self.inherited(&fleet.instances).is_empty()
            && views.iter().all(|view| view.stable.is_none())
            && surveys.iter().all(|(enforced, _)| enforced.version().is_none());
        let findings = match is_unknown_here {
            true => absence::explain(&self.store, &keys).await,
            false => self.store.findings(&keys, Some(self.layout.fleet())).await,
        };

        let (mut kinds, mut problems) = (Vec::new(), problems::of_fleet(&fleet));
        let (switches, of_switches) = self.switches_status(&fleet.instances).await?;
        problems.extend(of_switches);
        let mut rules = Vec::new();
        for (view, (enforced, ignored_alias)) in views.iter().zip(surveys) {
            let status = self.kind_status(view, &enforced, &fleet).await?;
            problems.extend(problems::of_keys(view, &status, &enforced, ignored_alias, &fleet));
            problems.extend(problems::judge_instances(view, &status, &enforced, &mut fleet));
            kinds.push(status);
            rules.extend(enforced.rules.map(|rules| rules.in_layer(&view.name.layer)));
        }
        problems.extend(findings.iter().map(problems::of_store));
        problems.sort_by_key(|problem| problem.problem);
        let status = FleetStatus {
            source: self.store.to_string(),
            kinds,
            switches,
            inherited: Vec::new(),
            limits: Vec::new(),
            backends: Vec::new(),
            has_presence: !fleet.is_unknown,
            instances: fleet.instances,
            problems,
        };
        Ok((status, rules))
    }

    /// What [`status`](Self::status) knows of why this kind's key is missing, and of its mend.
    pub async fn explain_missing(&self, kind: Kind) -> Vec<Message> {
        let problems =
            self.own_status().await.map(|(status, _)| status.problems).unwrap_or_default();
        let explains = |problem: &Problem| match problem.problem {
            ProblemType::DeletedButEnforced => problem.kind == Some(kind),
            other => other == ProblemType::Store,
        };
        problems.into_iter().filter(explains).map(|problem| problem.message).collect()
    }

    /// What is enforced, and the alias if that exists beside the document's own key.
    async fn survey(
        &self,
        view: &View,
        fleet: &Fleet,
    ) -> Result<(Enforced, Option<Key>), ControlError> {
        let index =
            if view.rules().is_some() { Index::default() } else { self.index_if_any(view).await? };
        let mut ignored = self.layout.location(view.kind()).alias.clone();
        if let Some(alias) = &ignored
            && (view.stable.is_none()
                || view.key() == alias
                || unless_forbidden(self.store.read(alias).await)?.is_none())
        {
            ignored = None;
        }
        Ok((self.enforced_by(view, &index, fleet).await?, ignored))
    }

    async fn kind_status(
        &self,
        view: &View,
        enforced: &Enforced,
        fleet: &Fleet,
    ) -> Result<KindStatus, ControlError> {
        let stored = (view.digest()).map(|digest| StoredStatus {
            version: digest.short(),
            rules: view.rules().map(Rules::len),
        });
        let rollout = match view.latest() {
            Some(rollout) => Some(self.rollout_status(view, enforced, rollout, fleet).await?),
            None => None,
        };
        Ok(KindStatus {
            layer: view.name.layer.clone(),
            kind: view.kind(),
            key: view.key().clone(),
            stored,
            enforced: enforced.version(),
            rollout,
        })
    }

    async fn rollout_status(
        &self,
        view: &View,
        enforced: &Enforced,
        rollout: &Rollout,
        fleet: &Fleet,
    ) -> Result<RolloutStatus, ControlError> {
        let kind = view.kind();
        // A lost key supersedes nothing, but an edit before its loss may have.
        let has_base =
            view.rules().is_some() || enforced.version() == rollout.base.map(|base| base.short());
        let under_way = rollout.is_open() && !view.supersedes(rollout) && has_base;
        let candidate = under_way.then(|| rules_of(kind, &rollout.candidate)).flatten();
        let (mut mover, mut health) = (Mover::Hand, Health::default());
        if under_way && fleet.is_unknown {
            mover = if rollout.is_guarded() { Mover::Guard } else { Mover::Hand };
        } else if under_way {
            health = self.health(view, enforced.rules.as_ref(), rollout).await?;
            if rollout.is_guarded() {
                let is_gone = self.beats(kind, &rollout.id).await?.is_empty();
                mover = if is_gone { Mover::LostGuard } else { Mover::Guard };
            }
        }
        Ok(RolloutStatus {
            id: rollout.id.clone(),
            sequence: rollout.sequence,
            step: rollout.step,
            state: rollout.state,
            under_way,
            shadow: rollout.shadow,
            candidate: Digest::of(&rollout.candidate).short(),
            selector: rollout.selector.clone(),
            canaries: fleet.ids(|instance| under_way && rollout.selects(instance)),
            changes: candidate
                .map_or_else(Vec::new, |new| changes(kind, enforced.rules.as_ref(), Some(&new))),
            mover,
            health,
            author: rollout.author.clone(),
            message: rollout.message.clone(),
            at: rollout.at,
        })
    }
}
