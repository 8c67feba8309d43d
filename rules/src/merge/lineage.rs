//! Which rule of the base each rule of an edited document comes from, through renames too.

use std::{collections::HashMap, hash::Hash};

use rulecast_base::text::json;

use crate::{
    rule::{Rule, Spec, api_group::API_NAME, continued},
    table::Written,
};

pub(super) struct Lineage {
    /// For each edited rule, its index in the base.
    pub ancestors: Vec<Option<usize>>,
    /// For each rule of the base, its index among the edited ones.
    pub heirs: Vec<Option<usize>>,
}

impl Lineage {
    pub fn of<S: Spec>(base: &[Rule<S>], edited: &[Rule<S>]) -> Self {
        let mut lineage =
            Self { ancestors: continued(base, edited), heirs: vec![None; base.len()] };
        for (heir, ancestor) in lineage.ancestors.iter().enumerate() {
            if let Some(ancestor) = *ancestor {
                lineage.heirs[ancestor] = Some(heir);
            }
        }
        lineage.follow_renames(base, edited, |rule| rule.id);
        lineage.follow_renames(base, edited, |rule| {
            let mut fields = Written::whole(&rule.spec).to_map();
            fields.retain(|name, _| !["resource", "regex", API_NAME].contains(&name.as_str()));
            Some(json(&fields))
        });
        lineage
    }

    /// Takes a removed rule and an added one for a rename, if they alone have some key.
    fn follow_renames<S, K: Hash + Eq>(
        &mut self,
        base: &[Rule<S>],
        edited: &[Rule<S>],
        key: impl Fn(&Rule<S>) -> Option<K>,
    ) {
        let mut unpaired: HashMap<K, [Vec<usize>; 2]> = HashMap::new();
        for (side, rules, partners) in [(0, base, &self.heirs), (1, edited, &self.ancestors)] {
            for index in (0..rules.len()).filter(|&index| partners[index].is_none()) {
                if let Some(key) = key(&rules[index]) {
                    unpaired.entry(key).or_default()[side].push(index);
                }
            }
        }
        for [removed, added] in unpaired.values() {
            if let (&[ancestor], &[heir]) = (&removed[..], &added[..]) {
                (self.heirs[ancestor], self.ancestors[heir]) = (Some(heir), Some(ancestor));
            }
        }
    }
}
