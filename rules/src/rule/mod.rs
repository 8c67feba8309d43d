//! The kinds of rule, with Java Sentinel's fields and defaults.
//!
//! A `*Spec` has public fields and builder methods. Its `build` checks it and gives the rule,
//! which dereferences to the spec and cannot change.
//!
//! ```
//! use rulecast_rules::rule::FlowRule;
//!
//! let rule = FlowRule::qps("createOrder", 100.0).warm_up(10).build()?;
//! assert_eq!(rule.count, 100.0);
//! assert!(FlowRule::qps("createOrder", -1.0).build().is_err());
//! # Ok::<(), rulecast_rules::rule::RuleError>(())
//! ```

mod ant;
pub(crate) mod api_group;
mod authority;
mod check;
mod common;
mod degrade;
mod flow;
pub(crate) mod gateway;
mod java_syntax;
mod matcher;
pub(crate) mod names;
mod pairing;
mod param;
pub(crate) mod pattern;
#[macro_use]
mod set;
// After `set`, whose macro they use.
mod cluster;
mod layers;
mod outline;
mod system;

use std::{fmt::Debug, ops::Deref, sync::Arc};

pub use rulecast_base::{Kind, UnknownKind};
use serde::{Serialize, Serializer};

pub(crate) use self::pairing::continued;
pub use self::{
    api_group::{ApiGroup, ApiGroupSpec, PathItem, PathMatch},
    authority::{AuthorityRule, AuthoritySpec, AuthorityStrategy},
    check::RuleError,
    cluster::{ClusterConfig, FleetWide, Shape, ThresholdType},
    degrade::{DegradeGrade, DegradeRule, DegradeSpec},
    flow::{ControlBehavior, FlowRule, FlowSpec, Grade, Strategy},
    gateway::{
        GatewayFlowRule, GatewayFlowSpec, GatewayParamItem, RequestPart, ResourceMode, ValueMatch,
    },
    pairing::{Role, pair},
    param::{ParamFlowRule, ParamFlowSpec, ParamItem},
    set::{AnyRule, Rules, table_of},
    system::{SystemRule, SystemSpec},
};
use self::{
    matcher::{Matcher, Patterns},
    pattern::Pattern,
};
pub use crate::table;
use crate::{
    finding::Finding,
    table::{Described, Written},
};

/// The `limitApp` that stands for every caller.
pub const ANY_ORIGIN: &str = "default";
/// The `limitApp` that stands for each caller that no other flow rule on the resource names.
pub const OTHER_ORIGINS: &str = "other";
/// The `resource` of a breaker for each resource that has none of its own.
pub const ANY_RESOURCE: &str = "*";

/// Takes a warning about the field of this name.
type Warn<'a> = &'a mut dyn FnMut(&'static str, Finding);

/// The unchecked fields of one kind of rule. Only the built-in specs implement it.
pub trait Spec: Described + Clone + Debug + PartialEq + Serialize + Send + Sync + 'static {
    /// The kind.
    const KIND: Kind;

    /// What the rule is about, apart from its thresholds.
    fn role(&self) -> Role<'_>;

    /// The main threshold, or 0 for a kind that has none.
    fn threshold(&self) -> f64 {
        0.0
    }

    /// What the rule allows its fleet, if it is in cluster mode.
    fn fleet_wide(&self) -> Option<FleetWide> {
        None
    }

    /// The patterns for the paths or the values of a request.
    #[doc(hidden)]
    fn patterns(&self) -> Patterns<'_> {
        Patterns::new()
    }

    /// Checks what the kind's table cannot say.
    #[doc(hidden)]
    fn validate(&self) -> Result<(), RuleError> {
        Ok(())
    }

    /// Tidies a spec that was read from a document, and warns of what its table cannot say.
    #[doc(hidden)]
    fn review(&mut self, _warn: Warn<'_>) {}

    /// Whether this rule is so much stricter than another that, on a resource that both cover,
    /// the other can never decide a call.
    #[doc(hidden)]
    fn overrides(&self, _other: &Self) -> bool {
        false
    }
}

/// A rule that is known to be valid. [`FlowRule`] and its siblings are aliases of it.
///
/// One that was read keeps its id and the fields that Rulecast does not use, and is written with
/// them. Neither they nor its [`layer`](Self::layer) make a difference to equality.
#[derive(Clone, Debug)]
pub struct Rule<S> {
    /// The Dashboard's id.
    pub(crate) id: Option<i64>,
    pub(crate) spec: S,
    pub(crate) pattern: Option<Arc<Pattern>>,
    /// One for each of the spec's [`patterns`](Spec::patterns).
    matchers: Option<Arc<Vec<Matcher>>>,
    layer: Option<Arc<str>>,
}

/// Each regex of a rule, and the field that has it.
pub(crate) fn regexes<S: Spec>(spec: &S) -> impl Iterator<Item = (&'static str, String)> {
    let Role { resource, regex, .. } = spec.role();
    let within = matcher::regexes(&spec.patterns()).into_iter();
    let within = within.map(|regex| (common::PATTERN, regex));
    regex.then(|| (common::RESOURCE.name, resource.into())).into_iter().chain(within)
}

impl<S: Spec> Rule<S> {
    /// Checks a spec.
    #[inline]
    pub fn new(spec: S) -> Result<Self, RuleError> {
        check::check_fields(&spec)?;
        spec.validate()?;
        let Role { resource, regex, .. } = spec.role();
        let pattern = regex.then(|| Pattern::compile(resource).map(Arc::new)).transpose();
        let pattern = pattern.map_err(|finding| RuleError::new(common::RESOURCE.name, finding))?;
        let patterns = spec.patterns();
        let matchers =
            (!patterns.is_empty()).then(|| Matcher::compile_all(&patterns).map(Arc::new));
        let matchers =
            matchers.transpose().map_err(|finding| RuleError::new(common::PATTERN, finding))?;
        Ok(Self { id: None, spec, pattern, matchers, layer: None })
    }

    fn matchers(&self) -> &[Matcher] {
        self.matchers.as_deref().map_or(&[], Vec::as_slice)
    }

    /// What its regexes cost to compile.
    pub(crate) fn weight(&self) -> u64 {
        match &self.pattern {
            Some(pattern) => pattern.weight,
            None if self.matchers.is_some() => pattern::weigh_all(&self.spec),
            None => 0,
        }
    }

    /// The field of the first regex that Java cannot compile, and why.
    pub(crate) fn refusal_by_java(&self) -> Option<(&'static str, Finding)> {
        (self.pattern.is_some() || self.matchers.is_some()).then_some(())?;
        regexes(&self.spec).find_map(|(field, regex)| Some((field, java_syntax::refusal(&regex)?)))
    }

    /// Whether it is a breaker for each resource that has none of its own.
    pub fn is_default_breaker(&self) -> bool {
        S::KIND == Kind::Degrade && self.pattern.is_none() && self.role().resource == ANY_RESOURCE
    }

    pub(crate) fn written(&self) -> Written<'_> {
        Written { id: self.id, ..Written::whole(&self.spec) }
    }

    /// Whether the rule covers the resource of this name. A system rule covers none by name, and a
    /// default breaker may cover any.
    pub fn covers(&self, resource: &str) -> bool {
        match &self.pattern {
            Some(pattern) => pattern.matches(resource),
            None if self.is_default_breaker() => true,
            None => S::KIND != Kind::System && self.role().resource == resource,
        }
    }
}

impl<S> Deref for Rule<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.spec
    }
}

impl<S: PartialEq> PartialEq for Rule<S> {
    fn eq(&self, other: &Self) -> bool {
        self.spec == other.spec
    }
}

impl<S: Spec> Serialize for Rule<S> {
    fn serialize<T: Serializer>(&self, serializer: T) -> Result<T::Ok, T::Error> {
        self.written().serialize(serializer)
    }
}
