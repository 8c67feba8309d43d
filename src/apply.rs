//! Putting what the sync loop chose into the engine.

use std::sync::Arc;

use parking_lot::Mutex;
use rulecast_core::{fleet::Counts, sync::Choice};

use crate::{
    Channel, Engine,
    meter::Meter,
    rule::{Kind, Rules},
};

pub(crate) struct Applier {
    engine: Engine,
    kinds: [Mutex<Applied>; Kind::ALL.len()],
}

#[derive(Default)]
struct Applied {
    rules: Option<Arc<Rules>>,
    meter: Option<Arc<Meter>>,
}

impl Applier {
    pub fn new(engine: Engine) -> Self {
        Self { engine, kinds: Default::default() }
    }

    pub fn apply(&self, kind: Kind, choice: &Choice<Rules>) {
        let rules = choice.running.as_ref().map(|running| running.value.clone());
        let mut applied = self.kinds[kind as usize].lock();
        if applied.rules.as_ref().map(Arc::as_ptr) != rules.as_ref().map(Arc::as_ptr) {
            // With no stable document, the end of a rollout leaves no rules.
            self.engine.load(rules.as_deref().unwrap_or(&Rules::empty(kind)));
            applied.rules = rules;
        }
        let shadowed = choice.trial.as_ref().filter(|trial| trial.shadowed);
        self.engine.set_shadow(kind, shadowed.map(|trial| &*trial.candidate));

        let previous = applied.meter.take();
        applied.meter = choice.trial.as_ref().map(|trial| match previous {
            Some(meter) if meter.step == step_of(choice) => meter,
            _ => Arc::new(Meter::start(&self.engine, trial, step_of(choice), previous.as_deref())),
        });
    }

    /// The traffic since `choice` was put in force, if it is a step of a rollout.
    pub fn counts(&self, kind: Kind, choice: &Choice<Rules>) -> Option<Counts> {
        choice.trial.as_ref()?;
        let meter = self.kinds[kind as usize].lock().meter.clone()?;
        (meter.step == step_of(choice)).then(|| meter.read(&self.engine))
    }
}

/// The rollout's sequence number, and this instance's part in it.
pub(crate) fn step_of(choice: &Choice<Rules>) -> (Option<u64>, Channel) {
    let channel = match (&choice.trial, &choice.running) {
        (Some(trial), _) if trial.shadowed => Channel::Shadow,
        (_, Some(running)) => running.channel,
        (_, None) => Channel::Stable,
    };
    (choice.sequence, channel)
}
