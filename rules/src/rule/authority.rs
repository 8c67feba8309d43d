//! Allow and deny lists of callers.

use std::{collections::HashSet, sync::Arc};

use rulecast_base::text::excerpt;

use super::{
    ANY_ORIGIN, Kind, Role, Rule, RuleError, Spec, Warn,
    common::{REGEX, RESOURCE, WRONG_SEPARATORS},
};
use crate::{
    finding::Finding,
    table::{Described, Field, Type, code_enum, record},
};

const ORIGINS: &str = "limitApp";

/// A checked allow or deny list. A call must satisfy every list on its resource.
pub type AuthorityRule = Rule<AuthoritySpec>;

code_enum! {
    /// What it means to be on the list.
    AuthorityStrategy = Allow {
        /// Only the listed origins pass.
        Allow = 0 "allow" ["allow-list", "white", "white-list", "AUTHORITY_WHITE"],
        /// The listed origins are blocked.
        Deny = 1 "deny" ["deny-list", "black", "black-list", "AUTHORITY_BLACK"],
    }
}

record! {
    /// The fields of an [`AuthorityRule`], and its builder.
    #[derive(Eq)]
    #[must_use]
    pub struct AuthoritySpec {
        /// The resource's name, or a pattern.
        resource: Arc<str> = RESOURCE,
        /// Whether `resource` is a pattern.
        regex: bool = REGEX,
        /// The origins, separated by commas.
        limit_app: Arc<str> = Field::new(ORIGINS)
            .holding(Type::Names)
            .required("the origins, separated by commas")
            .goes_with(&["strategy"]),
        /// Whether they are allowed or denied.
        strategy: AuthorityStrategy = Field::new("strategy").role().shown_at_default(),
    }
}

impl AuthorityRule {
    /// Only these origins may call `resource`.
    pub fn allow(resource: &str, origins: &[&str]) -> AuthoritySpec {
        let (resource, limit_app) = (resource.into(), origins.join(",").into());
        AuthoritySpec { resource, limit_app, ..AuthoritySpec::at_defaults() }
    }

    /// These origins may not call `resource`.
    pub fn deny(resource: &str, origins: &[&str]) -> AuthoritySpec {
        AuthoritySpec { strategy: AuthorityStrategy::Deny, ..Self::allow(resource, origins) }
    }
}

impl AuthoritySpec {
    /// Takes the resource for a pattern that must match a whole name.
    pub fn regex(self) -> Self {
        Self { regex: true, ..self }
    }

    /// Checks the fields.
    pub fn build(self) -> Result<AuthorityRule, RuleError> {
        Rule::new(self)
    }

    /// The listed origins. Spaces around them, and a Chinese keyboard's comma, make no difference.
    pub fn origins(&self) -> impl Iterator<Item = &str> {
        self.limit_app.split([',', '，']).map(str::trim).filter(|origin| !origin.is_empty())
    }
}

impl Spec for AuthoritySpec {
    const KIND: Kind = Kind::Authority;

    fn role(&self) -> Role<'_> {
        Role { codes: [self.strategy as i32, 0], ..Role::of(&self.resource, self.regex) }
    }

    fn validate(&self) -> Result<(), RuleError> {
        self.origins().next().map(drop).ok_or_else(|| RuleError::new(ORIGINS, Finding::NoOrigin))
    }

    fn review(&mut self, warn: Warn<'_>) {
        // Java does not trim, so what is published must not need it.
        self.limit_app = self.origins().collect::<Vec<_>>().join(",").into();
        for origin in self.origins() {
            if origin == ANY_ORIGIN {
                warn(ORIGINS, Finding::DefaultInList);
            } else if let Some(separator) = origin.chars().find(|c| WRONG_SEPARATORS.contains(c)) {
                warn(
                    ORIGINS,
                    Finding::WrongSeparator { origin: excerpt(origin).into(), separator },
                );
            }
        }
    }

    fn overrides(&self, other: &Self) -> bool {
        let (fewer, more) = match (self.strategy, other.strategy) {
            (AuthorityStrategy::Allow, AuthorityStrategy::Allow) => (self, other),
            (AuthorityStrategy::Deny, AuthorityStrategy::Deny) => (other, self),
            _ => return false,
        };
        let [fewer, more] = [fewer, more].map(|list| list.origins().collect::<HashSet<_>>());
        fewer.len() < more.len() && fewer.is_subset(&more)
    }
}
