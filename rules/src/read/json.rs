//! JSON with comments and trailing commas, streamed one rule at a time.

use std::{borrow::Cow, cell::Cell, fmt, iter, mem};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{
    Diagnostic, EachRule, MAX_DEPTH, TOO_DEEP, blank,
    node::{Node, Value},
};
use crate::finding::Finding;

/// Reads `plain`, which is `text` as standard JSON.
pub(super) fn each_rule<'a>(
    text: &str,
    plain: &'a str,
    each: EachRule<'_, 'a>,
) -> Result<(), Diagnostic> {
    let start = plain.len() - plain.trim_start().len();
    if start == plain.len() {
        return Err(blank());
    }
    let progress = Progress { last_name: Cell::new(start), too_deep: Cell::new(false) };
    let tree = Tree { text: plain, progress: &progress, depth: 0 };
    let mut parser = serde_json::Deserializer::from_str(plain);
    let outcome = if plain[start..].starts_with('[') {
        de::Deserializer::deserialize_seq(&mut parser, RuleList { tree, each })
    } else {
        let mut rule = Node::null(start);
        tree.fill(&mut rule).deserialize(&mut parser).map(|()| each(&rule))
    };
    outcome.map_err(|error| match progress.too_deep.get() {
        true => Diagnostic::new(TOO_DEEP).at(text, offset_of(&error, plain)),
        false => syntax_error(text, plain, &error),
    })??;
    parser.end().map_err(|error| syntax_error(text, plain, &error))
}

/// Reads any serde type from the same JSON that rules may be written in.
pub(crate) fn deserialize_json<T: de::DeserializeOwned>(text: &str) -> Result<T, Diagnostic> {
    let plain = plain(text);
    serde_json::from_str(&plain).map_err(|error| syntax_error(text, &plain, &error))
}

/// JSON with its comments and trailing commas blanked out, every other byte in its place.
pub(super) fn plain(text: &str) -> String {
    let mut plain = text.to_owned();
    if json_strip_comments::strip(&mut plain).is_err() {
        // It stopped at a lone `/` and blanked it. The parser is to report that place.
        let pairs = plain.bytes().zip(text.bytes());
        let slash = pairs.enumerate().rfind(|(_, (now, was))| now != was).map_or(0, |(at, _)| at);
        plain.replace_range(slash..=slash, "/");
    }
    plain
}

pub(super) fn has_comments(text: &str) -> bool {
    let holds = |opening| memchr::memmem::find(text.as_bytes(), opening).is_some();
    [&b"//"[..], b"/*", b"#"].into_iter().any(holds)
        && plain(text).bytes().zip(text.bytes()).any(|(now, was)| now != was && was != b',')
}

fn offset_of(error: &serde_json::Error, plain: &str) -> usize {
    let lines_before = plain.split_inclusive('\n').take(error.line().saturating_sub(1));
    lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1)
}

/// Restates an error in `plain`, which has lost the line ends in block comments, as one in `text`.
fn syntax_error(text: &str, plain: &str, error: &serde_json::Error) -> Diagnostic {
    let offset = offset_of(error, plain);
    let message = error.to_string();
    let detail = message.rsplit_once(" at line ").map_or(&*message, |(detail, _)| detail).into();
    let rest = &text[text.floor_char_boundary(offset)..];
    let finding = match rest.chars().next() {
        _ if error.is_eof() => Finding::EndsEarly,
        _ if let Some(word) =
            ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word)) =>
        {
            Finding::NotFinite { word }
        }
        Some(character) if !character.is_ascii() && error.is_syntax() => {
            Finding::NotAscii { detail, character }
        }
        _ => Finding::InvalidJson { detail },
    };
    Diagnostic::new(finding).at(text, offset)
}

struct RuleList<'a, 'f> {
    tree: Tree<'a, 'f>,
    each: EachRule<'f, 'a>,
}

impl<'a> Visitor<'a> for RuleList<'a, '_> {
    type Value = Result<(), Diagnostic>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of rules")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut index = 0;
        let mut rule = Node::null(0);
        while list.next_element_seed(self.tree.deeper()?.fill(&mut rule))?.is_some() {
            if !matches!(&rule.value, Value::Object(fields) if !fields.is_empty()) {
                // No field name tells where this one is, and it is about to be refused.
                rule.at = self
                    .tree
                    .offset_of_element(index)
                    .unwrap_or(self.tree.progress.last_name.get());
            }
            if let Err(refusal) = (self.each)(&rule) {
                while list.next_element::<de::IgnoredAny>()?.is_some() {}
                return Ok(Err(refusal));
            }
            index += 1;
        }
        Ok(Ok(()))
    }
}

/// Where the parser is. A name that the parser lends from the text tells its own offset.
#[derive(Clone, Copy)]
struct Tree<'a, 'p> {
    text: &'a str,
    progress: &'p Progress,
    depth: usize,
}

struct Progress {
    /// The offset of the last name that was read.
    last_name: Cell<usize>,
    too_deep: Cell<bool>,
}

impl<'a> Tree<'a, '_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            self.progress.too_deep.set(true);
            return Err(E::custom(TOO_DEEP));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn offset(self, part: &str) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }

    fn offset_of_element(self, index: usize) -> Option<usize> {
        let elements: Vec<&RawValue> = serde_json::from_str(self.text).ok()?;
        Some(self.offset(elements.get(index)?.get()))
    }

    fn fill<'n>(&'n self, node: &'n mut Node<'a>) -> Fill<'a, 'n> {
        Fill { tree: self, node }
    }
}

/// Builds a [`Node`] in its place, which is much faster than returning it through the parser.
struct Fill<'a, 'n> {
    tree: &'n Tree<'a, 'n>,
    node: &'n mut Node<'a>,
}

impl<'a> Fill<'a, '_> {
    #[inline]
    fn with<E>(self, value: Value<'a>) -> Result<(), E> {
        // Unlike an assignment, this needs no copy of `value` on the stack, and no call to drop the
        // null of a new node.
        if let null @ Value::Null = mem::replace(&mut self.node.value, value) {
            mem::forget(null);
        }
        Ok(())
    }
}

impl<'a> DeserializeSeed<'a> for Fill<'a, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'a>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Fill<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.with(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<(), E> {
        self.with(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.with(Value::Integer(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        match i64::try_from(number) {
            Ok(number) => self.with(Value::Integer(number)),
            Err(_) => self.with(Value::Word(number.to_string().into())),
        }
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.with(Value::Float(number))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<(), E> {
        self.with(Value::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.with(Value::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        let inner = self.tree.deeper()?;
        let mut items = Vec::new();
        loop {
            let mut item = Node::null(inner.progress.last_name.get());
            if list.next_element_seed(inner.fill(&mut item))?.is_none() {
                return self.with(Value::List(items));
            }
            items.push(item);
        }
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        let inner = self.tree.deeper()?;
        // The previous rule's allocation serves again.
        let mut fields = match &mut self.node.value {
            Value::Object(fields) => mem::take(fields),
            _ => Vec::new(),
        };
        fields.clear();
        while object.next_key_seed(NewField { tree: &inner, fields: &mut fields })?.is_some()
            && let Some((_, node)) = fields.last_mut()
        {
            let name_at = node.at;
            object.next_value_seed(inner.fill(node))?;
            node.at = name_at;
        }
        self.node.at = fields.first().map_or(self.node.at, |(_, first)| first.at);
        self.with(Value::Object(fields))
    }
}

/// Adds a field by its name, for its value to be filled in.
struct NewField<'a, 'f> {
    tree: &'f Tree<'a, 'f>,
    fields: &'f mut Vec<(Cow<'a, str>, Node<'a>)>,
}

impl<'a> DeserializeSeed<'a> for NewField<'a, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'a>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_str(self)
    }
}

impl<'a> Visitor<'a> for NewField<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a field")
    }

    fn visit_borrowed_str<E>(self, name: &'a str) -> Result<(), E> {
        let at = self.tree.offset(name) - '"'.len_utf8();
        self.tree.progress.last_name.set(at);
        // Unlike `push`, this makes room first, and so builds the field in its place.
        self.fields.extend(iter::once_with(|| (name.into(), Node::null(at))));
        Ok(())
    }

    fn visit_str<E>(self, name: &str) -> Result<(), E> {
        self.fields.push((name.to_owned().into(), Node::null(self.tree.progress.last_name.get())));
        Ok(())
    }
}
