//! Authority rules: allow and deny lists of origins.

use std::sync::Arc;

use rulecast_rules::rule::{AuthoritySpec, AuthorityStrategy};

use super::check::{Attempt, Bound, Check, Draft, Need, Services, Split};
use crate::rules::Loaded;

/// A rule that refuses the route's origin. One that allows it needs no check.
pub(crate) struct AuthorityCheck(Arc<Loaded<AuthoritySpec>>);

impl Check for AuthorityCheck {
    type Spec = AuthoritySpec;
    type State = ();

    fn state(_: &AuthoritySpec, _: Option<(&AuthoritySpec, &())>, _: &Services) {}

    fn need(rule: &AuthoritySpec, split: Split, name: &str) -> Need {
        if split == Split::Origin && lists(rule, name) { Need::Named } else { Need::Statistics }
    }

    fn compile(rules: &[Bound<Self>], draft: &mut Draft<'_>) -> Vec<Self> {
        let refusing = rules.iter().filter(|(loaded, ())| {
            loaded.mark_reached();
            lists(&loaded.rule, draft.origin) == (loaded.rule.strategy == AuthorityStrategy::Deny)
        });
        refusing.map(|(loaded, ())| Self(loaded.clone())).collect()
    }

    fn loaded(&self) -> &Loaded<AuthoritySpec> {
        &self.0
    }

    #[inline]
    fn admits(&self, _: &mut Attempt<'_>) -> bool {
        false
    }
}

fn lists(rule: &AuthoritySpec, origin: &str) -> bool {
    rule.origins().any(|listed| listed == origin)
}
