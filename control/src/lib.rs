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
mod document;
mod error;
mod finish;
mod fleet;
mod health;
mod history;
mod plan;
mod publish;
mod rollout;
mod run;
mod status;
mod target;

use std::{fmt, time::SystemTime};

use rulecast_core::{
    Layout,
    store::{Actor, Store},
};

pub use self::{
    acks::{Ack, Acks, Receipt},
    document::Document,
    error::ControlError,
    fleet::{Instance, InstanceKind},
    health::{Health, Traffic},
    history::{Cause, Revision},
    plan::Plan,
    run::{Failure, Guard, Progress},
    status::{FleetStatus, KindStatus, Problem, ProblemType, RolloutStatus, StoredStatus},
    target::{InvalidShare, Share, Target},
};

/// The longest author and message that are stored, in bytes.
const MAX_NOTE_BYTES: usize = 500;

/// Operates one app's rules in one environment. It runs on the caller's Tokio runtime.
#[derive(Clone)]
pub struct Control {
    store: Store,
    layout: Layout,
    author: String,
}

impl Control {
    /// `author` is who the history and rollouts will say made each change.
    pub fn new(store: impl Into<Store>, layout: Layout, author: &str) -> Self {
        Self {
            store: store.into().acting_as(Actor::Operator(author)),
            layout,
            author: clipped(author),
        }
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

fn clipped(note: &str) -> String {
    note[..note.floor_char_boundary(MAX_NOTE_BYTES)].to_owned()
}

fn seconds_since_1970() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
