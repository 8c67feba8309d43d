//! Which app's document a rule came from, and laying one app's rules over those that it inherits.

use std::{collections::HashSet, sync::Arc};

use super::{AnyRule, Rule, Rules, Spec};

impl<S> Rule<S> {
    /// The app whose document an instance read the rule from. One that the program loads has none.
    pub fn layer(&self) -> Option<&str> {
        self.layer.as_deref()
    }
}

impl AnyRule {
    /// See [`Rule::layer`].
    pub fn layer(&self) -> Option<&str> {
        for_any_kind!(Self, self, rule => rule.layer())
    }
}

impl Rules {
    /// The same rules, as those of the app `layer`.
    #[must_use]
    pub fn in_layer(mut self, layer: &Arc<str>) -> Self {
        for_any_kind!(Self, &mut self, rules => {
            Arc::make_mut(rules).iter_mut().for_each(|rule| rule.layer = Some(layer.clone()));
        });
        self
    }

    /// These rules, and then each of `inherited` whose role none of these has.
    #[must_use]
    pub fn over(&self, inherited: &Self) -> Self {
        match self {
            _ if inherited.is_empty() => self.clone(),
            _ => for_any_kind!(Self, self, own => laid_over(own, inherited.of()).into()),
        }
    }

    /// The rules that `app` does not inherit: those of its own layer, and those that have none.
    #[must_use]
    pub fn own_to(&self, app: &str) -> Self {
        for_any_kind!(Self, self, rules => {
            let own = rules.iter().filter(|rule| rule.layer().is_none_or(|layer| layer == app));
            own.cloned().collect::<Vec<_>>().into()
        })
    }

    /// Each rule, in order.
    pub fn iter(&self) -> impl Iterator<Item = AnyRule> {
        (0..self.len()).filter_map(|place| self.get(place))
    }
}

fn laid_over<S: Spec>(own: &[Rule<S>], inherited: &[Rule<S>]) -> Vec<Rule<S>> {
    let taken: HashSet<_> = own.iter().map(|rule| rule.role()).collect();
    let kept = inherited.iter().filter(|rule| !taken.contains(&rule.role()));
    own.iter().chain(kept).cloned().collect()
}
