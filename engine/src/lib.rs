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
//! The first call of a thread with some resource, origin and context compiles a *route*: the checks
//! that apply, in order, and the counters to update. Later calls find it with one hash lookup and
//! walk it (`chain.rs`). A reload marks the resources whose rules changed, and their routes are
//! compiled again around the state that they already have.

mod admission;
mod arg;
mod blocked;
mod call;
mod chain;
mod clock;
mod engine;
mod entry;
mod registry;
mod resource;
mod route;
mod route_cache;
mod rules;
mod slots;
mod stats;

pub use self::{
    admission::{Admission, Turn},
    arg::{Arg, ToArg},
    blocked::Blocked,
    call::{Call, Handle},
    clock::ManualClock,
    engine::{Engine, EngineBuilder},
    entry::{Entry, Outcome},
    rules::{Managed, RuleManager},
    slots::{BreakerChange, BreakerState, Load, LoadProbe, Slot},
    stats::{Counts, ResourceStats, Stats},
};
