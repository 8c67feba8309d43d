//! Taking over the calls that Java has counted, so that the guard, the console and the metrics see
//! them as this instance's own.
//!
//! Java writes a line for each resource and second, at some time in the second after that.

use std::time::Duration;

use rulecast::{Engine, engine::Counts};
use rulecast_engine::internal;
use serde_json::Value;

use super::port::{Port, Silence};

/// Reading in the middle of a second keeps each of Java's seconds within one of ours.
const LAG: Duration = Duration::from_millis(2500);
/// Older seconds are not made up for, as they would look like a burst.
const MOST_SECONDS_BEHIND: u64 = 10;
/// After so many seconds without a line, Java is asked whether it has had calls.
const SUSPICIOUS_AFTER: u64 = 5;
const ALL_INBOUND: &str = "__total_inbound_traffic__";
const NOT_CALLS: [&str; 2] = ["__system_load__", "__cpu_usage__"];

/// All times are seconds since 1970.
#[derive(Default)]
pub(super) struct Readings {
    /// The last second that has been asked for.
    asked: Option<u64>,
    /// The first whose calls have not been taken.
    next: u64,
    /// When the service's rules last changed. Calls up to then say nothing of those in force.
    changed: u64,
    /// For how many readings there has been no line.
    lull: u64,
    /// The length of the lull when Java was first seen to have calls in it.
    had_calls_at: Option<u64>,
}

/// The last second that Java has surely written.
fn written(engine: &Engine) -> u64 {
    engine.now().saturating_sub(LAG).as_secs()
}

pub(super) fn time_to_next_reading(engine: &Engine) -> Duration {
    (Duration::from_secs(written(engine) + 1) + LAG).saturating_sub(engine.now())
}

impl Readings {
    pub fn is_due(&self, engine: &Engine) -> bool {
        self.asked != Some(written(engine))
    }

    pub fn note_change(&mut self, engine: &Engine) {
        self.changed = engine.now().as_secs();
    }

    /// Whether Java has had calls, and long since should have written their lines.
    pub fn are_lost(&self) -> bool {
        self.had_calls_at.is_some_and(|at| self.lull >= at + SUSPICIOUS_AFTER)
    }

    pub async fn take(&mut self, port: &Port, engine: &Engine) -> Result<(), Silence> {
        let last = written(engine);
        let oldest = last.saturating_sub(MOST_SECONDS_BEHIND);
        // What came before the first contact may be an earlier process's, or has been taken.
        self.next =
            if self.asked.replace(last).is_some() { self.next.max(oldest) } else { last + 1 };
        let wanted = self.next..=last;
        let command = format!("metric?startTime={}000&endTime={last}000", self.next);
        let lines = port.get(&command).await?.unwrap_or_default();
        self.lull += 1;
        let lines = lines.lines().filter_map(parse);
        for (second, resource, counts) in lines.filter(|(second, ..)| wanted.contains(second)) {
            (self.next, self.lull, self.had_calls_at) = (self.next.max(second + 1), 0, None);
            let resource = Some(resource).filter(|&name| name != ALL_INBOUND);
            internal::count_remote(engine, resource, counts, second > self.changed);
        }
        if self.lull > 0
            && self.lull.is_multiple_of(SUSPICIOUS_AFTER)
            && self.had_calls_at.is_none()
        {
            let nodes = port.get("clusterNode?type=notZero").await?.unwrap_or_default();
            let nodes: Vec<Value> = serde_json::from_str(&nodes).unwrap_or_default();
            let has_calls = nodes.iter().any(|node| node["totalQps"].as_f64() > Some(0.0));
            self.had_calls_at = has_calls.then_some(self.lull);
        }
        Ok(())
    }
}

/// Reads `MILLIS|RESOURCE|PASSED|BLOCKED|COMPLETED|ERRORS|MEAN_MILLIS|...`.
fn parse(line: &str) -> Option<(u64, &str, Counts)> {
    let mut fields = line.split('|');
    let millis: u64 = fields.next()?.parse().ok()?;
    let resource = fields.next().filter(|name| !NOT_CALLS.contains(name))?;
    let mut number = || fields.next()?.parse::<u32>().ok().map(u64::from);
    let mut counts = Counts::default();
    [counts.passed, counts.blocked, counts.completed, counts.errors] =
        [number()?, number()?, number()?, number()?];
    counts.rt_micros = number()?.min(u16::MAX.into()) * 1000 * counts.completed;
    Some((millis / 1000, resource, counts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_calls_and_anything_else_gives_none() {
        let (second, resource, counts) = parse("1700000001000|pay|7|2|6|1|30|0|0|1").unwrap();
        assert_eq!((second, resource), (1_700_000_001, "pay"));
        let Counts { passed, blocked, completed, errors, .. } = counts;
        assert_eq!([passed, blocked, completed, errors], [7, 2, 6, 1]);
        assert_eq!(counts.average_rt(), Duration::from_millis(30));
        for line in
            ["", "<html>", "1000|__cpu_usage__|950|0|0|0|0", "1000|a|1|2", "1000|a|-1|0|0|0|0"]
        {
            assert!(parse(line).is_none(), "{line}");
        }
    }
}
