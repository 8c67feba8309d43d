//! What is wrong with a document, and where.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::Message;

/// A place in a document. Both numbers start at 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

/// Why a document was refused, or what looked wrong in one that was not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Diagnostic {
    /// Where, unless it concerns the whole document.
    pub position: Option<Position>,
    /// The rule's number in the document, from 1.
    pub rule: Option<usize>,
    /// That rule's resource.
    pub resource: Option<Box<str>>,
    /// The field, by its usual name.
    pub field: Option<&'static str>,
    /// The object within the rule that has that field, if it is not the rule's own.
    pub within: Option<Box<Within>>,
    /// What is wrong, in English. It follows the field's name in a sentence.
    pub message: String,
    #[serde(flatten)]
    coded: Box<Coded>,
}

/// An object within a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
pub struct Within {
    /// The rule's field that holds it.
    pub field: &'static str,
    /// Its index in that field, from 0.
    pub index: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
struct Coded {
    code: String,
    #[cfg_attr(feature = "ts", ts(type = "unknown"))]
    params: Value,
}

impl Diagnostic {
    /// One that concerns the whole document. `said` is an enum as [`Message::of`] takes it.
    pub fn new(said: impl Serialize + fmt::Display) -> Self {
        let Message { code, params, text: message } = Message::of(&said);
        let coded = Box::new(Coded { code, params });
        Self {
            position: None,
            rule: None,
            resource: None,
            field: None,
            within: None,
            message,
            coded,
        }
    }

    /// What is wrong, as a code such as `unknown-field`. It outlasts any rewording.
    pub fn code(&self) -> &str {
        &self.coded.code
    }

    /// The values that the message holds, by name.
    pub fn params(&self) -> &Value {
        &self.coded.params
    }

    /// What is wrong, without where.
    pub fn said(&self) -> Message {
        let Coded { code, params } = *self.coded.clone();
        Message { code, params, text: self.message.clone() }
    }

    /// Says something else of the same place.
    pub fn saying(self, said: impl Serialize + fmt::Display) -> Self {
        let Self { message, coded, .. } = Self::new(said);
        Self { message, coded, ..self }
    }

    /// Places it at a byte offset of `text`.
    pub fn at(self, text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        let line_start = memchr::memrchr(b'\n', before.as_bytes()).map_or(0, |end| end + 1);
        let column = before[line_start..].chars().count() + 1;
        Self { position: Some(Position { line, column }), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Position { line, column }) = self.position {
            write!(f, "line {line}, column {column}: ")?;
        }
        match (self.rule, &self.resource) {
            (Some(number), Some(resource)) => write!(f, "rule {number} ({resource:?}): ")?,
            (Some(number), None) => write!(f, "rule {number}: ")?,
            (None, _) => {}
        }
        if let Some(field) = self.field {
            write!(f, "{field} ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}
