//! What the clones of an engine share, and the changes that its twin and its shadows must follow.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use arc_swap::{ArcSwap, ArcSwapOption};
use enum_map::EnumMap;
use parking_lot::Mutex;
use rulecast_rules::rule::{Kind, Rules};

use super::{Engine, EngineBuilder};
use crate::{
    fleet::Fleet,
    offers::{Offers, Supplier},
    recorder::Recorder,
    registry::Registry,
    slots::Services,
    switches::{Switchboard, Switching},
};

pub(crate) struct Inner {
    pub registry: Registry,
    pub offers: Offers,
    /// The property that each kind's manager follows.
    pub registrations: EnumMap<Kind, Mutex<Option<Registration>>>,
    pub shadows: ArcSwap<EnumMap<Kind, Option<Engine>>>,
    /// While rules are switched off, the engine that checks only those.
    pub(super) twin: ArcSwapOption<Inner>,
    pub recorders: ArcSwap<Vec<Arc<dyn Recorder>>>,
    /// Is held to change the shadows, the twin or the recorders.
    pub changing_shadows: Mutex<()>,
    pub(super) probe_is_users: bool,
    /// Whether only the route sees a call: no custom slot, shadow, twin or recorder does.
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
            self.lead_twin();
            self.shadows.load()[Kind::GwApiGroup].iter().for_each(|shadow| lend(rules, shadow));
        });
    }

    /// Has `fleet` divide the fleet-wide rules, or divide them anew.
    pub fn share(&self, fleet: &Arc<dyn Fleet>) {
        let _one_at_a_time = self.changing_shadows.lock();
        self.offers.between_loads(|| {
            self.registry.share(fleet.clone());
            self.lead_twin();
        });
        self.shadows.load().values().flatten().for_each(|shadow| shadow.inner.share(fleet));
    }

    /// The twin is ready before any rule is off, so the very first call that a switch spares is counted.
    pub fn switch_off(&self, board: Option<Arc<dyn Switchboard>>) {
        let _one_at_a_time = self.changing_shadows.lock();
        self.offers.between_loads(|| {
            let twin =
                board.as_ref().map(|_| self.twin.load_full().unwrap_or_else(|| self.new_twin()));
            let switching = board.map(|board| Switching { board, is_twin: false });
            self.registry.switch(switching, |book| {
                twin.iter().for_each(|twin| twin.registry.follow(book));
                self.twin.store(twin);
                self.review_plainness();
            });
        });
    }

    fn lead_twin(&self) {
        self.twin.load().iter().for_each(|twin| twin.registry.follow(&self.registry.book.load()));
    }

    /// The rules that are off stay loaded here, so this engine's probe runs if the twin needs it.
    fn new_twin(&self) -> Arc<Self> {
        let Services { clock, probe, .. } = self.registry.services();
        let probe = probe.clone();
        EngineBuilder::for_copies(clock).load_probe(move || probe.read()).build().inner
    }

    /// Notes a change of the shadows, the twin or the recorders.
    pub fn review_plainness(&self) {
        let is_alone = self.twin.load().is_none()
            && self.recorders.load().is_empty()
            && self.shadows.load().values().all(Option::is_none);
        self.is_plain.store(self.registry.services().may_be_plain() && is_alone, Relaxed);
    }
}

/// Gives the shadow of the API groups the rules that their requests would meet.
pub(crate) fn lend(rules: &Rules, shadow: &Engine) {
    if !matches!(rules.kind(), Kind::GwApiGroup | Kind::System) {
        shadow.load(rules);
    }
}
