//! Asking one instance's command port for its traffic.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use http::{Request, request::Builder};
use http_body_util::{BodyExt, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rulecast_base::Kind;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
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

/// The calls of some period.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Counts {
    /// Those that passed.
    pub passed: u64,
    /// Those that were blocked.
    pub blocked: u64,
    /// Those that ended.
    pub completed: u64,
    /// Those that ended in an error.
    pub errors: u64,
    /// The response times of those that ended, added up.
    pub rt_micros: u64,
}

#[derive(Deserialize)]
pub struct Reach {
    pub version: Option<String>,
    /// Places in the document of that version.
    pub unreached: Vec<usize>,
}

/// Why an instance's traffic is not known. Nothing of a stranger's answer is passed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Silence {
    /// It has no command port.
    NoPort,
    /// Its port takes no connection.
    Unreachable,
    /// It did not answer in time.
    Late,
    /// Its answer is no report, or is too large.
    Unreadable,
    /// Another instance answered, as when an instance on another host lists its own loopback.
    SomeoneElse,
}

impl Counts {
    pub(super) fn add(&mut self, other: Self) {
        self.passed = self.passed.saturating_add(other.passed);
        self.blocked = self.blocked.saturating_add(other.blocked);
        self.completed = self.completed.saturating_add(other.completed);
        self.errors = self.errors.saturating_add(other.errors);
        self.rt_micros = self.rt_micros.saturating_add(other.rt_micros);
    }
}

/// `id` is who the instance is in the fleet of `layer`.
pub async fn ask(layer: &str, id: &str, port: Option<SocketAddr>) -> Result<Report, Silence> {
    let request = Request::get(format!(
        "http://{}/rulecast/traffic?layer={layer}",
        port.ok_or(Silence::NoPort)?
    ));
    let report: Report = fetch(request, String::new(), MAX_BYTES).await?;
    if report.instance == id { Ok(report) } else { Err(Silence::SomeoneElse) }
}

/// Sends a request to a command port, and reads an answer of at most `limit` bytes.
pub async fn fetch<T: DeserializeOwned>(
    request: Builder,
    body: String,
    limit: usize,
) -> Result<T, Silence> {
    let answer = async {
        let request = request.body(body).or(Err(Silence::Unreachable))?;
        let client = Client::builder(TokioExecutor::new()).build_http::<String>();
        let response = client.request(request).await.or(Err(Silence::Unreachable))?;
        Limited::new(response.into_body(), limit).collect().await.or(Err(Silence::Unreadable))
    };
    let body = timeout(TIME_LIMIT, answer).await.or(Err(Silence::Late))??;
    serde_json::from_slice(&body.to_bytes()).or(Err(Silence::Unreadable))
}
