//! Hot-parameter rules: a token bucket, a queue or a concurrency limit for each value.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rulecast_rules::rule::{Grade, ParamFlowSpec};

use super::{
    allowance::{Allowance, hold},
    check::{Attempt, Bound, Check, Draft, Services},
};
use crate::{
    arg::Arg,
    clock::{Nanos, SECOND},
    fleet::{Share, Value},
    rules::Loaded,
};

/// One rule's share of the table, on one resource.
pub(crate) struct ParamState {
    salt: u64,
    /// The thresholds of the rule's items, by the hash of their value.
    items: HashMap<u64, u32>,
    share: Share,
}

pub(crate) struct ParamCheck {
    loaded: Arc<Loaded<ParamFlowSpec>>,
    state: Arc<ParamState>,
    threshold: u64,
    allowance: Allowance,
    /// Its place in the chain.
    step: usize,
}

impl Check for ParamCheck {
    type Spec = ParamFlowSpec;
    type State = Arc<ParamState>;

    fn state(
        rule: &ParamFlowSpec,
        before: Option<(&ParamFlowSpec, &Self::State)>,
        services: &Services,
    ) -> Self::State {
        Self::shared_state(rule, before, services, Share::WHOLE)
    }

    fn shared_state(
        rule: &ParamFlowSpec,
        before: Option<(&ParamFlowSpec, &Self::State)>,
        services: &Services,
        share: Share,
    ) -> Self::State {
        let table = &services.params;
        // A bucket's stamp means nothing to a queue, nor a queue's to a bucket.
        let alike = before.filter(|(before, _)| before.queues() == rule.queues());
        let items = rule.param_flow_item_list.iter().filter_map(|item| {
            Some((table.hash(&item.value()?.into())?, share.of(item.count.into()) as u32))
        });
        Arc::new(ParamState {
            salt: alike.map_or_else(|| table.new_salt(), |(_, state)| state.salt),
            items: items.collect(),
            share,
        })
    }

    fn memory(rule: &ParamFlowSpec) -> Nanos {
        u64::from(rule.duration_in_sec) * SECOND
    }

    fn compile(rules: &[Bound<Self>], draft: &mut Draft<'_>) -> Vec<Self> {
        let check = |((loaded, state), step): (&Bound<Self>, _)| {
            let rule = &loaded.rule;
            let burst = state.share.of(rule.burst_count.into()) as u64;
            let max_wait_ms = rule.queues().then_some(rule.max_queueing_time_ms);
            Self {
                loaded: loaded.clone(),
                state: state.clone(),
                threshold: Allowance::threshold(state.share.of(rule.count)),
                allowance: Allowance::new(rule.grade, rule.duration_in_sec, burst, max_wait_ms),
                step,
            }
        };
        rules.iter().zip(draft.first_step..).map(check).collect()
    }

    fn loaded(&self) -> &Arc<Loaded<ParamFlowSpec>> {
        &self.loaded
    }

    /// Not inlined, or its divisions would be hoisted into the path of calls that have no such rule.
    #[inline(never)]
    fn admits(&self, attempt: &mut Attempt<'_>) -> bool {
        let table = &attempt.services.params;
        let refused = match attempt.call.arg(self.loaded.rule.param_idx) {
            Some(Arg::List(items)) => self.first_refused(items, attempt),
            value => value.filter(|value| {
                table.hash(value).is_some_and(|hash| !self.admits_value(value, hash, attempt))
            }),
        };
        attempt.refused = refused;
        refused.is_none()
    }
}

impl ParamCheck {
    /// As in Java, a null ends the check, and what earlier values took is not given back.
    #[inline(never)]
    fn first_refused<'a>(
        &self,
        items: &'a [Arg<'a>],
        attempt: &mut Attempt<'_>,
    ) -> Option<&'a Arg<'a>> {
        let (table, mut seen) = (&attempt.services.params, HashSet::default());
        let mut hashed = items.iter().map_while(|item| Some((item, table.hash(item)?)));
        let refused = hashed.find(|&(item, hash)| {
            if self.loaded.rule.grade == Grade::Concurrency && !seen.insert(hash) {
                // The list repeats a value. As in Java it counts again, but only other calls
                // can be the reason for a block.
                return !hold(hash ^ self.state.salt, u64::MAX, attempt);
            }
            !self.admits_value(item, hash, attempt)
        });
        refused.map(|(item, _)| item)
    }

    #[inline(always)]
    fn admits_value(&self, arg: &Arg<'_>, hash: u64, attempt: &mut Attempt<'_>) -> bool {
        self.loaded.mark_reached();
        let own = self.state.items.get(&hash).copied();
        let (threshold, key) = (own.map_or(self.threshold, Into::into), hash ^ self.state.salt);
        if let Share::Counted(quota) = &self.state.share {
            attempt.claim(&**quota, self.step, Some(Value { arg, hash, threshold: own }))
        } else {
            self.allowance.admits(key, threshold, attempt)
        }
    }
}
