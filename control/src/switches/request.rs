//! What `disable` and `enable` do to a document of switches. No I/O.

use std::{fmt, time::Duration};

use rulecast_core::switches::{Switch, SwitchScope, Switches};
use rulecast_rules::rule::Kind;
use serde::Serialize;

use crate::ControlError;

/// How many switches and exceptions an app may have together.
const MOST_SWITCHES: usize = 100;
/// The longest resource or instance id that a switch may name, in bytes.
const LONGEST_NAME: usize = 1024;
/// For how long, at most, the same `disable` with an expiry is a repeat and not an extension.
const REPEAT_SECONDS: u64 = 60;

/// What an operator asks of an app's switches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SwitchRequest {
    /// Turn these rules off, for this long or until they are enabled.
    Disable(SwitchScope, Option<Duration>),
    /// Turn these rules on again, even where a wider switch stays.
    Enable(SwitchScope),
}

/// One difference between two documents of switches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(tag = "change", rename_all = "lowercase")]
#[non_exhaustive]
pub enum SwitchChange {
    /// This switch is new, or replaces one with its scope.
    Disabled(Switch),
    /// These rules are on again.
    Enabled(SwitchScope),
}

impl fmt::Display for SwitchChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled(switch) => write!(f, "disable {switch}"),
            Self::Enabled(scope) => write!(f, "enable {scope}"),
        }
    }
}

/// Who writes, why, and when in ms since 1970.
pub(super) struct Signature<'a> {
    pub author: &'a str,
    pub message: String,
    pub millis: u64,
}

impl SwitchRequest {
    /// The rules that it is about.
    pub fn scope(&self) -> &SwitchScope {
        let (Self::Disable(scope, _) | Self::Enable(scope)) = self;
        scope
    }

    /// What `old` becomes, without the switches that have expired. `patterns` are those of the
    /// rules that cover the request's resource.
    pub(super) fn outcome(
        &self,
        old: &Switches,
        patterns: &[String],
        signature: Signature<'_>,
    ) -> Result<Switches, ControlError> {
        let SwitchScope { resource, instance, .. } = self.scope();
        if resource.iter().chain(instance).any(|name| name.is_empty() || name.len() > LONGEST_NAME)
        {
            return Err(ControlError::UnusableSwitchName { limit: LONGEST_NAME });
        }
        let mut switches: Vec<_> = old.in_force(signature.millis).cloned().collect();
        let size = |all: &[Switch]| all.iter().map(|one| 1 + one.except.len()).sum::<usize>();
        let most = MOST_SWITCHES.max(size(&switches));
        match self {
            Self::Disable(scope, time) => disable(&mut switches, scope, *time, signature),
            Self::Enable(scope) => enable(&mut switches, scope, patterns),
        }
        if size(&switches) > most {
            return Err(ControlError::TooManySwitches { limit: MOST_SWITCHES });
        }
        Ok(Switches { switches })
    }
}

fn disable(
    switches: &mut Vec<Switch>,
    scope: &SwitchScope,
    time: Option<Duration>,
    by: Signature<'_>,
) {
    let end = |time| Duration::from_millis(by.millis + 999).saturating_add(time).as_secs();
    let mut new = Switch::new(scope.clone(), by.author, by.millis / 1000);
    (new.until, new.message) = (time.map(end), by.message);
    let leeway = time.map_or(0, |time| (time.as_secs() / 10).clamp(1, REPEAT_SECONDS));
    let is_repeat_of = |old: &Switch| {
        let ends_alike = match (old.until, new.until) {
            (Some(old), Some(new)) => old.abs_diff(new) <= leeway,
            (old, new) => old == new,
        };
        old.scope == *scope && old.except.is_empty() && ends_alike
    };
    if !switches.iter().any(is_repeat_of) {
        switches.retain(|old| old.scope != *scope);
        switches.push(new);
    }
}

fn enable(switches: &mut Vec<Switch>, scope: &SwitchScope, patterns: &[String]) {
    switches.retain(|switch| !scope.contains(&switch.scope));
    let as_patterns: Vec<_> = patterns.iter().map(|text| scope.clone().resource(text)).collect();
    let kind = scope.kind.as_deref().and_then(|kind| kind.parse::<Kind>().ok());
    for switch in switches {
        let is_concerned = as_patterns.iter().chain([scope]).any(|one| one.meets(&switch.scope))
            && kind.is_none_or(|kind| switch.has_kind(kind));
        if is_concerned && !switch.except.iter().any(|except| except.contains(scope)) {
            switch.except.retain(|except| !scope.contains(except));
            switch.except.push(scope.clone());
        }
    }
}

/// What a write at `millis` since 1970 changed. That it drops an expired switch is no change.
pub(super) fn changes(old: &Switches, new: &Switches, millis: u64) -> Vec<SwitchChange> {
    let mut changes = Vec::new();
    for switch in &new.switches {
        let is_earlier = |old: &&Switch| {
            (&old.scope, old.at, old.until) == (&switch.scope, switch.at, switch.until)
                && old.except.iter().all(|old| switch.except.iter().any(|new| new.contains(old)))
        };
        let Some(earlier) = old.switches.iter().find(is_earlier) else {
            changes.push(SwitchChange::Disabled(switch.clone()));
            continue;
        };
        let excepted = switch.except.iter().filter(|scope| !earlier.except.contains(scope));
        changes.extend(excepted.cloned().map(SwitchChange::Enabled));
    }
    let ended =
        old.in_force(millis).filter(|old| new.switches.iter().all(|new| new.scope != old.scope));
    changes.extend(ended.map(|old| SwitchChange::Enabled(old.scope.clone())));
    changes.dedup();
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALF_AN_HOUR: Option<Duration> = Some(Duration::from_secs(1800));

    fn after(
        old: &Switches,
        request: &SwitchRequest,
        second: u64,
    ) -> Result<Switches, ControlError> {
        let signature =
            Signature { author: "operator", message: String::new(), millis: second * 1000 };
        request.outcome(old, &[], signature)
    }

    #[test]
    fn the_same_expiry_is_a_repeat_for_a_minute_and_then_an_extension() {
        let request = SwitchRequest::Disable(SwitchScope::all(), HALF_AN_HOUR);
        let first = after(&Switches::default(), &request, 0).unwrap();
        assert_eq!(after(&first, &request, 60).unwrap(), first);
        assert_eq!(after(&first, &request, 1500).unwrap().switches[0].until, Some(3300));
        let for_ever = SwitchRequest::Disable(SwitchScope::all(), Some(Duration::MAX));
        assert!(!after(&first, &for_ever, 1).unwrap().switches[0].has_expired(u64::MAX));
    }

    #[test]
    fn past_the_limit_it_refuses_but_still_enables() {
        let disable =
            |n: usize| SwitchRequest::Disable(SwitchScope::all().resource(&n.to_string()), None);
        let full = (0..MOST_SWITCHES)
            .fold(Switches::default(), |old, n| after(&old, &disable(n), 0).unwrap());
        assert!(matches!(
            after(&full, &disable(100), 0),
            Err(ControlError::TooManySwitches { .. })
        ));
        assert_eq!(
            after(&full, &SwitchRequest::Enable(SwitchScope::all()), 0).unwrap().switches,
            []
        );
    }

    /// The model is a table of every kind, resource and instance, in which the latest request wins.
    #[test]
    fn the_latest_request_about_a_rule_decides_and_a_repeat_changes_nothing() {
        let kinds = [Kind::Flow, Kind::Degrade, Kind::Authority];
        let cells = kinds.map(|kind| ["a", "b"].map(|name| ["x", "y"].map(|id| (kind, name, id))));
        let cells = cells.as_flattened().as_flattened();
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..300 {
            let (mut switches, mut model) = (Switches::default(), vec![false; cells.len()]);
            for _ in 0..8 {
                let (kind, name, id) = cells[random.usize(..cells.len())];
                let mut scope = SwitchScope::all();
                scope.kind = random.bool().then(|| kind.to_string());
                scope.resource = random.bool().then(|| name.into());
                scope.instance = random.bool().then(|| id.into());
                let disables = random.bool();
                for (&(kind, name, id), is_off) in cells.iter().zip(&mut model) {
                    let is_spared = disables && kind == Kind::Authority && scope.kind.is_none();
                    let cell = SwitchScope::all().kind(kind).resource(name).instance(id);
                    if scope.contains(&cell) && !is_spared {
                        *is_off = disables;
                    }
                }
                let request = match disables {
                    true => SwitchRequest::Disable(scope, None),
                    false => SwitchRequest::Enable(scope),
                };
                let new = after(&switches, &request, 0).unwrap();
                assert_eq!(after(&new, &request, 9).unwrap(), new);
                assert_eq!(changes(&switches, &new, 0).is_empty(), new == switches);
                switches = new;
                let is_off = |&(kind, name, id): &(Kind, &str, &str)| {
                    let mut own =
                        switches.switches.iter().filter_map(|one| one.on_instance(Some(id)));
                    own.any(|switch| switch.covers(kind, name, Some(name)))
                };
                assert_eq!(cells.iter().map(is_off).collect::<Vec<_>>(), model, "{switches:?}");
            }
        }
    }
}
