//! An HTTP request's way in: through each API group that has its path, and then by its own names.

mod path;
mod request;

use rulecast_rules::rule::Kind;
use smallvec::SmallVec;

pub(crate) use self::path::{GroupIndex, Path};
pub use self::{
    path::plain_path,
    request::{HttpCall, HttpRequest},
};
use crate::{
    admission::Admission,
    blocked::Blocked,
    book::RuleBook,
    call::Call,
    engine::{Engine, Inner},
    entry::Entry,
    internal::renamed,
    outcome::Outcome,
    slots::Waiting,
    stopwatch::Lot,
};

type Calls<'a> = SmallVec<[Call<'a>; 4]>;

impl Engine {
    /// Lets an HTTP request in, or says what blocked it. It enters each API group that has its path,
    /// and then its route, and meets the rules of every kind on each. One with neither is counted as
    /// `(unknown)`. System rules count it once.
    ///
    /// If a rule makes it wait, this blocks the thread, as [`entry`](Self::entry) does.
    pub fn http_entry(&self, request: HttpCall<'_>) -> Result<Entry, Blocked> {
        self.inner.admit_request(&request.call, request.routes(), Waiting::Asleep)?.wait_asleep()
    }

    /// As [`http_entry`](Self::http_entry), but waits without blocking, on any runtime.
    pub async fn http_entry_async(&self, request: HttpCall<'_>) -> Result<Entry, Blocked> {
        self.admit_http(request)?.wait().await
    }

    /// As [`http_entry`](Self::http_entry), but a request that would have to wait is blocked.
    pub fn try_http_entry(&self, request: HttpCall<'_>) -> Result<Entry, Blocked> {
        self.inner.admit_request(&request.call, request.routes(), Waiting::Never)?.without_waiting()
    }

    /// As [`http_entry`](Self::http_entry), but leaves any waiting to the caller.
    pub fn admit_http(&self, request: HttpCall<'_>) -> Result<Admission, Blocked> {
        self.inner.admit_request(&request.call, request.routes(), Waiting::LeftToCaller)
    }
}

impl Inner {
    /// Admits a request by its API groups, and then by its `own` names. `model` has the origin, the
    /// arguments and the request, and is itself the call where there is no other.
    #[inline]
    pub fn admit_request(
        &self,
        model: &Call<'_>,
        own: &[Call<'_>],
        waiting: Waiting,
    ) -> Result<Admission, Blocked> {
        match (model.request, own) {
            (Some(request), _) if self.registry.minds_paths() => {
                self.admit_by_path(&Path::new(request.path()), model, own, waiting)
            }
            (_, []) => self.admit(&model.inbound(), waiting),
            (_, [only]) => self.admit(&only.inbound(), waiting),
            (_, several) => self.admit_each(several, waiting),
        }
    }

    #[inline(never)]
    fn admit_by_path(
        &self,
        path: &Path<'_>,
        model: &Call<'_>,
        own: &[Call<'_>],
        waiting: Waiting,
    ) -> Result<Admission, Blocked> {
        let book = self.registry.book.load();
        let mut calls = calls_of_groups(&book, path, model, own);
        calls.extend_from_slice(own);
        if calls.is_empty() {
            calls.push(*model);
        }
        let mut decision = self.admit_each(&calls, waiting);
        for meter in book.meters.iter().filter(|meter| meter.kind == Kind::GwApiGroup) {
            let samples = meter.samples_of(path, Lot::draw());
            let copy = self.mirror_groups(path, model, own, waiting, decision.as_ref().err());
            samples.iter().filter(|_| copy.is_err()).for_each(|sample| sample.would_block());
            match &mut decision {
                Ok(admission) => {
                    let extras = admission.entry_mut().observed();
                    extras.samples.extend(samples);
                    extras.shadows.extend(copy.ok().flatten());
                }
                Err(blocked) => {
                    samples.iter().for_each(|sample| sample.blocked(blocked.kind()));
                    copy.into_iter().flatten().for_each(|mut it| it.set_outcome(Outcome::Blocked));
                }
            }
        }
        decision
    }

    /// Admits a request by each of some names, or by none. The first alone is inbound.
    fn admit_each(&self, calls: &[Call<'_>], waiting: Waiting) -> Result<Admission, Blocked> {
        let mut admitted = SmallVec::<[_; 3]>::new();
        for (place, call) in calls.iter().enumerate() {
            match self.admit(&Call { inbound: place == 0, ..*call }, waiting) {
                Ok(admission) => admitted.push(admission),
                Err(blocked) => {
                    admitted.iter_mut().for_each(|earlier| earlier.entry_mut().retract());
                    calls[place + 1..].iter().for_each(|later| self.record_unreached(later));
                    return Err(blocked);
                }
            }
        }
        Ok(Admission::of_all(admitted))
    }

    /// While a rollout's candidate is shadowed, puts a request through that one's groups. It fails
    /// if the request would be blocked with those in force.
    fn mirror_groups(
        &self,
        path: &Path<'_>,
        model: &Call<'_>,
        own: &[Call<'_>],
        waiting: Waiting,
        blocked: Option<&Blocked>,
    ) -> Result<Option<Entry>, ()> {
        let shadows = self.shadows.load();
        let Some(Engine { inner: shadow, .. }) = &shadows[Kind::GwApiGroup] else {
            return Ok(None);
        };
        let stands = |blocked: &Blocked| {
            blocked.kind() == Some(Kind::System)
                || own.iter().any(|call| call.resource == blocked.resource())
        };
        if blocked.is_some_and(stands) {
            return Err(());
        }
        let book = shadow.registry.book.load();
        let calls = calls_of_groups(&book, path, model, own);
        let enter = || shadow.admit_each(&calls, waiting.of_a_copy())?.without_waiting();
        (!calls.is_empty()).then(enter).transpose().map_err(drop)
    }
}

/// One for each name, though several groups and a route may share one.
fn calls_of_groups<'a>(
    book: &'a RuleBook,
    path: &Path<'_>,
    model: &Call<'a>,
    own: &[Call<'_>],
) -> Calls<'a> {
    let mut calls = Calls::new();
    for (_, group) in book.groups.matching(path) {
        let resource = &*group.api_name;
        let is_new = |calls: &[Call<'_>]| calls.iter().all(|call| call.resource != resource);
        if is_new(&calls) && is_new(own) {
            calls.push(renamed(*model, resource));
        }
    }
    calls
}
