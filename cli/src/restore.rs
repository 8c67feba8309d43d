//! Where `restore` takes its rules from.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, ensure};
use axum::{body::Body, http::uri::Authority};
use http_body_util::{BodyExt, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rulecast::{
    control::{Control, Plan},
    read::MAX_DOCUMENT_BYTES,
    rule::{Kind, Rules},
};
use serde::Deserialize;
use tokio::{net::lookup_host, time::timeout};

const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Holder {
    Snapshots(PathBuf),
    Port(Authority),
}

/// The answer to `GET /rulecast/stable`.
#[derive(Deserialize)]
struct Held {
    key: String,
    version: String,
    text: String,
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
        let address = match self {
            Self::Snapshots(directory) => {
                return Ok(control.plan_restore_from(kind, directory).await?);
            }
            Self::Port(address) => address,
        };
        let held = timeout(TIME_LIMIT, ask(address, control.layout().app(), kind))
            .await
            .unwrap_or_else(|_| Err(anyhow!("no answer")));
        let Held { key, version, text } =
            held.map_err(|error| anyhow!("{address}: {}", error.root_cause()))?;
        let ours = control.layout().key(kind);
        ensure!(key == ours.as_str(), "the instance at {address} follows {key}, not {ours}");
        let rules = Rules::read(kind, text.as_bytes())?.value;
        Ok(control.plan_restore(&rules, &version, address.as_str()).await?)
    }
}

async fn ask(address: &Authority, layer: &str, kind: Kind) -> Result<Held> {
    // The port answers only to an IP address. IPv4 comes first, as it is the port's default.
    let ip = lookup_host(address.as_str()).await?.min().ok_or_else(|| anyhow!("no such host"))?;
    let client = Client::builder(TokioExecutor::new()).build_http::<Body>();
    let answer = client
        .get(format!("http://{ip}/rulecast/stable?type={kind}&layer={layer}").parse()?)
        .await?;
    let is_held = answer.status().is_success();
    // Writing every default makes a document larger, and so does quoting it.
    let body = Limited::new(answer.into_body(), 16 * MAX_DOCUMENT_BYTES).collect().await;
    let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
    serde_json::from_slice(&body).ok().filter(|_| is_held).ok_or_else(|| {
        anyhow!("it holds no {kind} document, or is no command port of this version of Rulecast; try an instance's state directory")
    })
}
