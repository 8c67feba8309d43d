use std::{
    marker::PhantomData,
    sync::{Arc, Weak},
};

use rulecast_base::{Property, PropertyListener};
use rulecast_rules::rule::Rule;

use super::Managed;
use crate::engine::Inner;

/// Loads and tells one kind of an engine's rules. Java's `FlowRuleManager` and its siblings.
///
/// A load is atomic. Rules that did not change keep all their state, and a rule whose threshold
/// changed keeps its counts and its warmth.
pub struct RuleManager<'a, S> {
    engine: &'a Arc<Inner>,
    kind: PhantomData<S>,
}

impl<'a, S: Managed> RuleManager<'a, S> {
    pub(crate) fn new(engine: &'a Arc<Inner>) -> Self {
        Self { engine, kind: PhantomData }
    }

    /// Replaces the rules. A registered property replaces them again when it next changes.
    pub fn load_rules(&self, rules: Vec<Rule<S>>) {
        self.engine.registry.load(Arc::new(rules));
    }

    /// The rules in force.
    pub fn rules(&self) -> Arc<Vec<Rule<S>>> {
        S::table(&self.engine.registry.book()).rules.clone()
    }

    /// The rules that no call has reached since they were loaded. A misspelt resource shows here.
    pub fn unreached(&self) -> Vec<Rule<S>> {
        let book = self.engine.registry.book();
        S::table(&book).unreached().collect()
    }

    /// Follows `property` in place of any earlier one, starting with its current value if it has
    /// one. The engine keeps the property, and with it the data source, for as long as it lives.
    pub fn register2property(&self, property: Property<Vec<Rule<S>>>) {
        let mut registration = self.engine.registrations[S::KIND as usize].lock();
        *registration = None;
        let listener = property.add_listener(Loader(Arc::downgrade(self.engine)));
        *registration = Some(Registration(Box::new(move || property.remove_listener(listener))));
    }
}

/// Stops following a property when it is dropped.
pub(crate) struct Registration(Box<dyn Fn() + Send + Sync>);

impl Drop for Registration {
    fn drop(&mut self) {
        (self.0)();
    }
}

struct Loader(Weak<Inner>);

impl<S: Managed> PropertyListener<Vec<Rule<S>>> for Loader {
    fn config_update(&self, rules: &Arc<Vec<Rule<S>>>) {
        if let Some(engine) = self.0.upgrade() {
            engine.registry.load(rules.clone());
        }
    }
}
