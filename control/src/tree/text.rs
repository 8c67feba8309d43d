//! Rules as a file for people to review: only the fields that are not at their default.

use rulecast_base::Printable;
use rulecast_rules::rule::Rules;
use serde_json::{Map, Value};

/// One rule a line.
pub(super) fn json(rules: &Rules) -> String {
    let field = |(name, value): &(String, Value)| {
        format!("{}: {}", literal(&name.as_str().into()), literal(value))
    };
    let lines = fields(rules)
        .map(|rule| format!("  {{{}}}", rule.iter().map(field).collect::<Vec<_>>().join(", ")));
    let lines: Vec<_> = lines.collect();
    if lines.is_empty() { "[]\n".into() } else { format!("[\n{}\n]\n", lines.join(",\n")) }
}

/// One field a line.
pub(super) fn yaml(rules: &Rules) -> String {
    let field = |(name, value): &(String, Value)| {
        let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic());
        let name = if is_word { name.clone() } else { literal(&name.as_str().into()) };
        format!("{name}: {}\n", literal(value))
    };
    let items = fields(rules)
        .map(|rule| format!("- {}", rule.iter().map(field).collect::<Vec<_>>().join("  ")));
    if rules.is_empty() { "[]\n".into() } else { items.collect() }
}

/// The fields of each rule, with its resource first.
fn fields(rules: &Rules) -> impl Iterator<Item = Vec<(String, Value)>> {
    let objects: Vec<Map<_, _>> =
        serde_json::from_str(&rules.to_short_json()).expect("rules are a list of objects");
    objects.into_iter().map(|object| {
        let mut fields = Vec::from_iter(object);
        fields.sort_by_key(|(name, _)| name != "resource");
        fields
    })
}

/// A value as both JSON and YAML read it, with no character that a terminal or an editor obeys.
fn literal(value: &Value) -> String {
    let mut text = String::new();
    for c in value.to_string().chars() {
        if Printable::escapes(c)
            || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
        {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}
