//! The commands on a tree of rule files: `check DIR`, `apply` and `export`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use rulecast::{
    control::{
        Acks, Scope,
        tree::{Applied, Hold, Intent, Permit, Step, Tree, TreeError, TreePlan},
    },
    diff::Printable,
};
use serde_json::json;

use crate::{
    change::{self, Report},
    documents, history, listing,
    options::{Place, Write},
    output::{self, Output, counted, names},
    progress,
};

#[derive(Args)]
pub struct ApplyOptions {
    /// A tree of APP/ENV/KIND.yaml or .json, or APP/KIND.yaml for no environment
    dir: PathBuf,
    /// Show the plan, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Clear the keys of the tree's apps that have no file
    #[arg(long)]
    prune: bool,
    /// Undo changes that were made outside the tree, and abort open rollouts
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    write: Write,
}

pub fn check(root: &Path, scope: &Scope, strict: bool, out: Output) -> Result<()> {
    let tree = read(root, scope)?;
    tree.check().map_err(itemized)?;
    documents::require_no_warnings(strict, tree.files().map(|file| file.warnings.len()).sum())?;
    let files = tree.files().map(|file| {
        json!({
            "path": file.path.to_string_lossy(), "key": file.key, "kind": file.rules.kind(),
            "rules": file.rules.len(), "warnings": file.warnings,
        })
    });
    let files: Vec<_> = files.collect();
    out.result(&json!({ "files": files }), || {
        let rules = counted(tree.files().map(|file| file.rules.len()).sum(), "rule");
        format!("{}: ok, {rules} in {}", shown(root), counted(files.len(), "file"))
    })
}

pub async fn apply(place: &Place, options: &ApplyOptions, out: Output) -> Result<()> {
    let &ApplyOptions { ref dir, dry_run, prune, force, ref write } = options;
    let (scope, apps) = (place.scope(), place.apps()?);
    let tree = read(dir, &scope)?;
    let plan = apps.plan_apply(&tree, Permit { prune, force });
    let plan = progress::during(change::COMPARING, plan).await.map_err(itemized)?;
    tell_scope(&scope, out);
    out.narrate(describe(&plan, force, out));
    if dry_run || plan.check().is_err() {
        if out.json {
            out.result(&Report { written: false, plan: &plan, rest: json!({}) }, String::new)?;
        }
        let held = plan.steps.iter().filter(|_| !force).filter_map(|step| advice(step, dir));
        held.for_each(|advice| output::remark("note", advice));
        return Ok(plan.check()?);
    }
    if plan.writes().next().is_some() {
        change::confirm(write)?;
    }
    let mut applied = progress::during(change::WRITING, apps.apply(&plan, &write.message)).await?;
    let wait = write.wait.unwrap_or(Duration::from_secs(3));
    progress::during(change::WAITING, applied.wait(wait)).await;
    for (key, note) in &applied.notes {
        out.narrate(format_args!("note: {key}: {note}"));
    }
    let written = applied.outcomes.iter().filter(|outcome| outcome.error.is_none()).count();
    let result = Report { written: written > 0, plan: &plan, rest: json!({ "applied": applied }) };
    let printed = out.result(&result, || describe_writes(&applied, written));
    for outcome in &applied.outcomes {
        if let Some(error) = &outcome.error {
            output::remark("error", format_args!("{}: {error}", outcome.key));
        }
    }
    let left = plan.writes().count() - written;
    ensure!(
        applied.is_complete(),
        "it stopped with {} to write; run it again",
        counted(left, "key")
    );
    let mut acks = applied.outcomes.iter().filter_map(|outcome| outcome.acks.as_ref());
    ensure!(!acks.any(Acks::any_refused), "it is stored, but was refused; see `rulecast status`");
    printed
}

pub async fn export(place: &Place, root: &Path, out: Output) -> Result<()> {
    let export =
        progress::during("exporting", place.apps()?.export(root)).await.map_err(itemized)?;
    let scope = place.scope();
    tell_scope(&scope, out);
    let is_vacant = scope.app.is_some() && export.files.is_empty() && export.omitted.is_empty();
    ensure!(!is_vacant, "that app has no rules to export; is its name right?");
    for file in &export.files {
        let warn =
            |text| output::remark("warning", format_args!("{}: {text}", file.path.display()));
        if let Some(number) = file.from_history {
            warn(format!("{} is lost, so this is version {number} of its history", file.key));
        }
        if file.unapplied {
            let path = file.path.display();
            output::remark(
                "note",
                format_args!("{path} keeps its edits, which are not applied yet"),
            );
        }
        if let Some(refusal) = &file.refusal {
            warn(format!("mend this before you change the file: {refusal}"));
        }
    }
    let printed = out.result(&export, || {
        let written = export.files.iter().filter(|file| file.written);
        let mut lines: Vec<_> = written.map(|file| shown(&file.path)).collect();
        let unchanged = export.files.len() - lines.len();
        lines.push(format!("{} written, {unchanged} unchanged", counted(lines.len(), "file")));
        lines.join("\n")
    });
    for (key, why) in &export.omitted {
        output::remark("error", format_args!("{key}: {why}"));
    }
    ensure!(export.omitted.is_empty(), "the tree lacks {}", counted(export.omitted.len(), "key"));
    printed
}

/// Reads a tree, and prints its warnings.
fn read(root: &Path, scope: &Scope) -> Result<Tree> {
    let shown = progress::show("reading the rules");
    let tree = Tree::read(root, scope);
    drop(shown);
    let tree = tree.map_err(itemized)?;
    tree.files().for_each(|file| documents::warn(file.path.display(), &file.warnings));
    Ok(tree)
}

/// Gives each of several bad files a line of its own.
fn itemized(error: TreeError) -> anyhow::Error {
    match error {
        TreeError::Files(errors) if errors.len() > 1 => {
            errors.iter().for_each(|error| output::remark("error", error));
            anyhow!("the tree has {}", counted(errors.len(), "error"))
        }
        error => error.into(),
    }
}

/// The app and the environment may come from variables that the operator has forgotten.
fn tell_scope(Scope { app, env, .. }: &Scope, out: Output) {
    for (what, name) in [("app", app), ("environment", env)] {
        if let Some(name) = name {
            out.narrate(format_args!("only the {what} {}", Printable(name)));
        }
    }
}

fn describe(plan: &TreePlan, force: bool, out: Output) -> String {
    let mut lines: Vec<_> =
        plan.steps.iter().filter_map(|step| describe_step(step, force, out)).collect();
    if !plan.absent.is_empty() {
        let absent: Vec<_> = plan.absent.iter().map(ToString::to_string).collect();
        lines.push(format!(
            "note: these were applied once, and have no directory here: {}; --prune with --app clears one",
            names(&absent)
        ));
    }
    let count = |intent| plan.steps.iter().filter(|step| step.intent == intent).count();
    let [write, prune, unchanged] = [Intent::Write, Intent::Prune, Intent::Unchanged].map(count);
    lines.push(format!("plan: {write} to write, {prune} to clear, {unchanged} unchanged"));
    lines.join("\n")
}

fn describe_step(
    Step { intent, plan, hold, .. }: &Step,
    force: bool,
    out: Output,
) -> Option<String> {
    let mut lines = vec![match intent {
        Intent::Unchanged if plan.notes.is_empty() => return None,
        Intent::Keep => format!("{} has no file, and is kept; --prune clears it", plan.key),
        _ => change::describe(plan, out),
    }];
    let verdict = if force { "forced" } else { "held" };
    lines.extend(hold.iter().map(|hold| format!("{verdict}: {hold}")));
    if let Some(Hold::ChangedSince { versions, changes, .. }) = hold {
        let versions = versions.iter().map(history::headline);
        lines.extend(versions.map(|line| format!("  {}", Printable(&line))));
        lines.extend(listing::lines(changes, "    ", out));
    }
    Some(lines.join("\n"))
}

/// How to get past a step's hold.
fn advice(Step { place, plan, hold, .. }: &Step, tree: &Path) -> Option<String> {
    let env = place.env.as_ref().map(|env| format!(" --env {env}")).unwrap_or_default();
    let (tree, kind, only) = (tree.display(), plan.kind, format!("--app {}{env}", place.app));
    let export = format!("`rulecast export {tree} {only}` brings its changes into the tree");
    let force = format!("`rulecast apply {tree} {only} --force` puts the tree's rules back");
    let advice = match hold.as_ref()? {
        Hold::ChangedSince { lost: false, .. } => export,
        Hold::ChangedSince { changes, .. } if changes.is_empty() => {
            format!("it is deleted or broken; {force}")
        }
        Hold::ChangedSince { .. } => format!("it is deleted or broken; {export}, and then {force}"),
        Hold::Restored => format!("put any hotfix into its file; then {force}"),
        Hold::OpenRollout { .. } => "promote or abort its rollout first".into(),
        Hold::UnknownRules { .. } => {
            format!("`rulecast restore {kind} {only}` brings back what the instances enforce")
        }
        _ => return None,
    };
    Some(format!("{}: {advice}", plan.key))
}

fn describe_writes(applied: &Applied, written: usize) -> String {
    if applied.outcomes.is_empty() {
        return "nothing to write".into();
    }
    let answered = applied.outcomes.iter().filter_map(|outcome| {
        let acks = outcome.acks.as_ref().filter(|acks| !acks.0.is_empty())?;
        Some(format!("{}: {acks}\n", outcome.key))
    });
    format!("{}{} written", answered.collect::<String>(), counted(written, "key"))
}

fn shown(path: &Path) -> String {
    Printable(&path.to_string_lossy()).to_string()
}
