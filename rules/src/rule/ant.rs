//! Path patterns as Spring's `AntPathMatcher` takes them.
//!
//! Within one part of a path, `?` is any character, `*` and `{name}` are any text, and
//! `{name:regex}` is a match of the regex. `**` is any number of parts.

use super::pattern::Pattern;
use crate::finding::Finding;

#[derive(Debug)]
pub(super) struct AntPattern {
    parts: Box<[Part]>,
    starts_with_slash: bool,
    ends_with_slash: bool,
}

#[derive(Debug)]
enum Part {
    Plain(Box<str>),
    /// `*`
    Any,
    /// `**`
    AnyNumber,
    Regex(Pattern),
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !part.is_empty())
}

/// The first part of a path, and what follows it.
fn split_first(path: &str) -> Option<(&str, &str)> {
    let path = &path[path.bytes().position(|byte| byte != b'/')?..];
    Some(path.split_at(path.bytes().position(|byte| byte == b'/').unwrap_or(path.len())))
}

fn is_plain(part: &str) -> bool {
    !part.contains(['*', '?', '{'])
}

fn needs_regex(part: &str) -> bool {
    !is_plain(part) && !matches!(part, "*" | "**")
}

/// The parts that every matching path has.
pub(super) fn plain_parts(pattern: &str) -> impl Iterator<Item = &str> {
    parts(pattern).filter(|part| is_plain(part))
}

pub(super) fn regexes(pattern: &str) -> impl Iterator<Item = String> {
    parts(pattern).filter(|part| needs_regex(part)).map(regex_of)
}

fn regex_of(part: &str) -> String {
    let (mut regex, mut rest) = (String::new(), part);
    while let Some(at) = rest.find(['*', '?', '{']) {
        regex.push_str(&fancy_regex::escape(&rest[..at]));
        rest = &rest[at..];
        let Some(length) = wildcard_length(rest) else { break };
        match (&rest[..1], rest[..length - 1].split_once(':')) {
            ("?", _) => regex.push('.'),
            (_, Some((_, own))) => regex.extend(["(?:", own, ")"]),
            _ => regex.push_str(".*"),
        }
        rest = &rest[length..];
    }
    regex + &fancy_regex::escape(rest)
}

/// The length of the wildcard that `text` starts with; `None` for a brace that is never closed.
fn wildcard_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    let end = text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    });
    Some(end? + 1)
}

impl AntPattern {
    pub fn compile(pattern: &str) -> Result<Self, Finding> {
        let compile = |part| match part {
            "*" => Ok(Part::Any),
            "**" => Ok(Part::AnyNumber),
            _ if is_plain(part) => Ok(Part::Plain(part.into())),
            _ => Pattern::compile(&regex_of(part)).map(Part::Regex),
        };
        Ok(Self {
            parts: parts(pattern).map(compile).collect::<Result<_, _>>()?,
            starts_with_slash: pattern.starts_with('/'),
            ends_with_slash: pattern.ends_with('/'),
        })
    }

    pub fn matches(&self, path: &str) -> bool {
        let is_open = self.parts.iter().any(|part| matches!(part, Part::AnyNumber));
        let ends_alike = is_open || path.ends_with('/') == self.ends_with_slash;
        // `/a/*` matches `/a/`.
        let lacks_only_a_star = || match &*self.parts {
            [first @ .., Part::Any] => !is_open && path.ends_with('/') && all_match(first, path),
            _ => false,
        };
        path.starts_with('/') == self.starts_with_slash
            && (ends_alike && all_match(&self.parts, path) || lacks_only_a_star())
    }
}

/// On a mismatch only the latest `**` takes one more part, so the time is at most the product of
/// the two lengths.
fn all_match(mut pattern: &[Part], mut path: &str) -> bool {
    let mut retry = None;
    loop {
        if let [Part::AnyNumber, after @ ..] = pattern {
            if after.is_empty() {
                return true;
            }
            (pattern, retry) = (after, Some((after, path)));
            continue;
        }
        let Some((part, rest)) = split_first(path) else { return pattern.is_empty() };
        let fits = pattern.first().is_some_and(|own| match own {
            Part::Plain(text) => **text == *part,
            Part::Regex(regex) => regex.matches(part),
            Part::Any | Part::AnyNumber => true,
        });
        if fits {
            (pattern, path) = (&pattern[1..], rest);
        } else if let Some((after, from)) = &mut retry {
            *from = split_first(from).map_or("", |(_, rest)| rest);
            (pattern, path) = (after, from);
        } else {
            return false;
        }
    }
}
