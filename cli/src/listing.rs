//! The lines of a diff. A long one is summed up, so that an odd change stands out among many alike.

use std::collections::BTreeMap;

use rulecast::diff::{Printable, RuleChange};

use crate::output::Output;

/// The most changes that are listed whole.
const LISTED: usize = 50;
/// How many sorts of change a longer diff shows, and how many changes of each.
const SORTS: usize = 10;
const EXAMPLES: usize = 5;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Sort<'a> {
    Removed,
    Added,
    /// In just these fields.
    Changed(Vec<&'a str>),
}

impl<'a> Sort<'a> {
    fn of(change: &'a RuleChange) -> Self {
        match change {
            RuleChange::Removed { .. } => Self::Removed,
            RuleChange::Added { .. } => Self::Added,
            RuleChange::Changed { fields, .. } => {
                Self::Changed(fields.iter().map(|one| &*one.field).collect())
            }
        }
    }

    fn words(&self) -> String {
        match self {
            Self::Removed => "removed".into(),
            Self::Added => "added".into(),
            Self::Changed(fields) => format!("changed in {}", Printable(&fields.join(", "))),
        }
    }
}

/// A line for each change, each after `indent`, or a summary of them.
pub fn lines(changes: &[RuleChange], indent: &str, out: Output) -> Vec<String> {
    let line = |change: &RuleChange| format!("{indent}{change}");
    if out.full_diff || changes.len() <= LISTED {
        return changes.iter().map(line).collect();
    }
    let mut sorts = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        sorts.entry(Sort::of(change)).or_default().push(change);
    }
    let mut lines = Vec::new();
    for (sort, alike) in sorts.iter().take(SORTS) {
        lines.extend(alike.iter().copied().take(EXAMPLES).map(line));
        if let more @ 1.. = alike.len().saturating_sub(EXAMPLES) {
            lines.push(format!("{indent}and {more} more {}", sort.words()));
        }
    }
    if let more @ 1.. = sorts.values().skip(SORTS).map(Vec::len).sum::<usize>() {
        lines.push(format!("{indent}and {more} changed in other fields"));
    }
    lines.push(format!("{indent}--full-diff lists all {}", changes.len()));
    lines
}
