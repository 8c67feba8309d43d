//! Showing a call to those who have no say in it: the shadows, the twin and the recorders.

use std::{mem::take, time::Duration};

use rulecast_rules::rule::Kind;

use super::{Engine, Inner};
use crate::{
    admission::Admission,
    blocked::Blocked,
    call::Call,
    entry::Entry,
    lookup,
    outcome::Outcome,
    recorder::Ticket,
    route::{Counted, Route},
    slots::{Attempt, Draft},
    thread_cache::HeldRoute,
};

impl Inner {
    /// Shows the recorders a call by a name that it never reached, as an earlier one blocked it. It
    /// is demand for this one all the same: it gets here once the other limit rises.
    pub fn record_unreached(&self, call: &Call<'_>) {
        let (registry, recorders) = (&self.registry, self.recorders.load());
        if recorders.is_empty() {
            return;
        }
        let resource = registry.resolve(call, registry.hash(call.resource), &registry.book.load());
        let shared = resource.is_shared().then_some(&*resource.name);
        let now = Duration::from_nanos(registry.services().clock.now());
        for ticket in Ticket::issue_at(&recorders, call, shared, now) {
            ticket.end(Duration::ZERO, Outcome::Blocked);
        }
    }

    /// Shows a decided call to the shadows and the recorders.
    #[cold]
    pub(super) fn conclude(
        &self,
        route: HeldRoute,
        attempt: &mut Attempt<'_>,
        verdict: Result<Counted, usize>,
    ) -> Result<Admission, Blocked> {
        let (call, blamed) = (attempt.call, verdict.err().map(|step| route.steps[step].kind()));
        let twin = verdict.ok().and_then(|_| self.show_to_twin(&route, attempt)).transpose();
        let spared_by = twin.as_ref().err().copied();
        let mut mirrored = self.mirror(&route, attempt, blamed.or(spared_by.map(Some)));
        let tickets = Ticket::issue(&self.recorders.load(), &route, attempt);
        let counted = match verdict {
            Ok(counted) => counted,
            Err(step) => {
                tickets.iter().for_each(|ticket| ticket.end(Duration::ZERO, Outcome::Blocked));
                mirrored.iter_mut().for_each(|entry| entry.set_outcome(Outcome::Blocked));
                return Err(Blocked::new(route, step, call, attempt.waiting, attempt.retry_at));
            }
        };
        mirrored.extend(twin.ok().flatten());
        let needs_name = route.is_shared && !attempt.services.slots.is_empty();
        let asked = take(&mut attempt.burden().asked);
        let mut entry = Entry::new(route, attempt, counted);
        if needs_name || spared_by.is_some() || !mirrored.is_empty() || !tickets.is_empty() {
            let extras = entry.observed();
            (extras.name, extras.shadows) = (needs_name.then(|| call.resource.into()), mirrored);
            (extras.tickets, extras.is_spared) = (tickets, spared_by.is_some());
        }
        Ok(Admission::of(entry, asked))
    }

    /// The entries of the shadows that let the call in. `blamed` is the kind of the step that
    /// blocked it, if one did. That would block it with another kind's candidate too.
    fn mirror(
        &self,
        route: &Route,
        attempt: &Attempt<'_>,
        blamed: Option<Option<Kind>>,
    ) -> Vec<Entry> {
        let waiting = attempt.waiting.of_a_copy();
        let show = |(kind, shadow): (Kind, &Option<Engine>)| {
            // That of the API groups is shown whole requests.
            let shadow = &shadow.as_ref().filter(|_| kind != Kind::GwApiGroup)?.inner;
            let enter = || shadow.enter(attempt.call, waiting).ok();
            let entry = blamed.is_none_or(|by| by == Some(kind)).then(enter).flatten();
            if let (None, Some(taps)) = (&entry, &route.taps) {
                taps.would_block(kind, attempt.call, attempt.lot);
            }
            entry
        };
        self.shadows.load().iter().filter_map(show).collect()
    }

    /// The twin's entry for a call that is let in, or the kind of the rule that blocks it there.
    /// Such a block is counted.
    fn show_to_twin(&self, route: &Route, attempt: &Attempt<'_>) -> Option<Result<Entry, Kind>> {
        let (twin, call) = (self.twin.load(), attempt.call);
        let twin = twin.as_ref()?;
        let (services, waiting) = (twin.registry.services(), attempt.waiting.of_a_copy());
        let (its_route, rough) = lookup::route(&twin.registry, call);
        let lane = its_route.lane();
        let mut copy = Attempt::new(call, services, waiting, lane.receive(rough, &route.clock));
        let looked = lane.look(&mut copy);
        let step = match looked.and_then(|()| lane.count(&copy)) {
            Ok(counted) => return Some(Ok(Entry::new(its_route, &mut copy, counted))),
            Err(step) => step,
        };
        route.gates[Draft::RESOURCE_GATE].node.count_would_block(call.count);
        let rule = its_route.steps[step].rule_use(Some(call.resource))?;
        let book = twin.registry.book.load();
        book.switching.as_ref()?.board.count(book.switched_as(rule), call.count);
        Some(Err(rule.kind))
    }
}
