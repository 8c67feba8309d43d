//! The slot chain of the calls with one resource, origin and context, worked out once.

mod deciding;
mod lane;
mod step;

use std::sync::{
    Arc, OnceLock, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

pub(crate) use self::{
    deciding::{Counted, uncount},
    lane::Lane,
    step::Step,
};
use crate::{
    binding::Binding,
    blocks::{BlockCounter, BlockTable},
    clock::Clock,
    meter::Taps,
    slots::{Draft, Held, ValuesInFlight},
    stats::Gate,
    stopwatch::LONGEST_STRIDE,
};

/// All threads share a route. It may outlive its engine, so it holds nothing large, and of the
/// user's code only custom slots.
pub(crate) struct Route {
    pub steps: Arc<[Step]>,
    pub clock: Clock,
    /// The counters of the rollouts that are under way.
    pub taps: Option<Box<Taps>>,
    /// At least one call in so many is timed exactly.
    longest_stride: u8,
    /// Whether its calls are inbound, and each is timed exactly.
    pub times_all_inbound: bool,
    traits: Traits,
    /// Whether that resource counts other names too, and so is not the name that was called.
    pub is_shared: bool,
    pub inbound: bool,
    /// Whether a thread's cache may keep it after its engine is gone.
    pub may_linger: bool,
    is_withdrawn: AtomicBool,
    /// The counters of the resource and, if there are any, of the origin, the context and all
    /// inbound calls.
    pub gates: Box<[Gate]>,
    /// The name of the resource that counts its calls.
    pub resource: Arc<str>,
    /// For each step that has blocked a call, the count of its blocks.
    blocks: Box<[OnceLock<Arc<BlockCounter>>]>,
    /// The origin as statistics list it.
    origin: Option<Arc<str>>,
    block_table: Weak<BlockTable>,
    values_in_flight: Arc<ValuesInFlight>,
    /// The lanes that threads may not keep, until it is withdrawn.
    lanes: Mutex<Vec<Arc<Lane>>>,
}

/// What a call must know of its route to take the short way. The two numbers stop at 255, as to ask
/// or tell one more step is harmless.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    /// How many of the first steps are rates, of which the gates know all.
    leading_rates: u8,
    /// The steps from here on want to know how a call ends.
    first_observer: u8,
    /// Whether any gate [is watched](Gate::watch).
    pub is_watched: bool,
    /// Whether a rollout's counter or a system rule is to hear how long each call took.
    pub reports_times: bool,
    /// Whether a rollout's counter has to see each call as it begins.
    pub has_choosy_taps: bool,
    /// Whether there is none, and the gates hold the limits of all the steps.
    pub needs_no_look: bool,
    /// Whether any step or gate wants to know how a call ends.
    pub hears_outcomes: bool,
}

impl Route {
    /// `sibling` is another route of the resource under `binding`. Most origins have the same steps,
    /// and sharing them keeps them in the processor's cache.
    pub fn compile(
        binding: &Binding,
        sibling: Option<&Self>,
        mut draft: Draft<'_>,
        taps: Option<Box<Taps>>,
        is_shared: bool,
    ) -> Self {
        let steps = Step::compile_all(binding, &mut draft);
        let alike = sibling.map(|route| &route.steps).filter(|theirs| {
            theirs.len() == steps.len() && theirs.iter().zip(&steps).all(|(a, b)| a.is_like(b))
        });
        let steps = alike.map_or_else(|| steps.into(), Arc::clone);
        let times_all = draft.services.clock.tick() == 0 || steps.iter().any(Step::times_calls);
        let times_all_inbound = times_all && draft.inbound_gate.is_some();
        let leading_rates = steps.iter().take_while(|step| step.held() == Held::Rate).count();
        let watched = draft.gates.iter().filter(|gate| gate.is_watched()).count();
        // A flood that a second gate refuses must not take places at the first, even for an instant.
        let is_all_held = watched < 2 && steps.iter().all(|step| step.held() != Held::Not);
        let has_choosy_taps = taps.as_deref().is_some_and(Taps::look_at_calls);
        let first_observer = steps.iter().position(Step::hears_outcomes).unwrap_or(steps.len());
        Self {
            may_linger: draft.services.may_be_plain(),
            traits: Traits {
                leading_rates: leading_rates.try_into().unwrap_or(u8::MAX),
                first_observer: first_observer.try_into().unwrap_or(u8::MAX),
                is_watched: watched > 0,
                reports_times: times_all_inbound || taps.is_some(),
                has_choosy_taps,
                needs_no_look: is_all_held && !has_choosy_taps,
                hears_outcomes: watched > 0 || first_observer < steps.len(),
            },
            times_all_inbound,
            longest_stride: if times_all { 1 } else { LONGEST_STRIDE },
            resource: draft.resource.clone(),
            is_shared,
            inbound: draft.inbound_gate.is_some(),
            clock: draft.services.clock.clone(),
            blocks: steps.iter().map(|_| OnceLock::new()).collect(),
            origin: Some(draft.listed_origin).filter(|origin| !origin.is_empty()).map(Into::into),
            block_table: Arc::downgrade(&draft.services.block_table),
            steps,
            gates: draft.gates.into(),
            taps,
            values_in_flight: draft.services.values_in_flight.clone(),
            lanes: Mutex::default(),
            is_withdrawn: AtomicBool::new(false),
        }
    }

    /// Keeps a lane for its thread, unless the route is withdrawn.
    pub fn keep(&self, lane: &Arc<Lane>) {
        let mut lanes = self.lanes.lock();
        lanes.retain(|lane| lane.is_open());
        lanes.extend((!self.is_withdrawn()).then(|| lane.clone()));
    }

    /// Tells the threads' caches that they may drop this route.
    pub fn withdraw(&self) {
        self.is_withdrawn.store(true, Relaxed);
        self.lanes.lock().clear();
    }

    pub fn is_withdrawn(&self) -> bool {
        self.is_withdrawn.load(Relaxed)
    }
}
