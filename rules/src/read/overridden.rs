//! Finds the rules that can never take effect, because a stricter one always applies too.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
};

use crate::rule::{ANY_ORIGIN, OTHER_ORIGINS, Rule, Spec};

/// The search compares pairs of rules, so it is bounded. Past this cost it finds no more.
const MAX_COST: usize = 2_000_000;
/// What matching a name costs beside a comparison, and the same for a pattern that backtracks.
const MATCH_COST: usize = 4;
const BACKTRACKING_MATCH_COST: usize = 2_000;

/// The index of each such rule, with that of a stricter one.
pub(super) fn find<S: Spec>(rules: &[Rule<S>]) -> BTreeMap<usize, usize> {
    let mut search = Search { rules, found: BTreeMap::new(), cost: 0 };
    search.on_one_resource();
    search.under_patterns();
    // A rule for a named origin also takes that origin out of a rule for the others.
    let for_others = rules.iter().filter(|rule| rule.role().origin == OTHER_ORIGINS);
    for rule in for_others {
        search.cost += search.found.len() * MATCH_COST;
        search.found.retain(|&index, _| {
            let role = rules[index].role();
            let shares_resource =
                rule.role().resource == role.resource || rule.covers(role.resource);
            [ANY_ORIGIN, OTHER_ORIGINS].contains(&role.origin)
                || search.cost <= 2 * MAX_COST && !shares_resource
        });
        if search.cost > 2 * MAX_COST {
            break;
        }
    }
    search.found
}

struct Search<'a, S> {
    rules: &'a [Rule<S>],
    found: BTreeMap<usize, usize>,
    cost: usize,
}

impl<S: Spec> Search<'_, S> {
    /// Tells whether the search may go on after this much more work.
    fn spend(&mut self, cost: usize) -> bool {
        self.cost += cost;
        self.cost <= MAX_COST
    }

    fn on_one_resource(&mut self) {
        let (rules, hasher) = (self.rules, RandomState::new());
        let target = |index: usize| (rules[index].role().resource, rules[index].role().regex);
        let mut hashed: Vec<_> =
            (0..rules.len()).map(|index| (hasher.hash_one(target(index).0), index)).collect();
        hashed.sort_unstable_by_key(|&(hash, _)| hash);
        let mut groups: Vec<Vec<usize>> = (hashed.chunk_by(|a, b| a.0 == b.0))
            .filter(|group| group.len() > 1)
            .map(|group| group.iter().map(|&(_, index)| index).collect())
            .collect();
        // In the document's order, so that the same document always earns the same warnings.
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups.sort_unstable();
        for group in &groups {
            for &index in group {
                if !self.spend(group.len()) {
                    return;
                }
                let stricter = group.iter().find(|&&other| {
                    rules[other].overrides(&rules[index]) && target(other) == target(index)
                });
                self.found.extend(stricter.map(|&stricter| (index, stricter)));
            }
        }
    }

    fn under_patterns(&mut self) {
        let rules = self.rules;
        let (patterns, mut named): (Vec<_>, Vec<_>) =
            (0..rules.len()).partition(|&index| rules[index].pattern.is_some());
        if patterns.is_empty() {
            return;
        }
        let name = |index: usize| rules[index].role().resource;
        named.sort_by_key(|&index| name(index));
        for pattern in patterns {
            let prefix = literal_prefix(name(pattern));
            let backtracks = ["(?=", "(?!", "(?<", "(?>", r"\1", r"\k"];
            let backtracks = backtracks.iter().any(|mark| name(pattern).contains(mark));
            let match_cost = if backtracks { BACKTRACKING_MATCH_COST } else { MATCH_COST };
            let first = named.partition_point(|&index| name(index) < prefix);
            for &index in
                named[first..].iter().take_while(|&&index| name(index).starts_with(prefix))
            {
                let is_stricter = rules[pattern].overrides(&rules[index]);
                if !self.spend(if is_stricter { match_cost } else { 1 }) {
                    return;
                }
                if is_stricter && rules[pattern].covers(name(index)) {
                    self.found.entry(index).or_insert(pattern);
                }
            }
        }
    }
}

/// A text that every match of a pattern starts with.
fn literal_prefix(pattern: &str) -> &str {
    if pattern.contains('|') {
        return "";
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/:_-".contains(c);
    let end = pattern.find(|c| !is_plain(c)).unwrap_or(pattern.len());
    // A quantifier may make the last of these characters optional.
    &pattern[..end.saturating_sub(1)]
}
