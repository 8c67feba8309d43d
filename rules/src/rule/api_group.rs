//! Names for the HTTP requests with certain paths.

use std::sync::Arc;

use rulecast_base::text::excerpt;

use super::{
    Kind, Role, Rule, RuleError, Spec, Warn,
    matcher::{Matcher, Patterns, Syntax},
    names::{has_full_width, has_strays, looks_like_regex},
};
use crate::{
    finding::Finding,
    table::{Described, Field, Type, code_enum, record},
};

/// A checked name for the HTTP requests with certain paths. Java's `ApiDefinition`.
pub type ApiGroup = Rule<ApiGroupSpec>;

pub(crate) const API_NAME: &str = "apiName";
pub(crate) const PATHS: &str = "predicateItems";
/// What a nested group has in place of a pattern.
pub(crate) const NESTED: &str = "items";

code_enum! {
    /// How a path is compared with a pattern.
    PathMatch = Exact {
        /// It is the pattern.
        Exact = 0 "exact" ["equals", "URL_MATCH_STRATEGY_EXACT"],
        /// The pattern is Ant's, such as `/orders/**`. Java calls this a prefix.
        Ant = 1 "ant" ["prefix", "URL_MATCH_STRATEGY_PREFIX"],
        /// The pattern is a regex that matches all of it.
        Regex = 2 "regex" ["URL_MATCH_STRATEGY_REGEX"],
    }
}

record! {
    /// Some of the paths of an [`ApiGroup`].
    #[derive(Eq, Hash)]
    pub struct PathItem {
        /// The pattern. An item that has none matches nothing.
        pattern: Option<Arc<str>> = Field::new("pattern").holding(Type::Text).role(),
        /// How a path must match it.
        match_strategy: PathMatch = Field::new("matchStrategy").taking_any_code().role(),
    }
}

impl PathItem {
    fn text(&self) -> Option<&str> {
        self.pattern.as_deref().filter(|pattern| !pattern.trim().is_empty())
    }

    /// Why it may not match the paths that its writer had in mind.
    fn doubt(&self) -> Option<Finding> {
        let Some(text) = self.text() else { return Some(Finding::ItemWithoutPattern) };
        let pattern = excerpt(text).to_owned();
        Some(match self.match_strategy {
            _ if has_strays(text) => Finding::ExceptionWithStray { value: pattern },
            _ if has_full_width(text) => Finding::FullWidth,
            PathMatch::Regex if text.ends_with("/*") => Finding::WildcardNeedsAnt { pattern },
            PathMatch::Regex => return None,
            // Ant has regexes within braces, and `/a.*` for any extension.
            PathMatch::Exact if looks_like_regex(text) => Finding::NeedsRegex { pattern },
            PathMatch::Ant if text.contains("/.*") && !text.contains('{') => {
                Finding::NeedsRegex { pattern }
            }
            _ if !text.starts_with('/') => Finding::PathWithoutSlash { pattern },
            PathMatch::Exact if text.contains(['*', '{']) => Finding::WildcardNeedsAnt { pattern },
            PathMatch::Ant if !text.contains(['*', '?', '{']) => {
                Finding::AntWithoutWildcard { pattern }
            }
            _ => return None,
        })
    }
}

record! {
    /// The fields of an [`ApiGroup`], and its builder.
    #[derive(Eq)]
    #[must_use]
    pub struct ApiGroupSpec {
        /// The resource that its requests enter.
        api_name: Arc<str> = Field::new(API_NAME).required("the name that rules know it by").role(),
        /// A request belongs to it if its path matches any of these.
        predicate_items: Vec<PathItem> = Field::new(PATHS),
    }
}

impl ApiGroup {
    /// A group that has no paths yet.
    pub fn named(name: &str) -> ApiGroupSpec {
        ApiGroupSpec { api_name: name.into(), ..ApiGroupSpec::at_defaults() }
    }

    /// Whether a path, spelt exactly so, is one of its own.
    pub fn has_path(&self, path: &str) -> bool {
        self.matchers().iter().any(|matcher| matcher.matches(path))
    }

    /// For each of its patterns, a regex whose plain text is in every path that the pattern matches.
    #[doc(hidden)]
    pub fn clues(&self) -> impl Iterator<Item = String> {
        self.patterns().into_iter().map(|(syntax, text)| Matcher::clue(syntax, text))
    }
}

impl ApiGroupSpec {
    /// Adds the paths that match `pattern`.
    pub fn path(mut self, how: PathMatch, pattern: &str) -> Self {
        let (pattern, defaults) = (Some(pattern.into()), PathItem::at_defaults());
        self.predicate_items.push(PathItem { pattern, match_strategy: how, ..defaults });
        self
    }

    /// Checks the fields.
    pub fn build(self) -> Result<ApiGroup, RuleError> {
        Rule::new(self)
    }
}

impl Spec for ApiGroupSpec {
    const KIND: Kind = Kind::GwApiGroup;

    fn role(&self) -> Role<'_> {
        Role::of(&self.api_name, false)
    }

    fn patterns(&self) -> Patterns<'_> {
        let patterns = self.predicate_items.iter().filter_map(|item| {
            let syntax = match item.match_strategy {
                PathMatch::Exact => Syntax::Exact,
                PathMatch::Ant => Syntax::Ant,
                PathMatch::Regex => Syntax::Regex,
            };
            Some((syntax, item.text()?))
        });
        patterns.collect()
    }

    fn review(&mut self, warn: Warn<'_>) {
        if self.predicate_items.is_empty() {
            warn(PATHS, Finding::NoPaths);
        }
        let doubts = self.predicate_items.iter().filter_map(PathItem::doubt);
        doubts.for_each(|finding| warn(PATHS, finding));
    }
}
