//! Characters that a keyboard, a web page or a word processor puts in place of YAML's syntax.

use super::{Diagnostic, Finding};
use crate::rule::names::{is_curly_quote, is_invisible};

fn passes_for_ascii(c: char) -> bool {
    let is_dash_or_full_width = matches!(c, '‐'..='―' | '−' | '！'..='～');
    let is_odd_space = !c.is_ascii() && c.is_whitespace();
    is_dash_or_full_width || is_odd_space || is_curly_quote(c) || is_invisible(c)
}

/// Names a look-alike on or beside the line of a YAML error. YAML takes any of them for text, so
/// the error itself is about something else.
pub(super) fn point_out(error: Diagnostic, text: &str) -> Diagnostic {
    let Some(position) = error.position else { return error };
    let mut nearby = (1..).zip(text.lines()).skip(position.line.saturating_sub(2)).take(3);
    let found = nearby.find_map(|(number, line)| {
        let mut before_comment = line.chars().take_while(|&c| c != '#');
        Some((number, before_comment.find(|&c| passes_for_ascii(c))?))
    });
    let Some((line, character)) = found else { return error };
    let cause = Box::new(error.said());
    error.saying(Finding::LookAlike { cause, line, character })
}
