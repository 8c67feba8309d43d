//! An app's status, cut to what each page shows of it.

use std::{collections::BTreeMap, mem::take, sync::Arc};

use axum::{Extension, Json};
use rulecast::{
    control::{
        BackendUse, FleetLimit, FleetStatus, InheritedRule, Instance, KindStatus, Problem,
        RolloutState, RolloutStatus, Standing, StoredStatus, SwitchesStatus,
    },
    diff::RuleChange,
    rule::Kind,
    status::{AgentRole, Message},
    store::Key,
};
use serde::{Deserialize, Serialize};

use crate::{
    error::Answer,
    guards::{GuardRun, Guards},
    places::{ChosenDocument, ChosenLayer},
    window::{NAMES, ROWS, Slice, View, Window},
};

/// What every page of an app needs. Its size does not grow with the rules or the instances.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Summary {
    kinds: Vec<KindSummary>,
    /// How many instances are live, if the source can tell.
    live: Option<usize>,
    /// The roles of those that are agents, each once.
    agents: Vec<AgentRole>,
    switches: SwitchSummary,
    inherited: Vec<LayerSummary>,
    problems: Vec<ProblemView>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct KindSummary {
    kind: Kind,
    key: Key,
    stored: Option<StoredStatus>,
    enforced: Option<String>,
    /// The rollout that is open.
    rollout: Option<RolloutSummary>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RolloutSummary {
    under_way: bool,
    shadow: bool,
    canaries: usize,
}

/// Switches, with the first of the instances that have local ones.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct SwitchSummary {
    #[serde(flatten)]
    status: SwitchesStatus,
    /// How many instances have local ones.
    with_local: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct LayerSummary {
    layer: Arc<str>,
    unreadable: Option<Message>,
    switches: Option<SwitchSummary>,
}

/// A problem, with the first of its instances.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct ProblemView {
    #[serde(flatten)]
    problem: Problem,
    /// How many instances it concerns.
    concerned: usize,
}

impl From<FleetStatus> for Summary {
    fn from(status: FleetStatus) -> Self {
        let kind = |KindStatus { kind, key, stored, enforced, rollout, .. }| {
            let is_open = |rollout: &RolloutStatus| {
                matches!(rollout.state, RolloutState::Active | RolloutState::Promoting)
            };
            let rollout = rollout.filter(is_open).map(|open| RolloutSummary {
                under_way: open.under_way,
                shadow: open.shadow,
                canaries: open.canaries.len(),
            });
            KindSummary { kind, key, stored, enforced, rollout }
        };
        let switches = |mut status: SwitchesStatus| SwitchSummary {
            with_local: shorten(&mut status.local, NAMES),
            status,
        };
        let inherited = status.inherited.into_iter().map(|layer| LayerSummary {
            layer: layer.layer,
            unreadable: layer.unreadable,
            switches: layer.switches.map(switches),
        });
        let problem = |mut problem: Problem| ProblemView {
            concerned: shorten(&mut problem.instances, NAMES),
            problem,
        };
        let mut agents: Vec<_> = status.instances.iter().filter_map(|one| one.agent).collect();
        agents.sort_by_key(|&role| role as u8);
        agents.dedup();
        Self {
            agents,
            kinds: status.kinds.into_iter().map(kind).collect(),
            live: status.has_presence.then_some(status.instances.len()),
            switches: switches(status.switches),
            inherited: inherited.collect(),
            problems: status.problems.into_iter().map(problem).collect(),
        }
    }
}

/// Cuts a list short, and gives the length that it had.
fn shorten<T>(list: &mut Vec<T>, length: usize) -> usize {
    let total = list.len();
    list.truncate(length);
    total
}

pub async fn summary(ChosenLayer(control): ChosenLayer) -> Answer<Summary> {
    Ok(Json(control.status().await?.into()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FleetWindows {
    instances: Window,
    limits: Window,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FleetView {
    /// Those that run something other than they should come first.
    instances: Slice<Member>,
    limits: Slice<FleetLimit>,
    backends: Vec<BackendView>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Member {
    instance: Instance,
    /// The kinds whose rollout selects it, whatever it runs.
    selected: Vec<Kind>,
}

/// A backend, with the first of its instances.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct BackendView {
    #[serde(flatten)]
    backend: BackendUse,
    /// How many instances find it so.
    concerned: usize,
}

pub async fn fleet(
    ChosenLayer(control): ChosenLayer,
    View(windows): View<FleetWindows>,
) -> Answer<FleetView> {
    let FleetStatus { kinds, mut instances, limits, backends, .. } = control.status().await?;
    instances.sort_by_key(|one| one.standings.values().all(|&of| of == Standing::Current));
    let text_of = |Instance { identity, .. }: &Instance| {
        let labels = identity.labels.iter().map(|(name, value)| format!(" {name}={value}"));
        let ip = identity.ip.map(|ip| ip.to_string()).unwrap_or_default();
        format!("{} {ip}{}", identity.id, labels.collect::<String>())
    };
    let instances = windows.instances.of(instances, text_of).map(|instance| {
        let selects = |of: &&KindStatus| {
            of.rollout.as_ref().is_some_and(|open| open.canaries.contains(&instance.identity.id))
        };
        Member { selected: kinds.iter().filter(selects).map(|of| of.kind).collect(), instance }
    });
    let backends = backends.into_iter().map(|mut backend| BackendView {
        concerned: shorten(&mut backend.instances, NAMES),
        backend,
    });
    let limits = windows.limits.of(limits, |limit| limit.rule.resource().into());
    Ok(Json(FleetView { instances, limits, backends: backends.collect() }))
}

/// The latest rollout of a kind. Its long lists are cut short, or stand beside it in slices.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RolloutView {
    kind: Kind,
    rollout: RolloutStatus,
    changes: Slice<RuleChange>,
    canaries: Slice<String>,
    /// How many rules and resources have a verdict.
    assessed: usize,
    /// How many of those are not healthy.
    concerns: usize,
    /// What this console's guard does with it, or did.
    run: Option<GuardRun>,
}

pub async fn rollouts(
    ChosenLayer(control): ChosenLayer,
    Extension(guards): Extension<Guards>,
    View(mut windows): View<BTreeMap<Kind, Window>>,
) -> Answer<Vec<RolloutView>> {
    let kinds = control.status().await?.kinds;
    let views = kinds.into_iter().filter_map(|KindStatus { kind, rollout, .. }| {
        let (mut rollout, window) = (rollout?, windows.remove(&kind).unwrap_or_default());
        let health = &mut rollout.health;
        Some(RolloutView {
            kind,
            concerns: health.concerns().count(),
            assessed: shorten(&mut health.rules, ROWS) + shorten(&mut health.resources, ROWS),
            changes: window.of(take(&mut rollout.changes), |one| one.rule().resource().into()),
            canaries: Slice::first(NAMES, take(&mut rollout.canaries)),
            run: guards.run_of(&control, kind, &rollout.id),
            rollout,
        })
    });
    Ok(Json(views.collect()))
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct InheritedView {
    layer: Arc<str>,
    #[serde(flatten)]
    inherited: InheritedRule,
}

pub async fn inherited(
    ChosenDocument(control, kind): ChosenDocument,
    View(window): View<Window>,
) -> Answer<Slice<InheritedView>> {
    let rules = control.status().await?.inherited.into_iter().flat_map(|of| {
        let rules = of.rules.into_iter().filter(move |inherited| inherited.kind == kind);
        rules.map(move |inherited| InheritedView { layer: of.layer.clone(), inherited })
    });
    Ok(Json(window.of(rules.collect(), |one| one.inherited.rule.resource().into())))
}
