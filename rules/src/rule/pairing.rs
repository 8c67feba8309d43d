//! Which rule of an old document each rule of a new one continues.

use std::hash::{BuildHasher, Hash};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt, fast::RandomState};
use smallvec::{SmallVec, smallvec};

use super::{GatewayParamItem, Rule, Spec};

/// Most resources have one rule, and pairing those allocates nothing.
type Partners = SmallVec<[Option<usize>; 1]>;

/// What a rule is about, apart from its thresholds. Rules have no other identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Role<'a> {
    /// The resource's name or pattern; empty for a system rule.
    pub resource: &'a str,
    /// Whether `resource` is a pattern.
    pub regex: bool,
    /// A flow rule's `limitApp`; empty for other kinds.
    pub origin: &'a str,
    /// A flow rule's related resource or context; empty otherwise.
    pub reference: &'a str,
    /// The values that a gateway rule limits one by one.
    pub item: Option<&'a GatewayParamItem>,
    pub(super) codes: [i32; 2],
}

impl<'a> Role<'a> {
    #[inline]
    pub(crate) fn of(resource: &'a str, regex: bool) -> Self {
        // Unlike `""`, this points at real memory. `memcmp` is very slow on a dangling pointer.
        let none = &resource[..0];
        Self { resource, regex, origin: none, reference: none, item: None, codes: [0; 2] }
    }
}

/// For each new rule, the index of the old one that it continues: an equal rule if one is left,
/// else one with the same role. No old rule is continued twice.
pub fn pair<'a, S: Spec>(
    old: impl ExactSizeIterator<Item = &'a S>,
    new: impl ExactSizeIterator<Item = &'a S>,
) -> Partners {
    let (mut old, mut new) = (old, new);
    match (old.len(), new.len()) {
        (0, rules) | (_, rules @ 0) => return smallvec![None; rules],
        (1, 1) => {
            return smallvec![(old.next().map(S::role) == new.next().map(S::role)).then_some(0)];
        }
        _ => {}
    }
    let (old, new) = (&old.collect::<Vec<_>>(), &new.collect::<Vec<_>>());
    let mut pairing =
        Pairing { old, new, taken: vec![false; old.len()], partners: smallvec![None; new.len()] };
    // An edit leaves most rules in their place, counted from one end or the other.
    pairing.in_place((0..old.len()).zip(0..new.len()));
    pairing.in_place((0..old.len()).rev().zip((0..new.len()).rev()));
    pairing.retuned_in_place();
    if pairing.by(with_threshold, S::eq) {
        pairing.by(with_threshold, |_, _| true);
    }
    pairing.by(S::role, |_, _| true);
    pairing.partners
}

fn with_threshold<S: Spec>(spec: &S) -> (Role<'_>, u64) {
    (spec.role(), spec.threshold().to_bits())
}

/// As [`pair`], but a rule whose role has changed continues one that is left on its resource.
pub(crate) fn continued<'a, S: Spec>(old: &'a [Rule<S>], new: &'a [Rule<S>]) -> Vec<Option<usize>> {
    let partners = pair(old.iter().map(|rule| &**rule), new.iter().map(|rule| &**rule));
    let mut taken = vec![false; old.len()];
    partners.iter().flatten().for_each(|&index| taken[index] = true);
    let target = |rule: &'a Rule<S>| (rule.role().resource, rule.role().regex);
    let mut spare: HashMap<_, Vec<usize>> = HashMap::new();
    for index in (0..old.len()).rev().filter(|&index| !taken[index]) {
        spare.entry(target(&old[index])).or_default().push(index);
    }
    let both = new.iter().zip(partners);
    both.map(|(rule, partner)| partner.or_else(|| spare.get_mut(&target(rule))?.pop())).collect()
}

struct Pairing<'a, S> {
    old: &'a [&'a S],
    new: &'a [&'a S],
    taken: Vec<bool>,
    partners: Partners,
}

impl<'a, S: Spec> Pairing<'a, S> {
    fn in_place(&mut self, places: impl Iterator<Item = (usize, usize)>) {
        for (old, new) in places {
            if !self.taken[old] && self.partners[new].is_none() && self.old[old] == self.new[new] {
                (self.taken[old], self.partners[new]) = (true, Some(old));
            }
        }
    }

    /// Pairs all the rules that are left, if each has the role of the one in its place and of no other.
    fn retuned_in_place(&mut self) {
        let left = || (0..self.new.len()).filter(|&place| !self.taken[place]);
        let is_retuned = self.old.len() == self.new.len() && {
            let (hasher, mut roles) =
                (RandomState::default(), HashSet::with_capacity(left().count()));
            left().all(|place| {
                let role = self.old[place].role();
                role == self.new[place].role() && roles.insert(hasher.hash_one(role))
            })
        };
        if is_retuned {
            self.partners = (0..self.new.len()).map(Some).collect();
            self.taken.fill(true);
        }
    }

    /// Gives each new rule that has no partner the first old one left that has its key and fits.
    /// Says whether it passed over any for not fitting.
    fn by<K: Hash + Eq>(
        &mut self,
        key: impl Fn(&'a S) -> K,
        fits: impl Fn(&S, &S) -> bool,
    ) -> bool {
        let left = self.taken.iter().filter(|&&taken| !taken).count();
        if left == 0 || self.partners.iter().all(Option::is_some) {
            return false;
        }
        // The old rules of one hash form a chain, so a rule takes no allocation and no copy of its key.
        let hasher = RandomState::default();
        let (mut first, mut next) = (HashMap::with_capacity(left), vec![None; self.old.len()]);
        for index in (0..self.old.len()).rev().filter(|&index| !self.taken[index]) {
            next[index] =
                first.insert(hasher.hash_one(key(self.old[index])), Some(index)).flatten();
        }
        let mut passed_over = false;
        for (&new, partner) in self.new.iter().zip(&mut self.partners) {
            if partner.is_some() {
                continue;
            }
            let wanted = key(new);
            let Some(head) = first.get_mut(&hasher.hash_one(&wanted)) else { continue };
            let (mut before, mut at) = (None, *head);
            while let Some(index) = at {
                let has_key = key(self.old[index]) == wanted;
                if has_key && fits(self.old[index], new) {
                    let after = next[index];
                    *before.map_or(head, |before: usize| &mut next[before]) = after;
                    (self.taken[index], *partner) = (true, at);
                    break;
                }
                passed_over |= has_key;
                (before, at) = (at, next[index]);
            }
        }
        passed_over
    }
}
