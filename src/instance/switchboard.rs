//! Which rules the switches of an instance's layers turn off, and where its local switches are.

use std::{collections::HashSet, path::Path, sync::Arc};

use rulecast_engine::internal::{RuleUse, Switchboard};

use crate::{
    file::FileStore,
    status::{LayerSwitches, SwitchInForce},
    store::{Store, url::UrlError},
};

/// The store of the switches that hold only for the instances whose snapshots are in `state_dir`.
///
/// They read it every second, whatever the state of their source. A `Control` writes it.
pub fn local_switches(state_dir: &Path) -> Result<Store, UrlError> {
    Ok(Arc::new(FileStore::new(state_dir.join("switches"))?).into())
}

/// The switches of each layer, the app's own first.
pub struct Board {
    layers: Vec<LayerSwitches>,
    names: HashSet<String>,
}

impl Board {
    /// `None` if no switch is in force.
    pub fn of(layers: &[LayerSwitches]) -> Option<Self> {
        let mut switches = layers.iter().flat_map(|layer| &layer.in_force).peekable();
        switches.peek()?;
        let scopes = switches.flat_map(|one| one.switch.except.iter().chain([&one.switch.scope]));
        let names = scopes.filter_map(|scope| scope.resource.clone()).collect();
        Some(Self { layers: layers.to_vec(), names })
    }

    /// The resources that a switch or an exception names.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// The app's own switches are about all that it runs, and an inherited layer's about its rules.
    fn turning_off(&self, rule: RuleUse<'_>) -> impl Iterator<Item = &SwitchInForce> {
        let layers = self.layers.iter().enumerate();
        let concerned =
            layers.filter(move |(rank, of)| *rank == 0 || rule.layer == Some(&of.layer));
        let switches = concerned.flat_map(|(_, layer)| &layer.in_force);
        switches.filter(move |one| one.switch.covers(rule.kind, rule.target, rule.resource))
    }
}

impl Switchboard for Board {
    fn names(&self, resource: &str) -> bool {
        self.names.contains(resource)
    }

    fn is_off(&self, rule: RuleUse<'_>) -> bool {
        self.turning_off(rule).next().is_some()
    }

    fn count(&self, rule: RuleUse<'_>, calls: u32) {
        self.turning_off(rule).for_each(|switch| switch.count(calls.into()));
    }
}
