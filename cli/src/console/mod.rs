//! `console`: a web page over [`Control`](rulecast::control::Control). All that it shows and saves
//! is in the config center; the server keeps nothing between requests.

mod access;
mod api;
mod change;
mod editor;
mod error;
mod page;
mod places;
mod traffic;

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use clap::Args;
use rulecast::http_server;
use serde_json::json;
use tokio::net::TcpListener;

pub use self::{access::Access, places::Places};
use crate::{
    args::{self, Place},
    output::Output,
    signals,
};

const MAX_CONNECTIONS: usize = 256;

#[derive(Args)]
pub struct Options {
    /// The IP address and port; any address but loopback needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8718")]
    listen: SocketAddr,
    /// What the page must give to be let in: 16 characters or more
    #[arg(long, env = "RULECAST_CONSOLE_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

pub async fn run(place: Place, Options { listen, token }: Options, out: Output) -> Result<()> {
    let access = Access::new(listen, token)?;
    let places = Places::new(place, format!("{} (console)", args::author()))?;
    let interruption = signals::interruption()?;
    tokio::select! {
        served = serve(places, access, out) => served,
        () = interruption => Ok(()),
    }
}

/// Prints the console's URL, and serves it for as long as it is awaited.
pub async fn serve(places: Places, access: Access, out: Output) -> Result<()> {
    let address = access.address();
    let listener = (TcpListener::bind(address).await)
        .map_err(|error| anyhow!("cannot listen on {address}: {error}; --listen takes another"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    out.result(&json!({ "event": "listening", "url": url }), || {
        format!("The console is at {url}")
    })?;
    match http_server::serve(listener, api::router(places, access), MAX_CONNECTIONS).await {}
}
