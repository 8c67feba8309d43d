//! Tells when a name is not what its writer is likely to have meant.

use crate::finding::Finding;

pub(crate) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

pub(crate) fn is_curly_quote(c: char) -> bool {
    matches!(c, '‘'..='‟')
}

#[inline]
pub(crate) fn is_blank(text: &str) -> bool {
    !text.as_bytes().first().is_some_and(u8::is_ascii_graphic) && text.trim_start().is_empty()
}

/// Whether a name has a space or a curly quote at an end, or a character that nobody can see.
pub(crate) fn has_strays(name: &str) -> bool {
    let is_stray = |c: char| c.is_control() || is_invisible(c) || c.is_whitespace() && c != ' ';
    let is_plain = name.bytes().fold(true, |plain, byte| plain & byte.is_ascii_graphic());
    !is_plain
        && (name.trim() != name || name.starts_with(is_curly_quote) || name.contains(is_stray))
}

/// Whether a name has what a Chinese keyboard types for a letter, a digit or a slash.
pub(crate) fn has_full_width(name: &str) -> bool {
    !name.is_ascii() && name.contains(|c| matches!(c, '／'..='９' | 'Ａ'..='Ｚ' | 'ａ'..='ｚ'))
}

pub(crate) fn looks_like_regex(text: &str) -> bool {
    let marks = [".*", ".+", r"\d", r"\w", "[^", "]+", "]*"];
    text.starts_with('^') || marks.iter().any(|mark| text.contains(mark))
}

/// Finds a route whose method is not spelt as in `POST:/login`.
pub(crate) fn misspelt_method(resource: &str) -> Option<Finding> {
    const METHODS: [&str; 7] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS"];
    let (prefix, path) = resource.split_at(resource.bytes().position(|byte| byte == b'/')?);
    if prefix.strip_suffix(':').is_some_and(|word| METHODS.contains(&word)) {
        return None;
    }
    let word = prefix.trim_end_matches([':', ' ']);
    let method = METHODS.into_iter().find(|method| method.eq_ignore_ascii_case(word))?;
    (word != prefix).then(|| Finding::MisspeltMethod { name: format!("{method}:{path}") })
}

/// Finds a pattern that is taken for a name, and a wildcard that is taken for a regex.
pub(crate) fn mistaken_pattern(resource: &str, regex: bool) -> Option<Finding> {
    let is_mark = |byte| matches!(byte, b'*' | b'+' | b'\\' | b'^');
    if !resource.bytes().fold(false, |any, byte| any | is_mark(byte)) {
        return None;
    }
    if regex {
        let is_wildcard = resource.ends_with("/*") || resource.contains("/*/");
        return is_wildcard
            .then(|| Finding::WildcardInPattern { pattern: resource.replace("/*", "/[^/]*") });
    }
    let pattern = if looks_like_regex(resource) {
        resource.to_owned()
    } else if resource.contains('*') && !resource.contains("{*") && !resource.contains(' ') {
        // A route's `{*rest}`, and a statement's `select *`, are parts of real names.
        let one_part = if resource.contains('/') { "[^/]*" } else { ".*" };
        let translate = |part: &str| {
            part.split('*').map(fancy_regex::escape).collect::<Vec<_>>().join(one_part)
        };
        resource.split("**").map(translate).collect::<Vec<_>>().join(".*")
    } else {
        return None;
    };
    Some(Finding::LooksLikePattern { pattern })
}
