//! Hot-parameter rules: a token bucket, a queue or a concurrency limit for each value.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rulecast_rules::rule::{Grade, ParamFlowSpec};

use super::param_table::{Bucket, ParamTable};
use crate::{Arg, chain::Attempt, clock::MILLISECOND, rules::Loaded};

/// One rule's share of the table, on one resource.
pub(crate) struct ParamState {
    salt: u64,
    /// The thresholds of the rule's items, by the hash of their value.
    items: HashMap<u64, u32>,
}

impl ParamState {
    pub fn new(
        rule: &ParamFlowSpec,
        before: Option<(&ParamFlowSpec, &Self)>,
        table: &ParamTable,
    ) -> Self {
        // A bucket's stamp means nothing to a queue, nor a queue's to a bucket.
        let alike = before.filter(|(before, _)| before.queues() == rule.queues());
        let items = (rule.param_flow_item_list.iter())
            .filter_map(|item| Some((table.hash(&item.value()?.into())?, item.count)));
        Self {
            salt: alike.map_or_else(|| table.new_salt(), |(_, state)| state.salt),
            items: items.collect(),
        }
    }
}

pub(crate) struct ParamCheck {
    pub loaded: Arc<Loaded<ParamFlowSpec>>,
    state: Arc<ParamState>,
    threshold: u64,
}

impl ParamCheck {
    pub fn new(loaded: &Arc<Loaded<ParamFlowSpec>>, state: &Arc<ParamState>) -> Self {
        let threshold = (loaded.rule.count as u64).min(u64::MAX / 2);
        Self { loaded: loaded.clone(), state: state.clone(), threshold }
    }

    /// Inlined, its divisions are hoisted into the path of every call.
    #[inline(never)]
    pub fn admits(&self, attempt: &mut Attempt<'_>, table: &ParamTable) -> bool {
        let (args, index) = (attempt.call.args, self.loaded.rule.param_idx as isize);
        let index =
            if index < 0 { args.len().checked_add_signed(index) } else { Some(index as usize) };
        match index.and_then(|index| args.get(index)) {
            Some(Arg::List(items)) => self.admits_each(items, attempt, table),
            Some(value) => {
                table.hash(value).is_none_or(|hash| self.admits_value(hash, attempt, table))
            }
            None => true,
        }
    }

    /// As in Java, a null ends the check, and what earlier values took is not given back.
    fn admits_each(
        &self,
        items: &[Arg<'_>],
        attempt: &mut Attempt<'_>,
        table: &ParamTable,
    ) -> bool {
        let mut seen = HashSet::default();
        items.iter().map_while(|item| table.hash(item)).all(|hash| {
            if self.loaded.rule.grade == Grade::Concurrency && !seen.insert(hash) {
                // A call is not in its own way.
                return hold(hash ^ self.state.salt, u64::MAX, attempt, table);
            }
            self.admits_value(hash, attempt, table)
        })
    }

    #[inline]
    fn admits_value(&self, hash: u64, attempt: &mut Attempt<'_>, table: &ParamTable) -> bool {
        self.loaded.mark_reached();
        let rule = &*self.loaded.rule;
        let threshold = self.state.items.get(&hash).map_or(self.threshold, |&count| count.into());
        let key = hash ^ self.state.salt;
        if threshold == 0 {
            false
        } else if rule.grade == Grade::Concurrency {
            hold(key, threshold, attempt, table)
        } else if rule.queues() {
            table.update(key, |last| take_turn(last, rule, threshold, attempt))
        } else {
            table.update(key, |bucket| take_tokens(bucket, rule, threshold, attempt))
        }
    }
}

fn hold(key: u64, most: u64, attempt: &mut Attempt<'_>, table: &ParamTable) -> bool {
    let held = table.hold(key, most);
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
    attempt: &Attempt<'_>,
) -> Option<Bucket> {
    let now = attempt.now / MILLISECOND;
    let capacity = threshold + u64::from(rule.burst_count);
    let Bucket { mut spent, mut stamp } = bucket.unwrap_or(Bucket { spent: 0, stamp: now });
    let idle = now.saturating_sub(stamp);
    if idle > duration_ms(rule) {
        let refill = idle.saturating_mul(threshold) / duration_ms(rule);
        (spent, stamp) = (spent.min(capacity).saturating_sub(refill), now);
    }
    spent += u64::from(attempt.call.count);
    (spent <= capacity).then_some(Bucket { spent, stamp })
}

fn take_turn(
    last: Option<Bucket>,
    rule: &ParamFlowSpec,
    threshold: u64,
    attempt: &mut Attempt<'_>,
) -> Option<Bucket> {
    let cost = f64::from(attempt.call.count) * duration_ms(rule) as f64 / threshold as f64;
    // Java's whole milliseconds would round a cost under one to a wrong rate, or to no limit.
    let unit = if cost >= 1.0 { MILLISECOND } else { 1 };
    let cost = ((cost * (MILLISECOND / unit) as f64).round() as u64).saturating_mul(unit);
    let now = (attempt.now + attempt.wait) / unit * unit;
    let turn = last.map_or(now, |last| last.stamp.saturating_add(cost).max(now));
    let wait = turn - now;
    let may_wait = attempt.may_wait() && wait < u64::from(rule.max_queueing_time_ms) * MILLISECOND;
    (wait == 0 || may_wait).then(|| {
        attempt.wait += wait;
        Bucket { spent: 0, stamp: turn }
    })
}
