//! One kind's rules, indexed by resource.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use foldhash::HashSet;
use hashbrown::{HashTable, hash_table::Entry};
use rulecast_rules::rule::{ANY_RESOURCE, Rule, Spec, pair};
use smallvec::SmallVec;

use super::PatternIndex;
use crate::name_hash::NameHasher;

/// Which rules a resource is subject to.
#[derive(PartialEq, Eq)]
pub(crate) enum Coverage {
    /// Those that cover this name.
    Name(Arc<str>),
    /// Those with one of these patterns, which are sorted.
    Patterns(Box<[Box<str>]>),
    EveryPattern,
}

/// A rule in force. While the rule does not change, reloads keep this very value.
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

/// The texts of some patterns.
pub(crate) type Texts<'a> = SmallVec<[&'a str; 4]>;

/// Indexes into a table's rules, in document order.
type Group = SmallVec<[usize; 2]>;

pub(crate) struct Table<S> {
    pub rules: Arc<Vec<Rule<S>>>,
    /// One for each of `rules`, made when a resource first needs it.
    loaded: Vec<OnceLock<Arc<Loaded<S>>>>,
    /// The rules with each name, and with each pattern.
    groups: HashTable<(u64, Group)>,
    /// The first rule with each pattern, in the order in which `index` knows them.
    patterns: Vec<usize>,
    index: Arc<PatternIndex>,
    /// The resources that relate rules look at.
    references: HashSet<Box<str>>,
    /// Whether a name or a pattern has a colon, as `POST:/login` has.
    pub has_prefixes: bool,
    hasher: NameHasher,
}

impl<S> Default for Table<S> {
    fn default() -> Self {
        Self {
            rules: Arc::default(),
            loaded: Vec::new(),
            groups: HashTable::new(),
            patterns: Vec::new(),
            index: Arc::default(),
            references: HashSet::default(),
            has_prefixes: false,
            hasher: NameHasher::default(),
        }
    }
}

impl<S: Spec> Table<S> {
    pub fn new(rules: Arc<Vec<Rule<S>>>, old: &Self) -> Self {
        let hasher = old.hasher.clone();
        let mut groups = HashTable::<(u64, Group)>::with_capacity(rules.len());
        let (mut patterns, mut references) = (Vec::new(), HashSet::default());
        let mut has_prefixes = false;
        for (index, rule) in rules.iter().enumerate() {
            let (target, reference) = (target(rule), rule.role().reference);
            has_prefixes = has_prefixes || target.0.contains(':') || reference.contains(':');
            if !reference.is_empty() {
                references.insert(reference.into());
            }
            let hash = hasher.hash(target.0);
            let is_same = |(_, group): &(_, Group)| self::target(&rules[group[0]]) == target;
            match groups.entry(hash, is_same, |(hash, _)| *hash) {
                Entry::Occupied(group) => group.into_mut().1.push(index),
                Entry::Vacant(place) => {
                    place.insert((hash, Group::from_buf_and_len([index, 0], 1)));
                    patterns.extend(target.1.then_some(index));
                }
            }
        }

        let (loaded, index) = (vec![OnceLock::new(); rules.len()], old.index.clone());
        let mut table =
            Self { loaded, rules, groups, patterns, index, references, has_prefixes, hasher };
        if !table.pattern_texts().eq(old.pattern_texts()) {
            table.index = Arc::new(PatternIndex::new(table.pattern_texts()));
        }
        for (_, before) in old.groups.iter().filter(|(_, group)| old.is_in_use(group[0])) {
            table.continue_from(old, before, table.group(target(&old.rules[before[0]])));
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
                rule if previous.rule == *rule && previous.rule.layer() == rule.layer() => {
                    previous.clone()
                }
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

    /// For each rule, whether a call has reached it.
    pub fn reach(&self) -> impl Iterator<Item = bool> {
        self.loaded.iter().map(|loaded| loaded.get().is_some_and(|loaded| loaded.is_reached()))
    }

    pub fn unreached(&self) -> impl Iterator<Item = Rule<S>> {
        let unreached = self.rules.iter().zip(self.reach()).filter(|(_, reached)| !reached);
        unreached.map(|(rule, _)| rule.clone())
    }

    fn group(&self, wanted: (&str, bool)) -> &[usize] {
        if self.groups.is_empty() {
            return &[];
        }
        self.group_at(self.hasher.hash(wanted.0), wanted)
    }

    #[inline]
    fn group_at(&self, hash: u64, wanted: (&str, bool)) -> &[usize] {
        let is_same = |(_, group): &(_, Group)| target(&self.rules[group[0]]) == wanted;
        self.groups.find(hash, is_same).map_or(&[], |(_, group)| group)
    }

    fn pattern_texts(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().map(|&first| self.rules[first].role().resource)
    }

    /// Whether a rule spells out this resource's name.
    #[inline]
    pub fn names(&self, name: &str, hash: u64) -> bool {
        !self.groups.is_empty()
            && (!self.group_at(hash, (name, false)).is_empty() || self.references.contains(name))
    }

    /// The hashes of those names, and of the patterns.
    pub fn name_hashes(&self) -> impl Iterator<Item = u64> {
        let referred = self.references.iter().map(|name| self.hasher.hash(name));
        self.groups.iter().map(|(hash, _)| *hash).chain(referred)
    }

    pub fn first_named(&self, name: &str) -> Option<&Rule<S>> {
        self.group((name, false)).first().map(|&index| &self.rules[index])
    }

    /// The rules for each resource that has none of its own.
    pub fn defaults(&self) -> &[usize] {
        let group = self.group((ANY_RESOURCE, false));
        if group.first().is_some_and(|&first| self.rules[first].is_default_breaker()) {
            group
        } else {
            &[]
        }
    }

    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// Adds the patterns that match `name` to `found`.
    pub fn match_patterns<'a>(&'a self, name: &str, found: &mut Texts<'a>) {
        if self.has_patterns() {
            let candidates = self.index.candidates(name).into_iter();
            // A loaded rule outlasts reloads, and with it what its regex has cached.
            let rules = candidates.map(|pattern| &self.loaded(self.patterns[pattern]).rule);
            found.extend(rules.filter(|rule| rule.covers(name)).map(|rule| rule.role().resource));
        }
    }

    /// The rules for a resource: those that name it, and then the patterns, each in document order.
    /// One that has neither gets the defaults.
    pub fn select(&self, coverage: &Coverage) -> Vec<Arc<Loaded<S>>> {
        let (mut named, mut texts) = (&[][..], Texts::new());
        match coverage {
            Coverage::Name(name) => {
                named = self.group((name, false));
                self.match_patterns(name, &mut texts);
            }
            Coverage::Patterns(patterns) => texts.extend(patterns.iter().map(|text| &**text)),
            Coverage::EveryPattern => texts.extend(self.pattern_texts()),
        }
        let mut matching: Group =
            texts.iter().flat_map(|text| self.group((text, true))).copied().collect();
        matching.sort_unstable();
        if named.is_empty() && matching.is_empty() {
            named = self.defaults();
        }
        named.iter().chain(&matching).map(|&index| self.loaded(index).clone()).collect()
    }

    pub fn select_all(&self) -> Vec<Arc<Loaded<S>>> {
        (0..self.rules.len()).map(|index| self.loaded(index).clone()).collect()
    }
}

/// A rule's resource, and whether that is a pattern.
fn target<S: Spec>(rule: &Rule<S>) -> (&str, bool) {
    let role = rule.role();
    (role.resource, role.regex)
}
