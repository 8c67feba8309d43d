//! Users' text on a terminal or in a log.

use std::fmt;

/// Displays a user's text with its control characters escaped, so that it cannot drive a
/// terminal or forge a line of a log.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl Printable<'_> {
    /// Whether this is a control character, or one that reorders the text around it.
    pub fn escapes(c: char) -> bool {
        c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(self.0.len());
        for c in self.0.chars() {
            if Self::escapes(c) { text.extend(c.escape_default()) } else { text.push(c) }
        }
        f.pad(&text)
    }
}
