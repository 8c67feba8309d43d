use std::{any::Any, fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rulecast_rules::{
    for_any_kind,
    rule::{AnyRule, AuthoritySpec, DegradeSpec, FlowSpec, Kind, ParamFlowSpec, Rules, SystemSpec},
};

use crate::{
    Admission, Blocked, BreakerChange, Call, Entry, Handle, LoadProbe, Managed, ManualClock,
    ResourceStats, RuleManager, Slot, Stats,
    chain::{self, Attempt, Waiting},
    clock::Clock,
    registry::Registry,
    route_cache::RouteCache,
    rules::Registration,
    slots::{HostProbe, ParamTable},
};

/// Enforces rules. It is cheap to clone, and clones share their rules and statistics.
#[derive(Clone)]
pub struct Engine {
    pub(crate) inner: Arc<Inner>,
    /// What feeds the rules. It has its own handles on `inner`, so it cannot live in there.
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

pub(crate) struct Inner {
    pub routes: RouteCache,
    pub registry: Registry,
    /// The property that each kind's manager follows.
    pub registrations: [Mutex<Option<Registration>>; Kind::ALL.len()],
}

impl Drop for Inner {
    /// Spare routes keep the services for a while yet.
    fn drop(&mut self) {
        self.registry.services.probe.set_needed(false);
        self.registry.services.params.forget_buckets();
    }
}

/// What an engine's routes share.
pub(crate) struct Services {
    pub clock: Clock,
    pub params: ParamTable,
    pub probe: Arc<dyn LoadProbe>,
    probe_is_users: bool,
    pub slots: Vec<Arc<dyn Slot>>,
    pub breaker_listeners: Vec<BreakerListener>,
}

impl Services {
    pub fn holds_user_code(&self) -> bool {
        self.probe_is_users || !self.slots.is_empty() || !self.breaker_listeners.is_empty()
    }
}

type BreakerListener = Box<dyn Fn(&BreakerChange<'_>) + Send + Sync>;

/// The settings of an [`Engine`].
#[derive(Default)]
#[must_use]
pub struct EngineBuilder {
    clock: Option<Clock>,
    probe: Option<Arc<dyn LoadProbe>>,
    slots: Vec<Arc<dyn Slot>>,
    breaker_listeners: Vec<BreakerListener>,
    max_names: Option<usize>,
    max_values: Option<usize>,
}

impl EngineBuilder {
    /// Takes the time from `clock`.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(Clock::Manual(clock)), ..self }
    }

    /// Takes the load and the CPU usage from `probe`, in place of the host or container.
    pub fn load_probe(self, probe: impl LoadProbe) -> Self {
        Self { probe: Some(Arc::new(probe)), ..self }
    }

    /// Adds a check of your own, after the built-in ones.
    pub fn slot(mut self, slot: impl Slot) -> Self {
        self.slots.push(Arc::new(slot));
        self
    }

    /// Calls `listener` when a breaker changes state, on the thread of the call that changed it.
    pub fn on_breaker_change(
        mut self,
        listener: impl Fn(&BreakerChange<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.breaker_listeners.push(Box::new(listener));
        self
    }

    /// How many resources, and how many origins and contexts, get counters of their own when no
    /// rule needs them to; 10,000 unless set. As many again are kept for those that a pattern or
    /// an `other` rule covers. Beyond that, newcomers share counters, and so share their limits.
    pub fn max_names(self, names: usize) -> Self {
        Self { max_names: Some(names), ..self }
    }

    /// How many hot-parameter values are remembered, for all rules together; 262,144 unless set.
    pub fn max_param_values(self, values: usize) -> Self {
        Self { max_values: Some(values), ..self }
    }

    /// An engine with no rules.
    pub fn build(self) -> Engine {
        let services = Services {
            clock: self.clock.unwrap_or_else(Clock::system),
            params: ParamTable::new(self.max_values.unwrap_or(1 << 18)),
            probe_is_users: self.probe.is_some(),
            probe: self.probe.unwrap_or_else(|| Arc::new(HostProbe::default())),
            slots: self.slots,
            breaker_listeners: self.breaker_listeners,
        };
        let inner = Inner {
            routes: RouteCache::default(),
            registry: Registry::new(services, self.max_names.unwrap_or(10_000)),
            registrations: Default::default(),
        };
        Engine { inner: Arc::new(inner), owner: None }
    }
}

impl Engine {
    /// An engine with no rules, on the system's clock.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Prepares an engine with other settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// A handle on the same engine that also keeps `owner` alive, as do its clones.
    pub fn keeping(&self, owner: Arc<dyn Any + Send + Sync>) -> Self {
        Self { inner: self.inner.clone(), owner: Some(owner) }
    }

    /// Lets a call in, or says what blocked it. If a queueing rule makes the call wait, this
    /// blocks the thread; in async code use [`entry_async`](Self::entry_async).
    #[inline]
    pub fn entry<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        self.decide(&call.into(), Waiting::Asleep)
    }

    /// As [`entry`](Self::entry), but waits without blocking, on any runtime. Dropping the future
    /// gives back everything but the call's turn in the queue.
    #[inline]
    pub async fn entry_async<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        match self.admit(call)? {
            Admission::Now(entry) => Ok(entry),
            Admission::Queued(turn) => Ok(turn.wait().await),
        }
    }

    /// Decides at once, and leaves any waiting to the caller. It is for middleware that writes its
    /// futures by hand.
    #[inline]
    pub fn admit<'a>(&self, call: impl Into<Call<'a>>) -> Result<Admission, Blocked> {
        self.decide(&call.into(), Waiting::LeftToCaller).map(Admission::of)
    }

    /// As [`entry`](Self::entry), but a call that would have to wait is blocked, and takes no turn.
    #[inline]
    pub fn try_entry<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        self.decide(&call.into(), Waiting::Never)
    }

    /// A handle that saves hashing the name on each call.
    pub fn handle(&self, resource: &str) -> Handle {
        let hash = self.inner.routes.hash(resource);
        Handle { engine: self.clone(), name: self.inner.registry.shared_name(resource), hash }
    }

    /// The result is put together here, in the caller's code, from a few words. Handing a whole
    /// entry back through memory would take a fifth of a call's time.
    #[inline(always)]
    pub(crate) fn decide(&self, call: &Call<'_>, waiting: Waiting) -> Result<Entry, Blocked> {
        let route = self.inner.routes.get(call, &self.inner.registry);
        let mut attempt = Attempt::new(call, waiting);
        match chain::decide(&route, &mut attempt) {
            Ok(()) => Ok(Entry::new(route, attempt)),
            Err(step) => Err(Blocked { route, step }),
        }
    }

    /// The manager of the flow rules.
    pub fn flow(&self) -> RuleManager<'_, FlowSpec> {
        self.manager()
    }

    /// The manager of the circuit breakers.
    pub fn degrade(&self) -> RuleManager<'_, DegradeSpec> {
        self.manager()
    }

    /// The manager of the hot-parameter rules.
    pub fn param_flow(&self) -> RuleManager<'_, ParamFlowSpec> {
        self.manager()
    }

    /// The manager of the system rules.
    pub fn system(&self) -> RuleManager<'_, SystemSpec> {
        self.manager()
    }

    /// The manager of the authority rules.
    pub fn authority(&self) -> RuleManager<'_, AuthoritySpec> {
        self.manager()
    }

    fn manager<S: Managed>(&self) -> RuleManager<'_, S> {
        RuleManager::new(&self.inner)
    }

    /// Replaces the rules of whichever kind `rules` has.
    pub fn load(&self, rules: &Rules) {
        for_any_kind!(Rules, rules, rules => self.inner.registry.load(rules.clone()));
    }

    /// The rules of one kind that are in force.
    pub fn rules(&self, kind: Kind) -> Rules {
        self.inner.registry.book().rules(kind)
    }

    /// For each of [`rules`](Self::rules), whether any call has reached it.
    pub fn reach(&self, kind: Kind) -> (Rules, Vec<bool>) {
        let book = self.inner.registry.book();
        (book.rules(kind), book.reach(kind))
    }

    /// The rules of one kind that no call has reached. A misspelt resource shows here.
    pub fn unreached(&self, kind: Kind) -> Vec<AnyRule> {
        self.inner.registry.book().unreached(kind)
    }

    /// Starts or stops showing calls to a second engine that has `candidate` as its rules of `kind`.
    /// That one never delays or blocks a call; its statistics tell what it would have done.
    pub fn set_shadow(&self, kind: Kind, candidate: Option<&Rules>) {
        let registry = &self.inner.registry;
        match (candidate, self.shadow(kind)) {
            (None, None) => {}
            (None, Some(_)) => registry.set_shadow(kind, None),
            (Some(candidate), Some(shadow)) => shadow.load(candidate),
            (Some(candidate), None) => {
                let services = &registry.services;
                let mut shadow =
                    EngineBuilder { clock: Some(services.clock.clone()), ..Default::default() };
                if services.probe_is_users {
                    // It may read the probe, but has no say in whether that runs.
                    let probe = services.probe.clone();
                    shadow = shadow.load_probe(move || probe.read());
                }
                let shadow = shadow.build();
                shadow.load(candidate);
                registry.set_shadow(kind, Some(shadow));
            }
        }
    }

    /// The engine that shadows this kind.
    pub fn shadow(&self, kind: Kind) -> Option<Self> {
        let book = self.inner.registry.book();
        book.shadows
            .iter()
            .find(|(shadowed, _)| *shadowed == kind)
            .map(|(_, engine)| engine.clone())
    }

    /// The statistics of one resource, once it has been called.
    pub fn stats(&self, resource: &str) -> Option<ResourceStats> {
        self.stats_where(|name| name == resource).pop()
    }

    /// The statistics of each resource whose name `wanted` accepts, in order of name.
    pub fn stats_where(&self, wanted: impl Fn(&str) -> bool) -> Vec<ResourceStats> {
        let registry = &self.inner.registry;
        let mut resources = registry.resources();
        resources.retain(|resource| wanted(&resource.name));
        resources.sort_by(|a, b| a.name.cmp(&b.name));
        resources
            .iter()
            .map(|resource| resource.stats(&registry.book(), &registry.services))
            .collect()
    }

    /// The statistics of all inbound calls together.
    pub fn inbound_stats(&self) -> Stats {
        let registry = &self.inner.registry;
        registry.inbound.stats(registry.services.clock.now())
    }

    /// The time on this engine's clock, since 1970.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.inner.registry.services.clock.now())
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self::new()
    }
}

impl AsRef<Self> for Engine {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Engine");
        for kind in Kind::ALL {
            shown.field(kind.name(), &self.rules(kind).len());
        }
        shown.field("fed", &self.owner.is_some()).finish()
    }
}
