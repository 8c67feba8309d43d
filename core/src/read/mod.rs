//! Reads rule documents as people write them, in JSON or YAML.
//!
//! A document is taken whole or refused whole. The syntax modules turn each rule into a small
//! tree that remembers where its fields stood, and each spec reads its fields from that.

mod budget;
mod diagnostic;
mod dialect;
mod fields;
mod json;
mod look_alike;
mod node;
mod scalar;
mod yaml;

use std::borrow::Cow;

pub use self::diagnostic::{Diagnostic, Position};
#[doc(hidden)]
pub use self::fields::Fields;
use self::{budget::Budget, fields::Reader, node::Node};
pub(crate) use self::{diagnostic::excerpt, json::deserialize_json};
use crate::rule::{Rule, Spec};

/// The largest document, in bytes.
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// The deepest nesting of lists and objects.
pub const MAX_DEPTH: usize = 32;

/// A value that was read, and what looked wrong about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed<T> {
    /// The value.
    pub value: T,
    /// Fields that are unknown or have no effect.
    pub warnings: Vec<Diagnostic>,
}

impl<T> Parsed<T> {
    /// Converts the value, keeping the warnings.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Parsed<U> {
        Parsed { value: convert(self.value), warnings: self.warnings }
    }
}

/// Reads a document of one kind of rule.
///
/// ```
/// use rulecast_core::{read::read_rules, rule::FlowSpec};
///
/// let parsed = read_rules::<FlowSpec>(b"- resource: createOrder\n  count: 100\n")?;
/// assert_eq!(parsed.value[0].count, 100.0);
/// # Ok::<(), rulecast_core::read::Diagnostic>(())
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

/// The text of a document that is within the size limit and not blank. It is UTF-8 unless a byte
/// order mark says UTF-16.
pub fn decode(document: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    if document.len() > MAX_DOCUMENT_BYTES {
        return Err(Diagnostic::new("the document is larger than the limit of 16 MiB"));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(document);
    // NUL is what UTF-16 without its mark looks like.
    let nul = memchr::memchr(0, text.as_bytes());
    if let Some(at) = nul.or_else(|| malformed.then(|| text.find('\u{fffd}'))?) {
        return Err(Diagnostic::new("the text is not UTF-8; save it as UTF-8").at(&text, at));
    }
    if text.trim().is_empty() {
        return Err(blank());
    }
    Ok(text)
}

/// Whether a document is JSON, and so shows by itself whether it is complete.
///
/// One that opens with a bracket, but not with a name in double quotes, is YAML in flow style.
pub fn is_json(text: &str) -> bool {
    let mut opened = false;
    let mut chars = text.chars();
    while let Some(c) = chars.find(|c| !c.is_whitespace()) {
        match c {
            '#' => _ = chars.find(|c| matches!(c, '\n' | '\r')),
            '[' | '{' => opened = true,
            '/' => return true,
            _ => return opened && !c.is_alphabetic() && !"'_&*<".contains(c),
        }
    }
    opened
}

fn blank() -> Diagnostic {
    Diagnostic::new("the document is blank; write [] for no rules")
}

fn too_deep() -> String {
    format!("lists and objects are nested more than {MAX_DEPTH} deep")
}

/// Receives each rule of a document in turn.
type EachRule<'f> = &'f mut dyn FnMut(&Node<'_>) -> Result<(), Diagnostic>;
