//! The tree that both syntaxes are read into.

use std::{borrow::Cow, fmt};

use rulecast_base::text::excerpt;
use serde::{Serialize, Serializer};

use crate::rule::names;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    /// A string in quotes.
    Text(Cow<'a, str>),
    /// A YAML scalar without quotes, as it is spelt, so that a resource named `1.10` keeps its
    /// name. A JSON integer beyond `i64` is one too.
    Word(Cow<'a, str>),
    List(Vec<Node<'a>>),
    Object(Vec<(Cow<'a, str>, Node<'a>)>),
}

/// A value, and the byte offset of its field's name, or else of about where it starts.
#[derive(Clone, Debug)]
pub(crate) struct Node<'a> {
    pub at: usize,
    pub value: Value<'a>,
}

impl Node<'_> {
    pub fn null(at: usize) -> Self {
        Self { at, value: Value::Null }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// The outermost field, in this node or within it, that has a value and is wanted.
    pub fn find(&self, wanted: &impl Fn(&str) -> bool) -> Option<&Self> {
        match &self.value {
            Value::List(items) => items.iter().find_map(|item| item.find(wanted)),
            Value::Object(fields) => {
                let own = fields.iter().find(|(name, node)| wanted(name) && !node.is_null());
                own.map(|(_, node)| node)
                    .or_else(|| fields.iter().find_map(|(_, node)| node.find(wanted)))
            }
            _ => None,
        }
    }
}

impl Value<'_> {
    #[inline]
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Word(text) => Some(text),
            _ => None,
        }
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.text().is_some_and(names::is_blank)
    }

    /// Whether the two are equal but for quotes.
    pub fn means(&self, other: &Self) -> bool {
        self == other || self.text().is_some() && self.text() == other.text()
    }
}

/// A word is written as a flag or a number only if that keeps its spelling.
impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => to.serialize_unit(),
            Self::Bool(flag) => flag.serialize(to),
            Self::Integer(number) => number.serialize(to),
            Self::Float(number) => number.serialize(to),
            Self::Word(word) if let Ok(flag) = word.parse::<bool>() => flag.serialize(to),
            Self::Word(word)
                if let Ok(number) = word.parse::<serde_json::Number>()
                    && number.to_string() == **word =>
            {
                number.serialize(to)
            }
            Self::Text(text) | Self::Word(text) => text.serialize(to),
            Self::List(items) => to.collect_seq(items.iter().map(|item| &item.value)),
            Self::Object(fields) => {
                to.collect_map(fields.iter().map(|(name, node)| (name, &node.value)))
            }
        }
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value.means(&other.value)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Text(text) | Self::Word(text) => write!(f, "{:?}", excerpt(text)),
            Self::List(_) => f.write_str("[…]"),
            Self::Object(_) => f.write_str("{…}"),
        }
    }
}
