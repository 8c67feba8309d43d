//! `suggest`: a flow rule for each resource, at the peak of its busiest instance times a headroom.
//!
//! A flow rule counts the current half second and the one before it. The peak is counted in the
//! same way, so it is the lowest threshold with which `replay` blocks nothing.

use std::{cmp::Reverse, io, io::Write, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use rulecast::rule::{Kind, Rules};
use serde::Serialize;
use serde_json::json;

use super::traffic::{self, Names};
use crate::output::{self, Output, counted, printable_json, table};

const BUCKET_MILLIS: u128 = 500;
/// The rules for this many still fit in a document.
const MAX_RESOURCES: usize = 50_000;
/// What `record` calls the requests that no route matches. No rule can limit them.
const UNKNOWN: &str = "(unknown)";

#[derive(Args)]
pub struct Options {
    /// A file from `record`, or - for standard input
    traffic: PathBuf,
    /// What each peak is multiplied by
    #[arg(long, default_value = "1.5", value_name = "FACTOR", value_parser = headroom)]
    headroom: f64,
}

fn headroom(text: &str) -> Result<f64, &'static str> {
    let factor = text.parse().ok().filter(|&factor| factor > 0.0 && factor <= 1000.0);
    factor.ok_or("it must be a number above 0, and at most 1000")
}

/// Sorted, the arrivals of one resource at one instance are together, and in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    resource: u32,
    instance: u32,
    bucket: u64,
    place: u32,
    tokens: u32,
}

#[derive(Serialize)]
struct Suggestion<'a> {
    resource: &'a str,
    requests: usize,
    peak: u64,
    count: u64,
    blocked: usize,
}

pub fn run(options: &Options, out: Output) -> Result<()> {
    let (mut names, mut arrivals) = (Names::new("resources", MAX_RESOURCES), Vec::new());
    traffic::read(&options.traffic, true, |request, instance| {
        if !request.resource().trim().is_empty() && request.resource() != UNKNOWN {
            arrivals.push(Arrival {
                resource: names.number(request.resource())?,
                instance,
                bucket: (request.at.0.as_millis() / BUCKET_MILLIS) as u64,
                place: arrivals.len().try_into()?,
                tokens: request.call().count,
            });
        }
        Ok(())
    })?;
    // An empty list, once published, would clear the rules.
    ensure!(!arrivals.is_empty(), "{}: it has no requests to limit", options.traffic.display());
    arrivals.sort_unstable();

    let names = names.into_list();
    let by_resource = arrivals.chunk_by(|a, b| a.resource == b.resource).zip(&names);
    let mut suggestions: Vec<_> =
        by_resource.map(|(arrivals, name)| suggest(name, arrivals, options.headroom)).collect();
    drop(arrivals);
    suggestions.sort_by_key(|one| (Reverse(one.peak), one.resource));

    let rule = |one: &Suggestion<'_>| {
        format!(r#"  {{"resource": {}, "count": {}}}"#, json!(one.resource), one.count)
    };
    let lines: Vec<_> = suggestions.iter().map(rule).collect();
    let document = format!("[\n{}\n]\n", lines.join(",\n"));
    Rules::read(Kind::Flow, document.as_bytes())
        .map_err(|error| anyhow!("{}: no rule can be made: {error}", options.traffic.display()))?;
    output::print(&*printable_json(&document))?;
    // Standard output has only the rules, so that it can be published.
    let _ = writeln!(io::stderr(), "{}", report(&suggestions, out));
    Ok(())
}

fn suggest<'a>(resource: &'a str, arrivals: &[Arrival], headroom: f64) -> Suggestion<'a> {
    let instances = || arrivals.chunk_by(|a, b| a.instance == b.instance);
    let peak = instances().map(|own| limited_to(u64::MAX, own).0).max().unwrap_or(0);
    // In binary, 10 times 1.1 is a little over 11.
    let count = ((peak as f64 * headroom * (1.0 - 1e-12)).ceil() as u64).max(1);
    let blocked = instances().map(|own| limited_to(count, own).1).sum();
    Suggestion { resource, requests: arrivals.len(), peak, count, blocked }
}

/// Under a threshold, the most tokens that pass in a second, and how many requests are blocked.
fn limited_to(threshold: u64, arrivals: &[Arrival]) -> (u64, usize) {
    let (mut peak, mut blocked, mut last) = (0, 0, (0, 0));
    for together in arrivals.chunk_by(|a, b| a.bucket == b.bucket) {
        let bucket = together[0].bucket;
        let before = if last.0 + 1 == bucket { last.1 } else { 0 };
        let mut passed = before;
        for tokens in together.iter().map(|arrival| u64::from(arrival.tokens)) {
            if passed + tokens <= threshold { passed += tokens } else { blocked += 1 }
        }
        (peak, last) = (passed.max(peak), (bucket, passed - before));
    }
    (peak, blocked)
}

fn report(suggestions: &[Suggestion<'_>], out: Output) -> String {
    let requests = suggestions.iter().map(|one| one.requests).sum();
    let blocked: usize = suggestions.iter().map(|one| one.blocked).sum();
    if out.json {
        let rows = serde_json::to_string(suggestions).unwrap_or_default();
        return printable_json(&format!(
            r#"{{"requests":{requests},"blocked":{blocked},"resources":{rows}}}"#
        ))
        .into();
    }
    let rows = suggestions.iter().map(|Suggestion { resource, requests, peak, count, blocked }| {
        [
            resource.to_string(),
            requests.to_string(),
            peak.to_string(),
            count.to_string(),
            blocked.to_string(),
        ]
    });
    let table = table(["RESOURCE", "REQUESTS", "PEAK/S", "COUNT", "WOULD BLOCK"], rows);
    format!("{table}\nthese rules would have blocked {blocked} of {}", counted(requests, "request"))
}
