//! The one place that hands a source's rules and switches to a started engine.

use std::sync::Arc;

use enum_map::EnumMap;
use parking_lot::Mutex;
use rulecast_cluster::Cluster;
use rulecast_core::sync::Choice;
use rulecast_engine::internal::{self, Supplier};

use super::switchboard::Board;
use crate::{
    Engine, Layout,
    rule::{Kind, Rules},
    status::{LayerSwitches, Provenance},
};

pub(crate) struct Composer {
    engine: Engine,
    cluster: Cluster,
    app: Arc<str>,
    /// For each kind, what each layer is to run, in the order of their rank.
    choices: EnumMap<Kind, Mutex<Vec<Option<Choice<Rules>>>>>,
}

impl Composer {
    /// `layers` are the app's own, and then those that it inherits, each outranking the next.
    pub fn new(engine: Engine, cluster: Cluster, layers: &[Layout]) -> Self {
        let choices = EnumMap::from_fn(|_| Mutex::new(vec![None; layers.len()]));
        Self { engine, cluster, app: layers[0].app().into(), choices }
    }

    /// Puts in force what the layer of this `rank` is to run.
    pub fn apply(&self, rank: usize, kind: Kind, choice: &Choice<Rules>) {
        let mut choices = self.choices[kind].lock();
        choices[rank] = Some(choice.clone());
        self.cluster.follow(kind, choices.iter().flatten());
        self.compose(kind, choices[0].as_ref(), &choices[1..]);
    }

    /// Puts the switches of every layer in force.
    pub fn switch(&self, layers: &[LayerSwitches]) {
        internal::switch_off(&self.engine, Board::of(layers).map(|board| Arc::new(board) as _));
    }

    /// Offers the engine what the sync loop chose. Of the app's own rules, the source's document
    /// outranks those that the program loads itself, and those outrank the bundled fallback.
    fn compose(
        &self,
        kind: Kind,
        own: Option<&Choice<Rules>>,
        inherited: &[Option<Choice<Rules>>],
    ) {
        let (source, fallback) = match own.and_then(|own| own.running.as_ref()) {
            Some(running) if running.from == Provenance::Fallback => (None, Some(&*running.value)),
            running => (running.map(|running| &*running.value), None),
        };
        let inherited = || inherited.iter().flatten();
        let shared = inherited().filter_map(enforced).fold(Rules::empty(kind), lay_over);
        let offers = [
            (Supplier::Source, source),
            (Supplier::Fallback, fallback),
            (Supplier::Inherited, Some(&shared)),
        ];
        internal::offer(&self.engine, kind, &offers);

        // A shadow runs what the instance would, were each shadowed candidate in force.
        let shadow = own.into_iter().chain(inherited()).any(|layer| shadowed(layer).is_some());
        let shadow = shadow.then(|| {
            let own = own.and_then(shadowed).cloned();
            let own = own.unwrap_or_else(|| self.engine.rules(kind).own_to(&self.app));
            inherited().filter_map(|layer| shadowed(layer).or(enforced(layer))).fold(own, lay_over)
        });
        internal::set_shadow(&self.engine, kind, shadow.as_ref());
    }
}

fn lay_over(upper: Rules, lower: &Rules) -> Rules {
    upper.over(lower)
}

fn enforced(choice: &Choice<Rules>) -> Option<&Rules> {
    Some(&choice.running.as_ref()?.value)
}

fn shadowed(choice: &Choice<Rules>) -> Option<&Rules> {
    Some(&choice.trial.as_ref().filter(|trial| trial.shadowed)?.candidate)
}
