//! What differs between two documents, by rule and field.

use std::{collections::HashMap, fmt};

pub use rulecast_base::Printable;
use serde::Serialize;
use serde_json::Value;

use crate::{
    for_any_kind,
    rule::{ANY_ORIGIN, AnyRule, Kind, Rule, Rules, Spec, pair, unused::is_bookkeeping},
};

/// One rule that was added, removed or changed.
///
/// It displays as `createOrder count 100 -> 200`, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum RuleChange {
    /// The new document has a rule that the old one lacks.
    Added {
        /// The new rule.
        rule: AnyRule,
    },
    /// The old document has a rule that the new one lacks.
    Removed {
        /// The old rule.
        rule: AnyRule,
    },
    /// A rule has other values.
    Changed {
        /// The rule as it is in the new document.
        rule: AnyRule,
        /// The fields that differ.
        fields: Vec<FieldChange>,
    },
}

/// One field with another value. An absent field is null.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FieldChange {
    /// The field's name.
    pub field: String,
    /// The old value.
    pub from: Value,
    /// The new value.
    pub to: Value,
}

/// The changes from `old` to `new`. Order and ids make no difference.
pub fn diff(old: &Rules, new: &Rules) -> Vec<RuleChange> {
    match (old, new) {
        (Rules::Flow(old), Rules::Flow(new)) => changes(old, new),
        (Rules::Degrade(old), Rules::Degrade(new)) => changes(old, new),
        (Rules::ParamFlow(old), Rules::ParamFlow(new)) => changes(old, new),
        (Rules::System(old), Rules::System(new)) => changes(old, new),
        (Rules::Authority(old), Rules::Authority(new)) => changes(old, new),
        _ => [
            for_any_kind!(Rules, old, old => changes(old, &[])),
            for_any_kind!(Rules, new, new => changes(&[], new)),
        ]
        .concat(),
    }
}

/// For each new rule, the old one that it continues, even with another grade or origin.
pub(crate) fn continued<'a, S: Spec>(old: &'a [Rule<S>], new: &'a [Rule<S>]) -> Vec<Option<usize>> {
    let partners = pair(old.iter().map(|rule| &**rule), new.iter().map(|rule| &**rule));
    let mut taken = vec![false; old.len()];
    partners.iter().flatten().for_each(|&index| taken[index] = true);
    let target = |rule: &'a Rule<S>| (rule.role().resource, rule.role().regex);
    let mut spare: HashMap<_, Vec<usize>> = HashMap::new();
    for index in (0..old.len()).rev().filter(|&index| !taken[index]) {
        spare.entry(target(&old[index])).or_default().push(index);
    }
    let both = new.iter().zip(partners);
    both.map(|(rule, partner)| partner.or_else(|| spare.get_mut(&target(rule))?.pop())).collect()
}

fn changes<S: Spec>(old: &[Rule<S>], new: &[Rule<S>]) -> Vec<RuleChange>
where
    AnyRule: From<Rule<S>>,
{
    let partners = continued(old, new);
    let mut continued = vec![false; old.len()];
    let mut found = Vec::new();
    for (rule, partner) in new.iter().zip(partners) {
        let Some(index) = partner else {
            found.push(RuleChange::Added { rule: rule.clone().into() });
            continue;
        };
        continued[index] = true;
        if old[index] != *rule || !old[index].unused.is_copy_of(&rule.unused) {
            let fields = changed_fields(&old[index], rule);
            if !fields.is_empty() {
                found.push(RuleChange::Changed { rule: rule.clone().into(), fields });
            }
        }
    }
    let removed = old.iter().zip(continued).filter(|(_, continued)| !continued);
    found.extend(removed.map(|(rule, _)| RuleChange::Removed { rule: rule.clone().into() }));
    found
}

pub(crate) fn fields_of(rule: &impl Serialize) -> serde_json::Map<String, Value> {
    match serde_json::to_value(rule) {
        Ok(Value::Object(fields)) => fields,
        _ => serde_json::Map::new(),
    }
}

fn changed_fields<S: Spec>(old: &Rule<S>, new: &Rule<S>) -> Vec<FieldChange> {
    let (mut old, mut new) = (fields_of(old), fields_of(new));
    for field in old.keys() {
        new.entry(field).or_insert(Value::Null);
    }
    let both = new.into_iter().map(|(field, to)| FieldChange {
        from: old.remove(&field).unwrap_or_default(),
        field,
        to,
    });
    both.filter(|change| {
        change.from != change.to && change.field != "id" && !is_bookkeeping(&change.field)
    })
    .collect()
}

impl RuleChange {
    /// The rule that the change is about.
    pub fn rule(&self) -> &AnyRule {
        let (Self::Added { rule } | Self::Removed { rule } | Self::Changed { rule, .. }) = self;
        rule
    }
}

impl fmt::Display for RuleChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = self.rule();
        let role = for_any_kind!(AnyRule, rule, rule => rule.role());
        let name = if rule.kind() == Kind::System { "system" } else { role.resource };
        write!(f, "{}", Printable(name))?;
        if !["", ANY_ORIGIN].contains(&role.origin) {
            write!(f, " (from {})", Printable(role.origin))?;
        }
        let details: Vec<_> = match self {
            Self::Changed { fields, .. } => (fields.iter())
                .map(|FieldChange { field, from, to }| {
                    format!("{field} {} -> {}", brief(from), brief(to))
                })
                .collect(),
            Self::Added { .. } | Self::Removed { .. } => {
                f.write_str(if matches!(self, Self::Added { .. }) {
                    " added:"
                } else {
                    " removed:"
                })?;
                (fields_of(rule).iter())
                    .filter(|(field, value)| is_telling(rule.kind(), field, value))
                    .map(|(field, value)| format!("{field} {}", brief(value)))
                    .collect()
            }
        };
        write!(f, " {}", Printable(&details.join(", ")))
    }
}

/// Whether a field of a whole rule is worth showing: it is not implied, and not at its default.
fn is_telling(kind: Kind, field: &str, value: &Value) -> bool {
    let default = match (kind, field) {
        (_, "id" | "resource" | "clusterConfig") | (Kind::Flow, "limitApp") => return false,
        _ if is_bookkeeping(field) => return false,
        (_, "count" | "paramIdx") | (Kind::Degrade, "grade") | (Kind::Authority, _) => return true,
        (Kind::System, _) => "-1",
        (_, "limitApp") => "\"default\"",
        (_, "grade" | "durationInSec" | "slowRatioThreshold") => "1",
        (_, "minRequestAmount") => "5",
        (_, "warmUpPeriodSec") => "10",
        (Kind::Flow, "maxQueueingTimeMs") => "500",
        (_, "statIntervalMs") => "1000",
        (_, "clusterMode") => "false",
        (_, "paramFlowItemList") => "[]",
        _ => "0",
    };
    brief(value) != default
}

fn brief(value: &Value) -> String {
    value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(old: &str, new: &str) -> Vec<String> {
        let read = |text: &str| Rules::read(Kind::Flow, text.as_bytes()).unwrap().value;
        diff(&read(old), &read(new)).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn names_the_rule_and_the_field() {
        let old = "[{resource: createOrder, count: 100}, {resource: gone, count: 1, grade: 0}]";
        let new = r#"[{resource: "new\e[2J", count: 0.5}, {resource: createOrder, count: 200}]"#;
        let expected = [
            "new\\u{1b}[2J added: count 0.5",
            "createOrder count 100 -> 200",
            "gone removed: count 1, grade 0",
        ];
        assert_eq!(lines(old, new), expected);
    }

    #[test]
    fn tells_rules_of_one_resource_apart() {
        let old = "[{resource: a, count: 1, limitApp: x}, {resource: a, count: 2}]";
        let new = "[{resource: a, count: 2, grade: 0}, {resource: a, count: 3, limitApp: x}]";
        assert_eq!(lines(old, new), ["a grade 1 -> 0", "a (from x) count 1 -> 3"]);
    }

    #[test]
    fn order_and_ids_are_no_change() {
        let old = "[{resource: a, count: 1, id: 1}, {resource: a, count: 2}]";
        let new = "[{resource: a, count: 2}, {resource: a, count: 1, id: 9}]";
        assert_eq!(lines(old, new), [""; 0]);
    }
}
