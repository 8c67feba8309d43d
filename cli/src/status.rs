//! `status`.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use rulecast::{
    control::{
        Assessment, Control, FleetStatus, Instance, KindStatus, Mover, Problem, RolloutState,
        RolloutStatus,
    },
    diff::Printable,
    status::{Channel, Provenance},
};

use crate::output::{self, Output, counted, names, table};

const ABORTS_SHOWN_FOR: Duration = Duration::from_secs(86_400);

pub async fn show(control: &Control, check: bool, out: Output) -> Result<()> {
    let status = control.status().await?;
    let printed = out.result(&status, || describe(&status));
    require_no_problems(check, status.problems.len()).and(printed)
}

pub fn require_no_problems(check: bool, problems: usize) -> Result<()> {
    ensure!(!check || problems == 0, "{}", counted(problems, "problem"));
    Ok(())
}

fn describe(status: &FleetStatus) -> String {
    let mut parts = vec![format!("{}\n", Printable(&status.source))];
    parts.push(table(["KIND", "KEY", "VERSION", "RULES"], status.kinds.iter().map(kind_row)));
    for kind in &status.kinds {
        parts.extend(kind.rollout.as_ref().and_then(|rollout| describe_rollout(kind, rollout)));
    }
    parts.push(match status.instances.len() {
        0 => "no live instances\n".into(),
        _ => table(["INSTANCE", "IP", "LABELS", "RUNS"], status.instances.iter().map(instance_row)),
    });
    let problems =
        status.problems.iter().map(|problem| format!("! {}\n", describe_problem(problem)));
    parts.push(problems.collect());
    parts.join("\n")
}

pub fn describe_problem(problem: &Problem) -> String {
    let kind = problem.kind.map(|kind| format!("{kind}: ")).unwrap_or_default();
    match &*problem.instances {
        [] => format!("{kind}{}", problem.message),
        instances => format!("{kind}{} ({})", problem.message, names(instances)),
    }
}

fn kind_row(status: &KindStatus) -> [String; 4] {
    let (version, rules) = match &status.stored {
        Some(stored) => {
            (stored.version.clone(), stored.rules.map_or("not valid".into(), |n| n.to_string()))
        }
        None if status.enforced.is_some() => ("deleted".into(), String::new()),
        None => ("missing".into(), String::new()),
    };
    [status.kind.to_string(), status.key.to_string(), version, rules]
}

/// A rollout that is under way, or why one was aborted lately.
fn describe_rollout(of: &KindStatus, rollout: &RolloutStatus) -> Option<String> {
    let RolloutStatus { id, state, candidate, author, message, canaries, health, .. } = rollout;
    let shadow = if rollout.shadow { " as a shadow" } else { "" };
    let guard = if rollout.mover == Mover::Guard { ", under a guard" } else { "" };
    let mut lines = vec![
        format!("{} rollout {id} is {state}{shadow}, with version {candidate}{guard}", of.kind),
        format!("  {}  {author}  {message}", output::time(rollout.at)),
    ];
    let age = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs().saturating_sub(rollout.at);
    if rollout.under_way {
        lines.push(format!("  on {}: {}", counted(canaries.len(), "instance"), names(canaries)));
        lines.extend(rollout.changes.iter().map(|change| format!("  {change}")));
        let mark = |one: &Assessment| if one.verdict.passes() { "ok" } else { "! " };
        let all = health.resources.iter().chain(&health.rules);
        lines.extend(all.map(|one| format!("  {} {one}", mark(one))));
        let others = Some(health.healthy_resources).filter(|&others| others > 0);
        lines.extend(others.map(|others| format!("  ok {}", counted(others, "other resource"))));
    } else if *state != RolloutState::Aborted || age > ABORTS_SHOWN_FOR.as_secs() {
        return None;
    }
    Some(lines.iter().map(|line| format!("{}\n", Printable(line.trim_end()))).collect())
}

fn instance_row(Instance { identity, kinds, .. }: &Instance) -> [String; 4] {
    let runs = kinds.iter().filter_map(|(kind, report)| {
        let mut words = vec![kind.to_string()];
        words.extend(report.runs.clone());
        words.extend(
            Some(report.from?)
                .filter(|&from| from != Provenance::Center)
                .map(|from| format!("({from})")),
        );
        words.extend((report.channel != Channel::Stable).then(|| format!("({})", report.channel)));
        Some(words.join(" "))
    });
    let labels = identity.labels.iter().map(|(name, value)| format!("{name}={value}"));
    [
        identity.id.clone(),
        identity.ip.map(|ip| ip.to_string()).unwrap_or_default(),
        labels.collect::<Vec<_>>().join(","),
        runs.reduce(|all, one| format!("{all}, {one}")).unwrap_or_else(|| "no rules".into()),
    ]
}
