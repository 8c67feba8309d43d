//! What the engine asks of whoever shares its `clusterMode` rules with other instances. An engine
//! that has no fleet is one of its own, and enforces those rules as any other.

use std::{pin::Pin, sync::Arc};

use rulecast_rules::rule::{AnyRule, Rules};

use crate::{arg::Arg, clock::Nanos};

/// Divides fleet-wide rules among instances.
pub trait Fleet: Send + Sync {
    /// Is told of the rules that are about to be in force.
    fn prepare(&self, rules: &Rules);

    /// How this instance is to enforce a rule. `ordinal` is the number of fleet-wide rules with the
    /// same role that come before it.
    fn share(&self, rule: &AnyRule, ordinal: usize, purpose: Purpose) -> Share;
}

/// What an engine's decisions are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// They decide calls.
    Enforcing,
    /// They tell what a rollout's candidate would block.
    Shadowing,
    /// They tell what the rules that are switched off would block.
    Sparing,
}

/// One instance's share of a rule.
#[derive(Clone)]
pub enum Share {
    /// The rule itself, with its thresholds divided by this.
    Divided(u64),
    /// Whatever this lets in.
    Counted(Arc<dyn Quota>),
}

impl Share {
    pub(crate) const WHOLE: Self = Self::Divided(1);

    /// This share of a threshold. One that lets a call in still does.
    pub(crate) fn of(&self, threshold: f64) -> f64 {
        match self {
            Self::Divided(parts) => (threshold / *parts as f64).max(threshold.min(1.0)),
            Self::Counted(_) => threshold,
        }
    }
}

/// Hands out the tokens of one fleet-wide rule.
pub trait Quota: Send + Sync {
    /// Decides a call. It runs on the request path.
    fn take(&self, claim: &Claim<'_>) -> Decision;
}

/// A call that wants tokens.
pub struct Claim<'a> {
    /// How many.
    pub count: u32,
    /// The time on the engine's clock.
    pub now: Nanos,
    /// What the call is counted under, where the rule counts values or origins apart.
    pub value: Option<Value<'a>>,
    /// Whether the decision may be [`Decision::Later`].
    pub may_wait: bool,
    /// Whether an earlier rule has yet to decide. Then no token is to be taken before that has.
    pub is_tentative: bool,
}

/// An argument or an origin that has a count of its own.
pub struct Value<'a> {
    /// The value.
    pub arg: &'a Arg<'a>,
    /// Its hash in this engine.
    pub hash: u64,
    /// Its own threshold, if the rule gives it one.
    pub threshold: Option<u32>,
}

/// A quota's answer.
pub enum Decision {
    /// It is known.
    Now(Verdict),
    /// It is still to come. The call keeps its place in concurrency limits meanwhile.
    Later(Pending),
}

/// Whether a call may run.
pub type Verdict = Result<(), Refused>;

/// A verdict to come. It must work on any runtime or none, and end by itself when no server answers.
pub type Pending = Pin<Box<dyn Future<Output = Verdict> + Send>>;

/// There is no token for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused {
    /// When there may be one, on the engine's clock; 0 if that is unknown.
    pub retry_at: Nanos,
}
