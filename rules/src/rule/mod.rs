//! The five kinds of rule, with Java Sentinel's fields and defaults.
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

mod authority;
mod check;
mod common;
mod degrade;
mod flow;
pub(crate) mod java_syntax;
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
use self::pattern::Pattern;
pub use self::{
    authority::{AuthorityRule, AuthoritySpec, AuthorityStrategy},
    check::RuleError,
    cluster::{ClusterConfig, FleetWide, Shape, ThresholdType},
    degrade::{DegradeGrade, DegradeRule, DegradeSpec},
    flow::{ControlBehavior, FlowRule, FlowSpec, Grade, Strategy},
    pairing::{Role, pair},
    param::{ParamFlowRule, ParamFlowSpec, ParamItem},
    set::{AnyRule, Rules, table_of},
    system::{SystemRule, SystemSpec},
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

/// Takes a warning about the field of this name.
type Warn<'a> = &'a mut dyn FnMut(&'static str, Finding);

/// The unchecked fields of one kind of rule. Only the five built-in specs implement it.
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
    layer: Option<Arc<str>>,
}

impl<S: Spec> Rule<S> {
    /// Checks a spec.
    pub fn new(spec: S) -> Result<Self, RuleError> {
        check::check_fields(&spec)?;
        spec.validate()?;
        let Role { resource, regex, .. } = spec.role();
        let pattern = regex.then(|| Pattern::compile(resource).map(Arc::new)).transpose();
        let pattern = pattern.map_err(|finding| RuleError::new(common::RESOURCE.name, finding))?;
        Ok(Self { id: None, spec, pattern, layer: None })
    }

    pub(crate) fn written(&self) -> Written<'_> {
        Written { id: self.id, ..Written::whole(&self.spec) }
    }

    /// Whether the rule covers the resource of this name. A system rule covers none by name.
    pub fn covers(&self, resource: &str) -> bool {
        match &self.pattern {
            Some(pattern) => pattern.matches(resource),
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
