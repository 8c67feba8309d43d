//! One resource's rules, each with its state. This is where a reload keeps that state.

use std::sync::Arc;

use rulecast_rules::rule::{
    ANY_ORIGIN, AuthoritySpec, DegradeSpec, FlowSpec, OTHER_ORIGINS, ParamFlowSpec, Spec, Strategy,
    SystemSpec, pair,
};

use super::{Loaded, RuleBook, Scope};
use crate::{
    clock::{MILLISECOND, Nanos, SECOND},
    engine::Services,
    resource::Split,
    slots::{Breaker, FlowState, ParamState},
};

type Stateful<S, T> = Box<[(Arc<Loaded<S>>, T)]>;

#[derive(Default)]
pub(crate) struct Plan {
    pub generation: u64,
    pub authority: Box<[Arc<Loaded<AuthoritySpec>>]>,
    pub system: Box<[Arc<Loaded<SystemSpec>>]>,
    pub param: Stateful<ParamFlowSpec, Arc<ParamState>>,
    pub flow: Stateful<FlowSpec, FlowState>,
    pub degrade: Stateful<DegradeSpec, Arc<Breaker>>,
}

impl Plan {
    pub fn new(book: &RuleBook, scope: &Scope, old: Option<&Self>, services: &Services) -> Self {
        let none = Self::default();
        let old = old.unwrap_or(&none);
        let mut flow = book.flow.select(scope);
        // Java's order: names before patterns, local before cluster, one origin before all.
        flow.sort_by_key(|loaded| {
            (loaded.rule.regex, loaded.rule.cluster_mode, &*loaded.rule.limit_app == ANY_ORIGIN)
        });
        Self {
            generation: book.generation,
            authority: book.authority.select(scope).into(),
            system: book.system.all().cloned().collect(),
            param: carry(book.param.select(scope), &old.param, |rule, before| {
                Arc::new(ParamState::new(
                    rule,
                    before.map(|(rule, state)| (rule, &**state)),
                    &services.params,
                ))
            }),
            flow: carry(flow, &old.flow, |rule, before| {
                FlowState::new(rule, before.map(|(_, state)| state))
            }),
            degrade: carry(book.degrade.select(scope), &old.degrade, |rule, before| {
                let breaker = before.map_or_else(Arc::default, |(_, breaker)| Arc::clone(breaker));
                breaker.retune(rule, services.clock.now());
                breaker
            }),
        }
    }

    /// Whether a flow rule names this origin or context.
    pub fn names(&self, split: Split, name: &str) -> bool {
        let mut rules = self.flow.iter().map(|(loaded, _)| &loaded.rule);
        match split {
            Split::Origin if [ANY_ORIGIN, OTHER_ORIGINS].contains(&name) => false,
            Split::Origin => rules.any(|rule| *rule.limit_app == *name),
            Split::Context => rules.any(|rule| {
                rule.strategy == Strategy::Chain && rule.ref_resource.as_deref() == Some(name)
            }),
        }
    }

    pub fn has_own_rules(&self) -> bool {
        self.authority.len() + self.param.len() + self.flow.len() + self.degrade.len() > 0
    }

    /// For how long after a call the rules' state may still tell of it.
    pub fn memory(&self) -> Nanos {
        let params =
            self.param.iter().map(|(loaded, _)| u64::from(loaded.rule.duration_in_sec) * SECOND);
        let breakers = self.degrade.iter().map(|(loaded, _)| {
            u64::from(loaded.rule.time_window) * SECOND
                + u64::from(loaded.rule.stat_interval_ms) * MILLISECOND
        });
        params.chain(breakers).max().unwrap_or(0)
    }
}

/// Gives an unchanged rule its old state, and lets `rebuild` make the others' from the rule that
/// each continues.
fn carry<S: Spec, T: Clone>(
    rules: Vec<Arc<Loaded<S>>>,
    old: &[(Arc<Loaded<S>>, T)],
    rebuild: impl Fn(&S, Option<(&S, &T)>) -> T,
) -> Stateful<S, T> {
    let partners =
        pair(old.iter().map(|(loaded, _)| &*loaded.rule), rules.iter().map(|loaded| &*loaded.rule));
    let with_state = rules.into_iter().zip(partners).map(|(loaded, partner)| {
        let state = match partner.map(|index| &old[index]) {
            Some((before, state)) if before.rule == loaded.rule => state.clone(),
            before => rebuild(&loaded.rule, before.map(|(before, state)| (&*before.rule, state))),
        };
        (loaded, state)
    });
    with_state.collect()
}
