//! `history`.

use anyhow::Result;
use rulecast::{
    control::{Cause, Control, Revision},
    diff::{Printable, RuleChange},
    rule::Kind,
};
use serde::Serialize;

use crate::output::{self, Output};

/// A revision and what it changed.
#[derive(Serialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    revision: &'a Revision,
    changes: Vec<RuleChange>,
    /// Why it has no rules.
    problem: Option<String>,
}

/// Newest first.
pub fn entries(kind: Kind, history: &[Revision]) -> Vec<Entry<'_>> {
    let entries = Revision::with_changes(kind, history).map(|(revision, changes)| match changes {
        Ok(changes) => Entry { revision, changes, problem: None },
        Err(problem) => Entry { revision, changes: Vec::new(), problem: Some(problem) },
    });
    let mut entries: Vec<_> = entries.collect();
    entries.reverse();
    entries
}

pub async fn show(control: &Control, kind: Kind, out: Output) -> Result<()> {
    let history = control.history(kind).await?;
    let entries = entries(kind, &history);
    out.result(&entries, || match &*entries {
        [] => format!("{} has no history", control.layout().key(kind)),
        entries => entries.iter().map(describe).collect::<Vec<_>>().join("\n"),
    })
}

fn describe(Entry { revision, changes, problem }: &Entry<'_>) -> String {
    let Revision { number, author, message, .. } = revision;
    let what = match revision.cause {
        Cause::Publish => format!("published by {author}"),
        Cause::Promote => format!("promoted by {author}"),
        Cause::Rollback { to } => format!("rolled back to {to} by {author}"),
        Cause::External => "found: written outside Rulecast".into(),
    };
    let version = revision.digest.map_or_else(|| "deleted".into(), |digest| digest.short());
    let why = if message.is_empty() { String::new() } else { format!(": {message}") };
    let mut lines =
        vec![format!("{number}  {}  {version}  {what}{why}", output::time(revision.at))];
    let details = changes.iter().map(ToString::to_string).chain(problem.clone());
    lines.extend(details.map(|detail| format!("    {detail}")));
    lines.iter().map(|line| format!("{}\n", Printable(line))).collect()
}
