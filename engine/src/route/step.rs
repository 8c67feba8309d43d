//! One link of a route's chain: a check of any kind, or a slot of the user's.

use std::{sync::Arc, time::Duration};

use rulecast_rules::rule::{AnyRule, Kind};

use crate::{
    binding::Binding,
    blocks::Cause,
    clock::Nanos,
    slots::{
        self, Attempt, Bound, Check, Draft, Ending, Held, Need, Retry, Slot, Split, with_kinds,
    },
    switches::RuleUse,
};

macro_rules! steps {
    ($($(#[$doc:meta])* $field:ident: $kind:ident($spec:ident) => $check:ident,)+) => {
        /// A tag of its own is quicker to read than one that hides in a check's fields.
        #[repr(u8)]
        pub(crate) enum Step {
            $($kind(slots::$check),)+
            Custom(Arc<dyn Slot>),
        }

        impl Step {
            pub fn compile_all(binding: &Binding, draft: &mut Draft<'_>) -> Vec<Self> {
                let mut steps = Vec::new();
                $(
                    draft.first_step = steps.len();
                    let unchecked = binding.unchecked.as_ref().map_or(&[][..], |all| &all.$field);
                    let checks = compile::<slots::$check>(&binding.$field, unchecked, draft);
                    steps.extend(checks.into_iter().map(Self::$kind));
                )+
                steps.extend(draft.services.slots.iter().cloned().map(Self::Custom));
                steps
            }

            #[inline(always)]
            pub fn admits(&self, attempt: &mut Attempt<'_>) -> bool {
                match self {
                    $(Self::$kind(check) => check.admits(attempt),)+
                    Self::Custom(slot) => slot.admits(attempt.call),
                }
            }

            pub fn hears_outcomes(&self) -> bool {
                match self {
                    $(Self::$kind(_) => slots::$check::HEARS_OUTCOMES,)+
                    Self::Custom(_) => true,
                }
            }

            pub fn held(&self) -> Held {
                match self {
                    $(Self::$kind(check) => check.held(),)+
                    Self::Custom(_) => Held::Not,
                }
            }

            pub fn times_calls(&self) -> bool {
                match self {
                    $(Self::$kind(check) => check.times_calls(),)+
                    Self::Custom(_) => true,
                }
            }

            pub fn admits_from(&self, retry: Retry) -> Option<Nanos> {
                match self {
                    $(Self::$kind(check) => check.admits_from(retry),)+
                    Self::Custom(_) => None,
                }
            }

            pub fn hear_answer(&self, started: Nanos, elapsed: Nanos) {
                match self {
                    $(Self::$kind(check) => check.hear_answer(started, elapsed),)+
                    Self::Custom(_) => {}
                }
            }

            #[inline(always)]
            pub fn finish<'a>(&self, ending: Ending<'_>, resource: impl Fn() -> &'a str) {
                match self {
                    $(Self::$kind(check) => check.finish(ending),)+
                    Self::Custom(slot) => {
                        slot.finish(resource(), ending.outcome, Duration::from_nanos(ending.elapsed));
                    }
                }
            }

            /// What to blame for this step's blocks.
            pub fn cause(&self) -> Arc<dyn Cause> {
                match self {
                    $(Self::$kind(check) => check.loaded().clone(),)+
                    Self::Custom(slot) => Arc::new(slot.name().to_owned()),
                }
            }

            /// Tells its [`cause`](Self::cause) from others.
            pub fn address(&self) -> usize {
                match self {
                    $(Self::$kind(check) => Arc::as_ptr(check.loaded()).addr(),)+
                    Self::Custom(slot) => Arc::as_ptr(slot).addr(),
                }
            }

            /// Whether two steps in the same place of two routes of one binding do the same.
            pub fn is_like(&self, other: &Self) -> bool {
                match (self, other) {
                    (Self::Flow(one), Self::Flow(other)) if !one.counts_as(other) => false,
                    _ => self.address() == other.address(),
                }
            }

            pub fn kind(&self) -> Option<Kind> {
                match self {
                    $(Self::$kind(_) => Some(Kind::$kind),)+
                    Self::Custom(_) => None,
                }
            }

            pub fn rule_use<'a>(&'a self, resource: Option<&'a str>) -> Option<RuleUse<'a>> {
                match self {
                    $(Self::$kind(check) => Some(RuleUse::of(&check.loaded().rule, resource)),)+
                    Self::Custom(_) => None,
                }
            }

            pub fn rule(&self) -> Option<AnyRule> {
                match self {
                    $(Self::$kind(check) => Some(check.loaded().rule.clone().into()),)+
                    Self::Custom(_) => None,
                }
            }
        }
    };
}

with_kinds!(steps);

/// An origin that an `unchecked` rule names is still none of the `other` origins.
fn compile<C: Check>(rules: &[Bound<C>], unchecked: &[Bound<C>], draft: &mut Draft<'_>) -> Vec<C> {
    let need = |(loaded, _): &Bound<C>| C::need(&loaded.rule, Split::Origin, draft.origin);
    if unchecked.iter().all(|rule| need(rule) != Need::Named) {
        return C::compile(rules, draft);
    }
    let rules: Vec<_> = rules.iter().filter(|rule| need(rule) != Need::Covered).cloned().collect();
    C::compile(&rules, draft)
}
