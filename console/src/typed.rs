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
        let limits = Limits {
            blocks: limit("blocks", &self.blocks, 0.0..=100.0)?.unwrap_or(usual.blocks),
            errors: limit("errors", &self.errors, 0.0..=100.0)?.unwrap_or(usual.errors),
            latency: limit("latency", &self.latency, 1.0..=1e6)?.unwrap_or(usual.latency),
            accepted: items(&self.accepted).map(Into::into).collect(),
            ..usual
        };
        let (among, bake) = (who.among()?, time(&self.bake)?);
        Ok(Guard { shadow, steps, among, bake, limits, ..Guard::default() })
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
    let Some(text) = given(text) else { return Ok(None) };
    let number = text.trim_end_matches(['%', 'x']).parse().ok().filter(|n| range.contains(n));
    let (min, max) = range.into_inner();
    number.map(Some).ok_or_else(|| ConsoleError::BadLimit { field, text: text.into(), min, max })
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '，']).filter_map(given)
}
