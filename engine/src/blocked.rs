//! The error of a call that is not let in.

use std::{fmt, time::Duration};

use rulecast_rules::rule::{AnyRule, AuthorityStrategy, Kind};

use crate::{
    call::Call,
    clock::Nanos,
    route::Step,
    slots::{Retry, Waiting},
    thread_cache::HeldRoute,
};

/// A call that was not let in, and the rule or slot that stopped it.
///
/// It displays as `"createOrder" is blocked by its flow rule (limitApp "web", count 20) from shop`,
/// where `shop` is its [layer](Self::layer). It never shows an argument or an authority rule's
/// origins, so the caller may be given that text.
#[derive(Clone)]
pub struct Blocked {
    route: HeldRoute,
    step: usize,
    /// The name that was called, where the route does not have it.
    name: Option<Box<str>>,
    count: u32,
    may_wait: bool,
    /// See [`Attempt::retry_at`](crate::slots::Attempt::retry_at).
    retry_at: Nanos,
}

impl Blocked {
    #[inline]
    pub(crate) fn new(
        route: HeldRoute,
        step: usize,
        call: &Call<'_>,
        waiting: Waiting,
        retry_at: Nanos,
    ) -> Self {
        let name = route.is_shared.then(|| call.resource.into());
        Self { route, step, name, count: call.count, may_wait: waiting != Waiting::Never, retry_at }
    }

    /// The resource that was called.
    pub fn resource(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.route.resource)
    }

    /// The kind of the rule; `None` if a [`Slot`](crate::Slot) of your own blocked the call.
    pub fn kind(&self) -> Option<Kind> {
        self.route.steps[self.step].kind()
    }

    /// The rule, of all those on the resource, that blocked the call.
    pub fn rule(&self) -> Option<AnyRule> {
        self.route.steps[self.step].rule()
    }

    /// The app whose document has the rule: the instance's own, or one that it inherits from. A slot
    /// has none, and neither has a rule that the program loads.
    pub fn layer(&self) -> Option<&str> {
        self.route.steps[self.step].rule_use(None)?.layer
    }

    /// The name of the rule's kind, or of the slot.
    pub fn cause(&self) -> &str {
        match &self.route.steps[self.step] {
            Step::Custom(slot) => slot.name(),
            step => step.kind().map_or("", Kind::name),
        }
    }

    /// How long from now until the same call would be let in, if no other comes first. It allows for
    /// the resource's other rates, queues and breakers too. No place is kept for the call.
    ///
    /// | Blocked by | The wait is until |
    /// |---|---|
    /// | A QPS limit, with or without warm-up; a system rule's `qps` | Enough passes have left the window |
    /// | A queue | Its next turn is within `maxQueueingTimeMs`, or for `try_entry` is due |
    /// | A hot-parameter or gateway rate | The value's bucket has the tokens |
    /// | A fleet-wide rate | Tokens leave its window; another instance may take them first |
    /// | An open breaker | It lets a probe through |
    ///
    /// It is `None` where waiting cannot help, as with an authority rule or a threshold below the
    /// call's count, and where time does not decide: a concurrency limit, a breaker's probe in
    /// flight, the system's load, or a slot.
    pub fn retry_after(&self) -> Option<Duration> {
        let now = self.route.clock.now();
        let retry = Retry { now, count: self.count, may_wait: self.may_wait };
        let own = match self.retry_at {
            0 => self.route.steps[self.step].admits_from(retry)?,
            noted => noted,
        };
        let others = self.route.steps.iter().enumerate().filter(|(step, _)| *step != self.step);
        let all = others.filter_map(|(_, step)| step.admits_from(retry)).fold(own, Ord::max);
        Some(Duration::from_nanos(all.saturating_sub(now)))
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is blocked by its {} ", self.resource(), self.cause())?;
        match self.rule() {
            Some(AnyRule::Authority(rule)) => {
                let denies = rule.strategy == AuthorityStrategy::Deny;
                let list = if denies { "deny" } else { "allow" };
                write!(f, "rule ({list} list of {})", rule.origins().count())
            }
            Some(rule) => write!(f, "rule ({})", rule.outline()),
            None => f.write_str("slot"),
        }?;
        self.layer().map_or(Ok(()), |layer| write!(f, " from {layer}"))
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
