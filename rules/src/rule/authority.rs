use std::sync::Arc;

use serde::Serialize;

use super::{
    ANY_ORIGIN, Field, Kind, Role, Rule, RuleError, Spec, code::code_enum, is_false, require,
};
use crate::read::{Diagnostic, Fields};

/// A checked allow or deny list. A call must satisfy every list on its resource.
pub type AuthorityRule = Rule<AuthoritySpec>;

code_enum! {
    /// What it means to be on the list.
    AuthorityStrategy {
        /// Only the listed origins pass.
        #[default]
        Allow = 0 ["allow", "allow-list", "white", "white-list", "AUTHORITY_WHITE"],
        /// The listed origins are blocked.
        Deny = 1 ["deny", "deny-list", "black", "black-list", "AUTHORITY_BLACK"],
    }
}

/// The fields of an [`AuthorityRule`], and its builder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
#[non_exhaustive]
pub struct AuthoritySpec {
    /// The resource's name, or a pattern.
    pub resource: Arc<str>,
    /// Whether `resource` is a pattern.
    #[serde(skip_serializing_if = "is_false")]
    pub regex: bool,
    /// The origins, separated by commas.
    pub limit_app: Arc<str>,
    /// Whether they are allowed or denied.
    pub strategy: AuthorityStrategy,
}

impl AuthorityRule {
    /// Only these origins may call `resource`.
    pub fn allow(resource: &str, origins: &[&str]) -> AuthoritySpec {
        AuthoritySpec {
            resource: resource.into(),
            regex: false,
            limit_app: origins.join(",").into(),
            strategy: AuthorityStrategy::Allow,
        }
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
        require(self.origins().next().is_some(), Field::LimitApp, "must list at least one origin")
    }

    fn read(fields: &mut Fields<'_, '_>) -> Result<Self, Diagnostic> {
        let mut spec = Self {
            resource: fields.resource()?,
            regex: fields.get(Field::Regex)?.unwrap_or(false),
            limit_app: fields.joined(Field::LimitApp, "the origins, separated by commas")?.into(),
            strategy: fields.code(Field::Strategy)?,
        };
        // Java does not trim, so what is published must not need it.
        spec.limit_app = spec.origins().collect::<Vec<_>>().join(",").into();
        fields.warn_if(
            spec.origins().any(|origin| origin == ANY_ORIGIN),
            Field::LimitApp,
            "lists \"default\", which here is one origin's name and not every caller",
        );
        Ok(spec)
    }
}
