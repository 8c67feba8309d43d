//! The tree that both syntaxes are read into.

use std::{borrow::Cow, fmt};

use super::excerpt;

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
}

impl Value<'_> {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Word(text) => Some(text),
            _ => None,
        }
    }

    /// Whether the two are equal but for quotes.
    pub fn means(&self, other: &Self) -> bool {
        self == other || self.text().is_some() && self.text() == other.text()
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Integer(number) => (*number).into(),
            Self::Float(number) => (*number).into(),
            Self::Word(word) if let Ok(flag) = word.parse::<bool>() => flag.into(),
            Self::Word(word)
                if let Ok(number) = word.parse::<serde_json::Number>()
                    && number.to_string() == **word =>
            {
                number.into()
            }
            Self::Text(text) | Self::Word(text) => text.as_ref().into(),
            Self::List(items) => items.iter().map(|item| item.value.to_json()).collect(),
            Self::Object(fields) => {
                fields.iter().map(|(name, node)| (name.as_ref(), node.value.to_json())).collect()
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
            Self::List(_) => f.write_str("a list"),
            Self::Object(_) => f.write_str("an object"),
        }
    }
}
