//! Authority rules: allow and deny lists of origins.

use std::sync::Arc;

use rulecast_rules::rule::{AuthoritySpec, AuthorityStrategy};

use super::check::{Attempt, Bound, Check, Draft, Need, Services, Split};
use crate::rules::Loaded;

/// A rule that refuses the route's origin. One that allows it needs no check.
pub(crate) struct AuthorityCheck(Arc<Loaded<AuthoritySpec>>);

impl AuthorityCheck {
    /// The place in `rules` of the one that blocks `origin`, if any does.
    pub fn first_refusal(rules: &[Bound<Self>], origin: &str) -> Option<usize> {
        rules.iter().position(|(loaded, ())| refuses(&loaded.rule, origin))
    }
}

impl Check for AuthorityCheck {
    type Spec = AuthoritySpec;
    type State = ();

    fn state(_: &AuthoritySpec, _: Option<(&AuthoritySpec, &())>, _: &Services) {}

    /// A pattern lists its origins on any number of resources, which is too many to promise room.
    fn need(rule: &AuthoritySpec, split: Split, name: &str) -> Need {
        let is_named = split == Split::Origin && !rule.regex && lists(rule, name);
        if is_named { Need::Named } else { Need::Statistics }
    }

    fn compile(rules: &[Bound<Self>], draft: &mut Draft<'_>) -> Vec<Self> {
        let refusing = rules.iter().filter(|(loaded, ())| {
            loaded.mark_reached();
            refuses(&loaded.rule, draft.origin)
        });
        refusing.map(|(loaded, ())| Self(loaded.clone())).collect()
    }

    fn loaded(&self) -> &Arc<Loaded<AuthoritySpec>> {
        &self.0
    }

    #[inline]
    fn admits(&self, _: &mut Attempt<'_>) -> bool {
        false
    }
}

fn refuses(rule: &AuthoritySpec, origin: &str) -> bool {
    lists(rule, origin) == (rule.strategy == AuthorityStrategy::Deny)
}

fn lists(rule: &AuthoritySpec, origin: &str) -> bool {
    rule.origins().any(|listed| listed == origin)
}
