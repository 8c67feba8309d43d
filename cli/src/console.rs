//! `console`: starts the web console, and prints where it is.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use axum::http::HeaderName;
use clap::Args;
use ipnet::IpNet;
use rulecast_console::{Access, Console, Places};
use serde_json::json;

use crate::{
    options::{self, Place},
    output::Output,
    rollout::network,
    signals,
};

#[derive(Args)]
pub struct Options {
    /// The IP address and port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8718")]
    listen: SocketAddr,
    /// What the page must give to be let in: 16 characters or more [default: a random one, printed]
    #[arg(long, env = "RULECAST_CONSOLE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A second token, with which the page only shows
    #[arg(long, value_name = "TOKEN", env = "RULECAST_CONSOLE_READ_TOKEN", hide_env_values = true)]
    read_token: Option<String>,
    /// The header in which a login proxy names the person, for the history
    #[arg(long, value_name = "NAME", requires = "trusted_proxy")]
    user_header: Option<HeaderName>,
    /// The address or network of that proxy; the header counts from nowhere else
    #[arg(long, value_name = "IP|CIDR", value_delimiter = ',', value_parser = network, requires = "user_header")]
    trusted_proxy: Vec<IpNet>,
}

pub async fn run(place: Place, options: Options, out: Output) -> Result<()> {
    let Options { listen, token, read_token, user_header, trusted_proxy } = options;
    let mut access = token.as_deref().map_or_else(Access::random, Access::with_token)?;
    if let Some(token) = read_token {
        access = access.with_read_token(&token)?;
    }
    if let Some(header) = user_header {
        access = access.behind_proxy(header, trusted_proxy);
    }
    let interruption = signals::interruption()?;
    let author = format!("{} (console)", options::author());
    tokio::select! {
        served = serve(place, author, listen, access, out) => served,
        () = interruption => Ok(()),
    }
}

/// Prints the console's URL, and serves it for as long as it is awaited.
pub async fn serve(
    place: Place,
    author: String,
    address: SocketAddr,
    access: Access,
    out: Output,
) -> Result<()> {
    // A key without `{app}` is that of the given app.
    if place.keys.iter().any(|(_, key)| !key.contains("{app}")) {
        place.app()?;
    }
    let places = Places::new(place.store()?, place.naming(), place.app, place.env, author)?;
    let console = (Console::bind(address, places, access).await)
        .map_err(|error| anyhow!("cannot listen on {address}: {error}; --listen takes another"))?;
    let url = console.url();
    out.result(&json!({ "event": "listening", "url": url }), || {
        format!("The console is at {url}")
    })?;
    match console.serve().await {}
}
