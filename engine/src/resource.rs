//! One resource: its counters, the state of its rules, and its routes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use enum_map::EnumMap;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

use crate::{
    binding::Binding,
    book::RuleBook,
    call::Call,
    clock::Nanos,
    meter::Taps,
    name_hash::NameHasher,
    pool::Pools,
    route::Route,
    rules::Coverage,
    slots::{AuthorityCheck, BreakerState, Draft, Need, Services, Split},
    stats::{Gate, Node, OwnedNode, STATISTICS_MEMORY, Stats},
};

/// The name under which statistics list what has no counters of its own.
pub(crate) const OVERFLOW: &str = "(overflow)";
/// The routes that one origin keeps, one for each context and direction.
const MAX_ROUTES: usize = 64;

/// The statistics of one resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ResourceStats {
    /// Its name. Names that share their counters are `(overflow)`, and paths that the layer does not
    /// know are `(unknown)`.
    pub resource: Arc<str>,
    /// Whether any rule but a system rule covers it.
    pub has_rules: bool,
    /// All its calls.
    pub all: Stats,
    /// The calls that named an origin.
    pub origins: BTreeMap<Arc<str>, Stats>,
    /// The calls that named a context.
    pub contexts: BTreeMap<Arc<str>, Stats>,
    /// The state of each of its breakers that is not switched off.
    pub breakers: Vec<BreakerState>,
    /// Of the calls that have passed, those that a rule which was switched off would have blocked.
    pub would_block: u64,
}

/// What all the resources of one engine share.
pub(crate) struct Commons {
    pub services: Services,
    pub inbound: OwnedNode,
    pub parts: Pools<PartName>,
    /// Each kept route with both an origin and a context holds a clone, so its count is theirs.
    pairs: Arc<()>,
    max_pairs: usize,
}

impl Commons {
    pub fn new(services: Services, max_names: usize) -> Self {
        Self {
            inbound: Node::new(services.clock.now()).into(),
            services,
            parts: Pools::new(max_names),
            pairs: Arc::default(),
            max_pairs: max_names.saturating_mul(4),
        }
    }
}

pub(crate) struct Resource {
    pub name: Arc<str>,
    pub coverage: Coverage,
    pub node: OwnedNode,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    binding: Binding,
    /// The routes with neither an origin nor a context.
    routes: Vec<KeptRoute>,
    parts: Option<Box<EnumMap<Split, Parts>>>,
    /// The route that was compiled last, and its generation.
    latest: (Weak<Route>, u64),
}

#[derive(Default)]
struct Parts {
    /// A tree, since growing a hash table would stall one call.
    own: BTreeMap<Arc<str>, Part>,
    overflow: Option<Part>,
}

/// One origin or context of a resource. A route that has both is kept by its origin.
struct Part {
    /// Whether it stands for all those that found no room.
    is_shared: bool,
    node: OwnedNode,
    routes: Vec<KeptRoute>,
}

struct KeptRoute {
    route: Arc<Route>,
    generation: u64,
    context: Option<Arc<Node>>,
    /// Among origins that share counters, the authority rule that blocks those of this route.
    refusal: Option<usize>,
    _pair: Option<Arc<()>>,
}

impl Drop for KeptRoute {
    fn drop(&mut self) {
        self.route.withdraw();
    }
}

fn drop_outdated(routes: &mut Vec<KeptRoute>, generation: u64) {
    routes.retain(|kept| {
        kept.generation == generation && !kept.context.as_deref().is_some_and(Node::is_retired)
    });
}

impl Resource {
    pub fn new(name: Arc<str>, coverage: Coverage, now: Nanos) -> Arc<Self> {
        Arc::new(Self {
            name,
            coverage,
            node: Node::of_resource(now).into(),
            state: Mutex::default(),
        })
    }

    /// Whether it stands for many names, which have no counters of their own.
    pub fn is_shared(&self) -> bool {
        !matches!(self.coverage, Coverage::Name(_))
    }

    /// Its state, as of `book` or a later one.
    fn state(&self, book: &RuleBook, services: &Services) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.binding.update(book, &self.coverage, services);
        state
    }

    /// The route of a call. `node_of` gives the counters of another resource.
    pub fn route(
        self: &Arc<Self>,
        call: &Call<'_>,
        book: &RuleBook,
        commons: &Commons,
        node_of: &dyn Fn(&str) -> Arc<Node>,
    ) -> Arc<Route> {
        let State { binding, routes, parts, latest } = &mut *self.state(book, &commons.services);
        let context = call.context_or_default();
        let has_context =
            !call.context.is_empty() || binding.need(Split::Context, context) == Need::Named;
        let (mut routes, mut origin_node, mut context_node) = (routes, None, None);
        let (mut refusal, mut is_mixed) = (None, false);
        let mut listed_origin = call.origin;
        if has_context || !call.origin.is_empty() {
            // Contexts come first, so that `routes` ends up as the origin's if there are both.
            for (split, parts) in parts.get_or_insert_default().iter_mut().rev() {
                let (name, node) = match split {
                    Split::Context if has_context => (context, &mut context_node),
                    Split::Origin if !call.origin.is_empty() => (call.origin, &mut origin_node),
                    _ => continue,
                };
                let part = self.part(parts, split, name, binding, commons);
                is_mixed |= part.is_shared;
                if part.is_shared && split == Split::Origin {
                    refusal = AuthorityCheck::first_refusal(&binding.authority, name);
                    listed_origin = OVERFLOW;
                }
                (*node, routes) = (Some(&*part.node), &mut part.routes);
            }
        }

        let is_wanted = |kept: &&KeptRoute| {
            (kept.generation, kept.route.inbound) == (binding.generation, call.inbound)
                && kept.refusal == refusal
                && kept.context.as_ref().map(Arc::as_ptr) == context_node.map(Arc::as_ptr)
        };
        if let Some(kept) = routes.iter().find(is_wanted) {
            return kept.route.clone();
        }

        let mut gates = vec![Gate::new(self.node.clone())];
        let mut add_gate = |node: Option<&Arc<Node>>| {
            gates.push(Gate::new(node?.clone()));
            Some(gates.len() - 1)
        };
        let draft = Draft {
            resource: &self.name,
            origin: call.origin,
            listed_origin,
            context,
            origin_gate: add_gate(origin_node).unwrap_or(Draft::RESOURCE_GATE),
            context_gate: add_gate(context_node).unwrap_or(Draft::RESOURCE_GATE),
            inbound_gate: add_gate(call.inbound.then_some(&*commons.inbound)),
            gates,
            first_step: 0,
            services: &commons.services,
            node_of,
        };
        let taps = Taps::of(&binding.meters, (&self.name, &self.coverage), call, is_mixed);
        let sibling = latest.0.upgrade().filter(|_| latest.1 == binding.generation);
        let route =
            Arc::new(Route::compile(binding, sibling.as_deref(), draft, taps, self.is_shared()));
        *latest = (Arc::downgrade(&route), binding.generation);
        let pair = origin_node.and(context_node).map(|_| commons.pairs.clone());
        let has_room =
            pair.as_ref().is_none_or(|pair| Arc::strong_count(pair) <= commons.max_pairs);
        let (generation, context) = (binding.generation, context_node.cloned());
        let kept = KeptRoute { route: route.clone(), generation, context, refusal, _pair: pair };
        drop_outdated(routes, generation);
        if has_room && routes.len() < MAX_ROUTES {
            routes.reserve_exact(1);
            routes.push(kept);
        }
        route
    }

    /// The counters of one origin or context: its own, or else those that latecomers share.
    fn part<'a>(
        self: &Arc<Self>,
        parts: &'a mut Parts,
        split: Split,
        name: &str,
        binding: &Binding,
        commons: &Commons,
    ) -> &'a mut Part {
        let new_part = |is_shared| Part {
            is_shared,
            node: Node::new(commons.services.clock.now()).into(),
            routes: Vec::new(),
        };
        if !parts.own.contains_key(name)
            && let Some(pool) = commons.parts.room_for(name, binding.need(split, name))
        {
            let name: Arc<str> = name.into();
            parts.own.insert(name.clone(), new_part(false));
            pool.add(PartName { resource: self.clone(), split, name });
        }
        parts
            .own
            .get_mut(name)
            .unwrap_or_else(|| parts.overflow.get_or_insert_with(|| new_part(true)))
    }

    /// Drops outdated routes, and the closed leases that hold them. Says what the rules need of it,
    /// and whether it has been idle for longer than its statistics and its rules remember.
    pub fn assess(&self, book: &RuleBook, services: &Services, now: Nanos) -> (Need, bool) {
        let State { binding, routes, parts, .. } = &mut *self.state(book, services);
        drop_outdated(routes, binding.generation);
        for overflow in
            parts.iter_mut().flat_map(|all| all.values_mut()).flat_map(|parts| &mut parts.overflow)
        {
            drop_outdated(&mut overflow.routes, binding.generation);
            overflow.node.advance(now);
        }
        self.node.advance(now);
        let need = match binding.has_own_rules() {
            _ if !self.is_shared()
                && book.names(&self.name, NameHasher::default().hash(&self.name)) =>
            {
                return (Need::Named, false);
            }
            true => Need::Covered,
            false => Need::Statistics,
        };
        (need, self.node.is_idle_for(STATISTICS_MEMORY.max(binding.memory()), now))
    }

    /// It lists origins and contexts only `with_parts`.
    pub fn stats(&self, book: &RuleBook, services: &Services, with_parts: bool) -> ResourceStats {
        let now = services.clock.now();
        let state = self.state(book, services);
        let has_rules = state.binding.has_own_rules();
        let breakers = state.binding.degrade.iter().map(|(_, breaker)| breaker.state()).collect();
        let nodes = [Split::Origin, Split::Context].map(|split| {
            let parts = state.parts.iter().filter(|_| with_parts).flat_map(|parts| {
                let own = parts[split].own.iter().map(|(name, part)| (name.clone(), part));
                own.chain(parts[split].overflow.iter().map(|part| (OVERFLOW.into(), part)))
            });
            parts.map(|(name, part)| (name, part.node.clone())).collect::<Vec<_>>()
        });
        // Calls may be waiting for the lock, and there can be thousands of nodes to read.
        drop(state);
        let [origins, contexts] = nodes
            .map(|nodes| nodes.into_iter().map(|(name, node)| (name, node.stats(now))).collect());
        let (resource, all) = (self.name.clone(), self.node.stats(now));
        let would_block = self.node.would_block();
        ResourceStats { resource, has_rules, all, origins, contexts, breakers, would_block }
    }
}

/// Names an origin or context that has counters of its own.
pub(crate) struct PartName {
    resource: Arc<Resource>,
    split: Split,
    name: Arc<str>,
}

impl PartName {
    /// As [`Resource::assess`]; `None` once its resource is gone.
    pub fn assess(&self, book: &RuleBook, services: &Services, now: Nanos) -> Option<(Need, bool)> {
        if self.resource.node.is_retired() {
            return None;
        }
        let State { binding, parts, .. } = &mut *self.resource.state(book, services);
        let part = parts.as_mut()?[self.split].own.get_mut(&self.name)?;
        drop_outdated(&mut part.routes, binding.generation);
        Some((binding.need(self.split, &self.name), part.node.is_idle_for(STATISTICS_MEMORY, now)))
    }

    pub fn evict(self) {
        let parts = &mut self.resource.state.lock().parts;
        parts.iter_mut().for_each(|parts| drop(parts[self.split].own.remove(&self.name)));
    }
}
