//! `status`.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use rulecast::{
    control::{
        Assessment, BackendUse, Control, FleetLimit, FleetStatus, Instance, KindStatus, Mover,
        Problem,
        ProblemType::{Harm, LostGuard, NoCanaries, Promoting, Superseded},
        RolloutState, RolloutStatus, Selector,
    },
    diff::Printable,
    rule::Shape,
    status::{Channel, Provenance},
};

use crate::{
    layers, listing,
    output::{self, Output, counted, names, table},
};

const ABORTS_SHOWN_FOR: Duration = Duration::from_secs(86_400);

pub async fn show(control: &Control, check: bool, out: Output) -> Result<()> {
    let status = control.status().await?;
    let printed = out.result(&status, || describe(&status, out));
    if check && status.is_vacant() {
        bail!("nothing was checked: {}", control.vacancy().await);
    }
    require_no_problems(check, status.problems.len()).and(printed)
}

pub fn require_no_problems(check: bool, problems: usize) -> Result<()> {
    ensure!(!check || problems == 0, "{}", counted(problems, "problem"));
    Ok(())
}

fn describe(status: &FleetStatus, out: Output) -> String {
    let mut parts = vec![format!("{}\n", Printable(&status.source))];
    let inherited = status.inherited.iter().flat_map(|layer| &layer.kinds);
    let own = status.kinds.iter().map(|of| (of.kind.to_string(), of));
    let kinds = own.chain(inherited.map(|of| (format!("{}/{}", of.layer, of.kind), of)));
    parts.push(table(["KIND", "KEY", "VERSION", "RULES"], kinds.clone().map(kind_row)));
    parts.extend(layers::inherited_rules(status));
    parts.extend(layers::switches(status));
    parts.extend(fleet_limits(status));
    for (name, kind) in kinds {
        parts.extend(
            kind.rollout
                .as_ref()
                .and_then(|rollout| describe_rollout(&name, rollout, status.has_presence, out)),
        );
    }
    parts.push(match status.instances.len() {
        0 if !status.has_presence => "the instances are not known\n".into(),
        0 => "no live instances\n".into(),
        _ => table(
            ["INSTANCE", "IP", "LABELS", "RUNS"],
            status.instances.iter().map(|one| instance_row(one, status)),
        ),
    });
    let problems =
        status.problems.iter().map(|problem| format!("! {}\n", describe_problem(problem)));
    parts.push(problems.collect());
    parts.join("\n")
}

pub fn describe_problem(problem: &Problem) -> String {
    let kind = match (&problem.layer, problem.kind) {
        (Some(layer), Some(kind)) => format!("{layer}/{kind}: "),
        (Some(layer), None) => format!("{layer}: "),
        (None, kind) => kind.map(|kind| format!("{kind}: ")).unwrap_or_default(),
    };
    // These say what to do without spelling out a command, which would go to the app's own layer.
    let names_a_step =
        matches!(problem.problem, Superseded | Harm | LostGuard | NoCanaries | Promoting);
    let layer = problem.layer.as_ref().filter(|_| names_a_step);
    let with = layer.map(|layer| format!(", with --app {layer}")).unwrap_or_default();
    match &*problem.instances {
        [] => format!("{kind}{}{with}", problem.message),
        instances => format!("{kind}{}{with} ({})", problem.message, names(instances)),
    }
}

/// The fleet-wide rules, and a line for each backend.
fn fleet_limits(status: &FleetStatus) -> Option<String> {
    let row = |FleetLimit { kind, rule, total, share, accuracy, .. }: &FleetLimit| {
        let rate = rule.fleet_wide().filter(|limit| limit.shape != Shape::Uncountable);
        let unit = rate.map_or_else(String::new, |limit| match limit.period_secs {
            1 => "/s".into(),
            seconds => format!("/{seconds}s"),
        });
        let [total, share] =
            [total, share].map(|figure| format!("{}{unit}", (figure * 100.0).round() / 100.0));
        [format!("{kind} {}", rule.resource()), total, share, accuracy.to_string()]
    };
    let header = ["FLEET-WIDE RULE", "TOTAL", "SHARE", "HELD"];
    let unknown = status.unknown_limits().into_iter().map(|kind| {
        let held = "unknown: instances enforce a version that is not stored";
        [format!("any of {kind}"), "?".into(), "?".into(), held.into()]
    });
    let rows: Vec<_> = status.limits.iter().map(row).chain(unknown).collect();
    let rules = (!rows.is_empty()).then(|| table(header, rows.into_iter()));
    let backends =
        status.backends.iter().map(|BackendUse { address, state, instances, .. }| {
            let address = Printable(address.as_deref().unwrap_or("the backend"));
            format!("{address} is {state} for {}\n", counted(instances.len(), "instance"))
        });
    let mut layers =
        status.kinds.iter().chain(status.inherited.iter().flat_map(|layer| &layer.kinds));
    let is_divided = layers.any(|of| {
        of.rollout.as_ref().is_some_and(|rollout| rollout.under_way && !rollout.shadow)
            && status.limits.iter().any(|limit| limit.kind == of.kind)
    });
    let divided = is_divided.then(|| {
        "these are the stable totals; canaries have their part of those that a rollout changes\n".into()
    });
    rules.into_iter().chain(divided).chain(backends).reduce(|all, line| all + &line)
}

fn kind_row((name, status): (String, &KindStatus)) -> [String; 4] {
    let (version, rules) = match &status.stored {
        Some(stored) => {
            (stored.version.clone(), stored.rules.map_or("not valid".into(), |n| n.to_string()))
        }
        None if status.enforced.is_some() => ("deleted".into(), String::new()),
        None => ("missing".into(), String::new()),
    };
    [name, status.key.to_string(), version, rules]
}

/// A rollout that is under way, or why one was aborted lately.
fn describe_rollout(
    document: &str,
    rollout: &RolloutStatus,
    has_presence: bool,
    out: Output,
) -> Option<String> {
    let RolloutStatus { id, state, candidate, author, message, canaries, health, .. } = rollout;
    let shadow = if rollout.shadow { " as a shadow" } else { "" };
    let guard = if rollout.mover == Mover::Guard { ", under a guard" } else { "" };
    let mut lines = vec![
        format!("{document} rollout {id} is {state}{shadow}, with version {candidate}{guard}"),
        format!("  {}  {author}  {message}", output::time(rollout.at)),
    ];
    let age = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs().saturating_sub(rollout.at);
    if rollout.under_way {
        lines.push(match has_presence {
            true => format!("  on {}: {}", counted(canaries.len(), "instance"), names(canaries)),
            false => format!("  for {}", describe_selector(&rollout.selector)),
        });
        lines.extend(listing::lines(&rollout.changes, "  ", out));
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

fn describe_selector(Selector { instances, labels, cidrs, cutoff }: &Selector) -> String {
    let labels = labels.iter().map(|(name, value)| format!("{name}={value}"));
    let tests: Vec<_> = labels.chain(cidrs.iter().map(ToString::to_string)).collect();
    let pool = match (&tests[..], cutoff) {
        ([], None) => None,
        ([], Some(_)) => Some("a share of the fleet, or all of it".into()),
        _ => Some(format!("instances with {}", tests.join(", "))),
    };
    instances.iter().cloned().chain(pool).collect::<Vec<_>>().join(", ")
}

fn instance_row(
    Instance { identity, agent, kinds, .. }: &Instance,
    status: &FleetStatus,
) -> [String; 4] {
    let own = kinds.iter().map(|(kind, report)| (kind.to_string(), report));
    let inherited = status.inherited.iter().flat_map(|layer| {
        let kinds = layer.instances.get(&identity.id).into_iter().flatten();
        kinds.map(|(kind, report)| (format!("{}/{kind}", layer.layer), report))
    });
    let runs = own.chain(inherited).filter_map(|(document, report)| {
        let mut words = vec![document];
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
        identity.id.clone() + &agent.map(|role| format!(" ({role})")).unwrap_or_default(),
        identity.ip.map(|ip| ip.to_string()).unwrap_or_default(),
        labels.collect::<Vec<_>>().join(","),
        runs.reduce(|all, one| format!("{all}, {one}")).unwrap_or_else(|| "no rules".into()),
    ]
}
