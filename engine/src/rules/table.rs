//! One kind's rules, indexed by resource.

use std::{
    hash::BuildHasher,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use foldhash::{HashSet, fast::RandomState};
use hashbrown::HashTable;
use rulecast_rules::rule::{Rule, Spec, pair};
use smallvec::SmallVec;

use super::Scope;

/// A rule in force. While the rule does not change, reloads keep this very value, so that comparing
/// pointers tells what changed.
pub(crate) struct Loaded<S> {
    pub rule: Rule<S>,
    reached: AtomicBool,
}

impl<S: Clone> Loaded<S> {
    fn new(rule: &Rule<S>, reached: bool) -> Arc<Self> {
        Arc::new(Self { rule: rule.clone(), reached: reached.into() })
    }

    #[inline]
    pub fn mark_reached(&self) {
        if !self.is_reached() {
            self.reached.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn is_reached(&self) -> bool {
        self.reached.load(Relaxed)
    }
}

/// Indexes into a table's rules, in document order.
type Group = SmallVec<[usize; 2]>;

pub struct Table<S> {
    pub(crate) rules: Arc<Vec<Rule<S>>>,
    /// One for each of `rules`, made when a resource first needs it.
    loaded: Vec<OnceLock<Arc<Loaded<S>>>>,
    by_name: HashTable<(u64, Group)>,
    patterns: Group,
    /// The resources that relate rules look at.
    references: HashSet<Box<str>>,
    hasher: RandomState,
}

impl<S> Default for Table<S> {
    fn default() -> Self {
        Self {
            rules: Arc::default(),
            loaded: Vec::new(),
            by_name: HashTable::new(),
            patterns: Group::new(),
            references: HashSet::default(),
            hasher: RandomState::default(),
        }
    }
}

impl<S: Spec> Table<S> {
    pub(crate) fn new(rules: Arc<Vec<Rule<S>>>, old: &Self) -> Self {
        let hasher = old.hasher.clone();
        let mut by_name = HashTable::<(u64, Group)>::with_capacity(rules.len());
        let (mut patterns, mut references) = (Group::new(), HashSet::default());
        for (index, rule) in rules.iter().enumerate() {
            let role = rule.role();
            if !role.reference.is_empty() {
                references.insert(role.reference.into());
            }
            if role.regex {
                patterns.push(index);
                continue;
            }
            let hash = hasher.hash_one(role.resource);
            let is_same =
                |(_, group): &(_, Group)| rules[group[0]].role().resource == role.resource;
            let entry = by_name.entry(hash, is_same, |(hash, _)| *hash);
            entry.or_insert((hash, Group::new())).into_mut().1.push(index);
        }

        let loaded = vec![OnceLock::new(); rules.len()];
        let table = Self { loaded, rules, by_name, patterns, references, hasher };
        table.continue_from(old, &old.patterns, &table.patterns);
        for (hash, before) in old.by_name.iter().filter(|(_, group)| old.is_in_use(group[0])) {
            let name = old.rules[before[0]].role().resource;
            table.continue_from(old, before, table.group(*hash, name));
        }
        table
    }

    /// Lets each rule of `group` take over from the one in `before` that it continues.
    fn continue_from(&self, old: &Self, before: &[usize], group: &[usize]) {
        let partners =
            pair(before.iter().map(|&i| &*old.rules[i]), group.iter().map(|&i| &*self.rules[i]));
        for (&index, partner) in group.iter().zip(partners) {
            let Some(previous) = partner.map(|partner| old.loaded(before[partner])) else {
                continue;
            };
            self.loaded[index].get_or_init(|| match &self.rules[index] {
                rule if previous.rule == *rule => previous.clone(),
                rule => Loaded::new(rule, previous.is_reached()),
            });
        }
    }

    fn is_in_use(&self, index: usize) -> bool {
        self.loaded[index].get().is_some()
    }

    fn loaded(&self, index: usize) -> &Arc<Loaded<S>> {
        self.loaded[index].get_or_init(|| Loaded::new(&self.rules[index], false))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Loaded<S>>> {
        (0..self.rules.len()).map(|index| self.loaded(index))
    }

    /// For each rule, whether a call has reached it.
    pub(crate) fn reach(&self) -> impl Iterator<Item = bool> {
        self.loaded.iter().map(|loaded| loaded.get().is_some_and(|loaded| loaded.is_reached()))
    }

    pub(crate) fn unreached(&self) -> impl Iterator<Item = Rule<S>> {
        let unreached = self.rules.iter().zip(self.reach()).filter(|(_, reached)| !reached);
        unreached.map(|(rule, _)| rule.clone())
    }

    fn group(&self, hash: u64, name: &str) -> &[usize] {
        let is_same = |(_, group): &(_, Group)| self.rules[group[0]].role().resource == name;
        self.by_name.find(hash, is_same).map_or(&[], |(_, group)| group)
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Arc<Loaded<S>>> + use<'_, S> {
        self.group(self.hasher.hash_one(name), name).iter().map(|&index| self.loaded(index))
    }

    pub(crate) fn patterns(&self) -> impl Iterator<Item = &Arc<Loaded<S>>> {
        self.patterns.iter().map(|&index| self.loaded(index))
    }

    /// Whether a rule spells out this resource's name.
    pub(crate) fn names(&self, name: &str) -> bool {
        !self.group(self.hasher.hash_one(name), name).is_empty() || self.references.contains(name)
    }

    /// The rules for a resource: those that name it, and then the patterns.
    pub(crate) fn select(&self, scope: &Scope) -> Vec<Arc<Loaded<S>>> {
        let named = match scope {
            Scope::Name(name) => Some(self.named(name)),
            _ => None,
        };
        let matching = self.patterns().filter(|loaded| match scope {
            Scope::Name(name) => loaded.rule.covers(name),
            Scope::Patterns(texts) => {
                texts.iter().any(|text| **text == *loaded.rule.role().resource)
            }
            Scope::EveryPattern => true,
        });
        named.into_iter().flatten().chain(matching).cloned().collect()
    }

    pub(crate) fn has_patterns_of(&self, other: &Self) -> bool {
        self.patterns().map(Arc::as_ptr).eq(other.patterns().map(Arc::as_ptr))
    }

    pub(crate) fn agrees_on(&self, name: &str, other: &Self) -> bool {
        self.named(name).map(Arc::as_ptr).eq(other.named(name).map(Arc::as_ptr))
            && self.references.contains(name) == other.references.contains(name)
    }
}
