//! What every command that writes does: show the plan, ask, write, and wait for the instances.

use std::{
    io::{self, IsTerminal, Write as _},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use rulecast::{
    control::{Ack, Acks, Control, ControlError, Plan, Receipt},
    diff::Printable,
    rule::Kind,
    store::{Ability, StoreError},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    documents::read_rules,
    listing,
    options::{RuleFile, Write},
    output::{Output, counted, names},
    progress,
};

pub const COMPARING: &str = "comparing with the stored rules";
pub const WRITING: &str = "writing";
pub const WAITING: &str = "waiting for the instances";

/// What `--json` prints. A plan can be large, so it is written as it is and not as a JSON tree.
#[derive(Serialize)]
pub struct Report<'a, P> {
    pub written: bool,
    pub plan: &'a P,
    /// An object with the other members.
    #[serde(flatten)]
    pub rest: Value,
}

/// What the instances' answers mean to a command.
#[derive(Clone, Copy, PartialEq)]
pub enum Answers {
    /// It has done its job once the rules are stored, and fails only if an instance refuses them.
    Welcome,
    /// It fails unless every live instance concerned applies the change.
    Required,
}

pub async fn publish(control: &Control, file: &RuleFile, write: &Write, out: Output) -> Result<()> {
    let rules = read_rules(file.kind, &file.file)?;
    let plan = progress::during(COMPARING, control.plan_publish(&rules)).await?;
    drop(rules);
    carry_out(control, &plan, "published", Answers::Welcome, write, out).await
}

pub async fn rollback(
    control: &Control,
    kind: Kind,
    to: Option<u64>,
    write: &Write,
    out: Output,
) -> Result<()> {
    let plan = progress::during(COMPARING, control.plan_rollback(kind, to)).await?;
    carry_out(control, &plan, "rolled back", Answers::Welcome, write, out).await
}

pub async fn carry_out(
    control: &Control,
    plan: &Plan,
    done: &str,
    answers: Answers,
    write: &Write,
    out: Output,
) -> Result<()> {
    out.narrate(describe(plan, out));
    if !plan.is_empty() {
        confirm(write)?;
    }
    let receipt = progress::during(WRITING, control.apply(plan, &write.message)).await?;
    if plan.is_empty() && answers == Answers::Welcome {
        tell_notes(&receipt, out);
        let result = Report { written: false, plan, rest: json!({ "notes": receipt.notes }) };
        return out.result(&result, || "nothing to write".into());
    }
    out.narrate(match &receipt.version {
        _ if plan.is_empty() => "nothing to write".into(),
        Some(version) => format!("{done}: version {version}"),
        None => done.into(),
    });
    acknowledge(control, plan, &receipt, answers, write, out).await
}

pub async fn acknowledge(
    control: &Control,
    plan: &Plan,
    receipt: &Receipt,
    answers: Answers,
    write: &Write,
    out: Output,
) -> Result<()> {
    tell_notes(receipt, out);
    let usual = Duration::from_secs(if answers == Answers::Required { 30 } else { 3 });
    let acks =
        progress::during(WAITING, control.wait_for(receipt, write.wait.unwrap_or(usual))).await;
    let rest =
        json!({ "version": receipt.version, "notes": receipt.notes, "acks": acks.as_ref().ok() });
    let result = Report { written: !plan.is_empty(), plan, rest };
    let printed = out.result(&result, || describe_acks(&acks));
    let confirmed = acks.as_ref().map_or_else(lacks_presence, |acks| {
        acks.count(&Ack::Waiting) == 0 && (acks.0.is_empty() || acks.count(&Ack::Applied) > 0)
    });
    ensure!(
        !acks.is_ok_and(|acks| acks.any_refused()),
        "it is stored, but was refused; see `rulecast status`"
    );
    ensure!(
        confirmed || answers == Answers::Welcome,
        "it is stored, but not confirmed; see `rulecast status`"
    );
    printed
}

pub fn describe_acks(acks: &Result<Acks, ControlError>) -> String {
    match acks {
        Ok(acks) => acks.to_string(),
        Err(error) if lacks_presence(error) => format!("unacknowledged: {error}"),
        Err(error) => format!("cannot list the instances: {}", Printable(&error.to_string())),
    }
}

/// On such a source no instance can answer, so a command is done when it has written.
fn lacks_presence(error: &ControlError) -> bool {
    matches!(error, ControlError::Store(StoreError::Lacks(Ability::Presence)))
}

fn tell_notes(receipt: &Receipt, out: Output) {
    receipt.notes.iter().for_each(|note| out.narrate(format_args!("note: {note}")));
}

pub fn describe(plan: &Plan, out: Output) -> String {
    let key = &plan.key;
    let mut lines = vec![match (plan.changes.len(), plan.base) {
        (0, _) if plan.differs() => {
            format!("{key} is lost: this writes back the rules that instances enforce")
        }
        (0, Some(_)) => format!("{key}: no changes"),
        (changes, Some(_)) => format!("{key}: {}", counted(changes, "change")),
        (changes, None) => format!("{key} (does not exist): {}", counted(changes, "change")),
    }];
    lines.extend(listing::lines(&plan.changes, "  ", out));
    if !plan.affected.is_empty() {
        let (some, all) = (plan.affected.len(), counted(plan.live, "instance"));
        lines.push(format!("affects {some} of {all}: {}", names(&plan.affected)));
    }
    lines.extend(plan.notes.iter().map(|note| format!("note: {note}")));
    lines.join("\n")
}

/// Asks, if there is anyone to ask.
pub fn confirm(write: &Write) -> Result<()> {
    if write.yes || !io::stdin().is_terminal() {
        return Ok(());
    }
    io::stderr().write_all(b"Go ahead? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was written"),
    }
}
