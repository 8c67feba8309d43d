//! Working out this instance's terms for each fleet-wide rule.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rulecast_base::{Digest, text::json};
use rulecast_core::fleet::Channel;
use rulecast_engine::internal::{Fleet, Purpose, Share};
use rulecast_rules::rule::{AnyRule, FleetWide, Kind, Rules, Shape};
use tokio::sync::watch;

use crate::{census::Count, ledger::Seat, link::Link, quota::Counters, split::Split, terms::Terms};

pub(crate) struct Division {
    pub link: Arc<Link>,
    pub standing: Mutex<Standing>,
    /// Whether there has been a rule whose share depends on the fleet's size.
    pub needs_size: watch::Sender<bool>,
    pub counters: Counters,
    terms_made: AtomicU64,
}

/// All that shares depend on, apart from the rules.
#[derive(Default)]
pub(crate) struct Standing {
    /// The fleet as the store lists it.
    pub listed: Option<Count>,
    /// The instances that the backend hears from. They may include Java's, or unlisted ones.
    pub heard: u64,
    pub splits: HashMap<Kind, Vec<Split>>,
}

impl Standing {
    /// The fleet's size, if it is known.
    pub fn instances(&self) -> Option<u64> {
        let listed = self.listed.as_ref().map(|count| count.instances);
        listed.max(Some(self.heard).filter(|&heard| heard > 0))
    }

    /// Whether [`instances`](Self::instances) is more than a lower bound.
    pub fn knows_size(&self) -> bool {
        self.heard > 0 || self.listed.as_ref().is_some_and(|count| !count.is_partial)
    }

    fn seat(&self) -> Seat {
        match &self.listed {
            Some(count) => {
                Seat { is_even: count.seat.is_even && count.instances >= self.heard, ..count.seat }
            }
            None => Seat { place: fastrand::f64(), is_even: false },
        }
    }

    /// The rollout that decides whose tokens a rule has.
    fn split(&self, rule: &AnyRule, purpose: Purpose) -> Option<&Split> {
        self.splits.get(&rule.kind())?.iter().find(|split| match purpose {
            Purpose::Shadowing => split.channel == Channel::Shadow,
            _ => split.channel != Channel::Shadow && split.changes(rule),
        })
    }
}

impl Division {
    pub fn new(link: Arc<Link>) -> Self {
        Self {
            counters: Counters::new(link.clone()),
            link,
            standing: Mutex::default(),
            needs_size: watch::Sender::new(false),
            terms_made: AtomicU64::new(0),
        }
    }

    /// Whether a share is the rule's own threshold, however large the fleet.
    fn is_local(&self, limit: FleetWide) -> bool {
        !limit.is_total && (self.link.backend.is_none() || limit.shape == Shape::Uncountable)
    }
}

impl Fleet for Division {
    fn prepare(&self, rules: &Rules) {
        let depends = |rule: AnyRule| rule.fleet_wide().is_some_and(|limit| !self.is_local(limit));
        if !*self.needs_size.borrow() && rules.fleet_wide().into_iter().any(depends) {
            self.needs_size.send_replace(true);
        }
    }

    fn share(&self, rule: &AnyRule, ordinal: usize, purpose: Purpose) -> Share {
        let Some(limit) = rule.fleet_wide().filter(|&limit| !self.is_local(limit)) else {
            return Share::Divided(1);
        };
        let standing = self.standing.lock();
        let instances = standing.instances().unwrap_or(1);
        // Java's server has one count for a rule, and nothing but real calls may spend that.
        let asks_backend =
            self.link.is_ours() || self.link.backend.is_some() && purpose == Purpose::Enforcing;
        if limit.shape == Shape::Uncountable
            || limit.shape == Shape::ShapedRate && self.link.backend.is_none()
        {
            return Share::Divided(instances);
        }

        let split = standing.split(rule, purpose);
        let canaries =
            standing.listed.as_ref().map(|count| count.canaries.clone()).unwrap_or_default();
        let own_pool =
            split.filter(|split| split.channel != Channel::Stable).map(|split| &*split.rollout.id);
        let name = name_of(rule, ordinal, limit, purpose);
        let digest = Digest::of(json(&(&name, own_pool.filter(|_| self.link.is_ours())))).short();
        let for_each = if limit.is_total { 1 } else { instances };
        let terms = Terms {
            serial: self.terms_made.fetch_add(1, Relaxed),
            rule: rule.clone(),
            flow_id: limit.flow_id,
            pool: format!("{}/{}-{digest}", rule.kind(), limit.flow_id),
            count: limit.count,
            scale: for_each as f64 * f64::from(limit.window_secs) / f64::from(limit.period_secs),
            instances,
            members: split.map_or(instances, |split| split.members(instances, &canaries)),
            window_secs: limit.window_secs,
            seat: standing.seat(),
            falls_back: limit.falls_back,
            only_reports: own_pool.is_some() && !self.link.is_ours(),
        };
        Share::Counted(self.counters.quota(name, terms, asks_backend))
    }
}

/// What tells a rule's counter from others in its app. Releases that run side by side must agree on it.
fn name_of(rule: &AnyRule, ordinal: usize, limit: FleetWide, purpose: Purpose) -> String {
    let role = rule.role();
    let argument = if let AnyRule::ParamFlow(rule) = rule { Some(rule.param_idx) } else { None };
    let purpose = match purpose {
        Purpose::Enforcing => "",
        Purpose::Shadowing => "shadow",
        Purpose::Sparing => "off",
    };
    json(&(
        role.resource,
        role.origin,
        role.reference,
        argument,
        ordinal,
        limit.window_secs,
        purpose,
    ))
}
