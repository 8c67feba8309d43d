//! What differs between two documents, by rule and field.

use std::{borrow::Cow, collections::BTreeMap, fmt};

pub use rulecast_base::Printable;
use serde::Serialize;
use serde_json::Value;

use crate::{
    rule::{ANY_ORIGIN, AnyRule, Rule, Rules, Spec, api_group::API_NAME, continued},
    table::{Cell, Content, Record, Type, Written, WrittenValue, contents, is_bookkeeping},
};

/// One rule that was added, removed or changed.
///
/// It displays as `createOrder count 100 -> 200`, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum RuleChange {
    /// The new document has a rule that the old one lacks.
    Added {
        /// The new rule.
        #[cfg_attr(feature = "ts", ts(type = "Rule"))]
        rule: AnyRule,
    },
    /// The old document has a rule that the new one lacks.
    Removed {
        /// The old rule.
        #[cfg_attr(feature = "ts", ts(type = "Rule"))]
        rule: AnyRule,
    },
    /// A rule has other values.
    Changed {
        /// The rule as it is in the new document.
        #[cfg_attr(feature = "ts", ts(type = "Rule"))]
        rule: AnyRule,
        /// The fields that differ.
        fields: Vec<FieldChange>,
    },
}

/// One field with another value. An absent field is null.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct FieldChange {
    /// The field's name.
    #[cfg_attr(feature = "ts", ts(type = "string"))]
    pub field: Cow<'static, str>,
    /// The old value.
    #[cfg_attr(feature = "ts", ts(type = "unknown"))]
    pub from: Value,
    /// The new value.
    #[cfg_attr(feature = "ts", ts(type = "unknown"))]
    pub to: Value,
}

/// The changes from `old` to `new`, in unknown fields too. Order, ids and the Dashboard's
/// bookkeeping make no difference.
pub fn diff(old: &Rules, new: &Rules) -> Vec<RuleChange> {
    let found = for_any_kind!(Rules, new, new => changes(old.of(), new));
    if old.kind() == new.kind() {
        return found;
    }
    [for_any_kind!(Rules, old, old => changes(old, &[])), found].concat()
}

fn changes<S: Spec>(old: &[Rule<S>], new: &[Rule<S>]) -> Vec<RuleChange>
where
    AnyRule: From<Rule<S>>,
{
    let mut is_continued = vec![false; old.len()];
    // Pages that stay empty cost nothing, but growing copies those that are full.
    let mut found = Vec::with_capacity(new.len());
    for (rule, partner) in new.iter().zip(continued(old, new)) {
        let Some(index) = partner else {
            found.push(RuleChange::Added { rule: rule.clone().into() });
            continue;
        };
        is_continued[index] = true;
        let fields = changed_fields(&old[index], rule);
        if !fields.is_empty() {
            found.push(RuleChange::Changed { rule: rule.clone().into(), fields });
        }
    }
    let removed = old.iter().zip(is_continued).filter(|(_, is_continued)| !is_continued);
    found.extend(removed.map(|(rule, _)| RuleChange::Removed { rule: rule.clone().into() }));
    found.shrink_to_fit();
    found
}

/// The fields that differ between two versions of a rule, in the order of their names.
pub(crate) fn changed_fields<S: Spec>(old: &Rule<S>, new: &Rule<S>) -> Vec<FieldChange> {
    changed_in(&old.spec, &new.spec)
}

fn changed_in<R: Record + ?Sized>(old: &R, new: &R) -> Vec<FieldChange> {
    let mut found = Vec::new();
    let mut compare = |field, [from, to]: [Value; 2]| {
        if from != to {
            // Most changes are of one field, and a diff may hold very many.
            found.reserve_exact(1);
            found.push(FieldChange { field, from, to });
        }
    };
    for ((field, from), (_, to)) in contents(old).zip(contents(new)) {
        if !is_same(from, to) {
            let value = |cell| serde_json::to_value(WrittenValue::of(field, cell, false));
            compare(field.name.into(), [from, to].map(|cell| value(cell).unwrap_or_default()));
        }
    }
    if old.unused().notes_text() != new.unused().notes_text() {
        let mut notes = BTreeMap::<_, [Value; 2]>::new();
        for (side, record) in [old, new].into_iter().enumerate() {
            for (name, value) in record.unused().notes() {
                notes.entry(name).or_default()[side] = value;
            }
        }
        notes.into_iter().for_each(|(name, values)| compare(name.into(), values));
    }
    found.sort_unstable_by(|one, other| one.field.cmp(&other.field));
    found
}

#[inline]
fn is_same(old: &dyn Cell, new: &dyn Cell) -> bool {
    match (old.get(), new.get()) {
        (Content::Nested, Content::Nested) => {
            let (old, new) = (old.nested(), new.nested());
            old.len() == new.len()
                && old.into_iter().zip(new).all(|(old, new)| changed_in(old, new).is_empty())
        }
        (old, new) => old == new,
    }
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
        let name = if role.resource.is_empty() { rule.kind().name() } else { role.resource };
        write!(f, "{}", Printable(name))?;
        if !["", ANY_ORIGIN].contains(&role.origin) {
            write!(f, " (from {})", Printable(role.origin))?;
        }
        if let Some(item) = role.item {
            let pattern = item.pattern.as_ref().map(|pattern| format!(" matching {pattern}"));
            write!(f, " (by {})", Printable(&format!("{item}{}", pattern.unwrap_or_default())))?;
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
                for_any_kind!(AnyRule, rule, rule => telling_fields(&rule.spec, !role.origin.is_empty()))
                    .map(|(field, value)| format!("{field} {}", brief(&value)))
                    .collect()
            }
        };
        write!(f, " {}", Printable(&details.join(", ")))
    }
}

/// The fields of a whole rule that are worth showing: those that its label does not give, and
/// that are not at their default.
fn telling_fields(spec: &dyn Record, origin_in_label: bool) -> serde_json::map::IntoIter {
    let mut fields = Written::whole(spec).to_map();
    fields.retain(|name, _| !is_bookkeeping(name));
    for (field, cell) in contents(spec) {
        let in_label = ["resource", API_NAME].contains(&field.name)
            || origin_in_label && field.name == "limitApp";
        let is_plain = field.is_default(cell.get()) && !field.shown_at_default;
        if in_label || is_plain || matches!(field.holds, Type::Object { .. }) {
            fields.remove(field.name);
        }
    }
    fields.into_iter()
}

fn brief(value: &Value) -> String {
    value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::Kind;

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
    fn rules_of_one_role_pair_with_an_equal_one_and_then_by_threshold() {
        let old = "[{resource: a, count: 1}, {resource: a, count: 2, controlBehavior: 1},
            {resource: a, count: 2, controlBehavior: 2}, {resource: a, count: 4}]";
        let new = "[{resource: a, count: 2, controlBehavior: 2}, {resource: a, count: 5},
            {resource: a, count: 6}, {resource: a, count: 2}]";
        assert_eq!(
            lines(old, new),
            ["a count 1 -> 5", "a count 4 -> 6", "a controlBehavior 1 -> 0"]
        );
    }

    #[test]
    fn order_and_ids_are_no_change() {
        let old = "[{resource: a, count: 1, id: 1}, {resource: a, count: 2}]";
        let new = "[{resource: a, count: 2}, {resource: a, count: 1, id: 9}]";
        assert_eq!(lines(old, new), [""; 0]);
    }
}
