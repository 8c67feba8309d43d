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
mod cluster;
mod code;
mod degrade;
mod field;
mod flow;
pub(crate) mod java_syntax;
mod pairing;
mod param;
pub(crate) mod pattern;
mod set;
mod system;
pub(crate) mod unused;

use std::{fmt::Debug, ops::Deref, sync::Arc};

pub(crate) use rulecast_base::text::same_name;
pub use rulecast_base::{Kind, UnknownKind};
use serde::Serialize;

use self::pattern::Pattern;
pub use self::{
    authority::{AuthorityRule, AuthoritySpec, AuthorityStrategy},
    cluster::ClusterConfig,
    degrade::{DegradeGrade, DegradeRule, DegradeSpec},
    flow::{ControlBehavior, FlowRule, FlowSpec, Grade, Strategy},
    pairing::{Role, pair},
    param::{ParamFlowRule, ParamFlowSpec, ParamItem},
    set::{AnyRule, Rules},
    system::{SystemRule, SystemSpec},
};
pub(crate) use self::{code::Code, field::Field, unused::Unused};
use crate::read::{Diagnostic, Fields};

/// The `limitApp` that stands for every caller.
pub const ANY_ORIGIN: &str = "default";
/// The `limitApp` that stands for each caller that no other flow rule on the resource names.
pub const OTHER_ORIGINS: &str = "other";

/// A field whose value no rule may have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct RuleError {
    pub(crate) field: Field,
    pub(crate) problem: String,
}

impl RuleError {
    /// The field, by its name in a document.
    pub fn field(&self) -> &'static str {
        self.field.name()
    }
}

fn require(holds: bool, field: Field, problem: &str) -> Result<(), RuleError> {
    if holds { Ok(()) } else { Err(RuleError { field, problem: problem.to_owned() }) }
}

fn require_count(count: f64) -> Result<(), RuleError> {
    require(count.is_finite() && count >= 0.0, Field::Count, "must be 0 or more")
}

/// Java keeps these fields in an `int`.
fn require_int(value: u32, least: u32, field: Field) -> Result<(), RuleError> {
    if (least..=i32::MAX.unsigned_abs()).contains(&value) {
        return Ok(());
    }
    Err(RuleError { field, problem: format!("must be from {least} to {}", i32::MAX) })
}

/// The unchecked fields of one kind of rule. Only the five built-in specs implement it.
pub trait Spec: Clone + Debug + PartialEq + Serialize + Send + Sync + 'static {
    /// The kind.
    const KIND: Kind;

    /// What the rule is about, apart from its thresholds.
    fn role(&self) -> Role<'_>;

    /// The main threshold, or 0 for a kind that has none.
    fn threshold(&self) -> f64 {
        0.0
    }

    #[doc(hidden)]
    fn validate(&self) -> Result<(), RuleError>;

    #[doc(hidden)]
    fn read(fields: &mut Fields<'_, '_>) -> Result<Self, Diagnostic>;
}

/// A rule that is known to be valid. [`FlowRule`] and its siblings are aliases of it.
#[derive(Clone, Debug, Serialize)]
pub struct Rule<S> {
    /// The Dashboard's id: written back, but no part of the rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<i64>,
    #[serde(flatten)]
    spec: S,
    #[serde(flatten)]
    pub(crate) unused: Unused,
    #[serde(skip)]
    pub(crate) pattern: Option<Arc<Pattern>>,
}

impl<S: Spec> Rule<S> {
    /// Checks a spec.
    pub fn new(spec: S) -> Result<Self, RuleError> {
        let Role { resource, regex, .. } = spec.role();
        let named = S::KIND == Kind::System || !resource.trim().is_empty();
        require(named, Field::Resource, "must not be blank")?;
        spec.validate()?;
        let pattern = regex.then(|| Pattern::compile(resource).map(Arc::new)).transpose()?;
        Ok(Self { id: None, spec, unused: Unused::default(), pattern })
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

fn is_false(flag: &bool) -> bool {
    !flag
}
