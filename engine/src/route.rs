//! Everything about a call that its resource, origin and context decide, worked out once.

use std::sync::{Arc, atomic::Ordering::Acquire};

use rulecast_rules::rule::{
    ANY_ORIGIN, AuthorityStrategy, FlowSpec, Kind, OTHER_ORIGINS, Strategy,
};
use smallvec::SmallVec;

use crate::{
    Call, Engine, Outcome,
    chain::Step,
    clock::{Clock, Nanos},
    engine::Services,
    registry::{Need, Registry},
    resource::{Resource, Split},
    rules::Plan,
    slots::{BreakerCheck, FlowCheck, HeldValues, ParamCheck, SystemCheck},
    stats::{Gate, Node},
};

/// Java's name for the context of a call that names none.
const DEFAULT_CONTEXT: &str = "sentinel_default_context";

pub(crate) struct RouteKey {
    pub resource: Arc<str>,
    origin: Box<str>,
    context: Box<str>,
    inbound: bool,
}

impl RouteKey {
    #[inline]
    pub fn is(&self, call: &Call<'_>) -> bool {
        self.inbound == call.inbound
            && same(&self.resource, call.resource)
            && same(&self.origin, call.origin)
            && same(&self.context, call.context)
    }
}

/// `a == b`, without a call of `memcmp` for the usual lengths. That is a tenth of a call's time,
/// and far more on the dangling pointer of an empty string.
#[inline(always)]
fn same(a: &str, b: &str) -> bool {
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    let (a, b) = (a.as_bytes(), b.as_bytes());
    a.len() == b.len()
        && match a.len() {
            0 => true,
            8..=16 => same_ends::<8>(a, b),
            17..=32 => same_ends::<16>(a, b),
            _ => std::ptr::eq(a, b) || a == b,
        }
}

/// Each thread compiles its own, so its reference count is not contended.
pub(crate) struct Route {
    pub key: RouteKey,
    pub hash: u64,
    resource: Arc<Resource>,
    version: u64,
    pub clock: Clock,
    pub steps: Box<[Step]>,
    /// The counters of the resource and, if there are any, of the origin, the context and all
    /// inbound calls.
    pub gates: Box<[Gate]>,
    /// The steps from here on want to know how a call ends.
    first_observer: usize,
    pub shadows: Box<[(Kind, Engine)]>,
    pub services: Arc<Services>,
    pub has_own_counters: bool,
    /// A spare route can outlive its engine, so it must keep nothing alive that anyone would notice.
    pub may_be_spare: bool,
}

impl Route {
    #[inline]
    pub fn is_current(&self) -> bool {
        self.resource.version.load(Acquire) == self.version
    }

    /// Gives back what a call held, and tells the first `steps_passed` steps how it ended.
    #[inline(always)]
    pub fn release(
        &self,
        held: &HeldValues,
        steps_passed: usize,
        outcome: Outcome,
        started: Nanos,
        now: Nanos,
    ) {
        for &value in held {
            self.services.params.release(value);
        }
        if self.first_observer < steps_passed {
            for step in &self.steps[self.first_observer..steps_passed] {
                step.finish(outcome, started, now, self);
            }
        }
    }

    pub fn compile(call: &Call<'_>, hash: u64, registry: &Registry) -> Self {
        let services = registry.services.clone();
        let (resource, version, book) = registry.resolve(call.resource);
        let plan = resource.plan(&book, &services);
        let mut draft = Draft::new(call, &plan, &resource, registry);

        draft.add_authority();
        if call.inbound {
            draft.add_system();
        }
        let params = plan.param.iter().map(|(loaded, state)| ParamCheck::new(loaded, state));
        draft.steps.extend(params.map(Step::Param));
        draft.add_flow();
        let first_observer = draft.steps.len();
        let breakers = plan.degrade.iter().map(|(loaded, state)| BreakerCheck::new(loaded, state));
        draft.steps.extend(breakers.map(Step::Breaker));
        draft.steps.extend(services.slots.iter().cloned().map(Step::Custom));

        let Draft { steps, gates, has_own_counters, .. } = draft;
        let name = if resource.is_shared() { call.resource.into() } else { resource.name.clone() };
        Self {
            key: RouteKey {
                resource: name,
                origin: call.origin.into(),
                context: call.context.into(),
                inbound: call.inbound,
            },
            hash,
            may_be_spare: has_own_counters
                && book.shadows.is_empty()
                && !services.holds_user_code(),
            resource,
            version,
            clock: services.clock.clone(),
            steps: steps.into(),
            gates: gates.into_boxed_slice(),
            first_observer,
            shadows: book.shadows.clone().into(),
            services,
            has_own_counters,
        }
    }
}

/// A route under construction.
struct Draft<'a> {
    call: &'a Call<'a>,
    plan: &'a Plan,
    registry: &'a Registry,
    context: &'a str,
    /// Whether a flow rule names the call's origin, so that `other` does not cover it.
    origin_is_named: bool,
    steps: Vec<Step>,
    gates: SmallVec<[Gate; 4]>,
    origin_gate: usize,
    context_gate: usize,
    has_own_counters: bool,
}

impl<'a> Draft<'a> {
    fn new(
        call: &'a Call<'a>,
        plan: &'a Plan,
        resource: &Resource,
        registry: &'a Registry,
    ) -> Self {
        let flow = || plan.flow.iter().map(|(loaded, _)| &loaded.rule);
        let context = if call.context.is_empty() { DEFAULT_CONTEXT } else { call.context };
        let mut draft = Self {
            call,
            plan,
            registry,
            context,
            origin_is_named: plan.names(Split::Origin, call.origin),
            steps: Vec::new(),
            gates: SmallVec::new(),
            origin_gate: 0,
            context_gate: 0,
            has_own_counters: !resource.is_shared(),
        };
        draft.add_gate(resource.node.clone());
        let mut split = |split, name, need| {
            let (node, is_own) = resource.split(split, name, need, registry);
            draft.has_own_counters &= is_own;
            draft.add_gate(node)
        };
        let origin_gate = (!call.origin.is_empty()).then(|| {
            let need = if plan.names(Split::Origin, call.origin) {
                Need::Named
            } else if flow().any(|rule| &*rule.limit_app == OTHER_ORIGINS) {
                Need::Covered
            } else {
                Need::Statistics
            };
            split(Split::Origin, call.origin, need)
        });
        let context_gate = if plan.names(Split::Context, context) {
            Some(split(Split::Context, context, Need::Named))
        } else {
            (!call.context.is_empty()).then(|| split(Split::Context, context, Need::Statistics))
        };
        draft.origin_gate = origin_gate.unwrap_or_default();
        draft.context_gate = context_gate.unwrap_or_default();
        draft
    }

    fn add_gate(&mut self, node: Arc<Node>) -> usize {
        self.gates.push(Gate::new(node));
        self.gates.len() - 1
    }

    fn add_authority(&mut self) {
        for loaded in &self.plan.authority {
            loaded.mark_reached();
            let listed = loaded.rule.origins().any(|origin| origin == self.call.origin);
            if listed == (loaded.rule.strategy == AuthorityStrategy::Deny) {
                self.steps.push(Step::Authority(loaded.clone()));
            }
        }
    }

    fn add_system(&mut self) {
        let gate = self.add_gate(self.registry.inbound.clone());
        for check in SystemCheck::all(&self.plan.system, self.registry) {
            check.limit(&mut self.gates[gate], self.steps.len());
            self.steps.push(Step::System(check));
        }
    }

    fn add_flow(&mut self) {
        for (loaded, state) in &self.plan.flow {
            let rule = &loaded.rule;
            if !self.covers_origin(rule) {
                continue;
            }
            let reference = rule.ref_resource.as_deref().unwrap_or_default();
            let gate = match rule.strategy {
                Strategy::Direct if &*rule.limit_app == ANY_ORIGIN => Some(0),
                Strategy::Direct => Some(self.origin_gate),
                Strategy::Chain if reference == self.context => Some(self.context_gate),
                Strategy::Chain => continue,
                Strategy::Relate => (reference == self.call.resource).then_some(0),
            };
            let check = match gate {
                Some(gate) => {
                    let check = FlowCheck::new(loaded, state, self.gates[gate].node.clone(), false);
                    check.limit(&mut self.gates[gate], self.steps.len());
                    check
                }
                None => FlowCheck::new(
                    loaded,
                    state,
                    self.registry.resolve(reference).0.node.clone(),
                    true,
                ),
            };
            self.steps.push(Step::Flow(check));
        }
    }

    fn covers_origin(&self, rule: &FlowSpec) -> bool {
        match &*rule.limit_app {
            ANY_ORIGIN => true,
            OTHER_ORIGINS => !self.call.origin.is_empty() && !self.origin_is_named,
            named => named == self.call.origin,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_that_differ_in_any_one_byte_are_told_apart() {
        for length in 0..40 {
            let name = "a".repeat(length);
            assert!(super::same(&name, &"a".repeat(length)));
            for at in 0..length {
                let other = format!("{}b{}", &name[..at], &name[at + 1..]);
                assert!(!super::same(&name, &other) && !super::same(&name, &name[1..]));
            }
        }
    }
}
