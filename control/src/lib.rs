//! What an operator does, on any store: publish, roll out, roll back, and see who runs what.
//!
//! Every change takes two steps. A `plan_*` method only reads, and gives a [`Plan`] to show.
//! [`Control::apply`] then writes it, unless what the plan was made from has changed.
//!
//! ```
//! # use std::time::Duration;
//! # use rulecast_control::{Control, ControlError, Share, Target};
//! # use rulecast_rules::rule::Rules;
//! # async fn release(control: Control, rules: Rules) -> Result<(), ControlError> {
//! let plan = control.plan_start(&rules, &Target::share(Share::Percent(10.0))).await?;
//! plan.changes.iter().for_each(|change| println!("{change}"));
//! let receipt = control.apply(&plan, "lower the limit for the sale").await?;
//! println!("{}", control.wait_for(&receipt, Duration::from_secs(20)).await?);
//! # Ok(())
//! # }
//! ```

mod acks;
mod apps;
mod catalog;
mod document;
mod enforced;
mod error;
mod finish;
mod fleet;
mod guard;
mod health;
mod history;
mod note;
mod plan;
mod publish;
mod restore;
mod rollback;
mod rollout;
mod status;
mod switches;
mod target;
pub mod traffic;
pub mod tree;
mod vacancy;
mod vetting;

use std::fmt;

/// A network, by which a rollout can select instances.
pub use ipnet::IpNet;
use rulecast_core::{
    Layout,
    clock::{self, WallClock},
    store::{Actor, KeyError, Store},
};
pub use rulecast_core::{
    history::Cause,
    rollout::{Limits, Selector, State as RolloutState},
};

pub use self::{
    acks::{Ack, Acks, Receipt},
    apps::{AppStatus, Apps, Overview, Scope},
    catalog::{Catalog, Place},
    document::Document,
    error::{ControlError, Lateness},
    fleet::{Instance, InstanceKind},
    guard::{Failure, Guard, InvalidSteps, Progress, Steps},
    health::{Assessment, Baseline, Excess, Health, Measure, Outcomes, Verdict},
    history::{HistoryEntry, HistoryPart, Revision, Unusable},
    note::Note,
    plan::Plan,
    status::{
        Accuracy, BackendUse, FleetLimit, FleetStatus, InheritedRule, KindStatus, LayerStatus,
        Mover, Problem, ProblemType, RolloutStatus, Runs, Standing, StoredStatus, Trouble,
    },
    switches::{
        LocalSwitches, SwitchChange, SwitchPlan, SwitchReceipt, SwitchRequest, SwitchRevision,
        SwitchStatus, SwitchesStatus,
    },
    target::{InvalidShare, Share, Target},
};

/// Operates one layer: an app's documents in one environment. It runs on the caller's Tokio runtime.
#[derive(Clone)]
pub struct Control {
    store: Store,
    layout: Layout,
    /// The apps that it is known to inherit from, the highest first.
    inherits: Vec<String>,
    author: String,
    clock: WallClock,
}

impl Control {
    /// `author` is who the history and rollouts will say made each change.
    pub fn new(store: impl Into<Store>, layout: Layout, author: &str) -> Self {
        let store = store.into().acting_as(Actor::Operator(author));
        Self {
            store,
            layout,
            inherits: Vec::new(),
            author: note::clipped(author),
            clock: clock::system,
        }
    }

    /// Names the apps that this one inherits from, each outranking those before it. The live
    /// instances tell that too, so this matters only while there are none.
    pub fn inheriting(self, apps: &[impl AsRef<str>]) -> Result<Self, KeyError> {
        let inherits =
            self.layout.layers(apps)?[1..].iter().map(|layer| layer.app().into()).collect();
        Ok(Self { inherits, ..self })
    }

    /// Takes the time of day from a simulation.
    #[doc(hidden)]
    pub fn with_clock(self, clock: WallClock) -> Self {
        Self { clock, ..self }
    }

    /// The keys that it works on.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Control({} in {})", self.layout.app(), self.store)
    }
}
