//! `disable` and `enable`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use rulecast::{
    control::{Control, SwitchChange, SwitchPlan, SwitchRequest},
    diff::Printable,
    rule::Kind,
    source::{default_state_dir, local_switches},
    status::SwitchScope,
};
use serde_json::json;

use crate::{
    change::{confirm, describe_acks},
    layers::describe_rule,
    options::{self, Place, Write},
    output::{self, Output},
};

/// How many of the rules that are turned off a plan prints.
const RULES_SHOWN: usize = 20;
const USUAL_WAIT: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(group(ArgGroup::new("rules").required(true).args(["resource", "all"])))]
pub struct Options {
    /// Only rules of this kind
    #[arg(value_parser = options::kind(), ignore_case = true)]
    kind: Option<Kind>,
    /// A resource, or a pattern as its rules spell it
    #[arg(long, value_name = "NAME")]
    resource: Option<String>,
    /// Every resource
    #[arg(long)]
    all: bool,
    /// Only on this instance
    #[arg(long, value_name = "ID")]
    instance: Option<String>,
    /// Write to the state directory of this host's instances, which needs no source
    #[arg(long)]
    local: bool,
    /// That directory [default: RULECAST_STATE_DIR, else the user's state directory]
    #[arg(long, value_name = "DIR", requires = "local")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    write: Write,
}

impl Options {
    pub fn scope(&self) -> SwitchScope {
        let scope = self.kind.into_iter().fold(SwitchScope::all(), SwitchScope::kind);
        let scope = self.resource.as_deref().into_iter().fold(scope, SwitchScope::resource);
        self.instance.as_deref().into_iter().fold(scope, SwitchScope::instance)
    }
}

/// The value of `--for`.
pub fn lasting(text: &str) -> Result<Duration, rulecast::BoxError> {
    Ok(Some(options::duration(text)?).filter(|time| !time.is_zero()).ok_or("it must be above 0")?)
}

pub async fn run(
    place: &Place,
    request: &SwitchRequest,
    options: &Options,
    out: Output,
) -> Result<()> {
    let (control, plan) = plan(place, request, options).await?;
    out.narrate(describe(&plan));
    if !plan.is_empty() {
        confirm(&options.write)?;
    }
    let receipt = control.switch(&plan, &options.write.message).await?;
    receipt.notes.iter().for_each(|note| out.narrate(format_args!("note: {note}")));
    let done = match request {
        _ if !receipt.written => "nothing to write",
        SwitchRequest::Enable(_) => "enabled",
        _ => "disabled",
    };
    let mut result = json!({
        "written": receipt.written, "version": receipt.version, "plan": plan, "notes": receipt.notes,
    });
    if options.local {
        return out.result(&result, || done.into());
    }
    out.narrate(done);
    let acks = control.wait_for_switches(&receipt, options.write.wait.unwrap_or(USUAL_WAIT)).await;
    result["acks"] = json!(acks.as_ref().ok());
    let printed = out.result(&result, || describe_acks(&acks));
    let is_refused = acks.is_ok_and(|acks| acks.any_refused());
    ensure!(!is_refused, "it is stored, but was refused; see `rulecast status`");
    printed
}

async fn plan(
    place: &Place,
    request: &SwitchRequest,
    options: &Options,
) -> Result<(Control, SwitchPlan)> {
    if !options.local {
        let control = place.control()?;
        let plan = control.plan_switch(request).await.inspect_err(|error| {
            if error.is_transient() {
                output::remark("note", "on an instance's host, --local needs no source");
            }
        })?;
        return Ok((control, plan));
    }
    let directory = options.state_dir.clone().or_else(default_state_dir);
    let directory = directory.context("this user has no state directory; give --state-dir")?;
    let control = Control::new(local_switches(&directory)?, place.layout()?, &options::author());
    let plan = control.plan_local_switch(request, &directory).await?;
    Ok((control, plan))
}

fn describe(SwitchPlan { key, changes, rules, notes, .. }: &SwitchPlan) -> String {
    let mut lines = vec![match changes.len() {
        0 => format!("{key}: no changes"),
        changes => format!("{key}: {}", output::counted(changes, "change")),
    }];
    lines.extend(changes.iter().map(|change| format!("  {}", describe_change(change))));
    lines.extend(rules.iter().take(RULES_SHOWN).map(|rule| {
        format!("    {}/{}: {}", rule.layer().unwrap_or_default(), rule.kind(), describe_rule(rule))
    }));
    if rules.len() > RULES_SHOWN {
        lines.push(format!("    and {} more", rules.len() - RULES_SHOWN));
    }
    lines.extend(notes.iter().map(|note| format!("note: {note}")));
    lines.iter().map(|line| Printable(line).to_string()).collect::<Vec<_>>().join("\n")
}

pub fn describe_change(change: &SwitchChange) -> String {
    match change {
        SwitchChange::Disabled(switch) if let Some(until) = switch.until => {
            format!("{change} until {}", output::time(until))
        }
        _ => change.to_string(),
    }
}
