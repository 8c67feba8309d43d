//! A document's history, a page at a time.

use axum::{Json, http::HeaderMap, response::Response};
use rulecast::control::{HistoryEntry, HistoryPart};
use serde::Serialize;

use crate::{
    error::ApiError,
    places::ChosenDocument,
    unchanged::Tag,
    window::{Slice, View, Window},
};

/// Each takes reading and comparing a whole document.
const ENTRIES: usize = 10;
/// Of one entry. The review of a rollback has them all.
const CHANGES: usize = 200;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HistoryView {
    entries: Slice<EntryView>,
    per_page: usize,
    /// The number of the entry that stands for what the key holds now.
    current: Option<u64>,
}

/// An entry without its text, and with its first changes.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct EntryView {
    entry: HistoryEntry,
    /// How many changes it has in all.
    changed: usize,
}

pub async fn show(
    ChosenDocument(control, kind): ChosenDocument,
    View(Window { page, .. }): View<Window>,
    request: HeaderMap,
) -> Result<Response, ApiError> {
    let tag = Tag::of(format!("{} {page}", control.history_stamp(kind).await?.half()));
    if let Some(unchanged) = tag.if_known(&request) {
        return Ok(unchanged);
    }
    let from = page.saturating_mul(ENTRIES);
    let HistoryPart { entries, total, current, .. } =
        control.history_part(kind, from, ENTRIES).await?;
    let entries = Slice { items: entries, from, total }.map(|mut entry| {
        let changed = entry.changes.len();
        entry.changes.truncate(CHANGES);
        entry.revision.text = None;
        EntryView { entry, changed }
    });
    Ok(tag.on(Json(HistoryView { entries, per_page: ENTRIES, current })))
}
