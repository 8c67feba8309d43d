//! What the engine asks of each kind of rule, and what it gives each to work with.

use std::sync::Arc;

use enum_map::Enum;
use rulecast_rules::rule::{Rule, Spec};

use super::{BreakerListener, HeldValues, LoadProbe, ParamTable, Slot, ValuesInFlight};
use crate::{
    arg::Arg,
    blocks::BlockTable,
    call::Call,
    clock::{Clock, Nanos},
    fleet::{Claim, Decision, Pending, Quota, Share, Value},
    outcome::Outcome,
    rules::Loaded,
    stats::{Gate, Node},
    stopwatch::{Arrival, Lot},
};

/// One rule, as it applies to the calls of one route.
pub(crate) trait Check: Sized {
    type Spec: Spec;
    /// What a rule remembers of one resource. Clones share it.
    type State: Clone;

    /// Whether the kind's rules apply whatever the resource.
    const COVERS_EVERY_RESOURCE: bool = false;
    /// Whether [`finish`](Self::finish) does anything.
    const HEARS_OUTCOMES: bool = false;

    /// Is told of the rules that are about to be in force.
    fn on_load(_rules: &[Rule<Self::Spec>], _: &Services) {}

    /// Orders a resource's rules. Those of equal rank keep their order.
    fn rank(_: &Self::Spec) -> impl Ord + use<Self> {}

    /// The state of a rule that is new, or that is an edit of the rule in `before`.
    fn state(
        rule: &Self::Spec,
        before: Option<(&Self::Spec, &Self::State)>,
        services: &Services,
    ) -> Self::State;

    /// As [`state`](Self::state), for a fleet-wide rule of which this instance has `share`.
    fn shared_state(
        rule: &Self::Spec,
        before: Option<(&Self::Spec, &Self::State)>,
        services: &Services,
        _: Share,
    ) -> Self::State {
        Self::state(rule, before, services)
    }

    /// For how long after a call the rule's state may still tell of it.
    fn memory(_: &Self::Spec) -> Nanos {
        0
    }

    /// What the rule needs of an origin or context. All those that no rule names may share a route,
    /// so [`compile`](Self::compile) must treat them alike. Only authority rules need not:
    /// origins that share counters have a route for each verdict.
    fn need(_: &Self::Spec, _: Split, _name: &str) -> Need {
        Need::Statistics
    }

    /// The checks that a resource's rules put on one route.
    fn compile(rules: &[Bound<Self>], draft: &mut Draft<'_>) -> Vec<Self>;

    /// The rule to blame for a block.
    fn loaded(&self) -> &Arc<Loaded<Self::Spec>>;

    fn admits(&self, attempt: &mut Attempt<'_>) -> bool;

    fn held(&self) -> Held {
        Held::Not
    }

    /// Whether it needs the exact response time of every call.
    fn times_calls(&self) -> bool {
        false
    }

    /// From when it would admit a call if no other came, where the time alone decides that.
    fn admits_from(&self, _: Retry) -> Option<Nanos> {
        None
    }

    /// Is told that a call that it admitted has the head of its response, and goes on as a stream.
    fn hear_answer(&self, _started: Nanos, _elapsed: Nanos) {}

    /// Is told how a call that it admitted ended.
    fn finish(&self, _: Ending<'_>) {}
}

/// How one of the route's gates holds all that a check would look at.
#[derive(PartialEq, Eq)]
pub(crate) enum Held {
    Not,
    /// Credit stands for the look. It ends with its half-second, so a warm-up is still asked in each.
    Rate,
    /// Entering the gate does.
    InFlight,
}

/// A blocked call that asks when to come again.
#[derive(Clone, Copy)]
pub(crate) struct Retry {
    pub now: Nanos,
    pub count: u32,
    pub may_wait: bool,
}

/// How a call ended, for the steps that admitted it.
#[derive(Clone, Copy)]
pub(crate) struct Ending<'a> {
    pub outcome: Outcome,
    /// The time by which it was decided.
    pub started: Nanos,
    /// Its response time, which for a stream ends before the call does.
    pub elapsed: Nanos,
    /// Roughly when it ended. `clock` has the exact time.
    pub now: Nanos,
    pub clock: &'a Clock,
}

impl<'a> Ending<'a> {
    #[inline(always)]
    pub fn at_once(outcome: Outcome, now: Nanos, clock: &'a Clock) -> Self {
        Self { outcome, started: now, elapsed: 0, now, clock }
    }
}

/// A rule, and its state on one resource.
pub(crate) type Bound<C> = (Arc<Loaded<<C as Check>::Spec>>, <C as Check>::State);

/// A way in which a resource's calls are counted apart.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
pub(crate) enum Split {
    Origin,
    Context,
}

/// How much a resource, origin or context needs counters of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Enum)]
pub(crate) enum Need {
    /// Only to be listed.
    Statistics,
    /// A pattern, or `other`, limits it apart from its like.
    Covered,
    /// A rule names it.
    Named,
}

/// What all the checks of one engine share.
pub(crate) struct Services {
    pub clock: Clock,
    pub params: ParamTable,
    pub values_in_flight: Arc<ValuesInFlight>,
    pub block_table: Arc<BlockTable>,
    pub probe: Arc<dyn LoadProbe>,
    /// Whether the engine is a shadow or a twin, whose resources were busy before it began.
    pub joins_late: bool,
    pub slots: Vec<Arc<dyn Slot>>,
    pub breaker_listeners: Arc<Vec<BreakerListener>>,
}

impl Services {
    /// Whether the engine has no custom slot, and is no shadow or twin. The routes of any other must be
    /// freed with it.
    pub fn may_be_plain(&self) -> bool {
        self.slots.is_empty() && !self.joins_late
    }
}

/// A route under construction.
pub(crate) struct Draft<'a> {
    pub resource: &'a Arc<str>,
    pub origin: &'a str,
    /// The origin as statistics list it.
    pub listed_origin: &'a str,
    pub context: &'a str,
    /// The counters that the route's calls add to. The next three fields are indexes into it.
    pub gates: Vec<Gate>,
    pub origin_gate: usize,
    pub context_gate: usize,
    pub inbound_gate: Option<usize>,
    /// The place in the chain of the first check of the kind that is being compiled.
    pub first_step: usize,
    pub services: &'a Services,
    /// Gives the counters of another resource.
    pub node_of: &'a dyn Fn(&str) -> Arc<Node>,
}

impl Draft<'_> {
    pub const RESOURCE_GATE: usize = 0;
}

/// A call on its way through the chain.
pub(crate) struct Attempt<'a> {
    pub call: &'a Call<'a>,
    pub services: &'a Services,
    /// The rough time at which it came.
    pub rough: Nanos,
    /// The time, which may be rough but is in the right half-second. A check that needs more asks
    /// [`has_reached`](Self::has_reached) or [`exactly`](Self::exactly).
    pub now: Nanos,
    /// The time, [closely](Clock::closely), once a check has asked for that; else 0.
    exact: Nanos,
    pub lot: Lot,
    pub waiting: Waiting,
    /// The waits that queueing rules have given it so far.
    pub wait: Nanos,
    /// The value that a hot-parameter rule has refused.
    pub refused: Option<&'a Arg<'a>>,
    /// From when that rule, or a fleet-wide one, would admit the call; 0 if that is unknown. It is
    /// noted at once, since a route cannot reach their counts later.
    pub retry_at: Nanos,
    pub burden: Option<Burden>,
}

/// What few calls take on in the chain.
#[derive(Default)]
pub(crate) struct Burden {
    pub held: HeldValues,
    pub asked: Asked,
    /// A bit for each gate at which it is to take tokens of the next half-second.
    pub borrows: u8,
}

/// The verdicts that are still to come, each with its step.
pub(crate) type Asked = Vec<(usize, Pending)>;

/// What happens when a call has to wait, for its turn in a queue or for a fleet-wide rule's verdict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    Asleep,
    LeftToCaller,
    /// It is blocked, and takes no turn.
    Never,
}

impl Waiting {
    /// A shadow or a twin gives a call its turn in a queue, and nobody waits for that.
    pub fn of_a_copy(self) -> Self {
        if self == Self::Never { self } else { Self::LeftToCaller }
    }
}

impl<'a> Attempt<'a> {
    #[inline]
    pub fn new(
        call: &'a Call<'a>,
        services: &'a Services,
        waiting: Waiting,
        arrival: Arrival,
    ) -> Self {
        let Arrival { rough, now, lot } = arrival;
        Self {
            call,
            services,
            rough,
            now,
            exact: 0,
            lot,
            waiting,
            wait: 0,
            refused: None,
            retry_at: 0,
            burden: None,
        }
    }

    #[inline]
    pub fn exactly(&mut self) -> Nanos {
        if self.exact == 0 {
            // If `now` is not the rough time, it is the exact one already.
            self.exact =
                if self.now == self.rough { self.services.clock.closely() } else { self.now };
        }
        self.exact
    }

    /// Whether `time` has come. It reads the exact time only if that is near.
    #[inline]
    pub fn has_reached(&mut self, time: Nanos) -> bool {
        self.now + self.services.clock.lag() >= time && (self.now >= time || self.exactly() >= time)
    }

    pub fn burden(&mut self) -> &mut Burden {
        self.burden.get_or_insert_default()
    }

    pub fn has_asked(&self) -> bool {
        self.burden.as_ref().is_some_and(|burden| !burden.asked.is_empty())
    }

    /// See [`Burden::borrows`].
    pub fn borrows(&self) -> u8 {
        self.burden.as_ref().map_or(0, |burden| burden.borrows)
    }

    #[inline]
    pub fn may_wait(&self) -> bool {
        self.waiting != Waiting::Never
    }

    /// Takes the call's tokens from the quota of `step`. It goes on unless they are refused at once.
    #[inline(never)]
    pub fn claim(&mut self, quota: &dyn Quota, step: usize, value: Option<Value<'_>>) -> bool {
        let claim = Claim {
            count: self.call.count,
            now: self.exactly(),
            value,
            may_wait: self.may_wait() && !self.services.joins_late,
            is_tentative: self.has_asked(),
        };
        match quota.take(&claim) {
            Decision::Now(Ok(())) => {}
            Decision::Later(verdict) => self.burden().asked.push((step, verdict)),
            Decision::Now(Err(refused)) => {
                self.retry_at = refused.retry_at;
                return false;
            }
        }
        true
    }
}
