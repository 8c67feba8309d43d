//! The one place that hands a source's rules to a started engine.

use std::sync::Arc;

use enum_map::EnumMap;
use parking_lot::Mutex;
use rulecast_core::{fleet, sync::Choice};
use rulecast_engine::internal::{self, Supplier};

use super::meter::Meter;
use crate::{
    Engine,
    rule::{Kind, Rules},
    status::{Channel, Provenance},
};

pub(crate) struct Composer {
    engine: Engine,
    meters: EnumMap<Kind, Mutex<Option<Arc<Meter>>>>,
}

impl Composer {
    pub fn new(engine: Engine) -> Self {
        Self { engine, meters: EnumMap::default() }
    }

    /// Puts `choice` in force, and starts counting if it is a new step of a rollout.
    pub fn apply(&self, kind: Kind, choice: &Choice<Rules>) {
        let mut meter = self.meters[kind].lock();
        compose(&self.engine, kind, choice);
        let previous = meter.take();
        *meter = choice.trial.as_ref().map(|trial| match previous {
            Some(meter) if meter.step == step_of(choice) => meter,
            _ => Arc::new(Meter::start(&self.engine, trial, step_of(choice), previous.as_deref())),
        });
    }

    /// The traffic since `choice` was put in force, if it is a step of a rollout.
    pub fn counts(&self, kind: Kind, choice: &Choice<Rules>) -> Option<fleet::StepCounts> {
        choice.trial.as_ref()?;
        let meter = self.meters[kind].lock().clone()?;
        (meter.step == step_of(choice)).then(|| meter.read(&self.engine))
    }
}

/// Offers the engine what the sync loop chose. The source's document outranks the rules that the
/// program loads itself, and those outrank the bundled fallback.
fn compose(engine: &Engine, kind: Kind, choice: &Choice<Rules>) {
    let (source, fallback) = match &choice.running {
        Some(running) if running.from == Provenance::Fallback => (None, Some(&*running.value)),
        running => (running.as_ref().map(|running| &*running.value), None),
    };
    internal::offer(engine, kind, &[(Supplier::Source, source), (Supplier::Fallback, fallback)]);
    let shadowed = choice.trial.as_ref().filter(|trial| trial.shadowed);
    internal::set_shadow(engine, kind, shadowed.map(|trial| &*trial.candidate));
}

/// The rollout's sequence number, and this instance's part in it.
fn step_of(choice: &Choice<Rules>) -> (Option<u64>, Channel) {
    (choice.sequence, choice.channel())
}
