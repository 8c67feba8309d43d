//! The `rulecast` command.

mod agent;
mod args;
mod change;
mod console;
mod demo;
mod documents;
mod history;
mod instance;
mod layers;
mod listing;
mod options;
mod output;
mod overview;
mod progress;
mod record;
mod replay;
mod restore;
mod rollout;
mod signals;
mod status;
mod switches;
mod tree;
mod watch;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, parser::ValueSource};
use rulecast::control::SwitchRequest;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use self::{
    args::{Cli, Command},
    output::Output,
};

fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|usage| usage.exit());
    if matches.value_source("keys") == Some(ValueSource::EnvVariable) {
        cli.place.drop_keys_of_another_app();
    }
    start_logging(&cli);
    let Err(error) = run(cli) else { return ExitCode::SUCCESS };
    let error = match error.downcast::<clap::Error>() {
        Ok(usage) => usage.format(&mut Cli::command()).exit(),
        Err(error) => error,
    };
    if error.is::<output::ReaderLeft>() {
        return ExitCode::SUCCESS;
    }
    output::remark("error", &error);
    ExitCode::FAILURE
}

fn run(Cli { command, place, json, full_diff, .. }: Cli) -> Result<()> {
    let out = Output { json, full_diff };
    match command {
        Command::Check(options) => match options.rule_file()? {
            Some(file) => documents::check(&file, options.strict, out),
            None => tree::check(&options.subject, &place.scope(), options.strict, out),
        },
        Command::Replay(options) => replay::run(&options, &place.inherited(), out),
        Command::Record(options) => block_on(record::run(&place.control()?, &options, out)),
        Command::Suggest(options) => replay::suggest::run(&options, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rulecast", &mut script);
            output::print(&script)
        }
        Command::Get { kind, raw } => block_on(documents::get(&place.control()?, kind, raw)),
        Command::Diff { file, exit_code } => {
            block_on(documents::diff(&place.control()?, &file, exit_code, out))
        }
        Command::Apply(options) => block_on(tree::apply(&place, &options, out)),
        Command::Export { dir } => block_on(tree::export(&place, &dir, out)),
        Command::Publish { file, write } => {
            block_on(change::publish(&place.control()?, &file, &write, out))
        }
        Command::Rollback { kind, to, write } => {
            block_on(change::rollback(&place.control()?, kind, to, &write, out))
        }
        Command::Restore { kind, from, write } => block_on(async {
            let control = place.control()?;
            let plan = match from {
                Some(holder) => holder.plan(&control, kind).await?,
                None => control.plan_restore_from_fleet(kind).await?,
            };
            change::carry_out(&control, &plan, "restored", change::Answers::Welcome, &write, out)
                .await
        }),
        Command::Rollout(step) => block_on(rollout::run(&place.control()?, step, out)),
        Command::Status { check } => match place.app {
            Some(_) => block_on(status::show(&place.control()?, check, out)),
            None => block_on(overview::show(&place.apps()?, check, out)),
        },
        Command::Disable { options, time } => {
            let request = SwitchRequest::Disable(options.scope(), time);
            block_on(switches::run(&place, &request, &options, out))
        }
        Command::Enable(options) => {
            block_on(switches::run(&place, &SwitchRequest::Enable(options.scope()), &options, out))
        }
        Command::History { kind } => block_on(history::show(&place.control()?, kind, out)),
        Command::Watch(options) => block_on(watch::run(&place, options, out)),
        Command::Agent(options) => block_on(agent::run(&place, options, out)),
        Command::Console(options) => block_on(console::run(place, options, out)),
        Command::Demo(options) => block_on(demo::run(&options, out)),
    }
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

fn start_logging(cli: &Cli) {
    let quiet = Targets::new().with_target("rulecast", LevelFilter::WARN);
    let targets = match cli.command {
        _ if cli.verbose => Targets::new().with_target("rulecast", LevelFilter::DEBUG),
        // These two print the events themselves.
        Command::Watch(_) => quiet.with_target("rulecast_core::sync::event", LevelFilter::OFF),
        Command::Demo(_) => Targets::new(),
        Command::Agent(_) => Targets::new().with_target("rulecast", LevelFilter::INFO),
        _ => quiet,
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false);
    let log = tracing_subscriber::registry().with(targets);
    match cli.command {
        Command::Agent(_) => log.with(lines).init(),
        _ => log.with(lines.without_time()).init(),
    }
}
