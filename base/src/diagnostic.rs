use std::fmt;

use serde::Serialize;

/// A place in a document. Both numbers start at 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

/// Why a document was refused, or what looked wrong in one that was not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// Where, unless it concerns the whole document.
    pub position: Option<Position>,
    /// The rule's number in the document, from 1.
    pub rule: Option<usize>,
    /// That rule's resource.
    pub resource: Option<Box<str>>,
    /// The field, by its usual name.
    pub field: Option<&'static str>,
    /// What is wrong. It follows the field's name in a sentence.
    pub message: String,
}

impl Diagnostic {
    /// One that concerns the whole document.
    pub fn new(message: impl Into<String>) -> Self {
        Self { position: None, rule: None, resource: None, field: None, message: message.into() }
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
