//! Sentinel's rate limits and circuit breakers, hot-reloaded from Nacos, Apollo, etcd, ZooKeeper,
//! Redis, Consul or files.
//!
//! ```no_run
//! use rulecast::Rulecast;
//!
//! let rulecast = Rulecast::start("nacos://localhost:8848", "order-service", Some("prod"))?;
//!
//! match rulecast.entry("createOrder") {
//!     Ok(_entry) => { /* do the work; the call ends when `_entry` is dropped */ }
//!     Err(blocked) => eprintln!("{blocked}"),
//! }
//! # Ok::<(), rulecast::SetupError>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | keep every kind of rule in sync | [`Rulecast`], [`Builder`], [`Rulecast::from_env`] |
//! | run company-wide rules under the app's own | [`Builder::inherit`] |
//! | share one limit among all instances | [`Builder::cluster`], [`Rulecast::cluster`] |
//! | guard a piece of code | [`Engine::entry`], or the `resource` attribute |
//! | guard an axum or tonic server | `layer::RulecastLayer`, with the `axum` or `tower` feature |
//! | put a proxy's requests through gateway rules | [`Engine::http_entry`], [`gateway`] |
//! | put a breaker around a tower or tonic client | `layer::ClientLayer`, likewise |
//! | write rules in code | [`rule`], [`RuleManager::load_rules`] |
//! | wire sources as in Java, or watch a type of your own | [`DataSource`], [`RuleManager::register2property`] |
//! | see what is in force, and what each resource has done | [`Rulecast::status`], [`Engine::stats`] |
//! | see who was blocked | [`Engine::blocks`], [`engine::BlockLog`] |
//! | read from a store of your own | [`store`], [`Builder::on_store`] |
//! | publish and roll out from a program | `control`, with the feature of that name |
//! | export metrics | `metrics`, with the feature of that name |
//! | appear in Sentinel's Dashboard | `CommandPort`, with the `command-port` feature |

mod builder;
#[cfg(feature = "command-port")]
mod command_port;
pub mod engine;
mod environment;
mod error;
mod event;
pub mod gateway;
mod instance;
#[doc(hidden)]
pub mod internal;
#[cfg(feature = "tower")]
pub mod layer;
#[cfg(doctest)]
mod manual;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(feature = "metrics")]
mod readings;
mod schemes;
pub mod source;
pub mod status;

use std::{fmt, ops::Deref, sync::Arc};

pub use rulecast_base::{BoxError, Converter, Property, PropertyListener};
#[cfg(feature = "control")]
pub use rulecast_control as control;
use rulecast_core::sync::Syncer;
pub use rulecast_core::{
    DataSource, Layout, ReadableDataSource, SourceError, WritableDataSource, store,
};
#[cfg(feature = "apollo")]
pub use rulecast_datasource_apollo as apollo;
#[cfg(feature = "consul")]
pub use rulecast_datasource_consul as consul;
#[cfg(feature = "etcd")]
pub use rulecast_datasource_etcd as etcd;
pub use rulecast_datasource_file as file;
#[cfg(feature = "nacos")]
pub use rulecast_datasource_nacos as nacos;
#[cfg(feature = "redis")]
pub use rulecast_datasource_redis as redis;
#[cfg(feature = "zk")]
pub use rulecast_datasource_zk as zk;
pub use rulecast_engine::{
    Arg, Blocked, Call, Engine, EngineBuilder, Entry, Handle, ManualClock, Outcome, RuleManager,
    Slot, ToArg,
};
#[cfg(feature = "macros")]
pub use rulecast_macros::resource;
pub use rulecast_rules::{JsonConverter, RuleConverter, YamlConverter, diff, merge, read, rule};

#[cfg(feature = "command-port")]
pub use self::command_port::CommandPort;
pub use self::{
    builder::Builder,
    error::SetupError,
    event::Event,
    schemes::{open_presence, open_store},
};
use self::{
    rule::Rules,
    status::{ClusterStatus, Identity, Status},
};

/// An [`Engine`], which it dereferences to, whose rules follow a source.
///
/// It is cheap to clone. The reloads go on until the last clone, [`Handle`] or layer made from it
/// is dropped, and then leave no thread or socket behind.
#[derive(Clone)]
#[must_use = "requests must go through this value; dropping it stops the reloads"]
pub struct Rulecast {
    engine: Engine,
    instance: Arc<Instance>,
}

struct Instance {
    syncer: Syncer<Rules>,
    setup: Setup,
}

/// What was settled when an instance started.
struct Setup {
    layout: Layout,
    identity: Option<Identity>,
    cluster: tokio::sync::watch::Receiver<ClusterStatus>,
    _default_id: Option<instance::identity::Claim>,
    #[cfg(feature = "command-port")]
    command_port: Option<std::net::SocketAddr>,
}

impl Rulecast {
    /// Follows every kind of rule of `app` in `env`. It needs no async runtime.
    ///
    /// It blocks until the first load, for 5 s at most. A source that is down is no error: see
    /// [`ready`](Self::ready). In async code, use [`Builder::start_async`].
    pub fn start(source: &str, app: &str, env: Option<&str>) -> Result<Self, SetupError> {
        Self::builder(source, app).env(env).start()
    }

    /// Prepares to follow the rules of `app` in `source`, a URL or a directory.
    pub fn builder(source: &str, app: &str) -> Builder {
        Builder::new(open_store(source), app)
    }

    /// Whether each kind has its rules in every layer, or is known to have none. It suits a readiness
    /// probe.
    pub fn ready(&self) -> bool {
        self.status().ready()
    }

    /// The keys that are read, what is in force for each, and what was refused.
    pub fn status(&self) -> Status<Rules> {
        self.instance.syncer.status()
    }

    /// How this instance shares its fleet-wide rules: the fleet's size, and the backend's state.
    pub fn cluster(&self) -> ClusterStatus {
        self.instance.setup.cluster.borrow().clone()
    }

    /// The key of each kind.
    pub fn layout(&self) -> &Layout {
        &self.instance.setup.layout
    }

    /// Who this instance is to a rollout, unless it stays out of the fleet.
    pub fn identity(&self) -> Option<&Identity> {
        self.instance.setup.identity.as_ref()
    }

    /// Where the command port listens, if there is one.
    #[cfg(feature = "command-port")]
    pub fn command_port(&self) -> Option<std::net::SocketAddr> {
        self.instance.setup.command_port
    }
}

impl Deref for Rulecast {
    type Target = Engine;

    #[inline]
    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl fmt::Debug for Rulecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rulecast")
            .field("source", &self.status().source)
            .field("app", &self.layout().app())
            .field("env", &self.layout().env())
            .field("rules", &self.engine)
            .finish()
    }
}
