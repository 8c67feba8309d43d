use std::fmt;

use rulecast_rules::rule::{AnyRule, Kind};

use crate::{route::Step, thread_cache::HeldRoute};

/// A call that was not let in, and the rule or slot that stopped it.
#[derive(Clone)]
pub struct Blocked {
    route: HeldRoute,
    step: usize,
    /// The name that was called, where the route does not have it.
    name: Option<Box<str>>,
}

impl Blocked {
    #[inline]
    pub(crate) fn new(route: HeldRoute, step: usize, resource: &str) -> Self {
        Self { name: route.is_shared.then(|| resource.into()), route, step }
    }

    /// The resource that was called.
    pub fn resource(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.route.resource)
    }

    /// The kind of the rule; `None` if a [`Slot`](crate::Slot) of your own blocked the call.
    pub fn kind(&self) -> Option<Kind> {
        self.route.steps[self.step].kind()
    }

    /// The rule.
    pub fn rule(&self) -> Option<AnyRule> {
        self.route.steps[self.step].rule()
    }

    /// The name of the rule's kind, or of the slot.
    pub fn cause(&self) -> &str {
        match &self.route.steps[self.step] {
            Step::Custom(slot) => slot.name(),
            step => step.kind().map_or("", Kind::name),
        }
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.kind().is_some() { "rule" } else { "slot" };
        write!(f, "{:?} is blocked by its {} {what}", self.resource(), self.cause())
    }
}

impl fmt::Debug for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blocked")
            .field("resource", &self.resource())
            .field("cause", &self.cause())
            .field("rule", &self.rule())
            .finish()
    }
}

impl std::error::Error for Blocked {}
