//! `rollout start`, `widen`, `promote`, `abort` and `run`.

mod limits;
mod narration;

use std::{net::IpAddr, time::Duration};

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use ipnet::IpNet;
use rulecast::{
    control::{Control, ControlError, Guard, Share, Steps, Target},
    rule::Kind,
};
use serde_json::json;

pub use self::narration::narrator;
use self::{limits::LimitOptions, narration::advice};
use crate::{
    change::{self, Answers},
    documents::read_rules,
    options::{self, RuleFile, Write},
    output::Output,
    signals,
};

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
    /// Ctrl-C aborts the rollout. If this command is killed, the canaries return to the stable rules
    /// within a minute, and the same command resumes the rollout.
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
    /// The counts or percentages of instances to go through; a shadow first only counts, on them all
    #[arg(long, default_value = "shadow,1,25%,100%")]
    steps: Steps,
    /// How long to watch each step
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = options::duration)]
    bake: Duration,
    /// How much longer a step may wait for enough calls [default: 4 bakes, and at least 30s]
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    max_wait: Option<Duration>,
    #[command(flatten)]
    limits: LimitOptions,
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

pub fn network(text: &str) -> Result<IpNet, ipnet::AddrParseError> {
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
    let Run { file, steps: Steps { shadow, shares: steps }, bake, max_wait, limits, write, among } =
        run;
    let (among, patience) = (among.target(None)?, write.wait.unwrap_or(Guard::default().patience));
    let guard = Guard { shadow, steps, among, bake, max_wait, limits: limits.into(), patience };
    let plan = control.plan_run(&read_rules(file.kind, &file.file)?, &guard).await?;
    if plan.is_empty() && plan.changes.is_empty() {
        return change::carry_out(control, &plan, "", Answers::Welcome, &write, out).await;
    }
    out.narrate(change::describe(&plan, out));
    change::confirm(&write)?;

    let interruption = signals::interruption()?;
    let outcome = control.run(&plan, &guard, &write.message, interruption, narrator(out)).await;
    if let (true, Err(ControlError::Aborted(failure))) = (out.json, &outcome) {
        let _ = out.result(&json!({ "event": "aborted", "why": failure }), String::new);
    }
    if let Err(ControlError::Aborted(failure)) = &outcome {
        advice(failure).into_iter().for_each(|advice| out.narrate(format_args!("note: {advice}")));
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
