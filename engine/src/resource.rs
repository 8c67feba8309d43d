//! One resource's counters, and the state of its rules.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Release},
};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{
    ResourceStats,
    clock::{Nanos, SECOND},
    engine::Services,
    registry::{MAX_NAME_BYTES, Need, Registry},
    rules::{Plan, RuleBook, Scope},
    stats::Node,
};

/// The name under which statistics list what has no counters of its own.
pub(crate) const OVERFLOW: &str = "(overflow)";
/// Counters that are idle for this long hold nothing, and may be dropped.
const STATISTICS_MEMORY: Nanos = 61 * SECOND;

/// A way in which a resource's calls are counted apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Split {
    Origin,
    Context,
}

pub(crate) struct Resource {
    pub name: Arc<str>,
    /// Rises when its routes are out of date.
    pub version: AtomicU64,
    pub node: Arc<Node>,
    scope: Scope,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    plan: Option<Arc<Plan>>,
    /// By [`Split`].
    splits: Option<Box<[Parts; 2]>>,
}

#[derive(Default)]
struct Parts {
    own: HashMap<Arc<str>, Arc<Node>>,
    overflow: Option<Arc<Node>>,
}

impl Resource {
    pub fn new(scope: Scope, now: Nanos) -> Self {
        let name = if let Scope::Name(name) = &scope { name.clone() } else { OVERFLOW.into() };
        let node = Arc::new(Node::new(now));
        Self { name, version: AtomicU64::new(0), node, scope, state: Mutex::default() }
    }

    /// Whether it stands for all the names that came too late for counters of their own.
    pub fn is_shared(&self) -> bool {
        !matches!(self.scope, Scope::Name(_))
    }

    pub fn invalidate_routes(&self) {
        self.version.fetch_add(1, Release);
    }

    /// Its rules and their state, as of `book` or a later one.
    pub fn plan(&self, book: &RuleBook, services: &Services) -> Arc<Plan> {
        let mut state = self.state.lock();
        match &state.plan {
            Some(plan) if plan.generation >= book.generation => plan.clone(),
            old => {
                let plan = Plan::new(book, &self.scope, old.as_deref(), services);
                state.plan.insert(Arc::new(plan)).clone()
            }
        }
    }

    /// The counters of one origin or context, and whether they are its own.
    pub fn split(
        &self,
        split: Split,
        name: &str,
        need: Need,
        registry: &Registry,
    ) -> (Arc<Node>, bool) {
        let mut state = self.state.lock();
        let parts = &mut state.splits.get_or_insert_default()[split as usize];
        if let Some(node) = parts.own.get(name) {
            return (node.clone(), true);
        }
        let new_node = || Arc::new(Node::new(registry.services.clock.now()));
        if (need == Need::Named || name.len() <= MAX_NAME_BYTES) && registry.splits.take(need) {
            (parts.own.entry(name.into()).or_insert_with(new_node).clone(), true)
        } else {
            (parts.overflow.get_or_insert_with(new_node).clone(), false)
        }
    }

    /// Whether it has been idle for longer than its statistics and its rules remember.
    pub fn is_idle(&self, now: Nanos) -> bool {
        let rules_memory = self.state.lock().plan.as_ref().map_or(0, |plan| plan.memory());
        self.node.is_idle_for(STATISTICS_MEMORY.max(rules_memory), now)
    }

    /// Drops its idle origins and contexts, and says how many of the rest no rule names.
    pub fn sweep_splits(&self, now: Nanos) -> usize {
        let State { plan, splits } = &mut *self.state.lock();
        let mut unnamed = 0;
        for (split, parts) in [Split::Origin, Split::Context]
            .into_iter()
            .zip(splits.iter_mut().flat_map(|s| s.iter_mut()))
        {
            let before = parts.own.len();
            parts.own.retain(|_, node| !node.is_idle_for(STATISTICS_MEMORY, now));
            if parts.own.len() < before {
                parts.own.shrink_to_fit();
                self.invalidate_routes();
            }
            let is_named = |name: &str| plan.as_ref().is_some_and(|plan| plan.names(split, name));
            unnamed += parts.own.keys().filter(|name| !is_named(name)).count();
        }
        unnamed
    }

    pub fn stats(&self, book: &RuleBook, services: &Services) -> ResourceStats {
        let now = services.clock.now();
        let plan = self.plan(book, services);
        let state = self.state.lock();
        let [origins, contexts] = [Split::Origin, Split::Context].map(|split| {
            let Some(parts) = state.splits.as_ref().map(|splits| &splits[split as usize]) else {
                return Default::default();
            };
            let overflow = parts.overflow.iter().map(|node| (OVERFLOW.into(), node));
            let own = parts.own.iter().map(|(name, node)| (name.clone(), node));
            own.chain(overflow).map(|(name, node)| (name, node.stats(now))).collect()
        });
        ResourceStats {
            resource: self.name.clone(),
            has_rules: plan.has_own_rules(),
            all: self.node.stats(now),
            origins,
            contexts,
            breakers: plan.degrade.iter().map(|(_, breaker)| breaker.state()).collect(),
        }
    }
}
