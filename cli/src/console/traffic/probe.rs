//! Asking one instance's command port for its traffic.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use axum::{body::Body, http::Uri};
use http_body_util::{BodyExt, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rulecast::rule::Kind;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

const TIME_LIMIT: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 8 << 20;

/// The answer to `GET /rulecast/traffic`.
#[derive(Deserialize)]
pub struct Report {
    instance: String,
    pub resources: Vec<Resource>,
    pub kinds: BTreeMap<Kind, Reach>,
}

#[derive(Deserialize)]
pub struct Resource {
    pub resource: String,
    pub second: Counts,
    pub minute: Counts,
    pub breaker: Option<String>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub blocked: u64,
    completed: u64,
    errors: u64,
    rt_micros: u64,
}

#[derive(Deserialize)]
pub struct Reach {
    pub version: Option<String>,
    /// Places in the document of that version.
    pub unreached: Vec<usize>,
}

/// Why an instance's traffic is not known. Nothing of a stranger's answer is passed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Silence {
    NoPort,
    Unreachable,
    Late,
    Unreadable,
    /// As when an instance on another host lists its own loopback.
    SomeoneElse,
}

impl Counts {
    pub fn add(&mut self, other: Self) {
        self.passed = self.passed.saturating_add(other.passed);
        self.blocked = self.blocked.saturating_add(other.blocked);
        self.completed = self.completed.saturating_add(other.completed);
        self.errors = self.errors.saturating_add(other.errors);
        self.rt_micros = self.rt_micros.saturating_add(other.rt_micros);
    }
}

pub async fn ask(id: &str, port: Option<SocketAddr>) -> Result<Report, Silence> {
    let report = timeout(TIME_LIMIT, fetch(port.ok_or(Silence::NoPort)?)).await;
    let report = report.or(Err(Silence::Late))??;
    if report.instance == id { Ok(report) } else { Err(Silence::SomeoneElse) }
}

async fn fetch(port: SocketAddr) -> Result<Report, Silence> {
    let uri: Uri =
        format!("http://{port}/rulecast/traffic").parse().or(Err(Silence::Unreachable))?;
    let client = Client::builder(TokioExecutor::new()).build_http::<Body>();
    let response = client.get(uri).await.or(Err(Silence::Unreachable))?;
    let body = Limited::new(response.into_body(), MAX_BYTES).collect().await;
    serde_json::from_slice(&body.or(Err(Silence::Unreadable))?.to_bytes())
        .or(Err(Silence::Unreadable))
}
