use std::{
    cell::Cell,
    fmt,
    hint::cold_path,
    mem::ManuallyDrop,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use pin_project_lite::pin_project;

use crate::{
    blocked::Blocked,
    call::Call,
    clock::{Clock, Nanos},
    fleet::Refused,
    meter::{Sample, Taps},
    outcome::Outcome,
    recorder::Ticket,
    route::{Counted, uncount},
    slots::{Attempt, Burden, Ending, HeldValues, Waiting},
    stopwatch::{Arrival, Lap, Lot, Stopwatch},
    thread_cache::HeldRoute,
};

thread_local! {
    /// While a call's unfinished work is being dropped, the outcome of that call. The calls that
    /// the work had begun end in the same way.
    static CUT_SHORT: Cell<Option<Outcome>> = const { Cell::new(None) };
}

/// A call that was let in. Dropping it ends the call.
///
/// [`run`](Self::run) and [`run_async`](Self::run_async) tell breakers how the work ended, however
/// it did. An entry that is merely dropped is a success, unless it was told otherwise, its thread
/// is panicking, or it is part of another call's work that is dropped unfinished.
#[must_use = "the call ends when its entry is dropped"]
pub struct Entry {
    pub(crate) route: HeldRoute,
    stopwatch: Stopwatch,
    /// `None` until it is told.
    pub(crate) outcome: Option<Outcome>,
    /// `end` frees them, which saves the usual entry a call to find that there are none.
    details: ManuallyDrop<Option<Details>>,
}

/// What sets an entry apart from the usual one: a single call that has spent its lane's credit.
struct Details {
    wait: Nanos,
    count: u32,
    /// See [`Burden::borrows`].
    borrows: u8,
    /// Whether it is counted on its lane, and not at each gate.
    is_leased: bool,
    held: HeldValues,
    extras: Option<Box<Extras>>,
}

impl Default for Details {
    fn default() -> Self {
        let (wait, borrows, held, extras) = Default::default();
        Self { wait, count: 1, borrows, is_leased: true, held, extras }
    }
}

/// What few entries need.
#[derive(Default)]
pub(crate) struct Extras {
    /// The name that was called, where a custom slot needs it and the route does not have it.
    pub name: Option<Box<str>>,
    /// The same call in the engines that shadow this one. They end with it.
    pub shadows: Vec<Entry>,
    /// The same call by its other names, likewise.
    pub aliases: Vec<Entry>,
    /// The response time of a call that goes on as a stream.
    pub answered_after: Option<Nanos>,
    /// The counters of a rollout that have picked the call.
    pub samples: Vec<Sample>,
    /// Whether only a switch let the call in. A rollout counts it as blocked, since its rules will be
    /// enforced once the switch ends.
    pub is_spared: bool,
    /// The recorders that are to be told how it ends.
    pub tickets: Vec<Ticket>,
}

impl Extras {
    fn copies(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.shadows.iter_mut().chain(&mut self.aliases)
    }

    #[inline(never)]
    fn sampled(taps: &Taps, call: &Call<'_>, lot: Lot) -> Option<Box<Self>> {
        let samples = taps.samples(call, lot);
        (!samples.is_empty()).then(|| Box::new(Self { samples, ..Self::default() }))
    }
}

impl Entry {
    #[inline(always)]
    pub(crate) fn new(route: HeldRoute, attempt: &mut Attempt<'_>, counted: Counted) -> Self {
        let Counted { is_leased, stride } = counted;
        let &mut Attempt { call, rough, now, lot, wait, .. } = attempt;
        let extras = route.taps.as_ref().and_then(|taps| Extras::sampled(taps, call, lot));
        let mut stopwatch = Stopwatch::start(Arrival { rough, now, lot }, stride, &route.clock);
        if extras.is_some() {
            stopwatch.sharpen(&route.clock);
        }
        let Burden { held, borrows, .. } = attempt.burden.take().unwrap_or_default();
        let details = Details { wait, count: call.count, borrows, is_leased, held, extras };
        Self { route, stopwatch, outcome: None, details: ManuallyDrop::new(Some(details)) }
    }

    /// The entry of a single call that has spent its lane's credit, and takes nothing else along.
    #[inline(always)]
    pub(crate) fn usual(route: HeldRoute, arrival: Arrival, clock: &Clock) -> Self {
        let stopwatch = Stopwatch::start(arrival, route.lane().stride(), clock);
        Self { route, stopwatch, outcome: None, details: Default::default() }
    }

    pub(crate) fn wait(&self) -> Nanos {
        self.details.as_ref().map_or(0, |details| details.wait)
    }

    #[inline]
    pub(crate) fn extras(&self) -> Option<&Extras> {
        self.details.as_ref()?.extras.as_deref()
    }

    fn extras_mut(&mut self) -> &mut Extras {
        self.details.get_or_insert_default().extras.get_or_insert_default()
    }

    /// The extras of a call that has only just begun, for those who need its exact response time.
    pub(crate) fn observed(&mut self) -> &mut Extras {
        self.stopwatch.sharpen(&self.route.clock);
        self.extras_mut()
    }

    /// Does the call's work, and ends the call: as an error if the work gives one, or panics.
    #[inline]
    pub fn run<T, E>(self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.end_with(work())
    }

    /// As [`run`](Self::run), for async work. If the future is dropped before the work is done, as
    /// by a timeout, the call is [`Outcome::Abandoned`], unless [`set_outcome`](Self::set_outcome)
    /// has said otherwise. Set [`Outcome::Cancelled`] for work that may lose a `select!`.
    #[inline]
    pub fn run_async<T, E>(
        self,
        work: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, E>> {
        let watched = Watched::new(self, work);
        async move {
            let (result, entry) = watched.await;
            entry.end_with(result)
        }
    }

    /// Marks the call as failed. Java's `Tracer.trace`.
    #[inline]
    pub fn set_error(&mut self) {
        self.set_outcome(Outcome::Error);
    }

    /// Sets how the call counts when the entry is dropped.
    #[inline]
    pub fn set_outcome(&mut self, outcome: Outcome) {
        self.outcome = Some(outcome);
    }

    /// Ends the call, as an error if `result` is one, and hands `result` back.
    #[deprecated(note = "it misses a timeout or an early `?`; use `run` or `run_async`")]
    #[inline]
    pub fn finish<T, E>(self, result: Result<T, E>) -> Result<T, E> {
        self.end_with(result)
    }

    #[inline]
    fn end_with<T, E>(mut self, result: Result<T, E>) -> Result<T, E> {
        self.set_outcome(if result.is_ok() { Outcome::Success } else { Outcome::Error });
        result
    }

    /// How long queueing rules, or its priority, made the call wait.
    pub fn waited(&self) -> Duration {
        Duration::from_nanos(self.wait())
    }

    fn resource(&self) -> &str {
        self.extras().and_then(|extras| extras.name.as_deref()).unwrap_or(&self.route.resource)
    }

    /// Ends the call's response time, but not the call.
    pub(crate) fn mark_answered(&mut self) {
        let elapsed = self.stopwatch.lap(&self.route.clock, false).elapsed;
        self.route.steps.iter().for_each(|step| step.hear_answer(self.stopwatch.decided, elapsed));
        let extras = self.extras_mut();
        extras.answered_after = Some(elapsed);
        extras.copies().for_each(Self::mark_answered);
    }

    /// One entry for a call that was admitted by two names.
    pub(crate) fn join(mut self, alias: Self) -> Self {
        self.details.get_or_insert_default().wait = self.wait().max(alias.wait());
        self.extras_mut().aliases.push(alias);
        self
    }

    /// Turns a call that was counted as passed into one that was blocked.
    pub(crate) fn retract(&mut self) {
        let &mut Details { count, borrows, .. } = self.details.get_or_insert_default();
        uncount(&self.route.gates, count, self.stopwatch.decided, borrows);
        self.route.count_blocked(count);
        self.set_outcome(Outcome::Blocked);
    }

    /// Retracts a call that the fleet-wide rule of `step` has refused.
    pub(crate) fn revoke(mut self, step: usize, refused: Refused) -> Blocked {
        self.retract();
        let (count, route) = (self.details.get_or_insert_default().count, &self.route);
        route.report_block(step, count, None, route.clock.now());
        let call = Call::new(self.resource()).count(count);
        Blocked::new(route.clone(), step, &call, Waiting::LeftToCaller, refused.retry_at)
    }

    #[inline]
    fn final_outcome(&self) -> Outcome {
        let outcome = match (self.outcome, CUT_SHORT.get()) {
            _ if std::thread::panicking() => return Outcome::Error,
            (None, None) => return Outcome::Success,
            (None | Some(Outcome::Abandoned), Some(outer)) => outer,
            (Some(own), _) => own,
        };
        if outcome == Outcome::Abandoned && self.route.inbound {
            Outcome::Cancelled
        } else {
            outcome
        }
    }

    #[inline(never)]
    fn end(&mut self) {
        let mut details = self.details.take();
        self.end_as(self.final_outcome(), details.as_mut());
    }

    /// As [`end`](Self::end), compiled for a usual call that has succeeded.
    #[inline(never)]
    fn end_usual(&mut self) {
        self.end_as(Outcome::Success, None);
    }

    #[inline(always)]
    fn end_as(&self, outcome: Outcome, details: Option<&mut Details>) {
        let (route, lane, stopwatch) = (&*self.route, self.route.lane(), &self.stopwatch);
        let (clock, traits) = (lane.clock(), lane.traits());
        let Lap { now, elapsed } = stopwatch.lap(clock, details.is_none());
        let (count, is_leased) = details.as_ref().map_or((1, true), |it| (it.count, it.is_leased));
        let extras = details.as_ref().and_then(|details| details.extras.as_deref());
        let elapsed = extras.and_then(|extras| extras.answered_after).unwrap_or(elapsed);
        let counted = stopwatch.part_of_the_sum(elapsed, clock);
        if !lane.is_at(now, 0) {
            route.gates.iter().for_each(|gate| gate.node.advance(now));
        }
        if is_leased {
            lane.leave(count, counted, outcome);
        }
        if !is_leased || traits.is_watched {
            let gates = route.gates.iter().filter(|gate| !is_leased || gate.is_watched());
            gates.for_each(|gate| gate.node.leave(count, counted, outcome));
        }
        if traits.reports_times && route.times_all_inbound && outcome != Outcome::Blocked {
            route.gates.last().into_iter().for_each(|all| all.node.note_response_time(elapsed));
        }
        if traits.reports_times
            && let Some(taps) = &route.taps
        {
            let is_spared = extras.is_some_and(|extras| extras.is_spared);
            let outcome = if is_spared { Outcome::Blocked } else { outcome };
            taps.end(stopwatch, outcome, elapsed);
            for sample in extras.map_or(&[][..], |extras| &extras.samples) {
                sample.end(outcome, elapsed);
            }
        }
        if let Some(details) = &details {
            route.release(&details.held);
        }
        let ending = Ending { outcome, started: stopwatch.decided, elapsed, now, clock };
        let resource = || extras.and_then(|it| it.name.as_deref()).unwrap_or(&route.resource);
        lane.finish(lane.steps().len(), ending, resource);
        if let Some(Details { wait, extras: Some(extras), .. }) = details {
            extras.copies().for_each(|copy| copy.set_outcome(outcome));
            let ran = Duration::from_nanos(elapsed.saturating_sub(*wait));
            extras.tickets.iter().for_each(|ticket| ticket.end(ran, outcome));
        }
    }
}

impl Drop for Entry {
    /// Only its lane, the watched gates and the steps hear of a usual call that succeeds within a tick.
    fn drop(&mut self) {
        if self.details.is_some() || self.final_outcome() != Outcome::Success {
            cold_path();
            self.end();
        } else if self.stopwatch.shows_nothing() {
            self.route.lane().leave(1, 0, Outcome::Success);
            if self.route.lane().traits().hears_outcomes {
                self.route.lane().finish_at_once(self.stopwatch.decided);
            }
        } else {
            self.end_usual();
        }
        self.route.give_back();
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("resource", &self.resource())
            .field("outcome", &self.outcome)
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// A call's work. It gives the work's output and the entry, or abandons the call if dropped.
    pub struct Watched<F> {
        #[pin]
        work: Option<F>,
        entry: Option<Entry>,
    }

    impl<F> PinnedDrop for Watched<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(entry) = this.entry {
                let _outer = Restore(CUT_SHORT.replace(Some(entry.final_outcome())));
                this.work.set(None);
            }
        }
    }
}

/// Puts the earlier value of [`CUT_SHORT`] back, even if a destructor panics.
struct Restore(Option<Outcome>);

impl Drop for Restore {
    fn drop(&mut self) {
        CUT_SHORT.set(self.0);
    }
}

impl<F> Watched<F> {
    /// Watches the work of the call that `entry` let in. An outcome that the entry already has is
    /// the one that counts if the work is dropped.
    #[inline]
    pub fn new(mut entry: Entry, work: F) -> Self {
        entry.outcome.get_or_insert(Outcome::Abandoned);
        Self { work: Some(work), entry: Some(entry) }
    }
}

impl<F: Future> Future for Watched<F> {
    type Output = (F::Output, Entry);

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let work = this.work.as_pin_mut().expect("it is taken only on drop");
        let output = ready!(work.poll(context));
        Poll::Ready((output, this.entry.take().expect("polled after completion")))
    }
}
