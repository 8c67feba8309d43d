//! `rollout start`, `widen`, `promote`, `abort` and `run`.

use std::{net::IpAddr, time::Duration};

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use ipnet::IpNet;
use rulecast::{
    control::{Control, ControlError, Guard, Progress, Share, Target},
    rule::Kind,
};
use serde_json::json;

use crate::{
    change::{self, Answers},
    documents::read_rules,
    options::{self, RuleFile, Write},
    output::{Output, names},
    signals,
};

/// Without a terminal, a step's figures are printed this often, in seconds.
const LOG_EVERY: u64 = 10;

#[derive(Subcommand)]
pub enum Step {
    /// Give new rules to some instances; the rest stay on the stable ones
    #[command(group = someone())]
    Start {
        #[command(flatten)]
        file: RuleFile,
        /// Keep enforcing the stable rules, and only count what the new ones would block
        #[arg(long)]
        shadow: bool,
        #[command(flatten)]
        write: Write,
        #[command(flatten)]
        who: Who,
    },
    /// Add instances to the open rollout
    #[command(group = someone())]
    Widen {
        /// The kind of rule
        #[arg(value_parser = options::kind(), ignore_case = true)]
        kind: Kind,
        #[command(flatten)]
        write: Write,
        #[command(flatten)]
        who: Who,
    },
    /// Make the open rollout's rules the stable ones
    Promote(Ending),
    /// Take every instance back to the stable rules
    Abort(Ending),
    /// Start, widen and promote by itself, and abort at the first sign of harm
    ///
    /// Ctrl-C aborts the rollout. After a kill, the same command resumes it.
    Run(Run),
}

#[derive(Args)]
pub struct Ending {
    /// The kind of rule
    #[arg(value_parser = options::kind(), ignore_case = true)]
    kind: Kind,
    #[command(flatten)]
    write: Write,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    file: RuleFile,
    /// The counts or percentages of instances to go through
    #[arg(long, value_delimiter = ',', default_value = "1,25%,100%")]
    steps: Vec<Share>,
    /// How long to watch each step
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = options::duration)]
    bake: Duration,
    /// By how many percentage points the canaries may block more than the stable rules
    #[arg(long, value_name = "POINTS", default_value_t = Guard::default().max_excess, value_parser = points)]
    max_block_increase: f64,
    /// The calls on the changed resources that the canaries must see in each step
    #[arg(long, value_name = "N", default_value_t = Guard::default().min_calls)]
    min_calls: u64,
    #[command(flatten)]
    write: Write,
    #[command(flatten)]
    among: Among,
}

#[derive(Args)]
pub struct Who {
    #[command(flatten)]
    among: Among,
    /// This percentage of the instances that match, rounded up
    #[arg(long, value_name = "N", value_parser = percent, conflicts_with = "count")]
    percent: Option<Share>,
    /// This many of the instances that match
    #[arg(long, value_name = "N")]
    count: Option<std::num::NonZeroUsize>,
}

#[derive(Args)]
#[command(next_help_heading = "Who takes part")]
pub struct Among {
    /// An instance that is in, whatever else is given
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    instance: Vec<String>,
    /// A label that they must have
    #[arg(long, value_name = "K=V", value_parser = options::pair)]
    label: Vec<(String, String)>,
    /// A network or an address; they must be in one of those given
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    ip: Vec<IpNet>,
}

fn someone() -> ArgGroup {
    let options = ["instance", "label", "ip", "percent", "count"];
    ArgGroup::new("someone").args(options).required(true).multiple(true)
}

fn percent(text: &str) -> Result<Share, &'static str> {
    format!("{}%", text.trim_end_matches('%'))
        .parse()
        .or(Err("it must be above 0, and at most 100"))
}

fn points(text: &str) -> Result<f64, &'static str> {
    let points = text.trim_end_matches('%').parse().ok();
    points.filter(|points| (0.0..=100.0).contains(points)).ok_or("it must be from 0 to 100")
}

fn network(text: &str) -> Result<IpNet, ipnet::AddrParseError> {
    text.trim().parse::<IpAddr>().map(IpNet::from).or_else(|_| text.trim().parse())
}

impl Among {
    fn target(self, share: Option<Share>) -> Result<Target> {
        let mut labels = std::collections::BTreeMap::new();
        for (name, value) in self.label {
            let other = labels.insert(name.clone(), value.clone()).filter(|other| *other != value);
            anyhow::ensure!(other.is_none(), "no instance has two values of the label {name}");
        }
        let instances = self.instance.iter().map(|id| id.trim().to_owned()).collect();
        Ok(Target { instances, labels, cidrs: self.ip.into_iter().collect(), share })
    }
}

impl Who {
    fn target(self) -> Result<Target> {
        self.among.target(self.percent.or(self.count.map(|count| Share::Count(count.get()))))
    }
}

pub async fn run(control: &Control, step: Step, out: Output) -> Result<()> {
    let (plan, done, write) = match step {
        Step::Start { file, shadow, who, write } => {
            let (rules, target) = (read_rules(file.kind, &file.file)?, who.target()?);
            let plan = match shadow {
                true => control.plan_shadow(&rules, &target).await,
                false => control.plan_start(&rules, &target).await,
            };
            (plan?, "started", write)
        }
        Step::Widen { kind, who, write } => {
            (control.plan_widen(kind, &who.target()?).await?, "widened", write)
        }
        Step::Promote(Ending { kind, write }) => {
            (control.plan_promote(kind).await?, "promoted", write)
        }
        Step::Abort(Ending { kind, write }) => (control.plan_abort(kind).await?, "aborted", write),
        Step::Run(run) => return run_guarded(control, run, out).await,
    };
    change::carry_out(control, &plan, done, Answers::Required, &write, out).await
}

async fn run_guarded(control: &Control, run: Run, out: Output) -> Result<()> {
    let Run { file, steps, bake, max_block_increase: max_excess, min_calls, write, among } = run;
    let patience = write.wait.unwrap_or(Guard::default().patience);
    let guard = Guard { steps, among: among.target(None)?, bake, max_excess, min_calls, patience };
    let plan = control.plan_run(&read_rules(file.kind, &file.file)?, &guard).await?;
    if plan.is_empty() && plan.changes.is_empty() {
        return change::carry_out(control, &plan, "", Answers::Welcome, &write, out).await;
    }
    out.narrate(change::describe(&plan));
    change::confirm(&write)?;

    let interruption = signals::interruption()?;
    let outcome =
        control.run(&plan, &guard, &write.message, interruption, narrator(&guard, out)).await;
    if let (true, Err(ControlError::Aborted(failure))) = (out.json, &outcome) {
        let _ = out.result(&json!({ "event": "aborted", "why": failure }), String::new);
    }
    let receipt = outcome?;
    out.narrate(format_args!(
        "promoted: version {}",
        receipt.version.as_deref().unwrap_or_default()
    ));
    tokio::select! {
        answered = change::acknowledge(control, &plan, &receipt, Answers::Required, &write, out) => answered,
        () = signals::interruption()? => anyhow::bail!("it is promoted, but not confirmed; see `rulecast status`"),
    }
}

/// Tells of a guarded rollout's progress: on a terminal in one live line, elsewhere now and then.
pub fn narrator(guard: &Guard, out: Output) -> impl FnMut(Progress) {
    let style = ProgressStyle::with_template("{wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let live = if out.json { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
    let live = live.with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let mut logged = None;
    move |progress| {
        let line = match &progress {
            Progress::Step { step, adds } => {
                let (share, steps) = (guard.steps[step - 1], guard.steps.len());
                let adds = if adds.is_empty() {
                    String::new()
                } else {
                    format!(": adding {}", names(adds))
                };
                format!("step {step} of {steps} ({share}){adds}")
            }
            Progress::Acknowledged { acks } => format!("  {acks}"),
            Progress::Passed { health } => format!("  healthy: {health}"),
            Progress::Baking { seconds_left, health } => {
                let line = format!("  {seconds_left} s left: {health}");
                let period = Some(seconds_left / LOG_EVERY);
                if !live.is_hidden() {
                    return live.set_message(line);
                } else if std::mem::replace(&mut logged, period) == period
                    || health.canaries.calls() == 0
                {
                    return;
                }
                line
            }
            _ => return,
        };
        live.set_message("");
        live.suspend(|| _ = out.result(&progress, || line));
    }
}
