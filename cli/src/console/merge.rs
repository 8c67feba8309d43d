//! Making one person's changes again, on top of another's.

use std::collections::HashMap;

use rulecast::{
    diff::{FieldChange, RuleChange, diff},
    rule::Rules,
};
use serde_json::{Value, json};

/// `theirs`, with the changes from `base` to `mine`, field by field. Where both changed the same
/// thing, mine stands. It is `None` if two changes of one rule make it invalid together.
pub fn merge(base: &Rules, mine: &Rules, theirs: &Rules) -> Option<Rules> {
    let Value::Array(mut merged) = json!(theirs) else { return None };
    let mut places: HashMap<Value, Vec<usize>> = HashMap::new();
    for (place, rule) in merged.iter().enumerate().rev() {
        places.entry(identity(rule.clone())).or_default().push(place);
    }
    // From here on, a rule that they changed is found by what it was.
    for change in diff(base, theirs) {
        if let RuleChange::Changed { rule, .. } = &change {
            let place = places.get_mut(&identity(json!(rule))).and_then(Vec::pop);
            places.entry(before(&change)).or_default().extend(place);
        }
    }
    for change in diff(base, mine) {
        match (&change, places.get_mut(&before(&change)).and_then(Vec::pop)) {
            (RuleChange::Removed { .. }, Some(place)) => merged[place] = Value::Null,
            (RuleChange::Changed { fields, .. }, Some(place)) => {
                let rule = &mut merged[place];
                fields.iter().for_each(|FieldChange { field, to, .. }| rule[field] = to.clone());
            }
            // They did the same.
            (RuleChange::Removed { .. }, None) | (RuleChange::Added { .. }, Some(_)) => {}
            (RuleChange::Added { rule } | RuleChange::Changed { rule, .. }, None) => {
                merged.push(json!(rule));
            }
        }
    }
    let text = merged.into_iter().filter(Value::is_object).collect::<Value>().to_string();
    Rules::read(base.kind(), text.as_bytes()).ok().map(|parsed| parsed.value)
}

/// The [`identity`] that a change's rule had before it, or has if it is new.
fn before(change: &RuleChange) -> Value {
    let mut rule = json!(change.rule());
    if let RuleChange::Changed { fields, .. } = change {
        fields.iter().for_each(|FieldChange { field, from, .. }| rule[field] = from.clone());
    }
    identity(rule)
}

/// What makes two rules equal.
fn identity(mut rule: Value) -> Value {
    if let Some(fields) = rule.as_object_mut() {
        fields.retain(|name, value| name != "id" && !value.is_null());
    }
    rule
}

#[cfg(test)]
mod tests {
    use rulecast::rule::Kind;

    use super::*;

    fn flow(text: &str) -> Rules {
        Rules::read(Kind::Flow, format!("[{text}]").as_bytes()).unwrap().value
    }

    fn merged(base: &str, mine: &str, theirs: &str) -> Option<String> {
        merge(&flow(base), &flow(mine), &flow(theirs)).map(|rules| rules.to_json())
    }

    #[test]
    fn both_peoples_changes_are_kept() {
        let merged = merged(
            "{resource: a, count: 1}, {resource: b, count: 1}, {resource: c, count: 1}",
            "{resource: a, count: 2}, {resource: c, count: 1}, {resource: mine, count: 1}",
            "{resource: a, count: 1, grade: 0, id: 7}, {resource: b, count: 1}, {resource: x, count: 1}",
        );
        let expected = "{resource: a, count: 2, grade: 0, id: 7}, {resource: x, count: 1}, \
            {resource: mine, count: 1}";
        assert_eq!(merged, Some(flow(expected).to_json()));
    }

    #[test]
    fn mine_stands_where_both_changed_one_thing() {
        let (base, two, three) =
            ("{resource: a, count: 1}", "{resource: a, count: 2}", "{resource: a, count: 3}");
        for (mine, theirs) in [(two, three), (two, two), (two, ""), ("", three), ("", "")] {
            assert_eq!(merged(base, mine, theirs), Some(flow(mine).to_json()), "{mine} {theirs}");
        }
        assert_eq!(merged("", two, two), Some(flow(two).to_json()));
    }

    #[test]
    fn changes_that_do_not_go_together_are_not_merged() {
        let rule = |more: &str| format!("{{resource: a, count: 1{more}}}");
        assert_eq!(
            merged(&rule(""), &rule(", maxQueueingTimeMs: 0"), &rule(", controlBehavior: 2")),
            None
        );
    }
}
