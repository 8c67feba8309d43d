//! The commands, and the options that several of them share.

use std::{env, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{
    Args, CommandFactory, Parser, Subcommand,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
    error::ErrorKind,
};
use rulecast::{Layout, Naming, control::Control, rule::Kind, store::Store};

use crate::{console, demo, replay, restore, rollout, watch};

const EXAMPLES: &str = "\
Examples:
  rulecast demo
  rulecast check flow flow.yaml
  export RULECAST_SOURCE=nacos://localhost:8848 RULECAST_APP=order-service RULECAST_ENV=prod
  rulecast publish flow flow.yaml -m 'room for the sale'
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
    /// Log connections and retries to stderr
    #[arg(short, long, global = true, help_heading = "Output")]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the whole story on a temporary directory, with nothing to install
    Demo(demo::Options),
    /// Validate a rule file; with --json, print it as Java Sentinel reads it
    Check(RuleFile),
    /// Show what rules would have done to recorded traffic
    Replay(replay::Options),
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
    Diff(RuleFile),
    /// Replace the stored rules, for every instance at once
    Publish {
        #[command(flatten)]
        file: RuleFile,
        #[command(flatten)]
        write: Write,
    },
    /// Release rules to a few instances first
    #[command(subcommand)]
    Rollout(rollout::Step),
    /// Show what is stored, who runs what, and what needs attention
    Status,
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
        /// An instance's state directory, or its command port
        #[arg(long, value_name = "SNAPSHOT_DIR|HOST:PORT", value_parser = restore::Holder::parse)]
        from: restore::Holder,
        #[command(flatten)]
        write: Write,
    },
    /// Serve a web page on which to edit, roll out and watch the rules
    Console(console::Options),
    /// Follow the rules as an instance does, and print what happens
    Watch(watch::Options),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct RuleFile {
    /// The kind of rule
    #[arg(value_parser = kind(), ignore_case = true)]
    pub kind: Kind,
    /// A JSON or YAML file, or - for standard input
    pub file: PathBuf,
}

#[derive(Args)]
pub struct Write {
    /// Why; it is kept in the history
    #[arg(short, long, default_value = "", hide_default_value = true)]
    pub message: String,
    /// Do not ask before writing
    #[arg(short, long)]
    pub yes: bool,
    /// How long to wait for the instances' answers [default: 30s, or 3s to publish or roll back]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub wait: Option<Duration>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Where the rules are")]
pub struct Place {
    /// nacos://HOST:8848, etcd://HOST:2379, zk://HOST:2181, or a directory
    #[arg(
        long,
        global = true,
        env = "RULECAST_SOURCE",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub source: Option<String>,
    /// Another source, in which the instances are listed
    #[arg(
        long,
        global = true,
        env = "RULECAST_PRESENCE",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub presence: Option<String>,
    /// The app
    #[arg(long, global = true, env = "RULECAST_APP", value_name = "NAME")]
    pub app: Option<String>,
    /// The environment, such as prod
    #[arg(long, global = true, env = "RULECAST_ENV", value_name = "NAME")]
    pub env: Option<String>,
    /// The form of the keys [default: {app}-{kind}-{env}, or {app}-{kind}-rules]
    #[arg(long, global = true)]
    pub template: Option<String>,
    /// The key of one kind, to adopt a document that exists
    #[arg(long = "key", global = true, value_name = "KIND=KEY", value_parser = by_kind)]
    pub keys: Vec<(Kind, String)>,
}

impl Place {
    pub fn store(&self) -> Result<Store> {
        let source = required(self.source.as_deref(), "--source", "RULECAST_SOURCE")?;
        let store = rulecast::open_store(source)?;
        Ok(match self.presence.as_deref().filter(|url| !url.trim().is_empty()) {
            Some(url) => store.with_presence_in(&rulecast::open_store(url)?)?,
            None => store,
        })
    }

    pub fn app(&self) -> Result<&str> {
        required(self.app.as_deref(), "--app", "RULECAST_APP")
    }

    pub fn layout(&self) -> Result<Layout> {
        Ok(self.naming().layout(self.app()?, self.env.as_deref())?)
    }

    pub fn naming(&self) -> Naming {
        Naming { template: self.template.clone(), keys: self.keys.clone() }
    }

    pub fn control(&self) -> Result<Control> {
        Ok(Control::new(self.store()?, self.layout()?, &author()))
    }
}

/// `RULECAST_AUTHOR`, else `user@host`.
pub fn author() -> String {
    env::var("RULECAST_AUTHOR").unwrap_or_else(|_| {
        let [user, host] = [whoami::username(), whoami::hostname()].map(Result::unwrap_or_default);
        format!("{user}@{host}")
    })
}

fn required<'a>(value: Option<&'a str>, flag: &str, variable: &str) -> Result<&'a str> {
    let message = format!("this command needs {flag}, or {variable} in the environment");
    value.ok_or_else(|| Cli::command().error(ErrorKind::MissingRequiredArgument, message).into())
}

pub fn kind() -> impl TypedValueParser<Value = Kind> {
    let value = |kind: Kind| match kind {
        Kind::ParamFlow => PossibleValue::new(kind.name()).aliases(["param_flow", "paramflow"]),
        _ => PossibleValue::new(kind.name()),
    };
    PossibleValuesParser::new(Kind::ALL.map(value)).try_map(|name| name.parse::<Kind>())
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("there is no = in it")?;
    Ok((name.trim().into(), value.trim().into()))
}

pub fn by_kind(text: &str) -> Result<(Kind, String), rulecast::BoxError> {
    let (kind, value) = pair(text)?;
    Ok((kind.parse()?, value))
}

pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(text)
}
