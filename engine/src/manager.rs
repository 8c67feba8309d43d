//! Java's rule managers: one kind of an engine's rules, by its own type.

use std::{
    marker::PhantomData,
    sync::{Arc, Weak},
};

use rulecast_base::{Property, PropertyListener};
use rulecast_rules::rule::{self, AnyRule, Kind, Rule, Rules, Spec};

use crate::{
    engine::{Engine, Inner, Registration},
    slots::with_kinds,
};

/// A kind of rule that an engine has a manager for.
pub trait Managed: Spec {
    #[doc(hidden)]
    fn into_any(rules: Arc<Vec<Rule<Self>>>) -> Rules;

    #[doc(hidden)]
    fn in_force(engine: &Engine) -> Arc<Vec<Rule<Self>>>;

    #[doc(hidden)]
    fn unreached(engine: &Engine) -> Vec<Rule<Self>>;
}

macro_rules! managers {
    ($($(#[$doc:meta])* $field:ident: $kind:ident($spec:ident) => $check:ident,)+) => {
        $(impl Managed for rule::$spec {
            fn into_any(rules: Arc<Vec<Rule<Self>>>) -> Rules {
                Rules::$kind(rules)
            }

            fn in_force(engine: &Engine) -> Arc<Vec<Rule<Self>>> {
                engine.book().$field.rules.clone()
            }

            fn unreached(engine: &Engine) -> Vec<Rule<Self>> {
                engine.book().$field.unreached().collect()
            }
        })+

        impl Engine {
            $($(#[$doc])*
            pub fn $field(&self) -> RuleManager<'_, rule::$spec> {
                RuleManager { engine: self, kind: PhantomData }
            })+

            /// The rules of one kind that no call has reached. A misspelt resource shows here.
            pub fn unreached(&self, kind: Kind) -> Vec<AnyRule> {
                match kind {
                    $(Kind::$kind => self.book().$field.unreached().map(Into::into).collect(),)+
                    _ => unreachable!(),
                }
            }
        }
    };
}

with_kinds!(managers);

/// Loads and tells one kind of an engine's rules. Java's `FlowRuleManager` and its siblings.
///
/// A load is atomic. Rules that did not change keep all their state, and a rule whose threshold
/// changed keeps its counts and its warmth. On an engine that follows a source, what is loaded here
/// is in force only while the source has no document of the kind.
pub struct RuleManager<'a, S> {
    engine: &'a Engine,
    kind: PhantomData<S>,
}

impl<S: Managed> RuleManager<'_, S> {
    /// Replaces the rules. A registered property replaces them again when it next changes.
    pub fn load_rules(&self, rules: Vec<Rule<S>>) {
        self.engine.load(&S::into_any(Arc::new(rules)));
    }

    /// The rules in force.
    pub fn rules(&self) -> Arc<Vec<Rule<S>>> {
        S::in_force(self.engine)
    }

    /// The rules that no call has reached since they were loaded. A misspelt resource shows here.
    pub fn unreached(&self) -> Vec<Rule<S>> {
        S::unreached(self.engine)
    }

    /// Follows `property` in place of any earlier one, starting with its current value if it has
    /// one. The engine keeps the property, and with it the data source, for as long as it lives.
    pub fn register2property(&self, property: Property<Vec<Rule<S>>>) {
        let inner = &self.engine.inner;
        let mut registration = inner.registrations[S::KIND].lock();
        *registration = None;
        let listener = property.add_listener(Loader(Arc::downgrade(inner)));
        *registration = Some(Registration(Box::new(move || property.remove_listener(listener))));
    }
}

struct Loader(Weak<Inner>);

impl<S: Managed> PropertyListener<Vec<Rule<S>>> for Loader {
    fn config_update(&self, rules: &Arc<Vec<Rule<S>>>) {
        if let Some(engine) = self.0.upgrade() {
            engine.load(&S::into_any(rules.clone()));
        }
    }
}
