//! The rules in force and the resources that have been called, within a bound on memory.

use std::sync::{
    Arc, Once,
    atomic::{
        AtomicU64, AtomicUsize,
        Ordering::{Acquire, Relaxed},
    },
};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock, RwLockUpgradableReadGuard};
use rulecast_rules::rule::{Kind, Rule};

use crate::{
    Engine, Managed,
    clock::{Nanos, SECOND},
    engine::Services,
    resource::Resource,
    rules::{RuleBook, Scope, Table},
    stats::Node,
};

/// A longer name gets counters of its own only if a rule names it.
pub(crate) const MAX_NAME_BYTES: usize = 1024;
/// Names that match the same patterns share one overflow. Past this many, the rest share one more,
/// to which every pattern applies.
const MAX_OVERFLOWS: usize = 256;
const SWEEP_EVERY: Nanos = 5 * SECOND;

/// How much a name needs counters of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// Only to be listed.
    Statistics,
    /// A pattern, or `other`, limits it apart from its like.
    Covered,
    /// A rule names it. The rules' own size bounds these.
    Named,
}

/// The room for names that no rule names.
pub(crate) struct Budget {
    used: AtomicUsize,
    limit: usize,
    exhausted: Once,
}

impl Budget {
    fn new(limit: usize) -> Self {
        Self { used: AtomicUsize::new(0), limit, exhausted: Once::new() }
    }

    fn allows(&self, need: Need) -> bool {
        let used = self.used.load(Relaxed);
        match need {
            Need::Statistics => used < self.limit,
            Need::Covered => used < self.limit.saturating_mul(2),
            Need::Named => true,
        }
    }

    /// Racing callers may overdraw it by one each.
    pub fn take(&self, need: Need) -> bool {
        let allowed = self.allows(need);
        if !allowed {
            self.exhausted.call_once(|| {
                let limit = self.limit;
                tracing::warn!(
                    limit,
                    "too many distinct names; new ones share counters and limits"
                );
            });
        } else if need != Need::Named {
            self.used.fetch_add(1, Relaxed);
        }
        allowed
    }
}

#[derive(Default)]
struct Resources {
    own: HashMap<Arc<str>, Arc<Resource>>,
    overflows: HashMap<Scope, Arc<Resource>>,
}

pub(crate) struct Registry {
    pub services: Arc<Services>,
    pub inbound: Arc<Node>,
    pub splits: Budget,
    names: Budget,
    /// Replaced only under the write lock of `resources`, together with the marking of routes.
    book: ArcSwap<RuleBook>,
    resources: RwLock<Resources>,
    reloading: Mutex<()>,
    next_sweep: AtomicU64,
}

impl Registry {
    pub fn new(services: Services, max_names: usize) -> Self {
        Self {
            inbound: Arc::new(Node::new(services.clock.now())),
            services: Arc::new(services),
            splits: Budget::new(max_names),
            names: Budget::new(max_names),
            book: ArcSwap::default(),
            resources: RwLock::default(),
            reloading: Mutex::default(),
            next_sweep: AtomicU64::new(0),
        }
    }

    pub fn book(&self) -> Arc<RuleBook> {
        self.book.load_full()
    }

    pub fn resources(&self) -> Vec<Arc<Resource>> {
        let resources = self.resources.read();
        resources.own.values().chain(resources.overflows.values()).cloned().collect()
    }

    pub fn routes_per_thread(&self) -> usize {
        self.names.limit.saturating_mul(4).saturating_add(2 * self.book.load().len() + 16)
    }

    /// The name as its routes will hold it, so that comparing the two is comparing pointers.
    pub fn shared_name(&self, name: &str) -> Arc<str> {
        let (resource, ..) = self.resolve(name);
        if resource.is_shared() { name.into() } else { resource.name.clone() }
    }

    /// The resource that counts the calls of `name`, its version, and the rules of that version.
    pub fn resolve(&self, name: &str) -> (Arc<Resource>, u64, Arc<RuleBook>) {
        self.sweep_if_crowded();
        let found = |resource: &Arc<Resource>, book| {
            (resource.clone(), resource.version.load(Acquire), book)
        };
        loop {
            let resources = self.resources.read();
            let book = self.book();
            if let Some(resource) = resources.own.get(name) {
                return found(resource, book);
            }
            drop(resources);

            let patterns = if book.names(name) { None } else { Some(book.patterns_matching(name)) };
            let need = match &patterns {
                None => Need::Named,
                Some(patterns) if patterns.is_empty() => Need::Statistics,
                Some(_) => Need::Covered,
            };
            let fits = need == Need::Named || name.len() <= MAX_NAME_BYTES;
            let scope = match patterns {
                Some(patterns) if !(fits && self.names.take(need)) => Scope::Patterns(patterns),
                _ => Scope::Name(name.into()),
            };
            let resources = self.resources.upgradable_read();
            if self.book.load().generation != book.generation {
                continue;
            }
            let full = resources.overflows.len() >= MAX_OVERFLOWS && need == Need::Covered;
            let scope = match scope {
                Scope::Patterns(_) if full && !resources.overflows.contains_key(&scope) => {
                    Scope::EveryPattern
                }
                scope => scope,
            };
            if let Some(resource) = resources.overflows.get(&scope) {
                return found(resource, book);
            }
            let mut resources = RwLockUpgradableReadGuard::upgrade(resources);
            let new = Arc::new(Resource::new(scope.clone(), self.services.clock.now()));
            let resource = match scope {
                Scope::Name(name) => resources.own.entry(name).or_insert(new),
                scope => resources.overflows.entry(scope).or_insert(new),
            };
            return found(resource, book);
        }
    }

    /// Makes room by dropping what is idle. Below the bounds nothing is ever dropped.
    fn sweep_if_crowded(&self) {
        if self.names.allows(Need::Statistics) && self.splits.allows(Need::Statistics) {
            return;
        }
        let now = self.services.clock.now();
        let claim = |due| (now >= due).then_some(now + SWEEP_EVERY);
        if self.next_sweep.fetch_update(Relaxed, Relaxed, claim).is_err() {
            return;
        }
        let Resources { own, overflows } = &mut *self.resources.write();
        let book = self.book();
        let (mut names, mut splits) = (0, 0);
        let mut keep = |resource: &Resource| {
            let is_named = !resource.is_shared() && book.names(&resource.name);
            if !is_named && resource.is_idle(now) {
                resource.invalidate_routes();
                return false;
            }
            names += usize::from(!is_named && !resource.is_shared());
            splits += resource.sweep_splits(now);
            true
        };
        own.retain(|_, resource| keep(resource));
        overflows.retain(|_, resource| keep(resource));
        self.names.used.store(names, Relaxed);
        self.splits.used.store(splits, Relaxed);
    }

    /// Replaces one kind's rules.
    pub fn load<S: Managed>(&self, rules: Arc<Vec<Rule<S>>>) {
        let _one_at_a_time = self.reloading.lock();
        let old = self.book();
        let before = S::table(&old);
        if Arc::ptr_eq(&before.rules, &rules) {
            return;
        }
        let table = Arc::new(Table::new(rules, before));
        let mut book = old.next();
        *S::table_mut(&mut book) = table.clone();
        if S::KIND == Kind::System {
            self.services.probe.set_needed(book.needs_load_probe());
        }
        let all = S::KIND == Kind::System || !table.has_patterns_of(before);
        self.swap(book, |name| all || !table.agrees_on(name, before));
    }

    pub fn set_shadow(&self, kind: Kind, shadow: Option<Engine>) {
        let _one_at_a_time = self.reloading.lock();
        let mut book = self.book().next();
        book.shadows.retain(|(shadowed, _)| *shadowed != kind);
        book.shadows.extend(shadow.map(|engine| (kind, engine)));
        self.swap(book, |_| true);
    }

    /// No call sees half of this: one whose route is marked waits for the lock before it compiles
    /// a new one, and by then every route is marked.
    fn swap(&self, book: RuleBook, is_affected: impl Fn(&str) -> bool) {
        let resources = self.resources.upgradable_read();
        let own = resources.own.values().filter(|resource| is_affected(&resource.name));
        let affected: Vec<_> = own.chain(resources.overflows.values()).cloned().collect();
        let unnamed = affected.iter().filter(|resource| {
            !book.names(&resource.name) && self.book.load().names(&resource.name)
        });
        self.names.used.fetch_add(unnamed.count(), Relaxed);

        let resources = RwLockUpgradableReadGuard::upgrade(resources);
        affected.iter().for_each(|resource| resource.invalidate_routes());
        let old = self.book.swap(Arc::new(book));
        drop(resources);
        drop(old);
    }
}
