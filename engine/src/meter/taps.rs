//! The counters that the calls of one route add to.

use std::sync::Arc;

use rulecast_rules::{
    rule::{AnyRule, Kind},
    subject::Subject,
};
use smallvec::SmallVec;

use super::{Meter, Metered, counter::Counter};
use crate::{
    arg::Arg,
    call::Call,
    clock::Nanos,
    outcome::Outcome,
    rules::Coverage,
    slots::limited_value,
    stopwatch::{Lot, Stopwatch},
};

/// A counter that takes only the calls of this subject.
type ChoosyTap = (Arc<Counter>, Kind, Arc<Metered>);

/// Each counter is beside the kind of its rollout.
#[derive(Default)]
pub(crate) struct Taps {
    /// Those that count every call of the route.
    always: SmallVec<[(Arc<Counter>, Kind); 2]>,
    /// Those for which each call has to be looked at.
    sometimes: SmallVec<[ChoosyTap; 1]>,
}

/// A call that a counter has taken, and is yet to hear the end of.
pub(crate) struct Sample(Arc<Counter>, u64);

impl Sample {
    pub(super) fn take(counter: &Arc<Counter>, lot: Lot) -> Option<Self> {
        lot.weight(counter.stride()).map(|weight| Self(counter.clone(), weight))
    }

    /// Ends it as blocked by a rule of this kind, in a rollout of API groups.
    pub fn blocked(&self, by: Option<Kind>) {
        count_block(&self.0, self.1, Kind::GwApiGroup, by);
    }

    pub fn would_block(&self) {
        self.0.count_would_block(self.1);
    }

    pub fn end(&self, outcome: Outcome, elapsed: Nanos) {
        self.0.count(self.1, outcome, elapsed);
    }
}

impl Taps {
    /// The taps of the route that `call` takes. `is_mixed` says that calls
    /// with other origins or contexts take it too.
    pub fn of(
        meters: &[Arc<Meter>],
        (resource, coverage): (&Arc<str>, &Coverage),
        call: &Call<'_>,
        is_mixed: bool,
    ) -> Option<Box<Self>> {
        let mut taps = (!meters.is_empty()).then(Box::<Self>::default)?;
        for meter in meters {
            let subjects = meter.subjects_on(coverage, call.inbound);
            if !subjects.iter().any(|one| one.is_all_of(resource)) {
                taps.always.push((meter.counter_of(resource), meter.kind));
            }
            for one in subjects {
                let subject = &one.subject;
                let is_unsure = is_mixed && subject.is_about_callers();
                if is_unsure || subject.is_about_values() {
                    taps.sometimes.push((one.counter().clone(), meter.kind, one.clone()));
                } else if covers(subject, call) {
                    taps.always.push((one.counter().clone(), meter.kind));
                }
            }
        }
        Some(taps)
    }

    /// Whether a call has to be shown to [`samples`](Self::samples) as it begins.
    pub fn look_at_calls(&self) -> bool {
        !self.sometimes.is_empty()
    }

    /// Counts the end of a call for the counters that take all the route's calls. Their sample is
    /// within that of the calls which are timed exactly.
    #[inline]
    pub fn end(&self, stopwatch: &Stopwatch, outcome: Outcome, elapsed: Nanos) {
        let Stopwatch { lot, stride, .. } = *stopwatch;
        if lot.weight(stride).is_none() {
            return;
        }
        for (counter, _) in &self.always {
            if let Some(weight) = lot.weight(counter.stride().max(stride.into())) {
                counter.count(weight, outcome, elapsed);
            }
        }
    }

    /// The other counters that take this call, each with its weight.
    #[inline]
    fn samplers(&self, call: &Call<'_>, lot: Lot) -> impl Iterator<Item = (&Arc<Counter>, u64)> {
        self.sometimes.iter().filter_map(move |(counter, _, one)| {
            let weight = lot.weight(counter.stride()).filter(|_| covers(&one.subject, call))?;
            Some((counter, weight))
        })
    }

    pub fn has_samples(&self, call: &Call<'_>, lot: Lot) -> bool {
        self.samplers(call, lot).next().is_some()
    }

    pub fn samples(&self, call: &Call<'_>, lot: Lot) -> Vec<Sample> {
        self.samplers(call, lot).map(|(counter, weight)| Sample(counter.clone(), weight)).collect()
    }

    /// Gives `count` each counter that takes this call, with its weight and its rollout's kind.
    #[inline]
    fn each_taker(&self, call: &Call<'_>, lot: Lot, count: impl Fn(&Counter, u64, Kind)) {
        let offer = |counter: &Counter, kind| {
            if let Some(weight) = lot.weight(counter.stride()) {
                count(counter, weight, kind);
            }
        };
        for (counter, kind) in &self.always {
            offer(counter, *kind);
        }
        for (counter, kind, _) in
            self.sometimes.iter().filter(|(.., one)| covers(&one.subject, call))
        {
            offer(counter, *kind);
        }
    }

    /// Whether any counter could take a call with this lot. Under a flood, hardly one does.
    #[inline(always)]
    pub fn may_take(&self, lot: Lot) -> bool {
        let takes = |(counter, _): &(Arc<Counter>, _)| lot.weight(counter.stride()).is_some();
        self.look_at_calls() || self.always.iter().any(takes)
    }

    /// Counts a call that a step blocked.
    #[inline(never)]
    pub fn blocked(&self, call: &Call<'_>, lot: Lot, by: impl Fn() -> Option<Kind>) {
        self.each_taker(call, lot, |counter, weight, kind| {
            count_block(counter, weight, kind, by())
        });
    }

    /// Counts a call that would be blocked if the shadow of `shadowed` were in force.
    pub fn would_block(&self, shadowed: Kind, call: &Call<'_>, lot: Lot) {
        self.each_taker(call, lot, |counter, weight, kind| {
            if kind == shadowed {
                counter.count_would_block(weight);
            }
        });
    }
}

fn count_block(counter: &Counter, weight: u64, rollout: Kind, by: Option<Kind>) {
    counter.count(weight, Outcome::Blocked, 0);
    if by.is_some_and(|by| by != rollout && matches!(by, Kind::Degrade | Kind::System)) {
        counter.count_tripped(weight);
    }
}

/// Whether a call of one of the subject's resources is one of its calls.
#[inline]
fn covers(subject: &Subject, call: &Call<'_>) -> bool {
    if let AnyRule::GwFlow(rule) = &subject.rule {
        return rule.param_item.is_none() || limited_value(rule, call).is_some();
    }
    let has_argument = |index| match (call.arg(index), &subject.value) {
        (None | Some(Arg::Null), _) => false,
        (Some(_), None) => true,
        (Some(argument), Some(value)) => holds(argument, value),
    };
    subject.argument.is_none_or(has_argument)
        && subject.callers.include(call.origin)
        && subject.context.as_ref().is_none_or(|context| context == call.context_or_default())
}

fn holds(argument: &Arg<'_>, value: &str) -> bool {
    match argument {
        Arg::Null => false,
        Arg::Int(number) => value.parse() == Ok(*number),
        Arg::Text(text) => text == value,
        Arg::List(items) => items.iter().any(|item| holds(item, value)),
    }
}
