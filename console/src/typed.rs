//! The fields of the page's dialogs, which come as they were typed.

use std::{net::IpAddr, ops::RangeInclusive, time::Duration};

use ipnet::IpNet;
use rulecast::control::{Guard, Limits, Steps, Target};
use serde::Deserialize;

use crate::error::ConsoleError;

/// A selector: each field but the share is a list with commas.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, deny_unknown_fields)]
pub struct Who {
    share: String,
    instances: String,
    labels: String,
    networks: String,
}

/// A guard's steps and limits. A blank limit is the usual one.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, deny_unknown_fields)]
pub struct Pace {
    steps: String,
    bake: String,
    /// How much longer a step may wait for enough calls.
    wait: String,
    /// The calls of a changed rule that are enough.
    calls: String,
    /// Points for every rule, or `RULE=POINTS` for one, with commas.
    blocks: String,
    errors: String,
    latency: String,
    /// The changed rules that may pass with too few calls, with commas.
    accepted: String,
}

impl Who {
    pub fn target(&self) -> Result<Target, ConsoleError> {
        let share = given(&self.share)
            .map(|text| text.parse().or(Err(ConsoleError::BadShare { text: text.into() })));
        Ok(Target { share: share.transpose()?, ..self.among()? })
    }

    /// The instances that a share is taken of.
    fn among(&self) -> Result<Target, ConsoleError> {
        let mut target = Target::default();
        target.instances.extend(items(&self.instances).map(Into::into));
        for text in items(&self.labels) {
            let (name, value) = (text.split_once('=').map(|(a, b)| (a.trim(), b.trim())))
                .ok_or_else(|| ConsoleError::BadLabel { text: text.into() })?;
            if target.labels.insert(name.into(), value.into()).is_some_and(|other| other != value) {
                return Err(ConsoleError::LabelTwice { name: name.into() });
            }
        }
        for text in items(&self.networks) {
            let network = text.parse::<IpAddr>().map(IpNet::from).or_else(|_| text.parse());
            target.cidrs.insert(network.or(Err(ConsoleError::BadNetwork { text: text.into() }))?);
        }
        Ok(target)
    }
}

impl Pace {
    pub fn guard(&self, who: &Who) -> Result<Guard, ConsoleError> {
        let Steps { shadow, shares: steps } =
            self.steps.parse().or(Err(ConsoleError::BadSteps { text: self.steps.clone() }))?;
        let usual = Limits::default();
        let mut limits = Limits {
            min_calls: limit("calls", &self.calls, 0.0..=1e9)?.map(|calls| calls.ceil() as u64),
            errors: limit("errors", &self.errors, 0.0..=100.0)?.unwrap_or(usual.errors),
            latency: limit("latency", &self.latency, 1.0..=1e6)?.unwrap_or(usual.latency),
            accepted: items(&self.accepted).map(Into::into).collect(),
            ..usual
        };
        let (own, general): (Vec<_>, Vec<_>) =
            items(&self.blocks).partition(|one| one.contains('='));
        // Joined again, so that a decimal comma is refused, and not read as two limits.
        limits.blocks = limit("blocks", &general.join(","), 0.0..=100.0)?.unwrap_or(limits.blocks);
        for (rule, points) in own.iter().filter_map(|one| one.rsplit_once('=')) {
            let points = number("blocks", points.trim(), 0.0..=100.0)?;
            limits.blocks_by_rule.insert(rule.trim().into(), points);
        }
        let (among, bake) = (who.among()?, time(&self.bake)?);
        let max_wait = given(&self.wait).map(time).transpose()?;
        Ok(Guard { shadow, steps, among, bake, max_wait, limits, ..Guard::default() })
    }
}

/// A field's text, unless it is blank.
pub fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

pub fn time(text: &str) -> Result<Duration, ConsoleError> {
    let time = humantime::parse_duration(text.trim()).ok().filter(|time| !time.is_zero());
    time.ok_or_else(|| ConsoleError::BadTime { text: text.into() })
}

fn limit(
    field: &'static str,
    text: &str,
    range: RangeInclusive<f64>,
) -> Result<Option<f64>, ConsoleError> {
    given(text).map(|text| number(field, text, range)).transpose()
}

fn number(
    field: &'static str,
    text: &str,
    range: RangeInclusive<f64>,
) -> Result<f64, ConsoleError> {
    let number = text.trim_end_matches(['%', 'x']).parse().ok().filter(|n| range.contains(n));
    let (min, max) = range.into_inner();
    number.ok_or_else(|| ConsoleError::BadLimit { field, text: text.into(), min, max })
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '，']).filter_map(given)
}
