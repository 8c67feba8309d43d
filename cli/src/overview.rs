//! `status` without `--app`: a line for each app, and all that needs attention.

use anyhow::{Result, bail};
use rulecast::{
    control::{AppStatus, Apps, Overview},
    diff::Printable,
};

use crate::{
    output::{Output, names, table},
    status,
};

pub async fn show(apps: &Apps, check: bool, out: Output) -> Result<()> {
    let overview = apps.status().await?;
    let printed = out.result(&overview, || describe(&overview));
    if check && overview.apps.is_empty() && overview.unclear.is_empty() {
        let source = &overview.source;
        let near: Vec<_> = apps.near().await.iter().map(ToString::to_string).collect();
        if near.is_empty() {
            bail!("nothing was checked: {source} has no apps; is that the right source?");
        }
        bail!("nothing was checked: no app is in this environment; {source} has {}", names(&near));
    }
    status::require_no_problems(check, overview.problems()).and(printed)
}

fn describe(Overview { source, apps, unclear, .. }: &Overview) -> String {
    let header = ["APP", "ENV", "RULES", "INSTANCES", "ROLLOUTS", "PROBLEMS"];
    let rows =
        if apps.is_empty() { "no apps\n".into() } else { table(header, apps.iter().map(row)) };
    let mut problems = Vec::new();
    for AppStatus { place, status, error, .. } in apps {
        let known = status.iter().flat_map(|status| &status.problems).map(status::describe_problem);
        let all = known.chain(error.iter().map(ToString::to_string));
        problems.extend(all.map(|problem| format!("! {place}: {problem}\n")));
    }
    problems.extend(unclear.iter().map(|key| {
        format!("! {key} fits several apps, and is not looked into; name its own with --app\n")
    }));
    format!("{}\n\n{rows}\n{}", Printable(source), problems.concat())
}

fn row(AppStatus { place, status, .. }: &AppStatus) -> [String; 6] {
    let [rules, instances, rollouts, problems] = match status {
        None => ["unknown"; 4].map(String::from),
        Some(status) => {
            let (mut rules, mut rollouts) = (Vec::new(), Vec::new());
            for of in &status.kinds {
                match of.stored.as_ref().map(|stored| stored.rules) {
                    Some(Some(count)) => rules.push(format!("{} {count}", of.kind)),
                    Some(None) => rules.push(format!("{} not valid", of.kind)),
                    None if of.enforced.is_some() => rules.push(format!("{} deleted", of.kind)),
                    None => {}
                }
                let is_open = of.rollout.as_ref().is_some_and(|rollout| rollout.under_way);
                rollouts.extend(is_open.then(|| of.kind.name()));
            }
            let instances = match status.has_presence {
                true => status.instances.len().to_string(),
                false => "unknown".into(),
            };
            [rules.join(", "), instances, rollouts.join(", "), status.problems.len().to_string()]
        }
    };
    [place.app.clone(), place.env.clone().unwrap_or_default(), rules, instances, rollouts, problems]
}
