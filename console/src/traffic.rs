//! The fleet's traffic, sorted and cut to what the page shows.

use std::{cmp::Reverse, collections::BTreeMap};

use axum::Json;
use rulecast::{
    control::traffic::{Blocks, Figures, ResourceTraffic, Silence, UnreachedRule},
    rule::Kind,
};
use serde::{Deserialize, Serialize};

use crate::{
    error::Answer,
    places::ChosenLayer,
    window::{NAMES, Slice, View, Window},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TrafficWindows {
    resources: Window,
    order: Order,
    blocks: Window,
    unreached: Window,
    /// The resource that is looked at by itself.
    chosen: Option<String>,
}

/// What comes first among the resources.
#[derive(Clone, Copy, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// Open breakers, then the most blocks, errors and calls of the last minute.
    #[default]
    Trouble,
    Name,
    Passed,
    Blocked,
    Errors,
    ResponseTime,
    PassedInMinute,
    BlockedInMinute,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TrafficView {
    live: usize,
    answered: usize,
    silent: BTreeMap<Silence, Slice<String>>,
    total: Figures,
    resources: Slice<ResourceTraffic>,
    unlisted: usize,
    /// How many resources have a breaker that is not closed.
    broken: usize,
    blocks: Slice<Blocks>,
    naming_blocks: usize,
    unreached: Slice<UnreachedRule>,
    unjudged: Vec<Kind>,
    chosen: Option<ChosenTraffic>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct ChosenTraffic {
    #[serde(flatten)]
    traffic: ResourceTraffic,
    blocks: Slice<Blocks>,
}

impl Order {
    fn rank(self, Figures { second, minute, open, .. }: Figures) -> [u64; 4] {
        let only = |figure| [figure, 0, 0, 0];
        match self {
            Self::Trouble => [open as u64, minute.blocked, minute.errors, minute.passed],
            Self::Name => only(0),
            Self::Passed => only(second.passed),
            Self::Blocked => only(second.blocked),
            Self::Errors => only(second.errors),
            Self::ResponseTime => only(second.rt_micros.checked_div(second.completed).unwrap_or(0)),
            Self::PassedInMinute => only(minute.passed),
            Self::BlockedInMinute => only(minute.blocked),
        }
    }
}

pub async fn show(
    ChosenLayer(control): ChosenLayer,
    View(windows): View<TrafficWindows>,
) -> Answer<TrafficView> {
    let mut all = control.traffic().await?;
    all.resources.sort_by_key(|row| Reverse(windows.order.rank(row.counts)));
    let chosen = all.resources.iter().find(|row| Some(&row.resource) == windows.chosen.as_ref());
    let chosen = chosen.map(|row| {
        let blocks = all.blocks.iter().filter(|blocks| blocks.resource == row.resource);
        ChosenTraffic {
            traffic: row.clone(),
            blocks: Slice::first(NAMES, blocks.cloned().collect()),
        }
    });
    let who = |one: &Blocks| format!("{} {}", one.resource, one.origin.as_deref().unwrap_or(""));
    Ok(Json(TrafficView {
        live: all.live,
        answered: all.answered,
        silent: all.silent.into_iter().map(|(why, ids)| (why, Slice::first(NAMES, ids))).collect(),
        total: all.total,
        broken: all.resources.iter().filter(|row| row.counts.open > 0).count(),
        resources: windows.resources.of(all.resources, |row| row.resource.clone()),
        unlisted: all.unlisted,
        blocks: windows.blocks.of(all.blocks, who),
        naming_blocks: all.naming_blocks,
        unreached: windows.unreached.of(all.unreached, |one| one.rule.resource().into()),
        unjudged: all.unjudged,
        chosen,
    }))
}
