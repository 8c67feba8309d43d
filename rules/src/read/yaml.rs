//! YAML, streamed one rule at a time, with a bound on what aliases may expand to.

use std::{borrow::Cow, collections::HashMap, ops::Range};

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput, options};

use super::{
    Diagnostic, EachRule, MAX_DEPTH, TOO_DEEP, blank,
    copies::CopyAllowance,
    excerpt,
    node::{Node, Value},
};
use crate::finding::Finding;

pub(super) fn each_rule<'a>(text: &'a str, each: EachRule<'_, 'a>) -> Result<(), Diagnostic> {
    let mut tree = Tree {
        text,
        parser: Parser::new_from_str_with_options(text, options! { emit_comments: false }),
        anchors: HashMap::new(),
        allowance: CopyAllowance::for_text(text),
    };
    let mut seen_rules = false;
    loop {
        let (event, at) = tree.next()?;
        match event {
            Event::StreamEnd { .. } => return if seen_rules { Ok(()) } else { Err(blank()) },
            Event::Scalar { ref value, style, .. } if is_null(value, style) => continue,
            _ if !event.is_node() => continue,
            _ if seen_rules => {
                return Err(tree.error(Finding::SecondDocument, at));
            }
            Event::SequenceStart { .. } => {
                while let Some(rule) = tree.item(1)? {
                    // Wrong indentation ends a rule early, and shows only in what follows.
                    each(&rule).or_else(|refusal| tree.next().and(Err(refusal)))?;
                }
            }
            _ => each(&tree.node(event, at, 0)?)?,
        }
        seen_rules = true;
    }
}

/// The events of a document up to its first error, each with the bytes that it spans.
fn events(text: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    let mut parser = Parser::new_from_str(text);
    std::iter::from_fn(move || parser.next_event()?.ok())
        .take_while(|(event, _)| !matches!(event, Event::StreamEnd { .. }))
        .map(|(event, span)| {
            let [start, end] = [span.start, span.end].map(|mark| mark.byte_offset().unwrap_or(0));
            (event, start..end)
        })
}

/// Whether a `#` stands outside every scalar. The parser's own support for comments is not built
/// in, since it would slow every reading.
pub(super) fn has_comments(text: &str) -> bool {
    let scalars = events(text).filter(|(event, _)| matches!(event, Event::Scalar { .. }));
    let mut scalars = scalars.map(|(_, span)| span).peekable();
    text.match_indices('#').any(|(at, _)| {
        while scalars.next_if(|span| span.end <= at).is_some() {}
        scalars.peek().is_none_or(|span| !span.contains(&at))
    })
}

/// Whether more rules could follow: neither brackets nor a closing `...` end the document.
pub(super) fn is_open_ended(text: &str) -> bool {
    let root = events(text).find(|(event, _)| event.is_node());
    root.is_some_and(|(_, span)| {
        !text.get(span.start..).is_some_and(|root| root.starts_with(['[', '{']))
    }) && !text.trim_end().ends_with("\n...")
}

fn is_null(text: &str, style: ScalarStyle) -> bool {
    matches!(style, ScalarStyle::Plain { .. })
        && matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

struct Tree<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node<'a>>,
    allowance: CopyAllowance,
}

impl<'a> Tree<'a> {
    fn error(&self, finding: Finding, at: usize) -> Diagnostic {
        Diagnostic::new(finding).at(self.text, at)
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Diagnostic> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.byte_offset().unwrap_or(0))),
            Some(Err(error)) => {
                let at = error.marker().byte_offset().unwrap_or(0);
                Err(match error.kind() {
                    // The scanner looks ahead, and can reach its own limit before we reach ours.
                    ErrorKind::RecursionLimitExceeded => self.error(TOO_DEEP, at),
                    ErrorKind::TabNotAllowed
                    | ErrorKind::TabInBlockIndentation
                    | ErrorKind::TabAtBlockScalarStart
                    | ErrorKind::TabInIndentation
                    | ErrorKind::TabInPlainScalar => self.error(Finding::Tab, self.tab_near(at)),
                    _ if self.text.as_bytes().get(at) == Some(&b'*') => {
                        self.error(Finding::UnquotedStar, at)
                    }
                    _ => self.error(Finding::InvalidYaml { detail: error.info() }, at),
                })
            }
            None => Err(self.error(Finding::EndsEarly, self.text.len())),
        }
    }

    /// The scanner reports a tab at the value after it, or at the value on the line before.
    fn tab_near(&self, at: usize) -> usize {
        let (before, after) = self.text.split_at_checked(at).unwrap_or((self.text, ""));
        let gap = before.trim_end_matches([' ', '\t']).len();
        let in_line = before[gap..].find('\t').filter(|_| !before[..gap].ends_with(':'));
        let mut lines = after.match_indices('\n').map(|(end, _)| (end + 1, &after[end + 1..]));
        let in_indent = || {
            lines.find_map(|(start, line)| {
                let rest = line.trim_start_matches(' ');
                rest.starts_with('\t').then_some(at + start + line.len() - rest.len())
            })
        };
        let here = after.starts_with('\t').then_some(at);
        in_line.map(|tab| gap + tab).or(here).or_else(in_indent).unwrap_or(at)
    }

    /// The next node of a list or an object, or `None` at its end.
    fn item(&mut self, depth: usize) -> Result<Option<Node<'a>>, Diagnostic> {
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => return Ok(None),
                (event, at) if event.is_node() => return self.node(event, at, depth).map(Some),
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'a>, at: usize, depth: usize) -> Result<Node<'a>, Diagnostic> {
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar { value, style, .. } if is_null(&value, style) => Value::Null,
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => Value::Word(value),
            Event::Scalar { value, .. } => Value::Text(value),
            Event::Alias { anchor_id, .. } => {
                let Some(target) = self.anchors.get(&anchor_id) else {
                    return Err(self.error(Finding::CircularAlias, at));
                };
                self.allowance.charge(target, depth).map_err(|why| self.error(why, at))?;
                target.value.clone()
            }
            _ if depth == MAX_DEPTH => return Err(self.error(TOO_DEEP, at)),
            Event::SequenceStart { .. } => {
                let items = std::iter::from_fn(|| self.item(depth + 1).transpose());
                Value::List(items.collect::<Result<_, _>>()?)
            }
            _ => Value::Object(self.fields(depth + 1)?),
        };
        let node = Node { at, value };
        if let Some(anchor) = anchor {
            self.allowance.charge(&node, depth).map_err(|why| self.error(why, at))?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn fields(&mut self, depth: usize) -> Result<Vec<(Cow<'a, str>, Node<'a>)>, Diagnostic> {
        let mut fields = Vec::with_capacity(if depth <= 2 { 8 } else { 0 });
        let mut merged = Vec::new();
        while let Some(Node { at, value: name }) = self.item(depth)? {
            let (Value::Text(name) | Value::Word(name), Some(node)) = (name, self.item(depth)?)
            else {
                return Err(self.error(Finding::ExpectedName, at));
            };
            match node.value {
                Value::Null if self.lacks_colon(&name, at) => {
                    let name = excerpt(&name).into();
                    return Err(self.error(Finding::NameWithoutValue { name }, at));
                }
                Value::List(sources) if name == "<<" => merged.extend(sources),
                _ if name == "<<" => merged.push(node),
                value => fields.push((name, Node { at, value })),
            }
        }
        if !merged.is_empty() {
            let mut names: std::collections::HashSet<_> =
                fields.iter().map(|(name, _)| name.clone()).collect();
            for source in merged {
                let Value::Object(inherited) = source.value else {
                    return Err(self.error(Finding::MergeOfNoObject, source.at));
                };
                fields.extend(inherited.into_iter().filter(|(name, _)| names.insert(name.clone())));
            }
        }
        Ok(fields)
    }

    /// To YAML, `{count: 1,000}` is a count of 1 and an empty field named `000`.
    fn lacks_colon(&self, name: &str, at: usize) -> bool {
        let after = self.text.get(at..).and_then(|rest| rest.strip_prefix(name));
        after.is_some_and(|after| !after.trim_start().starts_with(':'))
    }
}
