//! The options that several commands share, and the parsers of their values.

use std::{env, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{
    Args,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
    error::ErrorKind,
};
use rulecast::{
    Layout,
    control::{Apps, Control, Scope},
    rule::Kind,
    source::Naming,
    store::Store,
};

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
    /// nacos://HOST, apollo://HOST/APP_ID, etcd://HOST, zk://HOST, redis://HOST, consul://HOST, or
    /// a directory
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
    /// An app whose rules this one inherits; each outranks those before it
    #[arg(
        long,
        global = true,
        env = "RULECAST_INHERIT",
        value_name = "APP",
        value_delimiter = ','
    )]
    pub inherit: Vec<String>,
    /// The form of the keys [default: {app}-{kind}-{env}, or {app}-{kind}-rules]
    #[arg(long, global = true, env = "RULECAST_TEMPLATE")]
    pub template: Option<String>,
    /// The key of one kind, to adopt a document that exists
    #[arg(long = "key", global = true, env = "RULECAST_KEYS", value_delimiter = ',', value_name = "KIND=KEY", value_parser = by_kind)]
    pub keys: Vec<(Kind, String)>,
}

impl Place {
    /// For keys that came from `RULECAST_KEYS`. Its fixed ones are those of `RULECAST_APP`, and must not
    /// follow `--app` to another, such as a layer that it inherits.
    pub fn drop_keys_of_another_app(&mut self) {
        let owner = env::var("RULECAST_APP").ok().filter(|app| !app.trim().is_empty());
        if owner.is_some() && owner != self.app {
            self.keys.retain(|(_, key)| key.contains("{app}"));
        }
    }

    pub fn store(&self) -> Result<Store> {
        let source = required(self.source.as_deref(), "--source", "RULECAST_SOURCE")?;
        let store = rulecast::open_store(source)?;
        Ok(match self.presence.as_deref().filter(|url| !url.trim().is_empty()) {
            Some(url) => store.with_presence_in(&rulecast::open_presence(url)?)?,
            None => store,
        })
    }

    pub fn app(&self) -> Result<&str> {
        required(self.app.as_deref(), "--app", "RULECAST_APP")
    }

    pub fn layout(&self) -> Result<Layout> {
        Ok(self.naming().layout(self.app()?, self.env.as_deref())?)
    }

    pub fn inherited(&self) -> Vec<&str> {
        self.inherit.iter().map(|app| app.trim()).filter(|app| !app.is_empty()).collect()
    }

    pub fn naming(&self) -> Naming {
        Naming { template: self.template.clone(), keys: self.keys.clone() }
    }

    /// For a command on many apps, `--app` and `--env` narrow it to one.
    pub fn scope(&self) -> Scope {
        Scope { naming: self.naming(), app: self.app.clone(), env: self.env.clone() }
    }

    pub fn apps(&self) -> Result<Apps> {
        let mut forms = self.template.iter().chain(self.keys.iter().map(|(_, key)| key));
        // Such a key does not say whose it is.
        if forms.any(|form| !form.contains("{app}")) {
            self.app()?;
        }
        Ok(Apps::new(self.store()?, self.scope(), &author()))
    }

    pub fn control(&self) -> Result<Control> {
        Ok(Control::new(self.store()?, self.layout()?, &author()).inheriting(&self.inherited())?)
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
    value.ok_or_else(|| clap::Error::raw(ErrorKind::MissingRequiredArgument, message).into())
}

pub fn kind() -> impl TypedValueParser<Value = Kind> {
    let value = |kind: Kind| match kind {
        Kind::ParamFlow => PossibleValue::new(kind.name()).aliases(["param_flow", "paramflow"]),
        Kind::GwFlow => PossibleValue::new(kind.name()).aliases(["gw_flow"]),
        Kind::GwApiGroup => PossibleValue::new(kind.name()).aliases(["gw_api_group"]),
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
