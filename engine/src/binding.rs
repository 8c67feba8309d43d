//! One resource's rules, each with its state. This is where a reload keeps that state.

use std::mem::take;

use rulecast_rules::rule::{AnyRule, Rule, Spec, pair};

use crate::{
    book::{Meters, RuleBook},
    clock::Nanos,
    fleet::Purpose,
    rules::{Coverage, Table},
    slots::{self, Bound, Check, Need, Services, Split, with_kinds},
    switches::RuleUse,
};

macro_rules! binding {
    ($($(#[$doc:meta])* $field:ident: $kind:ident($spec:ident) => $check:ident,)+) => {
        /// The default is that of generation 0, which has no rules.
        #[derive(Default)]
        pub(crate) struct Binding {
            pub generation: u64,
            pub meters: Meters,
            $(pub $field: Box<[Bound<slots::$check>]>,)+
            pub unchecked: Option<Box<Unchecked>>,
        }

        /// The rules of a resource that switches keep out of its routes.
        #[derive(Default)]
        pub(crate) struct Unchecked {
            $(pub $field: Box<[Bound<slots::$check>]>,)+
        }

        impl Binding {
            /// Catches up with `book`, unless it has seen a later one.
            pub fn update(&mut self, book: &RuleBook, coverage: &Coverage, services: &Services) {
                if self.generation < book.generation {
                    (self.generation, self.meters) = (book.generation, book.meters.clone());
                    let mut unchecked = self.unchecked.take().map_or_else(Unchecked::default, |all| *all);
                    $(
                        let mut old = take(&mut self.$field).into_vec();
                        old.extend(take(&mut unchecked.$field));
                        let all = bind::<slots::$check>(&book.$field, coverage, &old, book, services);
                        [self.$field, unchecked.$field] = split::<slots::$check>(all, book, coverage);
                    )+
                    self.unchecked = ($(!unchecked.$field.is_empty())||+).then(|| unchecked.into());
                }
            }

            /// The most that any rule needs of this origin or context.
            pub fn need(&self, split: Split, name: &str) -> Need {
                let mut need = Need::Statistics;
                $(for (loaded, _) in self.$field() {
                    need = need.max(slots::$check::need(&loaded.rule, split, name));
                })+
                need
            }

            /// For how long after a call the rules' state may still tell of it.
            pub fn memory(&self) -> Nanos {
                let mut memory = 0;
                $(for (loaded, _) in self.$field() {
                    memory = memory.max(slots::$check::memory(&loaded.rule));
                })+
                memory
            }

            /// Whether any rule is about this resource in particular.
            pub fn has_own_rules(&self) -> bool {
                $(!slots::$check::COVERS_EVERY_RESOURCE && self.$field().next().is_some())||+
            }

            $(
                /// The rules of one kind, checked or not.
                fn $field(&self) -> impl Iterator<Item = &Bound<slots::$check>> {
                    self.$field.iter().chain(self.unchecked.iter().flat_map(|all| &all.$field))
                }
            )+
        }
    };
}

with_kinds!(binding);

/// An unchanged rule keeps its state in `old`. An edited one starts from the state it had, and so
/// does a fleet-wide one, whose share may have changed.
fn bind<C: Check>(
    table: &Table<C::Spec>,
    coverage: &Coverage,
    old: &[Bound<C>],
    book: &RuleBook,
    services: &Services,
) -> Box<[Bound<C>]>
where
    AnyRule: From<Rule<C::Spec>>,
{
    let mut rules =
        if C::COVERS_EVERY_RESOURCE { table.select_all() } else { table.select(coverage) };
    rules.sort_by_key(|loaded| C::rank(&loaded.rule));
    let partners =
        pair(old.iter().map(|(loaded, _)| &*loaded.rule), rules.iter().map(|loaded| &*loaded.rule));
    let share_of = |place: usize| {
        let rule = &rules[place].rule;
        let fleet = book.fleet.as_ref().filter(|_| rule.fleet_wide().is_some())?;
        let alike = rules[..place].iter().filter(|other| other.rule.role() == rule.role());
        let ordinal = alike.filter(|other| other.rule.fleet_wide().is_some()).count();
        Some(fleet.share(&rule.clone().into(), ordinal, purpose(book, services)))
    };
    let with_state = rules.iter().zip(partners).enumerate().map(|(place, (loaded, partner))| {
        let old = partner.map(|index| &old[index]);
        let before = old.map(|(before, state)| (&*before.rule, state));
        let state = match (share_of(place), old) {
            (Some(share), _) => C::shared_state(&loaded.rule, before, services, share),
            (None, Some((before, state))) if before.rule == loaded.rule => state.clone(),
            (None, _) => C::state(&loaded.rule, before, services),
        };
        (loaded.clone(), state)
    });
    with_state.collect()
}

fn purpose(book: &RuleBook, services: &Services) -> Purpose {
    match &book.switching {
        Some(switching) if switching.is_twin => Purpose::Sparing,
        _ if services.joins_late => Purpose::Shadowing,
        _ => Purpose::Enforcing,
    }
}

/// The rules that routes check, and those that they do not.
fn split<C: Check>(
    all: Box<[Bound<C>]>,
    book: &RuleBook,
    coverage: &Coverage,
) -> [Box<[Bound<C>]>; 2] {
    let Some(switching) = &book.switching else { return [all, Box::default()] };
    let resource = if let Coverage::Name(name) = coverage { Some(&**name) } else { None };
    let is_checked = |(loaded, _): &Bound<C>| {
        switching.checks(book.switched_as(RuleUse::of(&loaded.rule, resource)))
    };
    let (checked, unchecked): (Vec<_>, Vec<_>) = all.into_iter().partition(is_checked);
    [checked.into(), unchecked.into()]
}
