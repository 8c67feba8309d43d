//! Where `restore` takes its rules from.

use std::path::PathBuf;

use anyhow::{Context, Result};
use axum::http::uri::Authority;
use rulecast::{
    control::{Control, Plan},
    rule::Kind,
};
use tokio::net::lookup_host;

#[derive(Clone)]
pub enum Holder {
    Snapshots(PathBuf),
    Port(Authority),
}

impl Holder {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let address = text.trim_start_matches("http://").trim_end_matches('/').parse::<Authority>();
        match address.ok().filter(|address| address.port().is_some()) {
            _ if PathBuf::from(text).is_dir() => Ok(Self::Snapshots(text.into())),
            Some(address) => Ok(Self::Port(address)),
            None => Err("it is neither a directory nor HOST:PORT"),
        }
    }

    pub async fn plan(&self, control: &Control, kind: Kind) -> Result<Plan> {
        Ok(match self {
            Self::Snapshots(directory) => control.plan_restore_from(kind, directory).await?,
            Self::Port(name) => {
                // The port answers only to an IP address. IPv4 comes first, as it is its default.
                let address = lookup_host(name.as_str()).await.ok().and_then(Iterator::min);
                let address = address.with_context(|| format!("{name}: no such host"))?;
                control.plan_restore_from_port(kind, address).await?
            }
        })
    }
}
