//! `history`.

use anyhow::Result;
use rulecast::{
    control::{Cause, Control, HistoryEntry, Revision, SwitchRevision},
    diff::Printable,
    rule::Kind,
};
use serde::Serialize;

use crate::{
    listing,
    output::{self, Output},
    progress,
    switches::describe_change,
};

/// A write of the switches has no number, since no rollback goes to it.
#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Rules(Box<HistoryEntry>),
    Switches(SwitchRevision),
}

pub async fn show(control: &Control, kind: Kind, out: Output) -> Result<()> {
    let shown = progress::show("reading the history");
    let (history, switches) =
        tokio::try_join!(control.history(kind), control.switch_history(kind))?;
    let (mut entries, mut switches) = (Vec::new(), switches.into_iter().peekable());
    for entry in Revision::with_changes(kind, history) {
        let is_later = |write: &SwitchRevision| write.at >= entry.revision.at.or(Some(u64::MAX));
        entries.extend(std::iter::from_fn(|| switches.next_if(is_later)).map(Entry::Switches));
        entries.push(Entry::Rules(entry.into()));
    }
    entries.extend(switches.map(Entry::Switches));
    drop(shown);
    out.result(&entries, || match &*entries {
        [] => format!("{} has no history", control.layout().key(kind)),
        entries => entries.iter().map(|entry| entry.describe(out)).collect::<Vec<_>>().join("\n"),
    })
}

/// When, which version, who and why.
pub fn headline(revision: &Revision) -> String {
    let Revision { number, author, message, .. } = revision;
    let rollout = revision.rollout.as_deref().unwrap_or_default();
    let what = match revision.cause {
        Cause::Publish => format!("published by {author}"),
        Cause::Apply => format!("applied by {author}"),
        Cause::Promote => format!("promoted by {author}"),
        Cause::Rollback { to: 0 } => format!("rolled back to no rules by {author}"),
        Cause::Rollback { to } => format!("rolled back to {to} by {author}"),
        Cause::Restore => format!("restored by {author}"),
        Cause::Start => format!("rollout {rollout} started by {author}"),
        Cause::Widen => format!("rollout {rollout} widened by {author}"),
        Cause::Abort => format!("rollout {rollout} aborted by {author}"),
        _ => "found: written outside Rulecast".into(),
    };
    let fate = if revision.overwritten { ", and overwritten at once" } else { "" };
    let version = revision.digest.map_or_else(|| "deleted".into(), |digest| digest.short());
    let (time, why) = (time(revision.at), why(message));
    format!("{number}  {time}  {version}  {what}{fate}{why}")
}

impl Entry {
    fn describe(&self, out: Output) -> String {
        let (headline, details): (_, Vec<_>) = match self {
            Self::Rules(entry) => {
                let HistoryEntry { revision, changes, problem, .. } = &**entry;
                let changes = listing::lines(changes, "", out).into_iter();
                (
                    headline(revision),
                    changes.chain(problem.iter().map(ToString::to_string)).collect(),
                )
            }
            Self::Switches(SwitchRevision { at, author, message, switches, .. }) => {
                let what = match author {
                    Some(author) => format!("switched by {author}"),
                    None => "found: switched outside Rulecast".into(),
                };
                let headline = format!("-  {}  {what}{}", time(*at), why(message));
                (headline, switches.iter().map(describe_change).collect())
            }
        };
        let lines =
            [headline].into_iter().chain(details.iter().map(|detail| format!("    {detail}")));
        lines.map(|line| format!("{}\n", Printable(&line))).collect()
    }
}

fn time(at: Option<u64>) -> String {
    at.map_or_else(|| "time unknown".into(), |at| output::time(at).to_string())
}

fn why(message: &str) -> String {
    if message.is_empty() { String::new() } else { format!(": {message}") }
}
