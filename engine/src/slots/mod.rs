//! The checks, one kind a file.

mod allowance;
mod authority;
mod breaker;
mod buckets;
mod cgroup;
mod check;
mod custom;
mod flow;
mod gateway;
mod load;
mod pacer;
mod param;
mod param_table;
mod system;
mod warm_up;

pub(crate) use self::{
    authority::AuthorityCheck,
    breaker::{BreakerCheck, BreakerListener},
    check::{
        Asked, Attempt, Bound, Burden, Check, Draft, Ending, Held, Need, Retry, Services, Split,
        Waiting,
    },
    flow::FlowCheck,
    gateway::{ApiGroupCheck, GatewayCheck, limited_value},
    load::HostProbe,
    param::ParamCheck,
    param_table::{HeldValues, ParamTable, ValuesInFlight},
    system::SystemCheck,
};
pub use self::{
    breaker::{BreakerChange, BreakerState},
    custom::Slot,
    load::{Load, LoadProbe},
};

/// Hands a macro every kind, in the order in which a call meets them, which is Java's. The rule
/// book, the bindings, the chain and the managers are made from this list, so a new kind is a
/// [`Check`] and a line here.
macro_rules! with_kinds {
    ($receiver:ident) => {
        $receiver! {
            /// The manager of the authority rules.
            authority: Authority(AuthoritySpec) => AuthorityCheck,
            /// The manager of the system rules.
            system: System(SystemSpec) => SystemCheck,
            /// The manager of the API groups.
            gw_api_group: GwApiGroup(ApiGroupSpec) => ApiGroupCheck,
            /// The manager of the gateway rules.
            gw_flow: GwFlow(GatewayFlowSpec) => GatewayCheck,
            /// The manager of the hot-parameter rules.
            param_flow: ParamFlow(ParamFlowSpec) => ParamCheck,
            /// The manager of the flow rules.
            flow: Flow(FlowSpec) => FlowCheck,
            /// The manager of the circuit breakers.
            degrade: Degrade(DegradeSpec) => BreakerCheck,
        }
    };
}
pub(crate) use with_kinds;
