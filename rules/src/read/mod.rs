//! Reads rule documents as people write them, in JSON or YAML.
//!
//! A document is taken whole or refused whole. The syntax modules turn each rule into a small
//! tree that remembers where its fields stood, and the reader fills a spec from that tree by the
//! kind's table.

mod copies;
mod dialect;
mod entries;
mod gateway;
mod json;
mod look_alike;
pub(crate) mod mistakes;
mod node;
mod overridden;
mod pattern_budget;
mod reader;
mod scalar;
mod strict;
mod yaml;

use std::sync::Arc;

use rulecast_base::text::{blank, excerpt};
pub use rulecast_base::{
    Diagnostic, Parsed, Position, Within,
    text::{MAX_DOCUMENT_BYTES, Unreadable, decode, is_json},
};

pub(crate) use self::{dialect::field_of_any_kind, json::deserialize_json};
use self::{node::Node, pattern_budget::PatternBudget, reader::Reader};
pub use crate::finding::Finding;
use crate::rule::{Kind, Rule, Rules, Spec};

/// The deepest nesting of lists and objects.
pub const MAX_DEPTH: usize = 32;
const TOO_DEEP: Finding = Finding::TooDeep { limit: MAX_DEPTH };

/// A document can earn a warning a line; the first ones say enough.
const MAX_WARNINGS: usize = 100;

/// Receives each rule of a document in turn.
type EachRule<'f, 'a> = &'f mut dyn FnMut(&Node<'a>) -> Result<(), Diagnostic>;

/// Hands each rule of one document to a function, as often as it is called.
type Walk<'w> =
    &'w dyn Fn(&mut dyn FnMut(&Node<'_>) -> Result<(), Diagnostic>) -> Result<(), Diagnostic>;

impl Rules {
    /// Reads a JSON or YAML document, as an instance does; see [`read_rules`].
    pub fn read(kind: Kind, document: &[u8]) -> Result<Parsed<Self>, Diagnostic> {
        Self::read_as(kind, document, Purpose::Load)
    }

    /// Reads a document that is about to be stored. It also refuses what
    /// [`check_writable`](Self::check_writable) does, with the line and the column, and warns of
    /// each rule that a stricter one keeps from ever taking effect.
    pub fn read_for_writing(kind: Kind, document: &[u8]) -> Result<Parsed<Self>, Diagnostic> {
        Self::read_as(kind, document, Purpose::Write)
    }

    fn read_as(kind: Kind, document: &[u8], purpose: Purpose) -> Result<Parsed<Self>, Diagnostic> {
        let mut value = Self::empty(kind);
        let warnings = for_any_kind!(Self, &mut value, rules => {
            let parsed = read(document, purpose)?;
            *rules = Arc::new(parsed.value);
            parsed.warnings
        });
        Ok(Parsed { value, warnings })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Load,
    Write,
}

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
    read(document, Purpose::Load)
}

fn read<S: Spec>(document: &[u8], purpose: Purpose) -> Result<Parsed<Vec<Rule<S>>>, Diagnostic> {
    let text = &*decode(document)?;
    let start = text.trim_start();
    if start.starts_with("```") {
        Err(Diagnostic::new(Finding::MarkdownFence).at(text, 0))
    } else if is_json(text) {
        let from = |plain: &str| {
            collect(text, purpose, &|each| {
                json::each_rule(text, plain, &mut copies::resolving_references(plain, each))
            })
        };
        // Most documents have no comments, so they are looked for only after a failure.
        from(text).or_else(|_| from(&json::plain(text)))
    } else {
        collect(text, purpose, &|each| yaml::each_rule(text, &mut |rule| each(rule))).map_err(
            |error| match start.starts_with('<') && !start.starts_with("<<") {
                true => Diagnostic::new(Finding::Xml).at(text, text.len() - start.len()),
                false => look_alike::point_out(error, text),
            },
        )
    }
}

fn collect<S: Spec>(
    text: &str,
    purpose: Purpose,
    walk: Walk<'_>,
) -> Result<Parsed<Vec<Rule<S>>>, Diagnostic> {
    let mut reader = Reader::new(text);
    let defaults = S::at_defaults();
    let (mut rules, mut starts) = (Vec::new(), Vec::new());
    let mut budget = PatternBudget::default();
    walk(&mut |node| {
        let rule = reader.rule(node, &defaults)?;
        if purpose == Purpose::Write {
            strict::check(&rule).map_err(|refusal| reader.refuse(node, *refusal))?;
            starts.push(node.at);
        }
        if budget.spend(rule.weight()) {
            pattern_budget::check(text, walk, &defaults)?;
        }
        rules.push(rule);
        Ok(())
    })?;
    if purpose == Purpose::Write {
        for (index, stricter) in overridden::find(&rules) {
            reader.warn_of_rule(|| {
                let resource = excerpt(rules[stricter].role().resource).into();
                let finding = Finding::Overridden { rule: stricter + 1, resource };
                about_rule(finding, index + 1, rules[index].role().resource).at(text, starts[index])
            });
        }
    }
    Ok(Parsed { value: rules, warnings: reader.into_warnings() })
}

fn about_rule(finding: Finding, number: usize, resource: &str) -> Diagnostic {
    let mut diagnostic = Diagnostic::new(finding);
    diagnostic.rule = Some(number);
    diagnostic.resource = (!resource.is_empty()).then(|| excerpt(resource).into());
    diagnostic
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
