//! Reads rule documents as people write them, in JSON or YAML.
//!
//! A document is taken whole or refused whole. The syntax modules turn each rule into a small
//! tree that remembers where its fields stood, and each spec reads its fields from that.

mod budget;
mod dialect;
mod fields;
mod json;
mod look_alike;
mod node;
mod scalar;
mod yaml;

use rulecast_base::text::blank;
pub(crate) use rulecast_base::text::excerpt;
pub use rulecast_base::{
    Diagnostic, Parsed, Position,
    text::{MAX_DOCUMENT_BYTES, decode, is_json},
};

#[doc(hidden)]
pub use self::fields::Fields;
use self::{budget::Budget, fields::Reader, node::Node};
pub(crate) use self::{fields::misspelt_field, json::deserialize_json};
use crate::rule::{Rule, Spec};

/// The deepest nesting of lists and objects.
pub const MAX_DEPTH: usize = 32;

/// Reads a document of one kind of rule.
///
/// ```
/// use rulecast_rules::{read::read_rules, rule::FlowSpec};
///
/// let parsed = read_rules::<FlowSpec>(b"- resource: createOrder\n  count: 100\n")?;
/// assert_eq!(parsed.value[0].count, 100.0);
/// # Ok::<(), rulecast_rules::read::Diagnostic>(())
/// ```
pub fn read_rules<S: Spec>(document: &[u8]) -> Result<Parsed<Vec<Rule<S>>>, Diagnostic> {
    let text = decode(document)?;
    if text.trim_start().starts_with("```") {
        Err(Diagnostic::new("remove the Markdown fence (```) around the rules").at(&text, 0))
    } else if is_json(&text) {
        // Most documents have no comments, and looking for them takes a fifth of the time.
        collect(&text, |each| json::each_rule(&text, &text, each))
            .or_else(|_| collect(&text, |each| json::each_rule(&text, &json::plain(&text), each)))
    } else {
        collect(&text, |each| yaml::each_rule(&text, each))
            .map_err(|error| look_alike::point_out(error, &text))
    }
}

/// Whether a JSON or YAML document has comments, which are lost when its rules are written.
pub fn has_comments(text: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}');
    if is_json(text) { json::has_comments(text) } else { yaml::has_comments(text) }
}

/// Whether a valid document could be the first part of a longer one.
pub(crate) fn is_open_ended(text: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}');
    !is_json(text) && yaml::is_open_ended(text)
}

/// Places the refusal of a rule where that rule stands in its document.
pub(crate) fn refuse_rule(document: &[u8], refusal: Diagnostic) -> Diagnostic {
    let Ok(text) = decode(document) else { return refusal };
    let mut number = 0;
    let each: EachRule<'_> = &mut |node| {
        number += 1;
        if refusal.rule == Some(number) { Err(refusal.clone().at(&text, node.at)) } else { Ok(()) }
    };
    let outcome = if is_json(&text) {
        json::each_rule(&text, &json::plain(&text), each)
    } else {
        yaml::each_rule(&text, each)
    };
    outcome.err().unwrap_or(refusal)
}

fn collect<S: Spec>(
    text: &str,
    parse: impl Fn(EachRule<'_>) -> Result<(), Diagnostic>,
) -> Result<Parsed<Vec<Rule<S>>>, Diagnostic> {
    let mut reader = Reader::new(text);
    let mut rules = Vec::new();
    let mut budget = Budget::default();
    parse(&mut |node| {
        rules.push(reader.rule(node)?);
        if let Some(Rule::<S> { pattern: Some(pattern), .. }) = rules.last()
            && budget.spend(pattern.weight)
        {
            budget::check::<S>(text, &parse)?;
        }
        Ok(())
    })?;
    Ok(Parsed { value: rules, warnings: reader.into_warnings() })
}

fn too_deep() -> String {
    format!("lists and objects are nested more than {MAX_DEPTH} deep")
}

/// Receives each rule of a document in turn.
type EachRule<'f> = &'f mut dyn FnMut(&Node<'_>) -> Result<(), Diagnostic>;
