//! An engine's settings.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use enum_map::EnumMap;
use parking_lot::Mutex;

use super::{Engine, Inner};
use crate::{
    blocks::{BlockLog, BlockTable},
    clock::{Clock, ManualClock},
    offers::Offers,
    registry::Registry,
    slots::{
        BreakerChange, BreakerListener, HostProbe, LoadProbe, ParamTable, Services, Slot,
        ValuesInFlight,
    },
};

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
        let probe_is_users = self.probe.is_some();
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
            is_plain: services.may_be_plain().into(),
            registry: Registry::new(services, self.max_names.unwrap_or(10_000)),
            offers: Offers::default(),
            registrations: EnumMap::default(),
            shadows: ArcSwap::default(),
            twin: ArcSwapOption::empty(),
            recorders: ArcSwap::default(),
            changing_shadows: Mutex::default(),
            probe_is_users,
        };
        Engine { inner: Arc::new(inner), owner: None }
    }

    /// The settings of a shadow or a twin, which is shown copies of another engine's calls.
    pub(super) fn for_copies(clock: &Clock) -> Self {
        Self { clock: Some(clock.clone()), is_shadow: true, ..Self::default() }
    }

    /// An engine with no rules that has the time and the load of `engine`.
    pub(crate) fn shadow_of(engine: &Inner) -> Engine {
        let Services { clock, probe, .. } = engine.registry.services();
        let shadow = Self::for_copies(clock);
        // A shadow may read the user's probe, but has no say in whether that runs.
        let shadow = match engine.probe_is_users.then(|| probe.clone()) {
            Some(probe) => shadow.load_probe(move || probe.read()).build(),
            None => shadow.build(),
        };
        engine.registry.book.load().fleet.iter().for_each(|fleet| shadow.inner.share(fleet));
        shadow
    }
}
