//! What a plan of switches tells of the rules and the instances that it concerns.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use rulecast_base::Message;
use rulecast_core::switches::{Switch, SwitchScope};
use rulecast_rules::{
    diff::RuleChange,
    rule::{AnyRule, Kind, Rules},
};

use super::{SwitchPlan, SwitchRequest, stored::SwitchView};
use crate::{Control, Instance, Note, enforced::Enforced, fleet::Fleet};

/// The methods with which a rule can name a route, as in `POST:/login`.
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS"];
/// How many of the rules that stay on are named.
const NAMED: usize = 10;

/// A switch is wanted most when things are broken, so what cannot be read is left out.
pub(super) struct Survey {
    fleet: Option<Fleet>,
    resource: Option<String>,
    /// The rules of the scope's kinds, in every layer, that have to do with its resource.
    rules: Vec<AnyRule>,
    /// The rules of any kind that a call of that resource may meet, by any of its names.
    neighbours: Vec<AnyRule>,
    /// Whether all the rules in force are known.
    is_whole: bool,
    /// The switches of the inherited layers, each beside its layer.
    inherited: Vec<(String, Switch)>,
}

impl Survey {
    /// The patterns that cover the scope's resource, and the `*` of default breakers.
    pub fn patterns(&self) -> Vec<String> {
        let is_wide = |rule: &&AnyRule| rule.is_pattern() || rule.is_default_breaker();
        let patterns = self.rules.iter().filter(is_wide).filter(|_| self.resource.is_some());
        patterns.map(|rule| rule.resource().into()).collect()
    }

    fn turned_off_by<'a>(&'a self, switch: &'a Switch) -> impl Iterator<Item = &'a AnyRule> {
        let resource = self.resource.as_deref();
        self.rules.iter().filter(move |rule| switch.covers(rule.kind(), rule.resource(), resource))
    }

    /// Whether it is known that no instance is live.
    pub fn reaches_nobody(&self) -> bool {
        self.fleet.as_ref().is_some_and(|fleet| fleet.instances.is_empty())
    }

    /// The rules that may have been meant too: those of the switch's kinds under another name and,
    /// if it `matches_none`, those of any kind.
    fn left_on_by(&self, switch: &Switch, matches_none: bool) -> Option<Note> {
        let is_left = |rule: &&AnyRule| {
            let covered = self.resource.as_deref().filter(|name| rule.covers(name));
            (matches_none || switch.has_kind(rule.kind()))
                && !switch.covers(rule.kind(), rule.resource(), covered)
        };
        let left = self.neighbours.iter().filter(is_left);
        let left: BTreeSet<_> =
            left.map(|rule| format!("{} --resource {}", rule.kind(), rule.resource())).collect();
        let rules: Vec<_> = left.into_iter().take(NAMED).collect();
        (!rules.is_empty()).then_some(Note::RulesStayOn { rules })
    }

    fn ids(&self, wanted: impl Fn(&Instance) -> bool) -> Vec<String> {
        let instances = self.fleet.iter().flat_map(|fleet| &fleet.instances);
        instances.filter(|one| wanted(one)).map(|one| one.identity.id.clone()).collect()
    }
}

impl Control {
    pub(super) async fn survey_for(&self, scope: &SwitchScope) -> Survey {
        let fleet = self.fleet().await.ok();
        let inherited = self.inherited(fleet.as_ref().map_or(&[], |fleet| &fleet.instances));
        let layers: Vec<_> = [self].into_iter().chain(&inherited).collect();
        let rules = join_all(Kind::ALL.map(|kind| composed(&layers, kind)));
        let views = join_all(inherited.iter().map(Control::switch_view));
        let (documents, views) = tokio::join!(rules, views);

        let all = || documents.iter().flatten().flat_map(|(rules, _)| rules.iter());
        let names = scope.resource.as_deref().map(names_of).unwrap_or_default();
        let neighbours = all().filter(|rule| names.iter().any(|name| rule.covers(name))).collect();
        let rules = all().filter(|rule| concerns(scope, rule)).collect();
        let mut switches = Vec::new();
        for (layer, view) in inherited.iter().zip(views) {
            let in_force = view.iter().flat_map(|view| view.switches.in_force((self.clock)()));
            switches.extend(in_force.map(|switch| (layer.layout.app().into(), switch.clone())));
        }
        let (resource, is_whole) =
            (scope.resource.clone(), documents.iter().all(|one| matches!(one, Some((_, true)))));
        Survey { fleet, resource, rules, neighbours, is_whole, inherited: switches }
    }

    /// A note for each switch that keeps one of the changed rules off.
    pub(crate) async fn switches_over(&self, changes: &[RuleChange]) -> Vec<Message> {
        let Ok(view) = self.switch_view().await else { return Vec::new() };
        let concerns = |switch: &&Switch| {
            changes.iter().map(RuleChange::rule).any(|rule| {
                let covered = switch.scope.resource.as_deref().filter(|name| rule.covers(name));
                switch.covers(rule.kind(), rule.resource(), covered)
            })
        };
        (view.switches.in_force((self.clock)()).filter(concerns))
            .map(|switch| Note::UnderASwitch { switch: switch.clone().into() }.into())
            .collect()
    }

    pub(super) fn add_findings(&self, plan: &mut SwitchPlan, view: &SwitchView, survey: &Survey) {
        let (scope, mut notes) = (plan.request.scope(), Vec::new());
        let holders = survey.ids(|one| {
            one.switches.as_ref().is_some_and(|its| its.stored > 0 && its.runs != view.version)
        });
        if !holders.is_empty() && (view.is_lost || view.stored.is_none()) {
            plan.mends = true;
            notes.push(Note::ReplacesUnknownSwitches { instances: holders.len() });
        }
        if let Some(id) = scope.instance.clone().filter(|_| survey.fleet.is_some())
            && survey.ids(|one| one.identity.id == id).is_empty()
        {
            notes.push(Note::NoSuchInstance { id });
        }
        if let SwitchRequest::Disable(..) = plan.request {
            let switch = Switch::new(scope.clone(), "", 0);
            plan.rules = survey.turned_off_by(&switch).cloned().collect();
            notes.extend((plan.rules.is_empty() && survey.is_whole).then_some(Note::NoRuleMatches));
            notes.extend(survey.left_on_by(&switch, plan.rules.is_empty()));
            notes.extend(scope.kind.is_none().then_some(Note::AuthorityStaysOn));
            notes.push(Note::JavaUnaffected);
        } else {
            for (layer, switch) in &survey.inherited {
                let holds = survey.turned_off_by(switch).any(|rule| rule.layer() == Some(layer));
                notes.extend(holds.then(|| Note::StillOffInLayer { layer: layer.clone() }));
            }
            let local = survey.ids(|one| one.switches.as_ref().is_some_and(|its| its.local > 0));
            notes.extend(
                (!local.is_empty()).then_some(Note::LocalSwitchesStay { instances: local.len() }),
            );
        }
        plan.notes.extend(notes.into_iter().map(Into::into));
        plan.notes.dedup();
    }
}

/// Whether a rule is of the scope's kinds, and has to do with its resource.
pub(super) fn concerns(scope: &SwitchScope, rule: &AnyRule) -> bool {
    let is_about = |name: &str| rule.resource() == name || rule.covers(name);
    let is_named_kind = rule.kind() == Kind::System && scope.kind.is_some();
    scope.has_kind(rule.kind())
        && scope.resource.as_deref().is_none_or(|name| is_about(name) || is_named_kind)
}

/// The names by which a server's layer may admit the calls of `resource`, with a method and without.
fn names_of(resource: &str) -> Vec<String> {
    let others = match resource.split_once(':') {
        Some((method, route)) if METHODS.contains(&method) => vec![route.into()],
        _ => METHODS.map(|method| format!("{method}:{resource}")).into(),
    };
    [vec![resource.to_owned()], others].concat()
}

/// The stable rules of one kind that `layers` make together, if all can be read, and whether those
/// are what the instances enforce.
async fn composed(layers: &[&Control], kind: Kind) -> Option<(Rules, bool)> {
    let (mut all, mut are_in_force) = (Rules::empty(kind), true);
    for layer in layers {
        let view = layer.view(kind).await.ok()?;
        let Enforced { rules, unrecorded, .. } = layer.enforced(&view).await.ok()?;
        all = all.over(&rules.unwrap_or(Rules::empty(kind)).in_layer(&view.name.layer));
        are_in_force &= unrecorded.is_none();
    }
    Some((all, are_in_force))
}
