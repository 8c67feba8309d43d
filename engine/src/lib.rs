//! Rule managers and enforcement. No network, and no async runtime of its own.
//!
//! ```
//! use rulecast_rules::rule::FlowRule;
//! use rulecast_engine::Engine;
//!
//! let engine = Engine::new();
//! engine.flow().load_rules(vec![FlowRule::concurrency("export", 1).build()?]);
//!
//! let first = engine.entry("export")?;
//! assert!(engine.entry("export").is_err());
//! drop(first);
//! assert!(engine.entry("export").is_ok());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How a call is decided
//!
//! The first call with some resource, origin and context compiles a *route*: the checks that apply,
//! in order, and the counters to update (`route/`). Later calls find it in their thread's cache
//! (`lookup.rs`). After a reload each route is compiled again, around the state that its rules
//! already have (`binding.rs`).

mod admission;
mod arg;
mod binding;
mod blocked;
mod blocks;
mod book;
mod call;
mod clock;
mod engine;
mod entry;
mod fleet;
mod http;
#[doc(hidden)]
pub mod internal;
mod lookup;
mod manager;
mod meter;
mod name_hash;
mod offers;
mod outcome;
mod panics;
mod pool;
mod recorder;
mod registry;
mod remote;
mod resource;
mod route;
mod rules;
mod sieve;
mod slots;
mod stats;
mod stopwatch;
mod switches;
mod thread_cache;

pub use self::{
    admission::{Admission, Turn},
    arg::{Arg, ToArg},
    blocked::Blocked,
    blocks::{BlockLog, BlockStats},
    call::Call,
    clock::ManualClock,
    engine::{Engine, EngineBuilder, Handle},
    entry::Entry,
    http::{HttpCall, HttpRequest},
    manager::{Managed, RuleManager},
    outcome::Outcome,
    resource::ResourceStats,
    slots::{BreakerChange, BreakerState, Load, LoadProbe, Slot},
    stats::{Counts, Stats},
};
