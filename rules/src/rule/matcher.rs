//! The patterns with which gateway rules pick paths and values.

use super::{
    ant::{self, AntPattern},
    pattern::{self, Pattern},
};
use crate::finding::Finding;

/// How a pattern is written.
#[derive(Clone, Copy, Debug)]
pub enum Syntax {
    Exact,
    Prefix,
    Contains,
    Regex,
    Ant,
}

/// The patterns within one rule.
pub(super) type Patterns<'a> = Vec<(Syntax, &'a str)>;

#[derive(Debug)]
pub(super) enum Matcher {
    Exact(Box<str>),
    Prefix(Box<str>),
    Contains(Box<str>),
    Regex(Pattern),
    Ant(AntPattern),
}

/// The regexes that compiling some patterns takes.
pub(super) fn regexes(patterns: &Patterns<'_>) -> Vec<String> {
    let of_one = |&(syntax, text): &(Syntax, &str)| match syntax {
        Syntax::Regex => vec![text.to_owned()],
        Syntax::Ant => ant::regexes(text).collect(),
        Syntax::Exact | Syntax::Prefix | Syntax::Contains => Vec::new(),
    };
    patterns.iter().flat_map(of_one).collect()
}

impl Matcher {
    /// They are weighed first, since one rule can have more than a whole document may.
    pub fn compile_all(patterns: &Patterns<'_>) -> Result<Vec<Self>, Finding> {
        let weights = regexes(patterns).into_iter().map(|regex| pattern::weigh(&regex));
        if weights.sum::<Result<u64, _>>()? > pattern::MAX_DOCUMENT_WEIGHT {
            return Err(Finding::PatternsTooHeavy { limit: pattern::MAX_DOCUMENT_WEIGHT });
        }
        let compile = |&(syntax, text): &(Syntax, &str)| {
            Ok(match syntax {
                Syntax::Exact => Self::Exact(text.into()),
                Syntax::Prefix => Self::Prefix(text.into()),
                Syntax::Contains => Self::Contains(text.into()),
                Syntax::Regex => Self::Regex(Pattern::compile(text)?),
                Syntax::Ant => Self::Ant(AntPattern::compile(text)?),
            })
        };
        patterns.iter().map(compile).collect()
    }

    /// A regex whose plain text is in everything that a pattern matches.
    pub fn clue(syntax: Syntax, text: &str) -> String {
        match syntax {
            Syntax::Regex => text.into(),
            Syntax::Ant => {
                Vec::from_iter(ant::plain_parts(text).map(fancy_regex::escape)).join(".")
            }
            Syntax::Exact | Syntax::Prefix | Syntax::Contains => fancy_regex::escape(text).into(),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(whole) => text == &**whole,
            Self::Prefix(start) => text.starts_with(&**start),
            Self::Contains(part) => text.contains(&**part),
            Self::Regex(regex) => regex.matches(text),
            Self::Ant(pattern) => pattern.matches(text),
        }
    }
}
