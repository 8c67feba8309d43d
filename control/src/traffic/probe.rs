//! Asking one instance's command port for its traffic.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use http::{Request, request::Builder};
use http_body_util::{BodyExt, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rulecast_base::Kind;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::time::timeout;

/// The most that an answer may take.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    pub time: Duration,
}

/// For an answer that someone is waiting for.
pub const AWAITED: Limits = Limits { bytes: 8 << 20, time: Duration::from_secs(3) };

/// The answer to `GET /rulecast/traffic`.
#[derive(Deserialize)]
pub struct Report {
    instance: String,
    pub resources: Vec<Resource>,
    #[serde(default)]
    pub kinds: BTreeMap<Kind, Reach>,
    /// The first release does not say.
    pub blocks: Option<Vec<Blocks>>,
}

#[derive(Deserialize)]
pub struct Resource {
    pub resource: String,
    #[serde(default)]
    pub second: Counts,
    #[serde(default)]
    pub minute: Counts,
    #[serde(default)]
    pub peak: u64,
    breaker: Option<String>,
}

impl Report {
    /// For an instance that ends each call as it begins, and would water down the response times.
    pub fn without_ends(mut self) -> Self {
        for counts in self.resources.iter_mut().flat_map(|one| [&mut one.second, &mut one.minute]) {
            *counts =
                Counts { passed: counts.passed, blocked: counts.blocked, ..Counts::default() };
        }
        self
    }
}

impl Resource {
    pub fn has_open_breaker(&self) -> bool {
        self.breaker.as_ref().is_some_and(|state| state != "closed")
    }
}

/// The calls of one resource and origin that one rule has blocked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Blocks {
    /// The resource.
    pub resource: String,
    /// The caller, if it is known.
    pub origin: Option<String>,
    /// The name of the rule's kind, or of a slot.
    pub cause: String,
    /// The rule, as the instances write it; `None` for a slot.
    #[cfg_attr(feature = "ts", ts(type = "Rule | null"))]
    pub rule: Option<Map<String, Value>>,
    /// How many, in the last minute.
    pub last_minute: u64,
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

/// `id` is who the instance is in the fleet of the layer that `query` names.
pub async fn ask(query: &str, id: &str, port: Option<SocketAddr>) -> Result<Report, Silence> {
    let port = port.ok_or(Silence::NoPort)?;
    let request = Request::get(format!("http://{port}/rulecast/traffic?{query}"));
    let report: Report = fetch(request, String::new(), AWAITED).await?;
    if report.instance == id { Ok(report) } else { Err(Silence::SomeoneElse) }
}

/// Sends a request to a command port, and reads its answer.
pub async fn fetch<T: DeserializeOwned>(
    request: Builder,
    body: String,
    limits: Limits,
) -> Result<T, Silence> {
    let answer = async {
        let request = request.body(body).or(Err(Silence::Unreachable))?;
        let client = Client::builder(TokioExecutor::new()).build_http::<String>();
        let response = client.request(request).await.or(Err(Silence::Unreachable))?;
        Limited::new(response.into_body(), limits.bytes)
            .collect()
            .await
            .or(Err(Silence::Unreadable))
    };
    let body = timeout(limits.time, answer).await.or(Err(Silence::Late))??;
    serde_json::from_slice(&body.to_bytes()).or(Err(Silence::Unreadable))
}
