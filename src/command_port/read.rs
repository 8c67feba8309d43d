//! The commands that only ask.

use std::{collections::BTreeMap, fmt::Write};

use serde_json::{Value, json};

use super::{Parameters, Port, SENTINEL_VERSION};
use crate::{Counts, Stats, diff::Printable, rule::Kind};

const DEFAULT_CONTEXT: &str = "sentinel_default_context";

pub(super) fn kind_of(command: &str, parameters: &Parameters) -> Result<Kind, String> {
    if command.contains("ParamFlow") {
        return Ok(Kind::ParamFlow);
    }
    parameters.get("type").and_then(|kind| kind.parse().ok()).ok_or_else(|| "invalid type".into())
}

impl Port {
    pub(super) fn read(&self, command: &str, parameters: &Parameters) -> Result<String, String> {
        Ok(match command {
            "getRules" | "getParamFlowRules" => {
                self.engine.rules(kind_of(command, parameters)?).to_json()
            }
            "metric" => self.metric_lines(parameters)?,
            "jsonTree" => self.tree().to_string(),
            "clusterNode" => self.nodes(parameters).to_string(),
            "getClusterMode" => json!({
                "mode": -1, "lastModified": -1, "clientAvailable": false, "serverAvailable": false,
            })
            .to_string(),
            "version" => SENTINEL_VERSION.into(),
            "rulecast/traffic" => self.traffic().to_string(),
            _ => return Err(format!("Unknown command `{}`", Printable(command))),
        })
    }

    /// One line for each resource and finished second, oldest first.
    fn metric_lines(&self, parameters: &Parameters) -> Result<String, String> {
        let second = |name: &str, default| match parameters.get(name) {
            Some(millis) => millis
                .parse()
                .map(|millis: u64| millis / 1000)
                .map_err(|_| format!("invalid {name}")),
            None => Ok(default),
        };
        let wanted = second("startTime", 0)?..=second("endTime", u64::MAX)?;
        let mut by_second: BTreeMap<u64, String> = BTreeMap::new();
        for stats in self.engine.stats_where(|_| true) {
            let name = Printable(&stats.resource).to_string().replace('|', "_");
            for (second, counts) in stats.all.seconds.iter().filter(|(at, _)| wanted.contains(at)) {
                let Counts { passed, blocked, completed, errors, .. } = counts;
                let rt = counts.average_rt().as_millis();
                let lines = by_second.entry(*second).or_default();
                let _ = writeln!(
                    lines,
                    "{second}000|{name}|{passed}|{blocked}|{completed}|{errors}|{rt}|0|0|0"
                );
            }
        }
        Ok(by_second.into_values().collect())
    }

    /// The root, the default context, and the resources under it.
    fn tree(&self) -> Value {
        let inbound = self.engine.inbound_stats();
        let mut nodes =
            vec![self.node("machine-root", &inbound), self.node(DEFAULT_CONTEXT, &inbound)];
        let resources = self.engine.stats_where(|_| true);
        nodes.extend(resources.iter().map(|stats| self.node(&stats.resource, &stats.all)));
        for (index, node) in nodes.iter_mut().enumerate() {
            node["id"] = index.to_string().into();
            if index > 0 {
                node["parentId"] = if index == 1 { "0" } else { "1" }.into();
            }
        }
        nodes.into()
    }

    fn nodes(&self, parameters: &Parameters) -> Value {
        let active_only =
            parameters.get("type").is_some_and(|wanted| wanted.eq_ignore_ascii_case("notZero"));
        (self.engine.stats_where(|_| true).iter())
            .filter(|stats| !active_only || stats.all.last_minute != Counts::default())
            .map(|stats| self.node(&stats.resource, &stats.all))
            .collect()
    }

    fn node(&self, resource: &str, stats: &Stats) -> Value {
        let (second, minute) = (stats.last_second, stats.last_minute);
        json!({
            "resource": resource,
            "threadNum": stats.in_flight,
            "passQps": second.passed,
            "blockQps": second.blocked,
            "totalQps": second.passed + second.blocked,
            "successQps": second.completed,
            "exceptionQps": second.errors,
            "averageRt": second.average_rt().as_millis() as u64,
            "oneMinutePass": minute.passed,
            "oneMinuteBlock": minute.blocked,
            "oneMinuteException": minute.errors,
            "oneMinuteTotal": minute.passed + minute.blocked,
            "timestamp": self.engine.now().as_millis() as u64,
        })
    }

    /// Rulecast's own command: each resource's last whole second and minute, and the rules that no
    /// call has reached, by their place in the document whose version is given.
    fn traffic(&self) -> Value {
        let last = self.engine.now().as_secs().saturating_sub(1);
        let resource = |stats: crate::ResourceStats| {
            let second = stats.all.seconds.last().filter(|(second, _)| *second == last);
            json!({
                "resource": stats.resource,
                "second": second.map(|(_, counts)| *counts).unwrap_or_default(),
                "minute": stats.all.last_minute,
                "breaker": stats.breakers.iter().max(),
            })
        };
        let status = self.status.borrow().clone();
        let reach = Kind::ALL.into_iter().zip(&status.keys).map(|(kind, key)| {
            let version = key.choice.running.as_ref().and_then(|running| running.digest);
            let reached = self.engine.reach(kind).1;
            let unreached: Vec<_> = (0..reached.len()).filter(|&index| !reached[index]).collect();
            (
                kind,
                json!({ "version": version.map(|digest| digest.short()), "unreached": unreached }),
            )
        });
        json!({
            "instance": self.instance,
            "resources": self.engine.stats_where(|_| true).into_iter().map(resource).collect::<Value>(),
            "kinds": reach.collect::<BTreeMap<_, _>>(),
        })
    }
}
