//! The document of an app's switches, each of which turns some rules off and leaves them as they are.

use std::fmt;

use rulecast_base::{Digest, Kind, text::json};
use serde::{Deserialize, Serialize};

use crate::versioned::Versioned;

/// The rules that a switch is about. Each part that is left open stands for any.
///
/// ```
/// use rulecast_base::Kind;
/// use rulecast_core::switches::SwitchScope;
///
/// let scope = SwitchScope::all().kind(Kind::Flow).resource("createOrder");
/// assert_eq!(scope.to_string(), "the flow rules of createOrder");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
#[must_use]
pub struct SwitchScope {
    /// The name of the kind, which may be one that only a later version knows.
    pub kind: Option<String>,
    /// The resource that is called, or a pattern as its rules spell it.
    pub resource: Option<String>,
    /// The id of one instance.
    pub instance: Option<String>,
}

impl SwitchScope {
    /// Every rule, on every instance.
    pub fn all() -> Self {
        Self { kind: None, resource: None, instance: None }
    }

    /// Only the rules of this kind.
    pub fn kind(self, kind: Kind) -> Self {
        Self { kind: Some(kind.name().into()), ..self }
    }

    /// Only as they apply to this resource, or only those that have this pattern.
    pub fn resource(self, resource: &str) -> Self {
        Self { resource: Some(resource.into()), ..self }
    }

    /// Only on the instance of this id.
    pub fn instance(self, id: &str) -> Self {
        Self { instance: Some(id.into()), ..self }
    }

    /// Stands for it in an instance's record.
    pub fn id(&self) -> String {
        Digest::of(json(self)).short()[..6].into()
    }

    /// Whether it is about rules of this kind.
    pub fn has_kind(&self, kind: Kind) -> bool {
        self.kind.as_ref().is_none_or(|own| own == kind.name())
    }

    /// Whether it is about this instance, which may have no id.
    pub fn has_instance(&self, id: Option<&str>) -> bool {
        self.instance.as_deref().is_none_or(|own| Some(own) == id)
    }

    /// Whether it is about all that `other` is about.
    pub fn contains(&self, other: &Self) -> bool {
        self.parts().into_iter().zip(other.parts()).all(|(own, its)| own.is_none() || own == its)
    }

    /// Whether it is about anything that `other` is about.
    pub fn meets(&self, other: &Self) -> bool {
        let mut parts = self.parts().into_iter().zip(other.parts());
        parts.all(|(own, its)| own.zip(its).is_none_or(|(own, its)| own == its))
    }

    fn parts(&self) -> [Option<&str>; 3] {
        [&self.kind, &self.resource, &self.instance].map(Option::as_deref)
    }

    fn covers(&self, kind: Kind, target: &str, resource: Option<&str>) -> bool {
        let is_named = |own| own == target || Some(own) == resource;
        self.has_kind(kind) && self.resource.as_deref().is_none_or(is_named)
    }
}

impl fmt::Display for SwitchScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.kind, &self.resource) {
            (None, None) => write!(f, "all rules"),
            (Some(kind), None) => write!(f, "all {kind} rules"),
            (None, Some(resource)) => write!(f, "the rules of {resource}"),
            (Some(kind), Some(resource)) => write!(f, "the {kind} rules of {resource}"),
        }?;
        self.instance.iter().try_for_each(|id| write!(f, " on {id}"))
    }
}

/// Turns the rules of a scope off. Authority rules stay on unless the scope names their kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Switch {
    /// The rules.
    #[serde(flatten)]
    pub scope: SwitchScope,
    /// Those of them that have been turned on again.
    #[serde(default)]
    pub except: Vec<SwitchScope>,
    /// When it ends by itself, in seconds since 1970.
    pub until: Option<u64>,
    /// Who set it.
    pub author: String,
    /// Why.
    pub message: String,
    /// When, in seconds since 1970.
    pub at: u64,
}

impl Switch {
    /// A switch with no exception, expiry or reason.
    pub fn new(scope: SwitchScope, author: &str, at: u64) -> Self {
        let (author, message) = (author.into(), String::new());
        Self { scope, except: Vec::new(), until: None, author, message, at }
    }

    /// Whether it has ended at this time, in ms since 1970.
    pub fn has_expired(&self, millis: u64) -> bool {
        self.until.is_some_and(|until| until <= millis / 1000)
    }

    /// Whether it turns off any rules of this kind. Authority rules must be named, and so must API
    /// groups, which take every rule on them along.
    pub fn has_kind(&self, kind: Kind) -> bool {
        let must_be_named = matches!(kind, Kind::Authority | Kind::GwApiGroup);
        self.scope.has_kind(kind) && (!must_be_named || self.scope.kind.is_some())
    }

    /// Whether it turns off a rule that is written for `target`, as that applies to `resource`.
    /// An exception for one instance counts only in what [`on_instance`](Self::on_instance) gives.
    pub fn covers(&self, kind: Kind, target: &str, resource: Option<&str>) -> bool {
        let covers = |scope: &SwitchScope| scope.covers(kind, target, resource);
        let is_excepted = |scope: &SwitchScope| {
            scope.has_instance(self.scope.instance.as_deref()) && covers(scope)
        };
        self.has_kind(kind) && covers(&self.scope) && !self.except.iter().any(is_excepted)
    }

    /// What it means to one instance, unless that is nothing.
    pub fn on_instance(&self, id: Option<&str>) -> Option<Self> {
        let own = self.except.iter().filter(|scope| scope.has_instance(id));
        let except: Vec<_> =
            own.map(|scope| SwitchScope { instance: None, ..scope.clone() }).collect();
        let is_void = except.iter().any(|scope| scope.contains(&self.scope));
        (self.scope.has_instance(id) && !is_void).then(|| Self { except, ..self.clone() })
    }
}

/// What it turns off.
impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.scope.kind.is_none().then(|| "authority rules".to_owned());
        let except: Vec<_> =
            authority.into_iter().chain(self.except.iter().map(ToString::to_string)).collect();
        match except.is_empty() {
            true => write!(f, "{}", self.scope),
            false => write!(f, "{} (except {})", self.scope, except.join("; ")),
        }
    }
}

/// An app's switches. No two have one scope. Those that have expired stay until the next write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switches {
    /// Oldest first.
    pub switches: Vec<Switch>,
}

impl Versioned for Switches {}

impl Switches {
    /// Those that have not expired at this time, in ms since 1970.
    pub fn in_force(&self, millis: u64) -> impl Iterator<Item = &Switch> {
        self.switches.iter().filter(move |switch| !switch.has_expired(millis))
    }
}
