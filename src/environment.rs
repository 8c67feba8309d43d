//! An instance's settings, taken from environment variables.

use std::{
    env::{self, VarError},
    fs::File,
    io::Read,
    time::Duration,
};

use crate::{
    BoxError, Builder, Rulecast, SetupError,
    diff::Printable,
    engine::BlockLog,
    open_presence, open_store,
    read::MAX_DOCUMENT_BYTES,
    rule::{Kind, Rules},
    source::Naming,
};

impl Rulecast {
    /// [`start`](Self::start), with the settings of [`Builder::from_env`].
    pub fn from_env() -> Result<Self, SetupError> {
        Builder::from_env()?.start()
    }
}

impl Builder {
    /// Takes the settings from the environment. Those that are set on the builder afterwards replace
    /// them. A blank variable is as one that is not set.
    ///
    /// | Variable | Setting | Example |
    /// |---|---|---|
    /// | `RULECAST_SOURCE`, `RULECAST_APP` | The source and the app, both required | `zk://localhost`, `shop` |
    /// | `RULECAST_ENV` | [`env`](Self::env) | `prod` |
    /// | `RULECAST_TEMPLATE` | [`template`](Self::template) | `{app}-{env}-{kind}` |
    /// | `RULECAST_KEYS` | [`key`](Self::key) | `flow=limits,degrade=breakers` |
    /// | `RULECAST_FALLBACKS` | [`fallback`](Self::fallback), each a file or `[]` | `flow=/etc/shop/flow.yaml,system=[]` |
    /// | `RULECAST_JOIN_FLEET` | [`join_fleet`](Self::join_fleet) | `false` |
    /// | `RULECAST_SNAPSHOTS` | With `false`, no [`state_dir`](Self::state_dir) | `false` |
    /// | `RULECAST_FIRST_LOAD_TIMEOUT` | [`first_load_timeout`](Self::first_load_timeout) | `10s` |
    /// | `RULECAST_BLOCK_LOG` | [`block_log`](Self::block_log) | `off`, `counts`, `values` |
    /// | `RULECAST_METRICS_INTERVAL` | `metrics` | `5s` |
    /// | `RULECAST_COMMAND_PORT` | `command_port`, on loopback or at an address | `true`, `0.0.0.0:8719` |
    /// | `RULECAST_DASHBOARD` | The port's `dashboard` | `dashboard:8080` |
    /// | `RULECAST_COMMAND_PORT_WRITABLE` | The port's `writable` | `true` |
    /// | `RULECAST_COMMAND_PORT_GATEWAY` | The port's `gateway` | `true` |
    ///
    /// The variables that the other settings name are read by every builder.
    pub fn from_env() -> Result<Self, SetupError> {
        let store = required("RULECAST_SOURCE", |url| Ok(open_store(url)?))?;
        // Starting reads these and `RULECAST_INHERIT` again, but its errors name no variable.
        read("RULECAST_PRESENCE", |url| {
            Ok(store.clone().with_presence_in(&open_presence(url)?)?)
        })?;
        read("RULECAST_CLUSTER", |url| Ok(rulecast_cluster::Cluster::check(url)?))?;
        let mut builder = on_named_keys(|app| Self::on_store(store, app))?;
        for (kind, document) in read("RULECAST_FALLBACKS", fallbacks)?.unwrap_or_default() {
            builder = builder.fallback(kind, document);
        }
        if let Some(joins_fleet) = read("RULECAST_JOIN_FLEET", flag)? {
            builder = builder.join_fleet(joins_fleet);
        }
        if read("RULECAST_SNAPSHOTS", flag)? == Some(false) {
            builder = builder.state_dir(None);
        }
        if let Some(timeout) = read("RULECAST_FIRST_LOAD_TIMEOUT", duration)? {
            builder = builder.first_load_timeout(timeout);
        }
        if let Some(detail) = read("RULECAST_BLOCK_LOG", block_log)? {
            builder = builder.block_log(detail);
        }
        with_command_port(with_metrics(builder)?)
    }
}

/// Makes the builder of the app, and names its keys. Each variable is checked together with those
/// before it, so that an error names the one at fault.
fn on_named_keys(builder_of: impl FnOnce(&str) -> Builder) -> Result<Builder, SetupError> {
    let mut naming = Naming::default();
    let app =
        required("RULECAST_APP", |app| Ok(naming.layout(app, None).map(|_| app.to_owned())?))?;
    let env =
        read("RULECAST_ENV", |env| Ok(naming.layout(&app, Some(env)).map(|_| env.to_owned())?))?;
    read("RULECAST_TEMPLATE", |template| {
        naming.template = Some(template.into());
        Ok(naming.layout(&app, env.as_deref())?)
    })?;
    read("RULECAST_KEYS", |keys| {
        naming.keys = by_kind(keys)?;
        Ok(naming.layout(&app, env.as_deref())?)
    })?;
    read("RULECAST_INHERIT", |apps| {
        let apps: Vec<_> = items(apps).map(String::from).collect();
        Ok(naming.layout(&app, env.as_deref())?.layers(&apps)?)
    })?;
    let builder = builder_of(&app).env(env.as_deref());
    let builder = naming.template.iter().fold(builder, |builder, form| builder.template(form));
    Ok(naming.keys.iter().fold(builder, |builder, (kind, key)| builder.key(*kind, key)))
}

#[cfg(feature = "metrics")]
fn with_metrics(builder: Builder) -> Result<Builder, SetupError> {
    Ok(read("RULECAST_METRICS_INTERVAL", duration)?.into_iter().fold(builder, Builder::metrics))
}

#[cfg(not(feature = "metrics"))]
fn with_metrics(builder: Builder) -> Result<Builder, SetupError> {
    refuse(&["RULECAST_METRICS_INTERVAL"], "this program was built without the `metrics` feature")?;
    Ok(builder)
}

const COMMAND_PORT: &str = "RULECAST_COMMAND_PORT";
const DASHBOARD: &str = "RULECAST_DASHBOARD";
const WRITABLE: &str = "RULECAST_COMMAND_PORT_WRITABLE";
const GATEWAY: &str = "RULECAST_COMMAND_PORT_GATEWAY";

#[cfg(feature = "command-port")]
fn with_command_port(builder: Builder) -> Result<Builder, SetupError> {
    use crate::CommandPort;

    let port = read(COMMAND_PORT, |text| match (flag(text), text.parse()) {
        (Ok(is_open), _) => Ok(is_open.then(CommandPort::new)),
        (_, Ok(address)) => Ok(Some(CommandPort::new().listen(address))),
        _ => Err("it must be true, false, or an address such as 10.0.0.7:8719".into()),
    })?;
    let mut port = match port {
        Some(Some(port)) => port,
        Some(None) => return Ok(builder),
        None => {
            refuse(
                &[DASHBOARD, WRITABLE, GATEWAY],
                "it has no effect without RULECAST_COMMAND_PORT",
            )?;
            return Ok(builder);
        }
    };
    if let Some(address) = read(DASHBOARD, |address| Ok(address.to_owned()))? {
        port = port.dashboard(&address);
    }
    if read(WRITABLE, flag)? == Some(true) {
        port = port.writable();
    }
    if read(GATEWAY, flag)? == Some(true) {
        port = port.gateway();
    }
    Ok(builder.command_port(port))
}

#[cfg(not(feature = "command-port"))]
fn with_command_port(builder: Builder) -> Result<Builder, SetupError> {
    let why = "this program was built without the `command-port` feature";
    refuse(&[COMMAND_PORT, DASHBOARD, WRITABLE, GATEWAY], why)?;
    Ok(builder)
}

/// What `parse` makes of a variable, unless that is blank or not set.
fn read<T>(
    name: &'static str,
    parse: impl FnOnce(&str) -> Result<T, BoxError>,
) -> Result<Option<T>, SetupError> {
    let parsed = match env::var(name).as_deref().map(str::trim) {
        Ok("") | Err(VarError::NotPresent) => return Ok(None),
        Ok(text) => parse(text),
        // The error's own message would show the value, which may hold a password.
        Err(VarError::NotUnicode(_)) => Err("it is not UTF-8".into()),
    };
    parsed.map(Some).map_err(|cause| SetupError::BadVariable { name, cause })
}

fn required<T>(
    name: &'static str,
    parse: impl FnOnce(&str) -> Result<T, BoxError>,
) -> Result<T, SetupError> {
    read(name, parse)?.ok_or(SetupError::MissingVariable(name))
}

/// Fails if any of these variables asks for something.
fn refuse(names: &[&'static str], why: &str) -> Result<(), SetupError> {
    let only_off =
        |text: &str| if matches!(flag(text), Ok(false)) { Ok(()) } else { Err(why.into()) };
    names.iter().try_for_each(|name| read(name, only_off).map(drop))
}

fn flag(text: &str) -> Result<bool, BoxError> {
    match &*text.to_ascii_lowercase() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("it must be true or false".into()),
    }
}

fn duration(text: &str) -> Result<Duration, BoxError> {
    humantime::parse_duration(text).map_err(|_| "it must be a time such as 500ms or 10s".into())
}

fn block_log(text: &str) -> Result<BlockLog, BoxError> {
    text.parse().map_err(|_| "it must be off, counts or values".into())
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn by_kind(text: &str) -> Result<Vec<(Kind, String)>, BoxError> {
    let mut pairs: Vec<(Kind, String)> = Vec::new();
    for pair in items(text) {
        let (kind, value) = pair.split_once('=').ok_or("it must be KIND=VALUE,KIND=VALUE")?;
        let kind = kind.trim().parse()?;
        if pairs.iter().any(|(earlier, _)| *earlier == kind) {
            return Err(format!("it names {kind} twice").into());
        }
        pairs.push((kind, value.trim().into()));
    }
    Ok(pairs)
}

fn fallbacks(text: &str) -> Result<Vec<(Kind, Vec<u8>)>, BoxError> {
    let document = |(kind, path): (Kind, String)| match fallback(kind, &path) {
        Ok(document) => Ok((kind, document)),
        Err(error) => Err(format!("{}: {error}", Printable(&path)).into()),
    };
    by_kind(text)?.into_iter().map(document).collect()
}

/// The valid document in a file, or the empty one for `[]`.
fn fallback(kind: Kind, path: &str) -> Result<Vec<u8>, BoxError> {
    if path == "[]" {
        return Ok(path.into());
    }
    let mut document = Vec::new();
    File::open(path)?.take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut document)?;
    Rules::read(kind, &document)?;
    Ok(document)
}
