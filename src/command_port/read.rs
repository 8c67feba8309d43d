//! The commands that only ask.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    fmt::Write,
    iter::Sum,
};

use rulecast_engine::internal;
use serde_json::{Value, json};

use super::{Caller, Parameters, Port, SENTINEL_VERSION, write::key_of};
use crate::{
    diff::Printable,
    engine::{BreakerState, Counts, Stats},
    rule::{Kind, Rules},
};

const DEFAULT_CONTEXT: &str = "sentinel_default_context";
/// How many counts of blocks a report of the traffic has, the highest first.
const MAX_BLOCKS: usize = 1000;

pub(super) fn kind_of(command: &str, parameters: &Parameters) -> Result<Kind, String> {
    if command.contains("ParamFlow") {
        return Ok(Kind::ParamFlow);
    }
    parameters.get("type").and_then(|kind| kind.parse().ok()).ok_or_else(|| "invalid type".into())
}

impl Port {
    pub(super) fn read(
        &self,
        command: &str,
        parameters: &Parameters,
        caller: Caller,
    ) -> Result<String, String> {
        let layer = parameters.get("layer").unwrap_or(&self.app);
        Ok(match command {
            "getRules" | "getParamFlowRules" => {
                let kind = kind_of(command, parameters)?;
                // Noted first, so that a reload in between makes the next edit a stale one.
                if caller == Caller::Dashboard {
                    self.show(kind);
                }
                // An edit sends this list back, and must not copy inherited rules into the app's own.
                self.engine.rules(kind).own_to(&self.app).to_json()
            }
            "metric" => self.metric_lines(parameters)?,
            "jsonTree" => self.tree().to_string(),
            "clusterNode" => self.nodes(parameters).to_string(),
            "getClusterMode" => json!({
                "mode": -1, "lastModified": -1, "clientAvailable": false, "serverAvailable": false,
            })
            .to_string(),
            "version" => SENTINEL_VERSION.into(),
            "rulecast/traffic" if parameters.contains_key("breakers") => {
                self.breakers(layer).to_string()
            }
            "rulecast/traffic" => self.traffic(layer).to_string(),
            "rulecast/stable" => self.stable(layer, kind_of(command, parameters)?)?.to_string(),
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
        for stats in internal::overall_stats(&self.engine) {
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

    /// The root, then each context with the resources that were called in it.
    fn tree(&self) -> Value {
        let resources = self.engine.stats_where(|_| true);
        let mut contexts = BTreeMap::from([(DEFAULT_CONTEXT, Vec::new())]);
        for stats in &resources {
            let mut rest = NodeFigures::of(&stats.all);
            for (context, part) in &stats.contexts {
                rest = rest.less(NodeFigures::of(part));
                contexts.entry(context).or_default().push((&stats.resource, NodeFigures::of(part)));
            }
            if stats.contexts.is_empty() || rest != NodeFigures::default() {
                contexts.entry(DEFAULT_CONTEXT).or_default().push((&stats.resource, rest));
            }
        }
        let mut nodes = Vec::new();
        let mut add = |parent: Option<usize>, name: &str, figures| {
            let mut node = self.node(name, figures);
            node["id"] = nodes.len().to_string().into();
            if let Some(parent) = parent {
                node["parentId"] = parent.to_string().into();
            }
            nodes.push(node);
            Some(nodes.len() - 1)
        };
        let everything = resources.iter().map(|stats| NodeFigures::of(&stats.all)).sum();
        let root = add(None, "machine-root", everything);
        for (context, calls) in contexts {
            let context = add(root, context, calls.iter().map(|(_, figures)| *figures).sum());
            calls.into_iter().for_each(|(resource, figures)| _ = add(context, resource, figures));
        }
        nodes.into()
    }

    fn nodes(&self, parameters: &Parameters) -> Value {
        let active_only =
            parameters.get("type").is_some_and(|wanted| wanted.eq_ignore_ascii_case("notZero"));
        internal::overall_stats(&self.engine)
            .filter(|stats| !active_only || stats.all.last_minute != Counts::default())
            .map(|stats| self.node(&stats.resource, NodeFigures::of(&stats.all)))
            .collect()
    }

    fn node(
        &self,
        resource: &str,
        NodeFigures { second, minute, in_flight }: NodeFigures,
    ) -> Value {
        json!({
            "resource": resource,
            "threadNum": in_flight,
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

    /// Rulecast's own command, for `restore`: the stable document that this instance holds. A canary
    /// does not give its candidate.
    fn stable(&self, layer: &str, kind: Kind) -> Result<Value, String> {
        let status = self.status.borrow();
        let held = key_of(&status, layer, kind).and_then(|key| {
            let stable = key.choice.stable.as_ref()?;
            Some(json!({ "key": key.key, "version": stable.digest?.short(), "text": stable.value.to_json() }))
        });
        held.ok_or_else(|| format!("this instance holds no {kind} document"))
    }

    /// Rulecast's own command: each resource's last whole second and minute, who was blocked in that
    /// minute, and the rules of `layer` that no call has reached, by their place in the document
    /// whose version is given.
    fn traffic(&self, layer: &str) -> Value {
        let last = self.engine.now().as_secs().saturating_sub(1);
        let resource = |stats: crate::engine::ResourceStats| {
            let second = stats.all.seconds.last().filter(|(second, _)| *second == last);
            let calls = stats.all.seconds.iter().map(|(_, counts)| counts.passed + counts.blocked);
            json!({
                "resource": stats.resource,
                "peak": calls.max().unwrap_or(0),
                "second": second.map(|(_, counts)| *counts).unwrap_or_default(),
                "minute": stats.all.last_minute,
                "breaker": stats.breakers.iter().max(),
            })
        };
        let status = self.status.borrow().clone();
        let reach = status.layer(layer).map(|(kind, key)| {
            let running = key.choice.running.as_ref();
            let version = running.and_then(|running| running.digest);
            let unreached = running.map_or_else(Vec::new, |running| self.unreached(&running.value));
            (
                kind,
                json!({ "version": version.map(|digest| digest.short()), "unreached": unreached }),
            )
        });
        let mut blocks = self.engine.blocks();
        blocks.retain(|blocks| blocks.last_minute > 0);
        blocks.sort_by_key(|blocks| Reverse(blocks.last_minute));
        blocks.truncate(MAX_BLOCKS);
        json!({
            "instance": self.id_in(layer),
            "blocks": blocks,
            "resources": internal::overall_stats(&self.engine).map(resource).collect::<Value>(),
            "kinds": reach.collect::<BTreeMap<_, _>>(),
        })
    }

    /// The part of the traffic that an overview of many apps needs: the breakers that are not closed.
    fn breakers(&self, layer: &str) -> Value {
        let open = internal::overall_stats(&self.engine).filter_map(|stats| {
            let state =
                stats.breakers.iter().max().filter(|&&state| state != BreakerState::Closed)?;
            Some(json!({ "resource": stats.resource, "breaker": state }))
        });
        json!({ "instance": self.id_in(layer), "resources": open.collect::<Value>() })
    }

    /// Who this instance is in the fleet of `layer`.
    pub(super) fn id_in(&self, layer: &str) -> String {
        let status = self.status.borrow();
        let identity = status.layer(layer).find_map(|(_, key)| key.identity.as_ref());
        identity.map_or(&self.instance, |identity| &identity.id).clone()
    }

    /// The places of the rules in `document` that no call has reached, those that a higher layer
    /// replaces included.
    fn unreached(&self, document: &Rules) -> Vec<usize> {
        let (in_force, reached) = internal::reach(&self.engine, document.kind());
        let reached: Vec<_> = in_force.iter().zip(reached).filter(|(_, is_so)| *is_so).collect();
        let reached: HashSet<_> =
            reached.iter().map(|(rule, _)| (rule.layer(), rule.role())).collect();
        let places = document.iter().enumerate();
        places
            .filter(|(_, rule)| !reached.contains(&(rule.layer(), rule.role())))
            .map(|(place, _)| place)
            .collect()
    }
}

/// What a node of the Dashboard's tree or list shows.
#[derive(Clone, Copy, Default, PartialEq)]
struct NodeFigures {
    second: Counts,
    minute: Counts,
    in_flight: u64,
}

impl NodeFigures {
    fn of(stats: &Stats) -> Self {
        Self { second: stats.last_second, minute: stats.last_minute, in_flight: stats.in_flight }
    }

    fn less(self, part: Self) -> Self {
        let in_flight = self.in_flight.saturating_sub(part.in_flight);
        Self { second: self.second - part.second, minute: self.minute - part.minute, in_flight }
    }
}

impl Sum for NodeFigures {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            second: a.second + b.second,
            minute: a.minute + b.minute,
            in_flight: a.in_flight + b.in_flight,
        })
    }
}
