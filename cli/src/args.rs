//! The commands.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};
use rulecast::rule::Kind;

use crate::{
    agent, console, demo, documents, instance,
    options::{Place, RuleFile, Write, kind},
    record, replay, restore, rollout, switches, tree,
};

const EXAMPLES: &str = "\
Examples:
  rulecast demo
  rulecast check flow flow.yaml
  export RULECAST_SOURCE=nacos://localhost:8848 RULECAST_APP=order-service RULECAST_ENV=prod
  rulecast publish flow flow.yaml -m 'room for the sale'
  rulecast apply rules/ --dry-run
  rulecast disable flow --resource createOrder --for 30m
  rulecast rollout run flow flow.yaml --steps 1,25%,100% --bake 2m

Exit status: 0 on success, 1 on a refusal or failure, 2 on wrong usage.";

/// Check, publish and roll out Sentinel rate-limit and circuit-breaker rules.
#[derive(Parser)]
#[command(name = "rulecast", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub place: Place,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
    /// List every change of a long diff, instead of summing it up
    #[arg(long, global = true, help_heading = "Output")]
    pub full_diff: bool,
    /// Log connections and retries to stderr
    #[arg(short, long, global = true, help_heading = "Output")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the whole story on a temporary directory, with nothing to install
    Demo(demo::Options),
    /// Validate a rule file, or a tree of them; with --json, print a file as Java Sentinel reads it
    Check(documents::CheckOptions),
    /// Show what rules would have done to recorded traffic
    Replay(replay::Options),
    /// Print the requests that the live instances get, for `replay` and `suggest`
    ///
    /// It asks their command ports. The values of arguments are hashed.
    Record(record::Options),
    /// Print flow rules that leave room above the peaks of recorded traffic
    Suggest(replay::suggest::Options),
    /// Print the stored rules
    Get {
        /// The kind of rule
        #[arg(value_parser = kind(), ignore_case = true)]
        kind: Kind,
        /// Print the stored text as it is, even if it is not valid
        #[arg(long)]
        raw: bool,
    },
    /// Compare a rule file with the stored rules
    Diff {
        #[command(flatten)]
        file: RuleFile,
        /// Exit with 1 if they differ
        #[arg(long)]
        exit_code: bool,
    },
    /// Replace the stored rules, for every instance at once
    Publish {
        #[command(flatten)]
        file: RuleFile,
        #[command(flatten)]
        write: Write,
    },
    /// Publish the files of a tree that differ from the stored rules
    ///
    /// It stops at a key that was changed in another way since it was last applied.
    Apply(tree::ApplyOptions),
    /// Write the stored rules of every app as a tree, for `apply`
    Export {
        /// A new directory, or a tree to bring up to date
        dir: PathBuf,
    },
    /// Release rules to a few instances first
    #[command(subcommand)]
    Rollout(rollout::Step),
    /// Stop enforcing some rules, and count what they would block
    ///
    /// The rules stay as they are. Authority rules stay on unless their kind is named, and Java
    /// services that read the rules' keys directly are not affected.
    Disable {
        #[command(flatten)]
        options: switches::Options,
        /// Enforce them again after this long, such as 30m
        #[arg(long = "for", value_name = "TIME", value_parser = switches::lasting)]
        time: Option<Duration>,
    },
    /// Enforce rules again that were disabled
    Enable(switches::Options),
    /// Show what is stored, who runs what, and what needs attention; without --app, of every app
    Status {
        /// Exit with 1 if anything needs attention
        #[arg(long)]
        check: bool,
    },
    /// Show who changed the rules, when, why and how
    History {
        /// The kind of rule
        #[arg(value_parser = kind(), ignore_case = true)]
        kind: Kind,
    },
    /// Undo the latest change, or publish an earlier version again
    ///
    /// Run twice, it does not undo itself. A deleted or broken key gets back what is enforced.
    Rollback {
        /// The kind of rule
        #[arg(value_parser = kind(), ignore_case = true)]
        kind: Kind,
        /// Its number in `history` [default: the one before the latest change]
        #[arg(long, value_name = "N")]
        to: Option<u64>,
        #[command(flatten)]
        write: Write,
    },
    /// Publish what an instance still holds, after the center has lost it
    Restore {
        /// The kind of rule
        #[arg(value_parser = kind(), ignore_case = true)]
        kind: Kind,
        /// An instance's state directory, or its command port [default: a live instance's port]
        #[arg(long, value_name = "SNAPSHOT_DIR|HOST:PORT", value_parser = restore::Holder::parse)]
        from: Option<restore::Holder>,
        #[command(flatten)]
        write: Write,
    },
    /// Serve a web page on which to edit, roll out and watch the rules
    Console(console::Options),
    /// Follow the rules as an instance does, and print what happens
    Watch(instance::Options),
    /// Run as the sidecar of a Java service, a proxy, or a service in another language
    Agent(agent::Options),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}
