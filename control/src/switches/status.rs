//! Which switches are in force, what they have let through, and who does not obey them.

use std::collections::BTreeMap;

use rulecast_core::{fleet::AgentRole, key::Key, switches::Switch};
use serde::Serialize;

use crate::{Control, ControlError, Instance, Problem, Trouble};

/// The switches of one app.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct SwitchesStatus {
    /// Their key.
    pub key: Key,
    /// Those that have not expired; `None` if the key cannot be read.
    pub in_force: Option<Vec<SwitchStatus>>,
    /// The instances that have switches in their state directory.
    pub local: Vec<LocalSwitches>,
}

/// A switch that is in force.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct SwitchStatus {
    /// The switch.
    #[serde(flatten)]
    pub switch: Switch,
    /// The calls that it has let through on the live instances, and that its rules would have
    /// blocked; `None` if no instance says.
    pub would_block: Option<u64>,
}

/// The local switches of one instance.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct LocalSwitches {
    /// Its id.
    pub instance: String,
    /// How many are in force.
    pub switches: usize,
    /// Whether one of them lasts until it is enabled.
    pub endless: bool,
    /// If not, when the last of them ends, in seconds since 1970; `None` if the instance does not say.
    pub until: Option<u64>,
    /// The calls that they have let through, and that their rules would have blocked.
    pub would_block: u64,
}

impl Control {
    /// A rule that is off protects nothing, so every switch is a problem too.
    pub(crate) async fn switches_status(
        &self,
        instances: &[Instance],
    ) -> Result<(SwitchesStatus, Vec<Problem>), ControlError> {
        let (key, view) = (self.layout.switches().clone(), self.switches_if_readable().await?);
        let reports =
            || instances.iter().filter_map(|one| Some((&one.identity.id, one.switches.as_ref()?)));
        let local =
            reports().filter(|(_, report)| report.local > 0).map(|(id, report)| LocalSwitches {
                instance: id.clone(),
                switches: report.local,
                endless: report.local_until == Some(u64::MAX),
                until: report.local_until.filter(|&until| until < u64::MAX),
                would_block: report.local_would_block,
            });
        let mut status =
            SwitchesStatus { key: key.clone(), in_force: None, local: local.collect() };

        let now = (self.clock)();
        let in_force: Vec<_> = view.iter().flat_map(|view| view.switches.in_force(now)).collect();
        let mut problems = Vec::new();
        for &switch in &in_force {
            let seconds_left = switch.until.map(|until| until.saturating_sub(now / 1000));
            problems.push(
                Trouble::SwitchedOff { switch: switch.clone().into(), seconds_left }
                    .about(None, Vec::new()),
            );
        }
        if let Some(view) = &view {
            let counted = |&switch: &&Switch| {
                let id = switch.scope.id();
                // Java is not given the rules that are off, so a sum of 0 would reassure falsely.
                let counts =
                    reports().filter_map(|(_, report)| report.would_block.get(&id).copied());
                let is_java =
                    |one: &Instance| one.agent.is_some_and(|role| role != AgentRole::Checks);
                let has_java = instances.iter().any(is_java);
                SwitchStatus {
                    switch: switch.clone(),
                    would_block: counts
                        .reduce(u64::saturating_add)
                        .filter(|&sum| sum > 0 || !has_java),
                }
            };
            status.in_force = Some(in_force.iter().map(counted).collect());
            let is_held = !in_force.is_empty() || reports().any(|(_, report)| report.stored > 0);
            if view.stored.as_ref().map_or(is_held, |_| view.is_lost) {
                problems.push(Trouble::SwitchesLost { key }.about(None, Vec::new()));
            }
        }

        let version = view.as_ref().and_then(|view| view.version.as_ref());
        let mut groups = BTreeMap::new();
        for Instance { identity, switches: report, .. } in instances {
            let expected =
                in_force.iter().filter_map(|one| one.on_instance(Some(&identity.id))).count();
            let astray = match report {
                None => (expected > 0).then_some(Trouble::SwitchesIgnored),
                // With the stored version and another count, its clock disagrees about an expiry.
                Some(report) => (report.stored != expected
                    || expected > 0 && report.runs.as_ref() != version)
                    .then(|| Trouble::OtherSwitches { reason: report.reason.clone() }),
            };
            let local = (report.as_ref().filter(|its| its.local > 0))
                .map(|_| Trouble::LocalSwitches { app: self.layout.app().into() });
            for trouble in astray.into_iter().chain(local) {
                let problem = groups
                    .entry(trouble.to_string())
                    .or_insert_with(|| trouble.about(None, Vec::new()));
                problem.instances.push(identity.id.clone());
            }
        }
        problems.extend(groups.into_values());
        Ok((status, problems))
    }
}
