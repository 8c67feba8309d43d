//! A document's bytes as text, and text as Rulecast stores it.

use std::{
    borrow::Cow,
    fmt::{Display, Write},
    time::{Duration, SystemTime},
};

use serde::Serialize;

use crate::Diagnostic;

/// The largest document, in bytes.
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;

/// Why a document has no text to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "code", content = "params", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Unreadable {
    /// It is over [`MAX_DOCUMENT_BYTES`].
    #[error("the document is larger than the limit of 16 MiB")]
    DocumentTooLarge,
    /// It is in another encoding.
    #[error("the text is not UTF-8; save it as UTF-8")]
    NotUtf8,
    /// It holds nothing, or only comments.
    #[error("the document is blank; write [] for no rules")]
    DocumentBlank,
}

/// The text of a document that is within the size limit and not blank. It is UTF-8 unless a byte
/// order mark says UTF-16.
pub fn decode(document: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    if document.len() > MAX_DOCUMENT_BYTES {
        return Err(Diagnostic::new(Unreadable::DocumentTooLarge));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(document);
    // NUL is what UTF-16 without its mark looks like.
    let nul = memchr::memchr(0, text.as_bytes());
    if let Some(at) = nul.or_else(|| malformed.then(|| text.find('\u{fffd}'))?) {
        return Err(Diagnostic::new(Unreadable::NotUtf8).at(&text, at));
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

/// The refusal of a document that holds nothing.
pub fn blank() -> Diagnostic {
    Diagnostic::new(Unreadable::DocumentBlank)
}

/// As much of a user's text as a message should repeat.
pub fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(120)]
}

/// Compares names without regard to letter case, `_`, `-` and spaces.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.trim().bytes().filter(|byte| !b"_- ".contains(byte)).map(|b| b.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// Compact JSON of one of Rulecast's own types, made [`storable`].
pub fn json(value: &impl Serialize) -> String {
    storable(
        serde_json::to_string(value).expect("our types have string keys and infallible fields"),
    )
}

/// The same JSON with the characters beyond U+FFFF, such as emoji, escaped: Nacos keeps documents
/// in a MySQL column that takes at most three bytes for a character.
pub fn storable(plain: String) -> String {
    // Only such a character has a byte this high.
    if plain.bytes().fold(0, u8::max) < 0xf0 {
        return plain;
    }
    let mut escaped = String::with_capacity(plain.len());
    for c in plain.chars() {
        match *c.encode_utf16(&mut [0; 2]) {
            [high, low] => _ = write!(escaped, "\\u{high:04x}\\u{low:04x}"),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A stored time, in UTC.
pub fn time(seconds_since_1970: u64) -> impl Display {
    const END_OF_9999: u64 = 253_402_300_799;
    let since_1970 = Duration::from_secs(seconds_since_1970.min(END_OF_9999));
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since_1970)
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_stored_time_can_be_shown() {
        let shown = [1_800_000_000, u64::MAX].map(|seconds| super::time(seconds).to_string());
        assert_eq!(shown, ["2027-01-15T08:00:00Z", "9999-12-31T23:59:59Z"]);
    }

    #[test]
    fn stored_json_fits_three_bytes_a_character() {
        assert_eq!(super::json(&"订单 🔥"), r#""订单 \ud83d\udd25""#);
    }
}
