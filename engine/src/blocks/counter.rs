//! The calls of one resource and origin that one rule has blocked.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rulecast_rules::rule::{AnyRule, Rule, Spec};
use serde::Serialize;

use super::values::FrequentValues;
use crate::{
    clock::{Nanos, SECOND},
    rules::Loaded,
    stats::Node,
};

static IDS_GIVEN: AtomicU64 = AtomicU64::new(0);

/// The calls of one resource and origin that one rule has blocked. A call that takes `n` tokens
/// counts `n` times. An edit of the rule starts new counts.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BlockStats {
    /// Is the same in each reading of these counts, and never that of others in this process.
    pub id: u64,
    /// The resource, as [`ResourceStats`](crate::ResourceStats) names it.
    pub resource: Arc<str>,
    /// The caller: `None` if unknown, and `(overflow)` for those that share their counters.
    pub origin: Option<Arc<str>>,
    /// The name of the rule's kind, or of the [`Slot`](crate::Slot).
    pub cause: Arc<str>,
    /// The rule; `None` for a slot.
    pub rule: Option<AnyRule>,
    /// The blocks of this second and the 59 before.
    pub last_minute: u64,
    /// The blocks since the counts began.
    pub total: u64,
}

/// What blocks calls: a rule, or a slot of the user's.
pub(crate) trait Cause: Send + Sync {
    fn name(&self) -> &str;
    fn rule(&self) -> Option<AnyRule>;
}

impl<S: Spec> Cause for Loaded<S>
where
    AnyRule: From<Rule<S>>,
{
    fn name(&self) -> &str {
        S::KIND.name()
    }

    fn rule(&self) -> Option<AnyRule> {
        Some(self.rule.clone().into())
    }
}

/// A slot's name. The slot itself is not kept, since it must be freed with its engine.
impl Cause for String {
    fn name(&self) -> &str {
        self
    }

    fn rule(&self) -> Option<AnyRule> {
        None
    }
}

pub(crate) struct BlockCounter {
    /// The first block from then on moves the window, and tells the log that there is news.
    pub(super) report_at: AtomicU64,
    pub counts: Node,
    id: u64,
    pub(super) resource: Arc<str>,
    pub(super) origin: Option<Arc<str>>,
    pub(super) cause: Arc<dyn Cause>,
    pub(super) unlogged: Mutex<Unlogged>,
}

/// What the log has yet to say of a counter.
#[derive(Default)]
pub(super) struct Unlogged {
    /// Whether the next summary will look at the counter.
    pub is_listed: bool,
    /// The counter's total at the last summary.
    pub logged: u64,
    /// Whether calls were blocked while the log was off. No summary counts those.
    pub has_gap: bool,
    pub values: FrequentValues,
}

impl BlockCounter {
    pub(super) fn new(
        resource: Arc<str>,
        origin: Option<Arc<str>>,
        cause: Arc<dyn Cause>,
        now: Nanos,
    ) -> Self {
        let (report_at, unlogged) = Default::default();
        let id = IDS_GIVEN.fetch_add(1, Relaxed);
        Self { report_at, counts: Node::new(now), id, resource, origin, cause, unlogged }
    }

    /// Whether a block need only be added to `counts`, and not go through
    /// [`BlockTable::report`](super::BlockTable::report).
    #[inline(always)]
    pub fn is_hushed(&self, now: Nanos) -> bool {
        now < self.report_at.load(Relaxed)
    }

    /// Has the blocks of the rest of this second counted quietly.
    pub(super) fn hush(&self, now: Nanos) {
        self.report_at.store((now / SECOND + 1) * SECOND, Relaxed);
    }

    pub(super) fn stats(&self, now: Nanos) -> BlockStats {
        let counts = self.counts.stats(now);
        BlockStats {
            id: self.id,
            resource: self.resource.clone(),
            origin: self.origin.clone(),
            cause: self.cause.name().into(),
            rule: self.cause.rule(),
            last_minute: counts.last_minute.blocked,
            total: counts.total.blocked,
        }
    }
}
