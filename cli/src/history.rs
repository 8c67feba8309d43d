//! `history`.

use anyhow::Result;
use rulecast::{
    control::{Cause, Control, HistoryEntry, Revision},
    diff::Printable,
    rule::Kind,
};

use crate::output::{self, Output};

pub async fn show(control: &Control, kind: Kind, out: Output) -> Result<()> {
    let entries = Revision::with_changes(kind, control.history(kind).await?);
    out.result(&entries, || match &*entries {
        [] => format!("{} has no history", control.layout().key(kind)),
        entries => entries.iter().map(describe).collect::<Vec<_>>().join("\n"),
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
    let time = revision.at.map_or_else(|| "time unknown".into(), |at| output::time(at).to_string());
    let version = revision.digest.map_or_else(|| "deleted".into(), |digest| digest.short());
    let why = if message.is_empty() { String::new() } else { format!(": {message}") };
    format!("{number}  {time}  {version}  {what}{fate}{why}")
}

fn describe(HistoryEntry { revision, changes, problem, .. }: &HistoryEntry) -> String {
    let mut lines = vec![headline(revision)];
    let details =
        changes.iter().map(ToString::to_string).chain(problem.iter().map(ToString::to_string));
    lines.extend(details.map(|detail| format!("    {detail}")));
    lines.iter().map(|line| format!("{}\n", Printable(line))).collect()
}
