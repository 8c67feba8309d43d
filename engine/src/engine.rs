//! An engine: its settings, and the ways into it.

use std::{
    any::Any,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::{ArcSwap, ArcSwapOption};
use enum_map::EnumMap;
use parking_lot::Mutex;
use rulecast_rules::rule::{Kind, Rules};

use crate::{
    admission::Admission,
    blocked::Blocked,
    blocks::{BlockLog, BlockStats, BlockTable},
    book::RuleBook,
    call::Call,
    clock::{Clock, ManualClock, Nanos},
    entry::Entry,
    fleet::Fleet,
    lookup,
    offers::{Offers, Supplier},
    outcome::Outcome,
    recorder::{Recorder, Ticket},
    registry::Registry,
    resource::ResourceStats,
    route::Route,
    slots::{
        Attempt, BreakerChange, BreakerListener, Draft, HostProbe, LoadProbe, ParamTable, Services,
        Slot, ValuesInFlight, Waiting,
    },
    stats::Stats,
    switches::{Switchboard, Switching},
    thread_cache::HeldRoute,
};

/// Enforces rules. It is cheap to clone, and clones share their rules and statistics.
#[derive(Clone)]
pub struct Engine {
    pub(crate) inner: Arc<Inner>,
    /// What feeds the rules. It has its own handles on `inner`, so it cannot live in there.
    pub(crate) owner: Option<Arc<dyn Any + Send + Sync>>,
}

pub(crate) struct Inner {
    pub registry: Registry,
    pub offers: Offers,
    /// The property that each kind's manager follows.
    pub registrations: EnumMap<Kind, Mutex<Option<Registration>>>,
    pub shadows: ArcSwap<EnumMap<Kind, Option<Engine>>>,
    /// While rules are switched off, the engine that checks only those.
    twin: ArcSwapOption<Inner>,
    pub recorders: ArcSwap<Vec<Arc<dyn Recorder>>>,
    /// Is held to change the shadows, the twin or the recorders.
    pub changing_shadows: Mutex<()>,
    probe_is_users: bool,
    /// Whether routes may stay behind in the threads' caches. Those of a shadow may not, nor those
    /// with custom slots: both must be freed with their engine.
    may_be_plain: bool,
    /// Whether that holds and there is no shadow, twin or recorder, so that only the route sees a call.
    pub is_plain: AtomicBool,
}

/// Stops following a property when it is dropped.
pub(crate) struct Registration(pub Box<dyn Fn() + Send + Sync>);

impl Drop for Registration {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.registry.services().probe.set_needed(false);
    }
}

impl Inner {
    pub fn load(&self, rules: &Rules) {
        self.offer(rules.kind(), &[(Supplier::Program, Some(rules))]);
    }

    pub fn offer(&self, kind: Kind, changes: &[(Supplier, Option<&Rules>)]) {
        self.offers.set(kind, changes, |rules| {
            let fleet = self.registry.book.load().fleet.clone();
            fleet.iter().for_each(|fleet| fleet.prepare(rules));
            self.registry.load(rules);
            self.twin.load().iter().for_each(|twin| twin.registry.follow(&self.registry));
            self.shadows.load()[Kind::GwApiGroup].iter().for_each(|shadow| lend(rules, shadow));
        });
    }

    /// Has `fleet` divide the fleet-wide rules, or divide them anew.
    pub fn share(&self, fleet: &Arc<dyn Fleet>) {
        let _one_at_a_time = self.changing_shadows.lock();
        self.offers.between_loads(|| {
            self.registry.share(fleet.clone());
            self.twin.load().iter().for_each(|twin| twin.registry.follow(&self.registry));
        });
        self.shadows.load().values().flatten().for_each(|shadow| shadow.inner.share(fleet));
    }

    pub fn switch_off(&self, board: Option<Arc<dyn Switchboard>>) {
        let _one_at_a_time = self.changing_shadows.lock();
        self.offers.between_loads(|| {
            let twin =
                board.as_ref().map(|_| self.twin.load_full().unwrap_or_else(|| self.new_twin()));
            self.registry.switch(board.map(|board| Switching { board, is_twin: false }));
            twin.iter().for_each(|twin| twin.registry.follow(&self.registry));
            self.twin.store(twin);
        });
        self.review_plainness();
    }

    /// The rules that are off stay loaded here, so this engine's probe runs if the twin needs it.
    fn new_twin(&self) -> Arc<Self> {
        let Services { clock, probe, .. } = self.registry.services();
        let (clock, probe) = (Some(clock.clone()), probe.clone());
        let twin = EngineBuilder { clock, is_shadow: true, ..EngineBuilder::default() };
        twin.load_probe(move || probe.read()).build().inner
    }

    /// Notes a change of the shadows, the twin or the recorders.
    pub fn review_plainness(&self) {
        let is_alone = self.twin.load().is_none()
            && self.recorders.load().is_empty()
            && self.shadows.load().values().all(Option::is_none);
        self.is_plain.store(self.may_be_plain && is_alone, Relaxed);
    }

    /// Decides a call. `now` wraps an entry that may run at once, and `later` is given any other
    /// admission. It is inlined, so that the usual entry is put together where it is returned.
    #[inline(always)]
    fn decide<T>(
        &self,
        call: &Call<'_>,
        waiting: Waiting,
        now: impl FnOnce(Entry) -> T,
        later: impl FnOnce(Admission) -> Result<T, Blocked>,
    ) -> Result<T, Blocked> {
        let time = self.registry.services().clock.roughly();
        let route = lookup::route(&self.registry, call, time);
        if self.is_plain.load(Relaxed)
            && let Some(halvings) = route.pass_plainly(call.count, time)
        {
            return Ok(now(Entry::plain(route, call.count, time, halvings)));
        }
        self.walk(route, call, waiting, time, now, later)
    }

    /// The rest of [`decide`](Self::decide), for a call that has to ask each step.
    #[inline(never)]
    fn walk<T>(
        &self,
        route: HeldRoute,
        call: &Call<'_>,
        waiting: Waiting,
        time: Nanos,
        now: impl FnOnce(Entry) -> T,
        later: impl FnOnce(Admission) -> Result<T, Blocked>,
    ) -> Result<T, Blocked> {
        let mut attempt = Attempt::new(call, self.registry.services(), waiting, time);
        let verdict = route.decide(&mut attempt);
        if attempt.wait > 0 || attempt.asked.is_some() || !self.is_plain.load(Relaxed) {
            return later(self.conclude(route, &mut attempt, verdict)?);
        }
        match verdict {
            Ok(()) => Ok(now(Entry::new(route, &mut attempt))),
            Err(step) => Err(Blocked::new(route, step, &attempt)),
        }
    }

    #[inline(never)]
    pub fn admit(&self, call: &Call<'_>, waiting: Waiting) -> Result<Admission, Blocked> {
        self.decide(call, waiting, Admission::Now, Ok)
    }

    /// As [`admit`](Self::admit), and waits here if `waiting` says so.
    #[inline(never)]
    fn enter(&self, call: &Call<'_>, waiting: Waiting) -> Result<Entry, Blocked> {
        let later = |admission: Admission| match waiting {
            Waiting::Asleep => admission.wait_asleep(),
            _ => admission.without_waiting(),
        };
        self.decide(call, waiting, |entry| entry, later)
    }

    /// Shows the recorders a call by a name that it never reached, as an earlier one blocked it. It
    /// is demand for this one all the same: it gets here once the other limit rises.
    pub fn record_unreached(&self, call: &Call<'_>) {
        let (registry, recorders) = (&self.registry, self.recorders.load());
        if recorders.is_empty() {
            return;
        }
        let resource = registry.resolve(call, registry.hash(call.resource), &registry.book.load());
        let shared = resource.is_shared().then_some(&*resource.name);
        let now = Duration::from_nanos(registry.services().clock.now());
        for ticket in Ticket::issue_at(&recorders, call, shared, now) {
            ticket.end(Duration::ZERO, Outcome::Blocked);
        }
    }

    /// Shows a decided call to the shadows and the recorders.
    #[cold]
    fn conclude(
        &self,
        mut route: HeldRoute,
        attempt: &mut Attempt<'_>,
        verdict: Result<(), usize>,
    ) -> Result<Admission, Blocked> {
        if !self.may_be_plain {
            route.leave_no_spare();
        }
        let (call, blamed) = (attempt.call, verdict.err().map(|step| route.steps[step].kind()));
        let twin = verdict.ok().and_then(|()| self.show_to_twin(&route, attempt)).transpose();
        let spared_by = twin.as_ref().err().copied();
        let mut mirrored = self.mirror(&route, attempt, blamed.or(spared_by.map(Some)));
        let tickets = Ticket::issue(&self.recorders.load(), &route, attempt);
        if let Err(step) = verdict {
            tickets.iter().for_each(|ticket| ticket.end(Duration::ZERO, Outcome::Blocked));
            mirrored.iter_mut().for_each(|entry| entry.set_outcome(Outcome::Blocked));
            return Err(Blocked::new(route, step, attempt));
        }
        mirrored.extend(twin.ok().flatten());
        let needs_name = route.is_shared && !attempt.services.slots.is_empty();
        let mut entry = Entry::new(route, attempt);
        if needs_name || spared_by.is_some() || !mirrored.is_empty() || !tickets.is_empty() {
            let extras = entry.observed();
            (extras.name, extras.shadows) = (needs_name.then(|| call.resource.into()), mirrored);
            (extras.tickets, extras.is_spared) = (tickets, spared_by.is_some());
        }
        Ok(Admission::of(entry, attempt.asked.take().unwrap_or_default()))
    }

    /// The entries of the shadows that let the call in. `blamed` is the kind of the step that
    /// blocked it, if one did. That would block it with another kind's candidate too.
    fn mirror(
        &self,
        route: &Route,
        attempt: &Attempt<'_>,
        blamed: Option<Option<Kind>>,
    ) -> Vec<Entry> {
        let waiting = attempt.waiting.of_a_copy();
        let show = |(kind, shadow): (Kind, &Option<Engine>)| {
            // That of the API groups is shown whole requests.
            let shadow = &shadow.as_ref().filter(|_| kind != Kind::GwApiGroup)?.inner;
            let enter = || shadow.enter(attempt.call, waiting).ok();
            let entry = blamed.is_none_or(|by| by == Some(kind)).then(enter).flatten();
            if let (None, Some(taps)) = (&entry, &route.taps) {
                taps.would_block(kind, attempt.call, attempt.stopwatch.lot);
            }
            entry
        };
        self.shadows.load().iter().filter_map(show).collect()
    }

    /// The twin's entry for a call that is let in, or the kind of the rule that blocks it there.
    /// Such a block is counted.
    fn show_to_twin(&self, route: &Route, attempt: &Attempt<'_>) -> Option<Result<Entry, Kind>> {
        let (twin, call) = (self.twin.load(), attempt.call);
        let twin = twin.as_ref()?;
        let (services, waiting) = (twin.registry.services(), attempt.waiting.of_a_copy());
        let mut copy = Attempt::new(call, services, waiting, services.clock.roughly());
        let mut its_route = lookup::route(&twin.registry, call, copy.now);
        let verdict = its_route.decide(&mut copy);
        its_route.leave_no_spare();
        let Err(step) = verdict else { return Some(Ok(Entry::new(its_route, &mut copy))) };
        route.gates[Draft::RESOURCE_GATE].node.count_would_block(call.count);
        let rule = its_route.steps[step].rule_use(Some(call.resource))?;
        let book = twin.registry.book.load();
        book.switching.as_ref()?.board.count(book.switched_as(rule), call.count);
        Some(Err(rule.kind))
    }
}

/// Gives the shadow of the API groups the rules that their requests would meet.
pub(crate) fn lend(rules: &Rules, shadow: &Engine) {
    if !matches!(rules.kind(), Kind::GwApiGroup | Kind::System) {
        shadow.load(rules);
    }
}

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
    is_shadow: bool,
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
    /// rule needs them to; 10,000 unless set. Those that a pattern or an `other` rule covers
    /// have twice that room to themselves. Beyond that, newcomers share counters, and so share their limits.
    pub fn max_names(self, names: usize) -> Self {
        Self { max_names: Some(names), ..self }
    }

    /// How many values hot-parameter and gateway rules remember, all together; 262,144 unless set.
    pub fn max_param_values(self, values: usize) -> Self {
        Self { max_values: Some(values), ..self }
    }

    /// An engine with no rules.
    pub fn build(self) -> Engine {
        let (probe_is_users, may_be_plain) =
            (self.probe.is_some(), self.slots.is_empty() && !self.is_shadow);
        let clock = self.clock.unwrap_or_else(Clock::system);
        let block_log = if self.is_shadow { BlockLog::Off } else { BlockLog::default() };
        let services = Services {
            block_table: Arc::new(BlockTable::new(clock.clone(), block_log)),
            clock,
            params: ParamTable::new(self.max_values.unwrap_or(1 << 18)),
            values_in_flight: Arc::new(ValuesInFlight::new()),
            probe: self.probe.unwrap_or_else(|| Arc::new(HostProbe::default())),
            joins_late: self.is_shadow,
            slots: self.slots,
            breaker_listeners: Arc::new(self.breaker_listeners),
        };
        let inner = Inner {
            registry: Registry::new(services, self.max_names.unwrap_or(10_000)),
            offers: Offers::default(),
            registrations: EnumMap::default(),
            shadows: ArcSwap::default(),
            twin: ArcSwapOption::empty(),
            recorders: ArcSwap::default(),
            changing_shadows: Mutex::default(),
            probe_is_users,
            may_be_plain,
            is_plain: may_be_plain.into(),
        };
        Engine { inner: Arc::new(inner), owner: None }
    }

    /// An engine with no rules that has the time and the load of `engine`.
    pub(crate) fn shadow_of(engine: &Inner) -> Engine {
        let Services { clock, probe, .. } = engine.registry.services();
        let shadow = Self { clock: Some(clock.clone()), is_shadow: true, ..Self::default() };
        // A shadow may read the user's probe, but has no say in whether that runs.
        let shadow = match engine.probe_is_users.then(|| probe.clone()) {
            Some(probe) => shadow.load_probe(move || probe.read()).build(),
            None => shadow.build(),
        };
        engine.registry.book.load().fleet.iter().for_each(|fleet| shadow.inner.share(fleet));
        shadow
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

    /// Lets a call in, or says what blocked it. If a queueing or a fleet-wide rule makes the call
    /// wait, this blocks the thread; in async code use [`entry_async`](Self::entry_async).
    #[inline]
    pub fn entry<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        self.inner.enter(&call.into(), Waiting::Asleep)
    }

    /// As [`entry`](Self::entry), but waits without blocking, on any runtime. Dropping the future
    /// gives back everything but the call's turn in the queue.
    #[inline]
    pub async fn entry_async<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        match self.admit(call)? {
            Admission::Now(entry) => Ok(entry),
            Admission::Queued(turn) => turn.wait().await,
        }
    }

    /// Decides at once, and leaves any waiting to the caller. It is for middleware that writes its
    /// futures by hand.
    #[inline]
    pub fn admit<'a>(&self, call: impl Into<Call<'a>>) -> Result<Admission, Blocked> {
        self.inner.admit(&call.into(), Waiting::LeftToCaller)
    }

    /// As [`entry`](Self::entry), but it never waits. A call that would have to queue is blocked,
    /// and takes no turn. A fleet-wide rule decides from what this instance knows.
    #[inline]
    pub fn try_entry<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        self.inner.enter(&call.into(), Waiting::Never)
    }

    /// A handle that saves hashing the name on each call.
    pub fn handle(&self, resource: &str) -> Handle {
        Handle {
            engine: self.clone(),
            name: resource.into(),
            hash: self.inner.registry.hash(resource),
        }
    }

    pub(crate) fn book(&self) -> Arc<RuleBook> {
        self.inner.registry.book.load_full()
    }

    /// Replaces the rules of whichever kind `rules` has. On an engine that follows a source, they
    /// are in force only while the source has no document of that kind.
    pub fn load(&self, rules: &Rules) {
        self.inner.load(rules);
    }

    /// The rules of one kind that are in force, inherited ones and those that are switched off too.
    pub fn rules(&self, kind: Kind) -> Rules {
        self.book().rules(kind)
    }

    /// The statistics of one resource, once it has been called.
    pub fn stats(&self, resource: &str) -> Option<ResourceStats> {
        self.stats_where(|name| name == resource).pop()
    }

    /// The statistics of each resource whose name `wanted` accepts, in order of name.
    pub fn stats_where(&self, wanted: impl Fn(&str) -> bool) -> Vec<ResourceStats> {
        let (registry, services) = (&self.inner.registry, self.inner.registry.services());
        // A reader can afford all the housekeeping that calls have not got round to.
        let now = services.clock.now();
        while lookup::keep_house(registry, now) {}

        let mut resources = registry.resources();
        resources.retain(|resource| wanted(&resource.name));
        resources.sort_by(|a, b| a.name.cmp(&b.name));
        let book = self.book();
        resources.iter().map(|resource| resource.stats(&book, services)).collect()
    }

    /// Who was blocked: the counts of each resource, origin and rule, in order of resource and
    /// origin. Those of a rule that is gone stay for a minute.
    pub fn blocks(&self) -> Vec<BlockStats> {
        let registry = &self.inner.registry;
        let now = registry.services().clock.now();
        while lookup::keep_house(registry, now) {}
        registry.services().block_table.stats(now)
    }

    /// Sets what the log says of blocked calls from now on.
    pub fn set_block_log(&self, detail: BlockLog) {
        self.inner.registry.services().block_table.set_log(detail);
    }

    /// The statistics of all inbound calls together.
    pub fn inbound_stats(&self) -> Stats {
        let registry = &self.inner.registry;
        registry.commons.inbound.stats(registry.services().clock.now())
    }

    /// The time on this engine's clock, since 1970.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.inner.registry.services().clock.now())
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

/// A resource whose name has been hashed once and for all. It follows reloads.
#[derive(Clone, Debug)]
pub struct Handle {
    engine: Engine,
    name: Arc<str>,
    hash: u64,
}

impl Handle {
    /// [`Engine::entry`] on this resource.
    #[inline]
    pub fn entry(&self) -> Result<Entry, Blocked> {
        self.engine.entry(self.call())
    }

    /// A call of this resource, to add to or to enter in another way.
    #[inline]
    pub fn call(&self) -> Call<'_> {
        Call { resource_hash: Some(self.hash), ..Call::new(&self.name) }
    }
}
