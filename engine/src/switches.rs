//! Rules that are switched off. They keep their state, but no route checks them.
//!
//! While any is off, each call that is let in is also shown to a *twin*: an engine with the same
//! rules, whose routes check only those that are off. What the twin blocks is counted, and no more.

use std::sync::Arc;

use rulecast_rules::rule::{Kind, Rule, Spec};

/// A rule, as it applies to one resource.
#[derive(Clone, Copy, Debug)]
pub struct RuleUse<'a> {
    /// The rule's kind.
    pub kind: Kind,
    /// The app whose document has the rule.
    pub layer: Option<&'a str>,
    /// The name or the pattern that the rule is written for.
    pub target: &'a str,
    /// The resource, unless it shares its counters with others.
    pub resource: Option<&'a str>,
}

impl<'a> RuleUse<'a> {
    pub(crate) fn of<S: Spec>(rule: &'a Rule<S>, resource: Option<&'a str>) -> Self {
        Self { kind: S::KIND, layer: rule.layer(), target: rule.role().resource, resource }
    }
}

/// Tells which rules are off. Its answers never change.
pub trait Switchboard: Send + Sync {
    /// Whether this resource is treated apart from others, and so needs counters of its own.
    fn names(&self, resource: &str) -> bool;

    /// Whether the rule is off.
    fn is_off(&self, rule: RuleUse<'_>) -> bool;

    /// Is told of calls that were let in, and that the rule would have blocked.
    fn count(&self, rule: RuleUse<'_>, calls: u32);
}

/// Which of a book's rules its engine checks.
#[derive(Clone)]
pub(crate) struct Switching {
    pub board: Arc<dyn Switchboard>,
    pub is_twin: bool,
}

impl Switching {
    pub fn checks(&self, rule: RuleUse<'_>) -> bool {
        self.board.is_off(rule) == self.is_twin
    }
}
