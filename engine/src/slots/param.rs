//! Hot-parameter rules: a token bucket, a queue or a concurrency limit for each value.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rulecast_rules::rule::{Grade, ParamFlowSpec};

use super::{
    check::{Attempt, Bound, Check, Draft, Services},
    pacer::first_turn,
    param_table::Bucket,
};
use crate::{
    arg::Arg,
    clock::{MILLISECOND, Nanos},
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
    burst: u64,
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
        duration_ms(rule) * MILLISECOND
    }

    fn compile(rules: &[Bound<Self>], draft: &mut Draft<'_>) -> Vec<Self> {
        let check = |((loaded, state), step): (&Bound<Self>, _)| Self {
            loaded: loaded.clone(),
            state: state.clone(),
            threshold: (state.share.of(loaded.rule.count) as u64).min(u64::MAX / 2),
            burst: state.share.of(loaded.rule.burst_count.into()) as u64,
            step,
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

    #[inline]
    fn admits_value(&self, arg: &Arg<'_>, hash: u64, attempt: &mut Attempt<'_>) -> bool {
        self.loaded.mark_reached();
        let (rule, table) = (&*self.loaded.rule, &attempt.services.params);
        let own = self.state.items.get(&hash).copied();
        let (threshold, key) = (own.map_or(self.threshold, Into::into), hash ^ self.state.salt);
        if let Share::Counted(quota) = &self.state.share {
            attempt.claim(&**quota, self.step, Some(Value { arg, hash, threshold: own }))
        } else if threshold == 0 {
            false
        } else if rule.grade == Grade::Concurrency {
            hold(key, threshold, attempt)
        } else if rule.queues() {
            let mut passes = false;
            table.update(key, |last| {
                let stamp;
                (stamp, passes) = take_turn(last, rule, threshold, attempt);
                Some(Bucket { spent: 0, stamp })
            }) && passes
        } else {
            table.update(key, |bucket| take_tokens(bucket, rule, threshold, self.burst, attempt))
        }
    }
}

fn hold(key: u64, most: u64, attempt: &mut Attempt<'_>) -> bool {
    let held = attempt.services.values_in_flight.hold(key, most);
    attempt.held.extend(held.then_some(key));
    held
}

fn duration_ms(rule: &ParamFlowSpec) -> u64 {
    u64::from(rule.duration_in_sec) * 1000
}

#[inline]
fn take_tokens(
    bucket: Option<Bucket>,
    rule: &ParamFlowSpec,
    threshold: u64,
    burst: u64,
    attempt: &mut Attempt<'_>,
) -> Option<Bucket> {
    let now = attempt.now / MILLISECOND;
    let capacity = threshold + burst;
    let count = u64::from(attempt.call.count);
    let old = bucket.unwrap_or(Bucket { spent: 0, stamp: now });
    let Bucket { mut spent, mut stamp } = old;
    let idle = now.saturating_sub(stamp);
    if idle > duration_ms(rule) {
        let refill = idle.saturating_mul(threshold) / duration_ms(rule);
        (spent, stamp) = (spent.min(capacity).saturating_sub(refill), now);
    }
    if spent + count <= capacity {
        return Some(Bucket { spent: spent + count, stamp });
    }
    if count <= capacity {
        let lacking = (old.spent.min(capacity) + count).saturating_sub(capacity);
        let idle = lacking.saturating_mul(duration_ms(rule)).div_ceil(threshold);
        let refilled = old.stamp.saturating_add(idle.max(duration_ms(rule) + 1));
        attempt.retry_at = refilled.saturating_mul(MILLISECOND);
    }
    None
}

/// The stamp to record, and whether the call passes.
fn take_turn(
    last: Option<Bucket>,
    rule: &ParamFlowSpec,
    threshold: u64,
    attempt: &mut Attempt<'_>,
) -> (Nanos, bool) {
    let cost = f64::from(attempt.call.count) * duration_ms(rule) as f64 / threshold as f64;
    // Java's whole milliseconds would round a cost under one to a wrong rate, or to no limit.
    let unit = if cost >= 1.0 { MILLISECOND } else { 1 };
    let cost = ((cost * (MILLISECOND / unit) as f64).round() as u64).saturating_mul(unit);
    let now = (attempt.now + attempt.wait) / unit * unit;
    let max_wait = u64::from(rule.max_queueing_time_ms) * MILLISECOND;
    // A wait must be shorter than the maximum.
    let patience = if attempt.may_wait() { max_wait.saturating_sub(1) } else { 0 };
    let turn_after = |stamp: Nanos| stamp.saturating_add(cost).max(now);
    let (stamp, passes) = match last {
        None => first_turn(now, cost, duration_ms(rule) * MILLISECOND, max_wait),
        Some(last) if turn_after(last.stamp) - now <= patience => {
            attempt.wait += turn_after(last.stamp) - now;
            (turn_after(last.stamp), true)
        }
        Some(last) => (last.stamp, false),
    };
    if !passes {
        let from = turn_after(stamp).saturating_sub(patience);
        attempt.retry_at = from.checked_next_multiple_of(unit).unwrap_or_default();
    }
    (stamp, passes)
}
