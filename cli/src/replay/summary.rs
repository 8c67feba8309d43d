//! What happened to each resource's requests.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use foldhash::HashMap;
use rulecast::rule::{AnyRule, Kind};
use serde::Serialize;
use serde_json::json;

use super::Decision;
use crate::output::{Output, names, table};

/// Past this many names, or this length, the rest are counted together.
const MAX_RESOURCES: usize = 20_000;
const MAX_NAME_BYTES: usize = 1024;
const OTHERS: &str = "(others)";

#[derive(Default)]
pub(super) struct Summary {
    resources: HashMap<Box<str>, Tally>,
    total: Tally,
}

#[derive(Default, Serialize)]
struct Tally {
    requests: u64,
    /// Without waiting.
    passed: u64,
    waited: u64,
    longest_wait_ms: u64,
    blocked: u64,
    blocked_by: BTreeMap<Kind, u64>,
}

#[derive(Serialize)]
struct Row<'a> {
    resource: &'a str,
    #[serde(flatten)]
    tally: &'a Tally,
}

impl Tally {
    fn count(&mut self, decision: Decision) {
        self.requests += 1;
        match decision {
            Decision::Pass => self.passed += 1,
            Decision::Wait(ms) => {
                self.waited += 1;
                self.longest_wait_ms = self.longest_wait_ms.max(ms);
            }
            Decision::Block(kind) => {
                self.blocked += 1;
                *self.blocked_by.entry(kind).or_default() += 1;
            }
        }
    }
}

impl Row<'_> {
    fn cells(&self) -> [String; 6] {
        let Tally { requests, passed, waited, longest_wait_ms, blocked, blocked_by } = self.tally;
        let by = blocked_by.iter().map(|(kind, count)| format!("{kind} {count}"));
        [
            self.resource.into(),
            requests.to_string(),
            passed.to_string(),
            if *waited == 0 {
                "0".into()
            } else {
                format!("{waited} (up to {longest_wait_ms} ms)")
            },
            format!("{blocked} ({:.1}%)", 100.0 * *blocked as f64 / (*requests).max(1) as f64),
            by.collect::<Vec<_>>().join(", "),
        ]
    }
}

impl Summary {
    pub fn count(&mut self, resource: &str, decision: Decision) {
        self.total.count(decision);
        if let Some(tally) = self.resources.get_mut(resource) {
            return tally.count(decision);
        }
        let fits = self.resources.len() < MAX_RESOURCES && resource.len() <= MAX_NAME_BYTES;
        self.resources
            .entry(if fits { resource } else { OTHERS }.into())
            .or_default()
            .count(decision);
    }

    pub fn show(&self, unreached: &[AnyRule], out: Output) -> Result<()> {
        let mut rows: Vec<_> =
            self.resources.iter().map(|(resource, tally)| Row { resource, tally }).collect();
        rows.sort_by_key(|row| (Reverse((row.tally.blocked, row.tally.requests)), row.resource));
        let unreached: Vec<_> =
            unreached.iter().map(|rule| format!("{} {}", rule.kind(), rule.resource())).collect();

        let json = json!({ "resources": rows, "total": self.total, "unreached": unreached });
        out.result(&json, || {
            let total = Row { resource: "total", tally: &self.total };
            let header = ["RESOURCE", "REQUESTS", "PASS", "WAIT", "BLOCK", "BLOCKED BY"];
            let table = table(header, rows.iter().chain([&total]).map(Row::cells));
            match &*unreached {
                _ if rows.is_empty() => "the traffic has no requests".into(),
                [] => table,
                unreached => {
                    format!("{table}\nno request reached these rules: {}", names(unreached))
                }
            }
        })
    }
}
