//! Asking a Java service's command port.

use std::{fmt, str::FromStr, time::Duration};

use http::{Request, header::CONTENT_TYPE, uri::Authority};
use http_body_util::{BodyExt, Limited};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rulecast::rule::Kind;
use tokio::time::timeout;

/// How long Java has for a command, and for each megabyte of its rules.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_ANSWER_BYTES: usize = 256 << 20;

/// Where a Java service's command port is, as `HOST:PORT`.
#[derive(Clone, Debug)]
pub struct JavaAddress(Authority);

/// A text that is no [`JavaAddress`].
#[derive(Debug, thiserror::Error)]
#[error("it must be HOST:PORT, such as 127.0.0.1:8719")]
pub struct BadAddress;

impl FromStr for JavaAddress {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
        let authority: Authority = text.parse().or(Err(BadAddress))?;
        let is_whole = !authority.host().is_empty() && authority.port_u16().is_some();
        (is_whole && !text.contains('@')).then_some(Self(authority)).ok_or(BadAddress)
    }
}

impl fmt::Display for JavaAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Java's command port at {}", self.0)
    }
}

/// Why a command has had no answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum Silence {
    #[error("{0} is closed; has the service started, and does it open that port eagerly?")]
    Closed(JavaAddress),
    #[error("what answers as {0} is not Java Sentinel")]
    Foreign(JavaAddress),
    #[error("{0} does not answer")]
    Unanswered(JavaAddress),
}

/// What Java answers, or the words in which it turns a command down.
pub(super) type Reply = Result<String, String>;

pub(super) struct Port {
    address: JavaAddress,
    client: Client<HttpConnector, String>,
}

impl Port {
    pub fn new(address: JavaAddress) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client =
            Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
        Self { address, client }
    }

    /// Fails unless what answers has Sentinel's commands.
    pub async fn identify(&self) -> Result<(), Silence> {
        let commands = self.get("api").await?.ok().filter(|all| all.contains("/setRules"));
        commands.map(drop).ok_or_else(|| Silence::Foreign(self.address.clone()))
    }

    pub async fn get(&self, command: &str) -> Result<Reply, Silence> {
        self.send(Request::get(self.uri(command)), String::new(), 0).await
    }

    /// The rules in force, which should take about `bytes`.
    pub async fn rules(&self, kind: Kind, bytes: usize) -> Result<Reply, Silence> {
        self.send(Request::get(self.uri(&commands(kind).0)), String::new(), bytes).await
    }

    pub async fn set_rules(&self, kind: Kind, rules: &str) -> Result<Reply, Silence> {
        self.post(&commands(kind).1, rules).await
    }

    pub async fn post(&self, command: &str, data: &str) -> Result<Reply, Silence> {
        // Java decodes it twice.
        let encode =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let request = Request::post(self.uri(command))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded; charset=UTF-8");
        self.send(request, format!("data={}", encode(&encode(data))), data.len()).await
    }

    fn uri(&self, command: &str) -> String {
        format!("http://{}/{command}", self.address.0)
    }

    async fn send(
        &self,
        request: http::request::Builder,
        body: String,
        bytes: usize,
    ) -> Result<Reply, Silence> {
        let unanswered = || Silence::Unanswered(self.address.clone());
        let exchange = async {
            let request = request.body(body).map_err(|_| unanswered())?;
            let answer = self.client.request(request).await.map_err(|error| {
                if error.is_connect() {
                    Silence::Closed(self.address.clone())
                } else {
                    unanswered()
                }
            })?;
            let is_success = answer.status().is_success();
            let body = Limited::new(answer.into_body(), MOST_ANSWER_BYTES).collect().await;
            let text = String::from_utf8_lossy(&body.map_err(|_| unanswered())?.to_bytes()).into();
            Ok(if is_success { Ok(text) } else { Err(text) })
        };
        let patience = PATIENCE.mul_f64(1.0 + bytes as f64 / 1e6);
        timeout(patience, exchange).await.map_err(|_| unanswered())?
    }
}

/// The commands that get and set the rules of a kind.
fn commands(kind: Kind) -> (String, String) {
    let (get, set) = match kind {
        Kind::ParamFlow => ("getParamFlowRules", "setParamFlowRules"),
        Kind::GwFlow => ("gateway/getRules", "gateway/updateRules"),
        Kind::GwApiGroup => ("gateway/getApiDefinitions", "gateway/updateApiDefinitions"),
        _ => return (format!("getRules?type={kind}"), format!("setRules?type={kind}")),
    };
    (get.into(), set.into())
}
