//! The calls that a change of rules is about. A rollout meters and judges each such set by itself,
//! so that harm to a few calls is not lost among many.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::{
    diff::{FieldChange, changed_fields},
    rule::{
        ANY_ORIGIN, AnyRule, ApiGroup, ApiGroupSpec, AuthoritySpec, AuthorityStrategy, Kind,
        OTHER_ORIGINS, ParamFlowSpec, PathItem, Rule, Rules, Shape, Spec, Strategy, pair,
    },
};

/// The calls that one changed rule covers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subject {
    /// What an operator calls it: `pay`, and then `@origin`, `#context`, `:argument` or
    /// `:argument=value` where the rule has one. All inbound calls are `system`. A gateway rule has
    /// `:header X-User=pattern` and the like, and an API group `=pattern` for the paths that it gains.
    pub name: String,
    /// The rule, which tells the resources.
    pub rule: AnyRule,
    /// The origins.
    pub callers: Callers,
    /// The context, if only one.
    pub context: Option<String>,
    /// The argument that a call must have.
    pub argument: Option<i32>,
    /// The value of that argument, if only one; for a gateway kind, the pattern.
    pub value: Option<String>,
    /// The most percentage points of these calls that the change can block in addition: 0 if it
    /// only raises a threshold, 10 if it only lowers a rate by a tenth, and otherwise 100. Any
    /// change of a rule that a rollout [splits](Self::is_split) is 100.
    pub tightens_by: f64,
}

/// The origins of some calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callers {
    /// Any, or none.
    All,
    /// This one.
    One(String),
    /// All but these. The empty one stands for calls that have no origin.
    AllBut(BTreeSet<String>),
}

impl Callers {
    /// Whether this origin is one of them.
    pub fn include(&self, origin: &str) -> bool {
        match self {
            Self::All => true,
            Self::One(one) => one == origin,
            Self::AllBut(listed) => !listed.contains(origin),
        }
    }
}

impl Subject {
    /// Whether it depends on a call's origin or context.
    pub fn is_about_callers(&self) -> bool {
        self.callers != Callers::All || self.context.is_some()
    }

    /// Whether it depends on a call's arguments, or on the values of its request.
    pub fn is_about_values(&self) -> bool {
        self.argument.is_some() || self.rule.role().item.is_some()
    }

    /// Whether it is about many resources, as a pattern, a default breaker or a system rule is.
    pub fn is_wide(&self) -> bool {
        self.rule.is_pattern() || self.rule.is_default_breaker() || self.rule.kind() == Kind::System
    }

    /// Whether a rollout divides the rule's total between the canaries and the others. Either side
    /// can then be blocked at less than the old total and the new one would both allow.
    pub fn is_split(&self) -> bool {
        self.rule.fleet_wide().is_some_and(|limit| limit.shape != Shape::Uncountable)
    }

    /// Whether it may be about the resource of this name.
    pub fn covers(&self, resource: &str) -> bool {
        self.rule.kind() == Kind::System || self.rule.covers(resource)
    }

    fn of(rule: &AnyRule, tightens_by: f64) -> Self {
        let (name, rule, callers) = (String::new(), rule.clone(), Callers::All);
        Self { name, rule, callers, context: None, argument: None, value: None, tightens_by }
    }

    fn named(mut self) -> Self {
        let is_system = self.rule.kind() == Kind::System;
        let origin = match &self.callers {
            Callers::All => None,
            Callers::One(origin) => Some(origin.clone()),
            Callers::AllBut(_) => Some(OTHER_ORIGINS.into()),
        };
        let argument = self.argument.map(|index| index.to_string());
        let argument = argument.or_else(|| self.rule.role().item.map(ToString::to_string));
        let parts = [origin, self.context.clone(), argument, self.value.clone()];
        self.name = if is_system { Kind::System.name() } else { self.rule.resource() }.into();
        for (mark, part) in ["@", "#", ":", "="].into_iter().zip(parts) {
            self.name.extend(part.map(|part| format!("{mark}{part}")));
        }
        self
    }
}

/// What differs from `old` to `new`, in order of name. Rules that cover the same calls are one.
pub fn subjects(old: &Rules, new: &Rules) -> Vec<Subject> {
    let mut origins = HashMap::<_, BTreeSet<String>>::new();
    if let Rules::Flow(rules) = new {
        for rule in
            rules.iter().filter(|rule| ![ANY_ORIGIN, OTHER_ORIGINS].contains(&&*rule.limit_app))
        {
            origins.entry(&*rule.resource).or_default().insert(rule.limit_app.to_string());
        }
    }
    let mut found = BTreeMap::new();
    let mut edits = for_any_kind!(Rules, new, new => edits(old.of(), new));
    if let Rules::Flow(rules) = new {
        // A rule that looks at another resource's calls changes with the limits on those.
        let changed: BTreeSet<_> =
            edits.iter().map(|edit| edit.rule.resource().to_owned()).collect();
        let related = rules.iter().filter(|rule| {
            rule.strategy == Strategy::Relate && changed.contains(rule.role().reference)
        });
        edits.extend(related.map(|rule| Edit { rule: rule.clone().into(), earlier: None }));
    }
    for edit in edits {
        let named_beside = origins.get(edit.rule.resource());
        for subject in edit.subjects(named_beside).into_iter().map(Subject::named) {
            let tightens_by = subject.tightens_by;
            let key = (subject.name.clone(), subject.rule.is_pattern());
            let known = found.entry(key).or_insert(subject);
            known.tightens_by = known.tightens_by.max(tightens_by);
        }
    }
    found.into_values().collect()
}

/// A rule that is added, removed, or given other values in the same role.
struct Edit {
    rule: AnyRule,
    /// What it was, and how that differs, unless it is added or removed.
    earlier: Option<(AnyRule, Vec<FieldChange>)>,
}

fn edits<S: Spec>(old: &[Rule<S>], new: &[Rule<S>]) -> Vec<Edit>
where
    AnyRule: From<Rule<S>>,
{
    let mut removed: Vec<_> = old.iter().map(Some).collect();
    let mut edits = Vec::new();
    let partners = pair(old.iter().map(|rule| &**rule), new.iter().map(|rule| &**rule));
    for (rule, partner) in new.iter().zip(partners) {
        let earlier = partner.and_then(|index| removed[index].take());
        if earlier != Some(rule) {
            let earlier = earlier.map(|old| (old.clone().into(), changed_fields(old, rule)));
            edits.push(Edit { rule: rule.clone().into(), earlier });
        }
    }
    let removed = removed.into_iter().flatten();
    edits.extend(removed.map(|rule| Edit { rule: rule.clone().into(), earlier: None }));
    edits
}

/// By how many percent a limit on calls is lower.
fn cut(from: f64, to: f64) -> f64 {
    if to.floor() >= from.floor() { 0.0 } else { 100.0 * (1.0 - to.floor() / from.floor()) }
}

impl Edit {
    fn tightens_by(&self) -> f64 {
        // Past the threshold of a breaker or of a related resource, every call is blocked.
        let is_gradual = match &self.rule {
            AnyRule::Flow(rule) => rule.strategy != Strategy::Relate,
            rule => matches!(rule.kind(), Kind::ParamFlow | Kind::GwFlow),
        };
        let of_field = |FieldChange { field, from, to }: &FieldChange| {
            let is_threshold = field == "count" || self.rule.kind() == Kind::System;
            match from.as_f64().zip(to.as_f64()).filter(|_| is_threshold) {
                Some((from, to)) if from < to => 0.0,
                Some((from, to)) if is_gradual && from >= 1.0 => cut(from, to),
                _ => 100.0,
            }
        };
        self.earlier
            .as_ref()
            .map_or(100.0, |(_, fields)| fields.iter().map(of_field).fold(0.0, f64::max))
    }

    /// `named_beside` are the origins that have flow rules of their own on the same resource.
    fn subjects(&self, named_beside: Option<&BTreeSet<String>>) -> Vec<Subject> {
        let mut whole = Subject::of(&self.rule, self.tightens_by());
        if whole.is_split() {
            whole.tightens_by = 100.0;
        }
        match (&self.rule, self.earlier.as_ref().map(|(earlier, _)| earlier)) {
            (AnyRule::Flow(rule), _) => {
                let callers = match &*rule.limit_app {
                    ANY_ORIGIN => Callers::All,
                    OTHER_ORIGINS => {
                        let named = named_beside.into_iter().flatten().cloned();
                        Callers::AllBut(named.chain([String::new()]).collect())
                    }
                    origin => Callers::One(origin.into()),
                };
                let context =
                    rule.ref_resource.as_deref().filter(|_| rule.strategy == Strategy::Chain);
                vec![Subject { callers, context: context.map(Into::into), ..whole }]
            }
            (AnyRule::ParamFlow(rule), Some(AnyRule::ParamFlow(earlier))) => {
                let is_values = |change: &FieldChange| change.field == "paramFlowItemList";
                let only_values_differ = !whole.is_split()
                    && self.earlier.iter().flat_map(|(_, fields)| fields).all(is_values);
                of_values(whole, rule, Some(earlier), only_values_differ)
            }
            (AnyRule::ParamFlow(rule), _) => of_values(whole, rule, None, false),
            (AnyRule::Authority(rule), Some(AnyRule::Authority(earlier))) => {
                of_origins(&whole, rule, Some(earlier))
            }
            (AnyRule::Authority(rule), _) => of_origins(&whole, rule, None),
            (AnyRule::GwFlow(rule), _) => {
                let pattern = rule.param_item.as_ref().and_then(|item| item.pattern.as_deref());
                vec![Subject { value: pattern.map(Into::into), ..whole }]
            }
            (AnyRule::GwApiGroup(group), Some(AnyRule::GwApiGroup(earlier))) => {
                of_paths(whole, group, earlier)
            }
            _ => vec![whole],
        }
    }
}

/// Each value whose own threshold differs, and all the values unless only such thresholds do.
fn of_values(
    whole: Subject,
    rule: &ParamFlowSpec,
    earlier: Option<&ParamFlowSpec>,
    only_values_differ: bool,
) -> Vec<Subject> {
    let whole = Subject { argument: Some(rule.param_idx), ..whole };
    let [old, new] = [earlier, Some(rule)].map(|rule| {
        let items = rule.into_iter().flat_map(|rule| &rule.param_flow_item_list);
        items.filter_map(|item| Some((item.value()?, item.count))).collect::<BTreeMap<_, _>>()
    });
    let values = old.keys().chain(new.keys()).filter(|value| old.get(*value) != new.get(*value));
    let of_value = |value: &String| {
        let [from, to] =
            [&old, &new].map(|items| items.get(value).map_or(rule.count, |&own| own.into()));
        Subject {
            value: Some(value.clone()),
            tightens_by: if only_values_differ { cut(from, to) } else { 100.0 },
            ..whole.clone()
        }
    };
    values.map(of_value).chain((!only_values_differ).then(|| whole.clone())).collect()
}

/// The requests of each pattern that a group gains, and all of the group's.
fn of_paths(whole: Subject, group: &ApiGroupSpec, earlier: &ApiGroupSpec) -> Vec<Subject> {
    let had: HashSet<_> = earlier.predicate_items.iter().collect();
    let gained = group.predicate_items.iter().filter(|item| !had.contains(item));
    let of_item = |item: &PathItem| {
        let pattern = item.pattern.as_deref()?;
        let only =
            ApiGroup::named(&group.api_name).path(item.match_strategy, pattern).build().ok()?;
        Some(Subject {
            value: Some(pattern.into()),
            ..Subject::of(&only.into(), whole.tightens_by)
        })
    };
    let mut subjects: Vec<_> = gained.filter_map(of_item).collect();
    subjects.push(whole);
    subjects
}

/// Each origin whose verdict changes. For a whole allow list, that is all that it does not name.
fn of_origins(
    whole: &Subject,
    rule: &AuthoritySpec,
    earlier: Option<&AuthoritySpec>,
) -> Vec<Subject> {
    let [old, new] = [earlier, Some(rule)].map(|rule| {
        rule.into_iter().flat_map(AuthoritySpec::origins).map(String::from).collect::<BTreeSet<_>>()
    });
    if earlier.is_none() && rule.strategy == AuthorityStrategy::Allow {
        return vec![Subject { callers: Callers::AllBut(new), ..whole.clone() }];
    }
    let of_origin =
        |origin: &String| Subject { callers: Callers::One(origin.clone()), ..whole.clone() };
    old.symmetric_difference(&new).map(of_origin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names, and by how much each tightens unless that is 100.
    fn names(kind: Kind, old: &str, new: &str) -> Vec<String> {
        let read = |text: &str| Rules::read(kind, format!("[{text}]").as_bytes()).unwrap().value;
        let name = |one: Subject| match one.tightens_by {
            100.0 => one.name,
            points => format!("{} {points:.0}", one.name),
        };
        subjects(&read(old), &read(new)).into_iter().map(name).collect()
    }

    #[test]
    fn a_flow_rule_is_about_its_origin_and_its_context() {
        let old =
            "{resource: a, count: 1}, {resource: b, count: 1}, {resource: b, count: 5, grade: 0},
            {resource: c, count: 1, limitApp: x}, {resource: same, count: 1}";
        let new =
            "{resource: a, count: 2}, {resource: b, count: 2}, {resource: b, count: 4, grade: 0},
            {resource: c, count: 1, limitApp: other}, {resource: same, count: 1, remark: hello},
            {resource: d, count: 1, strategy: 2, refResource: web}";
        assert_eq!(names(Kind::Flow, old, new), ["a 0", "b 20", "c@other", "c@x", "d#web"]);
        let related = |count| {
            format!(
                "{{resource: a, count: {count}}}, {{resource: b, count: 9, strategy: 1, refResource: a}}"
            )
        };
        assert_eq!(names(Kind::Flow, &related(1), &related(2)), ["a 0", "b"]);
        assert_eq!(names(Kind::System, "{qps: 1}", "{qps: 2}"), ["system 0"]);
    }

    #[test]
    fn a_hot_parameter_rule_is_about_the_values_that_differ() {
        let rule = |count: u32, vip: u32, bot: u32| {
            let items = format!("[{{object: vip, count: {vip}}}, {{object: bot, count: {bot}}}]");
            format!("{{resource: a, paramIdx: 0, count: {count}, paramFlowItemList: {items}}}")
        };
        let from_first = |new: String| names(Kind::ParamFlow, &rule(5, 50, 1), &new);
        assert_eq!(from_first(rule(5, 0, 2)), ["a:0=bot 0", "a:0=vip"]);
        assert_eq!(from_first(rule(4, 50, 1)), ["a:0 20"]);
        assert_eq!(from_first(rule(6, 40, 1)), ["a:0", "a:0=vip"]);
    }

    #[test]
    fn a_list_is_about_the_origins_whose_verdict_changes() {
        let list = |origins: &str, strategy: u8| {
            format!("{{resource: a, limitApp: '{origins}', strategy: {strategy}}}")
        };
        assert_eq!(names(Kind::Authority, &list("x,y", 0), &list("y,z", 0)), ["a@x", "a@z"]);
        assert_eq!(names(Kind::Authority, "", &list("x,y", 1)), ["a@x", "a@y"]);
        assert_eq!(names(Kind::Authority, "", &list("x,y", 0)), ["a@other"]);
    }

    #[test]
    fn raising_a_fleet_wide_rule_can_block_any_of_its_calls() {
        let rule = |fields: &str| {
            format!("{{resource: a, {fields}, clusterMode: true, clusterConfig: {{flowId: 1}}}}")
        };
        assert_eq!(names(Kind::Flow, &rule("count: 40"), &rule("count: 60")), ["a"]);
        let hot = |vip: u32| {
            rule(&format!(
                "paramIdx: 0, count: 5, paramFlowItemList: [{{object: vip, count: {vip}}}]"
            ))
        };
        assert_eq!(names(Kind::ParamFlow, &hot(40), &hot(60)), ["a:0", "a:0=vip"]);
    }
}
