//! Who gives an engine its rules, and whose are in force.

use enum_map::{Enum, EnumMap};
use parking_lot::Mutex;
use rulecast_rules::rule::{Kind, Rules};

/// A supplier of rules. For each kind, the first of these that has a document gives the app's own
/// rules, which are laid over the inherited ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Supplier {
    /// The source that the engine was started on, or a snapshot of it.
    Source,
    /// The program, through `load`, `load_rules` or `register2property`.
    Program,
    /// The fallback that the program bundles.
    Fallback,
    /// The layers that the app inherits, together.
    Inherited,
}

/// Each supplier's latest rules of each kind.
#[derive(Default)]
pub(crate) struct Offers(Mutex<EnumMap<Kind, EnumMap<Supplier, Option<Rules>>>>);

impl Offers {
    /// Makes another change of the rule book, at a time when no rules are being loaded.
    pub fn between_loads(&self, change: impl FnOnce()) {
        let _one_at_a_time = self.0.lock();
        change();
    }

    /// Changes the offers of some suppliers, all at once, and has `load` put the outcome in force.
    pub fn set(
        &self,
        kind: Kind,
        changes: &[(Supplier, Option<&Rules>)],
        load: impl FnOnce(&Rules),
    ) {
        let offers = &mut self.0.lock()[kind];
        let is_overruled = |offers: &EnumMap<_, Option<_>>| {
            offers[Supplier::Source].is_some() && offers[Supplier::Program].is_some()
        };
        let is_news =
            !is_overruled(offers) || changes.iter().any(|(by, _)| *by == Supplier::Program);
        changes.iter().for_each(|&(supplier, rules)| offers[supplier] = rules.cloned());
        if is_news && is_overruled(offers) {
            tracing::warn!(%kind, "rules loaded in code have no effect: the source has a document of this kind");
        }
        let none = Rules::empty(kind);
        let own = offers.iter().filter(|(by, _)| *by != Supplier::Inherited);
        let own = own.filter_map(|(_, rules)| rules.as_ref()).next().unwrap_or(&none);
        load(&own.over(offers[Supplier::Inherited].as_ref().unwrap_or(&none)));
    }
}
