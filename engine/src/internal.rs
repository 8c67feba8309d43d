//! What Rulecast's other crates need of an engine. It is no part of the API.

use std::{
    any::Any,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use rulecast_rules::{
    rule::{AnyRule, Kind, Rules},
    subject::Subject,
};

use crate::{
    admission::Admission,
    blocked::Blocked,
    call::Call,
    engine::{Engine, EngineBuilder, lend},
    entry::Entry,
    http::HttpRequest,
    meter::Meter,
    registry::UNKNOWN,
    resource::ResourceStats,
    slots::Waiting,
};
pub use crate::{
    clock::Nanos,
    entry::Watched,
    fleet::{Claim, Decision, Fleet, Pending, Purpose, Quota, Refused, Share, Value, Verdict},
    http::plain_path,
    meter::Reading,
    offers::Supplier,
    recorder::Recorder,
    remote::{count_remote, is_counted, take_tokens},
    rules::PatternIndex,
    switches::{RuleUse, Switchboard},
};

/// A handle on the same engine that also keeps `owner` alive, as do its clones.
pub fn keeping(engine: &Engine, owner: Arc<dyn Any + Send + Sync>) -> Engine {
    Engine { inner: engine.inner.clone(), owner: Some(owner) }
}

/// Replaces or withdraws, in one step, what some suppliers offer as the rules of `kind`.
pub fn offer(engine: &Engine, kind: Kind, changes: &[(Supplier, Option<&Rules>)]) {
    engine.inner.offer(kind, changes);
}

/// Stops checking the rules that `board` turns off, and counts what they would block. With `None`,
/// every rule is checked again.
pub fn switch_off(engine: &Engine, board: Option<Arc<dyn Switchboard>>) {
    engine.inner.switch_off(board);
}

/// The rules of one kind that are in force, and for each whether any call has reached it.
pub fn reach(engine: &Engine, kind: Kind) -> (Rules, Vec<bool>) {
    let book = engine.book();
    (book.rules(kind), book.reach(kind))
}

/// Each resource's statistics without its origins and contexts, one at a time, for those who read them
/// again and again. [`Engine::stats_where`] holds a minute of all of these at once.
pub fn overall_stats(engine: &Engine) -> impl Iterator<Item = ResourceStats> {
    engine.stats_in_turn(|_| true, false)
}

/// Starts or stops showing calls to a second engine that has `candidate` as its rules of `kind`.
/// That one never delays or blocks a call; its statistics tell what it would have done.
pub fn set_shadow(engine: &Engine, kind: Kind, candidate: Option<&Rules>) {
    let inner = &engine.inner;
    let _one_at_a_time = inner.changing_shadows.lock();
    let mut shadows = (**inner.shadows.load()).clone();
    shadows[kind] = candidate.map(|candidate| {
        let shadow = shadows[kind].take().unwrap_or_else(|| EngineBuilder::shadow_of(inner));
        shadow.load(candidate);
        shadow
    });
    inner.offers.between_loads(|| {
        if let (Kind::GwApiGroup, Some(shadow)) = (kind, &shadows[kind]) {
            Kind::ALL.into_iter().for_each(|other| lend(&engine.rules(other), shadow));
        }
        inner.shadows.store(Arc::new(shadows));
    });
    inner.review_plainness();
}

/// The engine that shadows this kind.
pub fn shadow(engine: &Engine, kind: Kind) -> Option<Engine> {
    engine.inner.shadows.load()[kind].clone()
}

/// Counts how an engine's calls end, for a rollout, until it is dropped.
pub struct Metering(Engine, Arc<Meter>);

impl Metering {
    /// Starts on the `subjects` of a rollout of `kind`, and on every other resource.
    pub fn start(engine: &Engine, kind: Kind, subjects: Vec<Subject>) -> Self {
        let metering = Self(engine.clone(), Arc::new(Meter::new(kind, subjects)));
        metering.change(|meters| meters.push(metering.1.clone()));
        metering
    }

    /// Takes what has been counted. Read it about once a second: between two readings, a thousand
    /// calls of each subject or resource are counted exactly, and more by a sample.
    pub fn read(&self) -> Reading {
        self.1.read()
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Meter>>)) {
        let inner = &self.0.inner;
        inner.offers.between_loads(|| inner.registry.change_meters(change));
    }
}

impl Drop for Metering {
    fn drop(&mut self) {
        self.change(|meters| meters.retain(|meter| !Arc::ptr_eq(meter, &self.1)));
    }
}

/// Shows an engine's calls to a recorder, until it is dropped.
pub struct Recording(Engine, Arc<dyn Recorder>);

impl Recording {
    /// Starts with the next call.
    pub fn start(engine: &Engine, recorder: Arc<dyn Recorder>) -> Self {
        let recording = Self(engine.clone(), recorder);
        recording.change(|recorders| recorders.push(recording.1.clone()));
        recording
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<dyn Recorder>>)) {
        let inner = &self.0.inner;
        let _one_at_a_time = inner.changing_shadows.lock();
        let mut recorders = (**inner.recorders.load()).clone();
        change(&mut recorders);
        inner.recorders.store(Arc::new(recorders));
        inner.review_plainness();
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.change(|recorders| recorders.retain(|recorder| !Arc::ptr_eq(recorder, &self.1)));
    }
}

/// Has `fleet` divide the engine's fleet-wide rules. Call it again whenever the shares change.
pub fn share(engine: &Engine, fleet: &Arc<dyn Fleet>) {
    engine.inner.share(fleet);
}

/// The engine's clock. It does not keep the engine alive.
pub fn clock(engine: &Engine) -> impl Fn() -> Nanos + Send + Sync + use<> {
    let clock = engine.inner.registry.services().clock.clone();
    move || clock.now()
}

/// Marks a call whose name may be junk. Unless a rule covers the name or it has counters already,
/// the call is counted under `(unknown)`.
pub fn doubtful(call: Call<'_>) -> Call<'_> {
    Call { is_doubtful: true, ..call }
}

/// The same call by a name that is not doubtful.
pub fn renamed<'a>(call: Call<'a>, resource: &'a str) -> Call<'a> {
    Call { resource, resource_hash: None, is_doubtful: false, ..call }
}

/// Whether this call is counted under `(unknown)`, by its last name.
#[inline]
pub fn is_unknown(entry: &Entry) -> bool {
    let last = entry.extras().and_then(|extras| extras.aliases.last()).unwrap_or(entry);
    last.route.is_shared && *last.route.resource == *UNKNOWN
}

/// Gives a name counters of its own, if there is room, so that it is no longer unknown.
pub fn make_known(engine: &Engine, resource: &str) {
    let registry = &engine.inner.registry;
    registry.resolve(&Call::new(resource), registry.hash(resource), &registry.book.load());
}

/// Whether a rule, in force or in a rollout, may be for a name with a prefix, such as `POST:/login`.
/// It saves asking [`tells_apart`] where none is.
#[inline]
pub fn may_have_prefixes(engine: &Engine) -> bool {
    engine.inner.registry.minds_prefixes() || !engine.inner.is_plain.load(Relaxed)
}

/// Whether a rule covers `name` but not `other`, in force or in a rollout. Only the patterns that
/// `counts` accepts are considered.
pub fn tells_apart(
    engine: &Engine,
    name: &str,
    other: &str,
    counts: impl Fn(&str) -> bool,
) -> bool {
    let in_book = |engine: &Engine| {
        let book = engine.inner.registry.book.load();
        let is_apart =
            |pattern: &&str| counts(pattern) && !book.patterns_matching(other).contains(pattern);
        // Instances without the rule must meter its calls too, for the canaries to be compared with.
        let is_metered =
            |rule: &AnyRule| (!rule.is_pattern() || counts(rule.resource())) && !rule.covers(other);
        book.names(name, engine.inner.registry.hash(name))
            || book.patterns_matching(name).iter().any(is_apart)
            || book.meters.iter().any(|meter| meter.rules_on(name).any(is_metered))
    };
    in_book(engine) || engine.inner.shadows.load().values().flatten().any(in_book)
}

/// Gives a call the request whose values gateway rules limit.
pub fn with_request<'a>(call: Call<'a>, request: &'a dyn HttpRequest) -> Call<'a> {
    call.request(request)
}

/// Admits a request by its API groups, and then by each of `names`. Only the first that it enters is
/// inbound, so that system rules count it once.
#[inline]
pub fn admit_request<const N: usize>(
    engine: &Engine,
    names: [Call<'_>; N],
) -> Result<Admission, Blocked> {
    engine.inner.admit_request(&names[0], &names, Waiting::LeftToCaller)
}

/// Ends a call's response time, at the head of a response whose stream is part of the call.
pub fn mark_answered(entry: &mut Entry) {
    entry.mark_answered();
}
