//! An [`Engine`](crate::Engine)'s statistics, its listeners' types, and admission in two steps.

pub use rulecast_engine::{
    Admission, BlockLog, BlockStats, BreakerChange, BreakerState, Counts, Load, LoadProbe, Managed,
    ResourceStats, Stats, Turn,
};
