//! Runs Rulecast and its peers on the same work, in turns, and prints the table.

mod agent;
mod apply;
mod calls;
mod chart;
mod fleet;
mod metering;
mod peers;
mod reloads;
mod server;
mod tools;
mod traffic;

use std::{
    env,
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Parser;
use rulecast_benches::{Row, print_table};
use rulecast_tests::Product;

use self::peers::Contest;

/// Measures Rulecast beside its peers. Use `scripts/bench`, which builds them all first.
#[derive(Parser)]
struct Options {
    /// One short round of each work, in place of three longer ones
    #[arg(long)]
    quick: bool,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
    /// Also draw the per-call figures, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// The works to run [default: all but `apply`, `fleet`, `limits` and `tools`]
    works: Vec<String>,
}

/// How long a contestant is measured for, and how many turns it gets.
#[derive(Clone, Copy)]
struct Effort {
    span: Duration,
    rounds: usize,
}

type Work = (&'static str, Box<dyn Fn(Effort) -> Result<Vec<Row>>>);

/// Works that take minutes, and have a table of their own in the manual.
const ON_REQUEST: [&str; 4] = ["apply", "fleet", "limits", "tools"];

fn works() -> Vec<Work> {
    let contest =
        |contest: Contest| -> Work { (contest.work, Box::new(move |effort| contest.run(effort))) };
    let mut works: Vec<_> =
        calls::contests().into_iter().chain(reloads::contests()).map(contest).collect();
    works.extend::<[Work; 12]>([
        ("load-scaling", Box::new(reloads::scaling)),
        ("file-to-enforced-p99", Box::new(reloads::file_tail)),
        ("entry-during-reloads", Box::new(reloads::entry_during_reloads)),
        ("macro", Box::new(calls::through_the_macro)),
        ("metering", Box::new(metering::run)),
        ("axum", Box::new(server::under_wrk)),
        ("agent", Box::new(agent::run)),
        ("centers", Box::new(|effort| rows_of("centers", effort, &[]))),
        ("apply", Box::new(apply::run)),
        ("fleet-idle", Box::new(|_| fleet::idle())),
        ("limits", Box::new(|effort| rows_of("limits", effort, &[]))),
        ("tools", Box::new(tools::run)),
    ]);
    works.extend(Product::NETWORKED.map(|product| -> Work {
        (
            format!("fleet-{product}").leak(),
            Box::new(move |effort| fleet::thousand(product, effort)),
        )
    }));
    works
}

/// The name that selects a work together with its like.
fn group(name: &str) -> &str {
    if name.starts_with("fleet-") { "fleet" } else { name }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let effort = match options.quick {
        true => Effort { span: Duration::from_millis(700), rounds: 1 },
        false => Effort { span: Duration::from_secs(2), rounds: 3 },
    };
    let works = works();
    let names: Vec<_> = works.iter().map(|(name, _)| *name).collect();
    let selects = |wanted: &str, work: &str| wanted == work || wanted == group(work);
    let known = options.works.iter().all(|name| names.iter().any(|work| selects(name, work)));
    ensure!(known, "the works are {}", names.join(", "));

    let mut rows = Vec::new();
    for (name, run) in works {
        let by_default = options.works.is_empty() && !ON_REQUEST.contains(&group(name));
        if by_default || options.works.iter().any(|wanted| selects(wanted, name)) {
            eprintln!("measuring {name}");
            rows.extend(run(effort)?);
        }
    }
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::draw(&rows))?;
    }
    if options.json {
        return Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&rows)?)?);
    }
    print_table(&rows)
}

/// The rows of a work that is a program of its own.
fn rows_of(program: &str, effort: Effort, arguments: &[&str]) -> Result<Vec<Row>> {
    let quick = (effort.rounds == 1).then_some("--quick");
    let lines = output(sibling(program)?.args(arguments).args(quick))?;
    Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// A program that was built beside this one.
fn sibling(name: &str) -> Result<Command> {
    Ok(Command::new(env::current_exe()?.with_file_name(name)))
}

/// What a program prints, if it succeeds.
fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}
