//! An engine, as its users see it.

mod builder;
mod deciding;
mod inner;
mod observers;

use std::{any::Any, fmt, sync::Arc, time::Duration};

use rulecast_rules::rule::{Kind, Rules};

pub use self::builder::EngineBuilder;
pub(crate) use self::inner::{Inner, Registration, lend};
use crate::{
    admission::Admission,
    blocked::Blocked,
    blocks::{BlockLog, BlockStats},
    book::RuleBook,
    call::Call,
    entry::Entry,
    lookup,
    resource::ResourceStats,
    slots::Waiting,
    stats::Stats,
};

/// Enforces rules. It is cheap to clone, and clones share their rules and statistics.
#[derive(Clone)]
pub struct Engine {
    pub(crate) inner: Arc<Inner>,
    /// What feeds the rules. It has its own handles on `inner`, so it cannot live in there.
    pub(crate) owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl Engine {
    /// An engine with no rules, on the system's clock.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Prepares an engine with other settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// Lets a call in, or says what blocked it. If a queueing or a fleet-wide rule makes the call
    /// wait, this blocks the thread; in async code use [`entry_async`](Self::entry_async).
    #[inline]
    pub fn entry<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        self.inner.enter(&call.into(), Waiting::Asleep)
    }

    /// As [`entry`](Self::entry), but waits without blocking, on any runtime. Dropping the future
    /// gives back everything but the call's turn in the queue.
    #[inline]
    pub async fn entry_async<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        match self.admit(call)? {
            Admission::Now(entry) => Ok(entry),
            Admission::Queued(turn) => turn.wait().await,
        }
    }

    /// Decides at once, and leaves any waiting to the caller. It is for middleware that writes its
    /// futures by hand.
    #[inline]
    pub fn admit<'a>(&self, call: impl Into<Call<'a>>) -> Result<Admission, Blocked> {
        self.inner.admit(&call.into(), Waiting::LeftToCaller)
    }

    /// As [`entry`](Self::entry), but it never waits. A call that would have to queue is blocked,
    /// and takes no turn. A fleet-wide rule decides from what this instance knows.
    #[inline]
    pub fn try_entry<'a>(&self, call: impl Into<Call<'a>>) -> Result<Entry, Blocked> {
        self.inner.enter(&call.into(), Waiting::Never)
    }

    /// A handle that saves hashing the name on each call.
    pub fn handle(&self, resource: &str) -> Handle {
        Handle {
            engine: self.clone(),
            name: resource.into(),
            hash: self.inner.registry.hash(resource),
        }
    }

    pub(crate) fn book(&self) -> Arc<RuleBook> {
        self.inner.registry.book.load_full()
    }

    /// Replaces the rules of whichever kind `rules` has. On an engine that follows a source, they
    /// are in force only while the source has no document of that kind.
    pub fn load(&self, rules: &Rules) {
        self.inner.load(rules);
    }

    /// The rules of one kind that are in force, inherited ones and those that are switched off too.
    pub fn rules(&self, kind: Kind) -> Rules {
        self.book().rules(kind)
    }

    /// The statistics of one resource, once it has been called.
    pub fn stats(&self, resource: &str) -> Option<ResourceStats> {
        self.stats_where(|name| name == resource).pop()
    }

    /// The statistics of each resource whose name `wanted` accepts, in order of name.
    pub fn stats_where(&self, wanted: impl Fn(&str) -> bool) -> Vec<ResourceStats> {
        self.stats_in_turn(wanted, true).collect()
    }

    pub(crate) fn stats_in_turn(
        &self,
        wanted: impl Fn(&str) -> bool,
        with_parts: bool,
    ) -> impl Iterator<Item = ResourceStats> {
        let (registry, services) = (&self.inner.registry, self.inner.registry.services());
        // A reader can afford all the housekeeping that calls have not got round to.
        let now = services.clock.now();
        while lookup::keep_house(registry, now) {}

        let mut resources = registry.resources();
        resources.retain(|resource| wanted(&resource.name));
        resources.sort_by(|a, b| a.name.cmp(&b.name));
        let book = self.book();
        resources.into_iter().map(move |resource| resource.stats(&book, services, with_parts))
    }

    /// Who was blocked: the counts of each resource, origin and rule, in order of resource and
    /// origin. Those of a rule that is gone stay for a minute.
    pub fn blocks(&self) -> Vec<BlockStats> {
        let registry = &self.inner.registry;
        let now = registry.services().clock.now();
        while lookup::keep_house(registry, now) {}
        registry.services().block_table.stats(now)
    }

    /// Sets what the log says of blocked calls from now on.
    pub fn set_block_log(&self, detail: BlockLog) {
        self.inner.registry.services().block_table.set_log(detail);
    }

    /// The statistics of all inbound calls together.
    pub fn inbound_stats(&self) -> Stats {
        let registry = &self.inner.registry;
        registry.commons.inbound.stats(registry.services().clock.now())
    }

    /// The time on this engine's clock, since 1970.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.inner.registry.services().clock.now())
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self::new()
    }
}

impl AsRef<Self> for Engine {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Engine");
        for kind in Kind::ALL {
            shown.field(kind.name(), &self.rules(kind).len());
        }
        shown.field("fed", &self.owner.is_some()).finish()
    }
}

/// A resource whose name has been hashed once and for all. It follows reloads.
#[derive(Clone, Debug)]
pub struct Handle {
    engine: Engine,
    name: Arc<str>,
    hash: u64,
}

impl Handle {
    /// [`Engine::entry`] on this resource.
    #[inline]
    pub fn entry(&self) -> Result<Entry, Blocked> {
        self.engine.entry(self.call())
    }

    /// A call of this resource, to add to or to enter in another way.
    #[inline]
    pub fn call(&self) -> Call<'_> {
        Call { resource_hash: Some(self.hash), ..Call::new(&self.name) }
    }
}
