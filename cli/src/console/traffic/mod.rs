//! The fleet's traffic by resource, and the rules that none of it has reached.

mod probe;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use axum::Json;
use futures_util::{StreamExt, stream};
use rulecast::{
    control::{Control, ControlError, Instance},
    rule::Kind,
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use self::probe::{Counts, Report, Silence};
use super::{api::Answer, places::Chosen};

const ASKED_AT_ONCE: usize = 32;
/// For the whole fleet. Instances that have not answered by then are late.
const TIME_LIMIT: Duration = Duration::from_secs(6);
/// Resources beyond this many count only towards the total.
const MAX_SUMMED: usize = 100_000;
/// The busiest resources that an answer lists.
const MAX_LISTED: usize = 2000;

#[derive(Default, Serialize)]
struct Row {
    second: Counts,
    minute: Counts,
    /// The instances on which one of its breakers is not closed.
    open: usize,
}

#[derive(Default)]
struct Sums {
    total: Row,
    rows: HashMap<String, Row>,
    /// By kind and version, the rules that no instance with that version has reached.
    unreached: BTreeMap<Kind, HashMap<String, BTreeSet<usize>>>,
}

pub async fn gather(Chosen(control): Chosen) -> Answer {
    let instances = control.instances().await?;
    let mut outcomes = vec![Err(Silence::Late); instances.len()];
    let mut sums = Sums::default();
    let ask = async |(index, instance): (usize, Instance)| {
        (index, probe::ask(&instance.identity.id, instance.port).await)
    };
    let mut reports =
        stream::iter(instances.clone()).enumerate().map(ask).buffer_unordered(ASKED_AT_ONCE);
    let deadline = Instant::now() + TIME_LIMIT;
    while let Ok(Some((index, report))) = timeout_at(deadline, reports.next()).await {
        outcomes[index] = report.map(|report| sums.add(report));
    }
    drop(reports);

    let mut silent: BTreeMap<Silence, Vec<&str>> = BTreeMap::new();
    for (instance, outcome) in instances.iter().zip(&outcomes) {
        if let Err(why) = outcome {
            silent.entry(*why).or_default().push(&instance.identity.id);
        }
    }
    Ok(Json(json!({
        "live": instances.len(),
        "answered": outcomes.iter().flatten().count(),
        "silent": silent,
        "total": sums.total,
        "unlisted": sums.rows.len().saturating_sub(MAX_LISTED),
        "unreached": sums.unreached_rules(&control).await?,
        "resources": sums.busiest(),
    })))
}

impl Sums {
    fn add(&mut self, report: Report) {
        for resource in report.resources {
            let has_room =
                self.rows.len() < MAX_SUMMED || self.rows.contains_key(&resource.resource);
            let row = has_room.then(|| self.rows.entry(resource.resource).or_default());
            for row in row.into_iter().chain([&mut self.total]) {
                row.second.add(resource.second);
                row.minute.add(resource.minute);
                row.open += usize::from(resource.breaker.as_ref().is_some_and(|b| b != "closed"));
            }
        }
        for (kind, reach) in report.kinds {
            let Some(version) = reach.version else { continue };
            let unreached = BTreeSet::from_iter(reach.unreached);
            (self.unreached.entry(kind).or_default().entry(version))
                .and_modify(|everywhere| everywhere.retain(|place| unreached.contains(place)))
                .or_insert(unreached);
        }
    }

    /// In order of name, so that rows stay where they are from one answer to the next.
    fn busiest(&self) -> Vec<Value> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|(_, row)| Reverse(row.minute.passed.saturating_add(row.minute.blocked)));
        rows.truncate(MAX_LISTED);
        rows.sort_by_key(|(resource, _)| *resource);
        rows.iter().map(|(resource, row)| json!({ "resource": resource, "counts": row })).collect()
    }

    /// The stored rules that none of the instances that run them has reached.
    async fn unreached_rules(&self, control: &Control) -> Result<Vec<Value>, ControlError> {
        let mut found = Vec::new();
        for (&kind, by_version) in &self.unreached {
            if by_version.values().all(BTreeSet::is_empty) {
                continue;
            }
            let Some(stored) = control.get(kind).await? else { continue };
            if let (Some(places), Ok(parsed)) =
                (by_version.get(&stored.digest.short()), stored.rules)
            {
                let rules = json!(parsed.value);
                let unreached = places.iter().filter_map(|&place| rules.get(place));
                found.extend(unreached.map(|rule| json!({ "kind": kind, "rule": rule })));
            }
        }
        Ok(found)
    }
}
