//! Rules as the text that is stored, and what they inherit from the text that they replace.

use std::{collections::HashMap, sync::Arc};

use rulecast_base::text::{json, same_name, storable};
use serde_json::Value;

use crate::{
    read::{field_of_any_kind, mistakes},
    rule::{Rule, Rules, Spec, continued},
    table::{Record, Written, contents, nested_in},
};

impl Rules {
    /// A plain JSON array that Java Sentinel reads as it is, one rule a line.
    pub fn to_json(&self) -> String {
        let mut text = Vec::from(b"[");
        for_any_kind!(Self, self, rules => for (place, rule) in rules.iter().enumerate() {
            text.extend_from_slice(if place == 0 { b"\n  " } else { b",\n  " });
            serde_json::to_writer(&mut text, rule).expect("a rule has string keys");
        });
        text.extend_from_slice(if self.is_empty() { b"]\n" } else { b"\n]\n" });
        storable(String::from_utf8(text).expect("JSON is UTF-8"))
    }

    /// The same array on one line, without the fields that are at Java's own default.
    pub fn to_short_json(&self) -> String {
        json(&for_any_kind!(Self, self, rules => Vec::from_iter(rules.iter().map(shortened))))
    }

    /// These rules, each with the id and the unknown fields that it does not give itself, from
    /// the stored rule that it continues. A field that is given as null is removed.
    ///
    /// A mistake is never inherited: neither a field that [a write refuses](Self::check_writable),
    /// nor the misspelling of one that the new rule gives.
    #[must_use]
    pub fn keeping_unknown_fields_of(&self, stored: &Self) -> Self {
        let mut heirs = self.clone();
        if for_any_kind!(Self, stored, rules => rules.iter().any(has_something_to_leave)) {
            for_any_kind!(Self, &mut heirs, rules => inherit_all(Arc::make_mut(rules).as_mut_slice(), stored.of()));
        }
        heirs
    }
}

fn shortened<S: Spec>(rule: &Rule<S>) -> Written<'_> {
    // Without its defaults such a rule would read as another kind's, or as no rule.
    let needs_defaults = rule.unused().notes().keys().any(|name| field_of_any_kind(name).is_some())
        || contents(&rule.spec).all(|(field, cell)| field.is_default(cell.get()));
    Written { short: !needs_defaults, ..rule.written() }
}

fn has_something_to_leave<S: Spec>(rule: &Rule<S>) -> bool {
    rule.id.is_some()
        || !rule.unused().is_empty()
        || nested_in(&rule.spec).any(|entry| !entry.unused().is_empty())
}

fn inherit_all<S: Spec>(new: &mut [Rule<S>], old: &[Rule<S>]) {
    let partners = continued(old, new);
    for (rule, partner) in new.iter_mut().zip(partners) {
        if let Some(stored) = partner.map(|index| &old[index]) {
            rule.id = rule.id.or(stored.id);
            inherit(&mut rule.spec, &stored.spec);
        }
    }
}

fn inherit(heir: &mut dyn Record, stored: &dyn Record) {
    if heir.unused().is_empty() && stored.unused().notes_text().is_none() {
        *heir.unused_mut() = stored.unused().clone();
    } else if !stored.unused().is_empty() {
        let own = heir.unused().all();
        let is_inherited = |(name, value): &(String, Value)| {
            !own.keys().any(|given| same_name(given, name))
                && mistakes::refusal(heir, name, value).is_none()
                && !mistakes::is_mended(heir, name, value)
        };
        let inherited: Vec<_> = stored.unused().all().into_iter().filter(is_inherited).collect();
        *heir.unused_mut() = inherited.into_iter().chain(own).collect();
    }
    for (row, (_, cell)) in contents(stored).enumerate() {
        let earlier = cell.nested();
        if earlier.iter().all(|entry| entry.unused().is_empty()) {
            continue;
        }
        let earlier: HashMap<_, _> =
            earlier.into_iter().map(|entry| (role_of(entry), entry)).collect();
        for entry in heir.cell_mut(row).nested_mut() {
            if let Some(stored) = earlier.get(&role_of(entry)) {
                inherit(entry, *stored);
            }
        }
    }
}

/// What tells an entry of a list from the others.
fn role_of(entry: &dyn Record) -> String {
    json(&Vec::from_iter(
        contents(entry).filter(|(field, _)| field.role).map(|(_, cell)| cell.get()),
    ))
}
