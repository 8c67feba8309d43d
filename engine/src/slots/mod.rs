//! The checks, one kind a file. `chain.rs` puts them in order.

mod breaker;
mod cgroup;
mod custom;
mod flow;
mod load;
mod pacer;
mod param;
mod param_table;
mod system;
mod warm_up;

pub(crate) use self::{
    breaker::{Breaker, BreakerCheck},
    flow::{FlowCheck, FlowState},
    load::HostProbe,
    param::{ParamCheck, ParamState},
    param_table::{HeldValues, ParamTable},
    system::SystemCheck,
    warm_up::WarmUp,
};
pub use self::{
    breaker::{BreakerChange, BreakerState},
    custom::Slot,
    load::{Load, LoadProbe},
};
