//! Characters that a keyboard, a web page or a word processor slips in, and that nobody can see.

use super::Diagnostic;

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

fn is_curly_quote(c: char) -> bool {
    matches!(c, '‘'..='‟')
}

fn passes_for_ascii(c: char) -> bool {
    let is_dash_or_full_width = matches!(c, '‐'..='―' | '−' | '！'..='～');
    let is_odd_space = !c.is_ascii() && c.is_whitespace();
    is_dash_or_full_width || is_odd_space || is_curly_quote(c) || is_invisible(c)
}

/// Whether a name holds more than its writer is likely to have meant.
pub(super) fn has_strays(name: &str) -> bool {
    let is_stray = |c: char| c.is_control() || is_invisible(c) || c.is_whitespace() && c != ' ';
    let is_plain = name.bytes().fold(true, |plain, byte| plain & byte.is_ascii_graphic());
    !is_plain
        && (name.trim() != name || name.starts_with(is_curly_quote) || name.contains(is_stray))
}

/// Names a look-alike on or beside the line of a YAML error. YAML takes any of them for text, so
/// the error itself is about something else.
pub(super) fn point_out(mut error: Diagnostic, text: &str) -> Diagnostic {
    let Some(position) = error.position else { return error };
    let mut nearby = (1..).zip(text.lines()).skip(position.line.saturating_sub(2)).take(3);
    let found = nearby.find_map(|(number, line)| {
        let mut before_comment = line.chars().take_while(|&c| c != '#');
        Some((number, before_comment.find(|&c| passes_for_ascii(c))?))
    });
    if let Some((line, found)) = found {
        let found = describe(found);
        error.message += &format!("; line {line} holds {found}, which YAML reads as plain text");
    }
    error
}

pub(super) fn describe(c: char) -> String {
    format!("{c:?} (U+{:04X})", u32::from(c))
}
