//! Finds what Rust's regex parser accepts and `java.util.regex` refuses.
//!
//! Java Sentinel drops a rule whose pattern it cannot compile, so such a rule must not be written.

use rulecast_base::text::excerpt;

use super::pattern::POSIX_CLASSES;
use crate::finding::Finding;

/// The letters that Java accepts after a backslash in a character class, and only outside one.
const CLASS_ESCAPES: &str = "DHNPQSVWacdefhnprstuvwx";
const OUTER_ESCAPES: &str = "ABGRXZbkz";

/// Why Java would drop a rule with this pattern, which must be one that Rulecast compiles.
pub(crate) fn refusal(pattern: &str) -> Option<Finding> {
    let part = excerpt(refused_part(pattern)?);
    let braced = part.split_inclusive('}').next().unwrap_or(part);
    Some(
        if part.starts_with('{') && !part[1..].starts_with(|c: char| c.is_ascii_digit() || c == ',')
        {
            Finding::PatternWithBraces { part: braced.into() }
        } else {
            Finding::PatternNotJava { part: part.into() }
        },
    )
}

/// The pattern from the first construct that Java refuses, if there is one.
fn refused_part(pattern: &str) -> Option<&str> {
    let mut classes_open = 0;
    let mut after_quantifier = false;
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let tail = &rest[first.len_utf8()..];
        let outside = classes_open == 0;
        let next = match first {
            '\\' => after_escape(tail, outside),
            '[' => {
                classes_open += 1;
                let tail = tail.strip_prefix('^').unwrap_or(tail);
                Some(tail.strip_prefix(']').unwrap_or(tail))
            }
            ']' if !outside => {
                classes_open -= 1;
                Some(tail)
            }
            '(' if outside => after_group_opening(tail),
            '{' if outside => after_bounds(tail).map(after_greed),
            '*' | '+' | '?' if outside => (!after_quantifier).then(|| after_greed(tail)),
            _ => Some(tail),
        };
        after_quantifier = outside && "{*+?".contains(first);
        let Some(next) = next else { return Some(rest) };
        rest = next;
    }
    None
}

fn after_greed(text: &str) -> &str {
    text.strip_prefix(['?', '+']).unwrap_or(text)
}

/// To Java a `{` always opens `{n}`, `{n,}` or `{n,m}`.
fn after_bounds(text: &str) -> Option<&str> {
    let (bounds, rest) = text.split_once('}')?;
    let number = |digits: &str| {
        digits.parse::<i32>().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
    let least = number(least)?;
    (most.is_empty() || number(most)? >= least).then_some(rest)
}

fn after_group_opening(text: &str) -> Option<&str> {
    let Some(text) = text.strip_prefix('?') else {
        return (!text.starts_with('*')).then_some(text);
    };
    let mut openings = ["=", "!", ">", "<=", "<!"].into_iter();
    openings.find_map(|opening| text.strip_prefix(opening)).or_else(|| after_name(text)).or_else(
        || text.trim_start_matches(|flag| "idmsuxU-".contains(flag)).strip_prefix([':', ')']),
    )
}

/// A group's name, in angle brackets.
fn after_name(text: &str) -> Option<&str> {
    let (name, rest) = text.strip_prefix('<')?.split_once('>')?;
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic());
    (starts_well && name.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(rest)
}

fn after_escape(text: &str, outside_class: bool) -> Option<&str> {
    let mut chars = text.chars();
    let (letter, rest) = (chars.next()?, chars.as_str());
    let braced = || rest.strip_prefix('{')?.split_once('}');
    let is_known =
        CLASS_ESCAPES.contains(letter) || outside_class && OUTER_ESCAPES.contains(letter);
    match letter {
        '0' => rest.starts_with(|c: char| c.is_digit(8)).then_some(rest),
        '1'..='9' => outside_class.then_some(rest),
        _ if letter.is_ascii_alphabetic() && !is_known => None,
        'Q' => Some(rest.split_once(r"\E").map_or("", |(_, rest)| rest)),
        'k' => after_name(rest),
        'u' => braced().is_none().then_some(rest),
        'N' => braced().map(|(_, rest)| rest),
        'x' => Some(braced().map_or(rest, |(_, rest)| rest)),
        'p' | 'P' => match braced() {
            Some((name, rest)) => is_property(name).then_some(rest),
            None => rest.strip_prefix(|c: char| c.is_ascii_uppercase()),
        },
        _ => Some(rest),
    }
}

fn is_property(name: &str) -> bool {
    let is_category = matches!(name.as_bytes(), [b'A'..=b'Z'] | [b'A'..=b'X', b'a'..=b'z']);
    let key = name.split_once('=').map(|(key, _)| key.to_ascii_lowercase());
    is_category
        || name == "LC"
        || POSIX_CLASSES.contains(&name)
        || name.starts_with("Is")
        || matches!(key.as_deref(), Some("sc" | "script" | "gc" | "general_category"))
}
