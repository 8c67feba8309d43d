//! `agent`.

use std::{
    net::{AddrParseError, IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::Result;
use axum::http::HeaderName;
use clap::{Args, error::ErrorKind};
use ipnet::IpNet;
use rulecast::diff::Printable;
use rulecast_agent::{Agent, JavaAddress, Settings};
use serde_json::json;

use crate::{instance, options::Place, output::Output, signals};

#[derive(Args)]
pub struct Options {
    /// Where to answer /check, /auth, /ready, /live and /metrics; a bare port is on loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8718", value_parser = address)]
    listen: SocketAddr,
    /// A proxy's address or network, whose X-Forwarded-For is believed
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    trust_proxy: Vec<IpNet>,
    /// The header that names the caller of a proxied request
    #[arg(long, value_name = "NAME")]
    origin_header: Option<HeaderName>,
    /// Write the rules to DIR/KIND.json, for Java's file data source
    #[arg(long)]
    dir: Option<PathBuf>,
    /// A Java service's command port: push the rules there, and take its calls from there
    #[arg(long, value_name = "HOST:PORT")]
    sentinel: Option<JavaAddress>,
    /// Hand out the tokens of fleet-wide limits, in Java's protocol; a bare port is on loopback
    /// [default: with --sentinel and --cluster, a free one]
    #[arg(long, value_name = "PORT", value_parser = address)]
    token_port: Option<SocketAddr>,
    /// Where the console, `record` and `restore` reach this agent [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    command_port: Option<SocketAddr>,
    #[command(flatten, next_help_heading = "This instance")]
    instance: instance::Options,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or_else(|_| text.parse()).or(Err("it must be PORT or IP:PORT"))
}

fn network(text: &str) -> Result<IpNet, AddrParseError> {
    text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(Into::into))
}

pub async fn run(place: &Place, options: Options, out: Output) -> Result<()> {
    // A service that asked for no tokens would take its share on top of what the backend counts.
    let needs_tokens = options.instance.has_backend() && options.token_port.is_none();
    if needs_tokens && options.dir.is_some() && options.sentinel.is_none() {
        let message =
            "with --cluster, --dir needs --sentinel or --token-port for Java to count too";
        return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, message).into());
    }
    let any_port =
        (needs_tokens && options.sentinel.is_some()).then_some((Ipv4Addr::LOCALHOST, 0).into());
    let settings = Settings {
        listen: options.listen,
        trusted_proxies: options.trust_proxy,
        origin_header: options.origin_header,
        directory: options.dir,
        sentinel: options.sentinel,
        token_port: options.token_port.or(any_port),
        command_port: options.command_port,
    };
    let serving = async {
        let agent = Agent::start(options.instance.builder(place)?, settings).await?;
        let (address, tokens) = (agent.address()?, agent.token_address());
        let id = agent.rulecast().identity().map(|own| own.id.clone()).unwrap_or_default();
        out.result(&json!({ "instance": id, "listen": address, "tokens": tokens }), || {
            let tokens = tokens.map(|at| format!(", and has tokens at {at}")).unwrap_or_default();
            format!("{} answers at http://{address}{tokens}", Printable(&id))
        })?;
        match agent.serve().await {}
    };
    tokio::select! {
        () = signals::interruption()? => Ok(()),
        failed = serving => failed,
    }
}
