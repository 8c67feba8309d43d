//! What one rule allows this instance, until the rule, the fleet or a rollout changes.

use rulecast_rules::rule::AnyRule;

use crate::ledger::{Allowance, Seat};

pub(crate) struct Terms {
    /// Later terms have a higher one.
    pub serial: u64,
    pub rule: AnyRule,
    pub flow_id: i64,
    /// Names the rule's counter in the backend. The instances that share it are its *members*.
    pub pool: String,
    pub members: u64,
    /// The size of the fleet. Outside a rollout, all are members.
    pub instances: u64,
    /// The rule's threshold.
    pub count: f64,
    /// The fleet's tokens in a window, for each of the threshold's.
    pub scale: f64,
    pub window_secs: u32,
    pub seat: Seat,
    pub falls_back: bool,
    /// Whether the backend cannot count for these terms, and is only told what has passed.
    pub only_reports: bool,
}

impl Terms {
    /// The allowance of the rule, or of a value that has its `own` threshold.
    pub fn allowance(&self, own: Option<u32>) -> Allowance {
        let total = own.map_or(self.count, f64::from) * self.scale;
        Allowance::new(total, self.members, self.instances, self.seat, self.window_secs)
    }
}
