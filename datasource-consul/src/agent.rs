//! Requests to one Consul agent, and what its refusals mean.

use std::{sync::Arc, time::Duration};

use rulecast_core::store::{
    StoreError,
    connection::{Connection, Dial, Lifeline},
    url::Server,
};
use rulecast_http_client::{
    Answer, Bytes, Client, Transport, encode,
    http::{HeaderValue, Method, Request},
    send, uri,
};
use serde::de::DeserializeOwned;

use crate::settings::Settings;

/// How long a blocking query waits. An index from before a restore holds it up for all that time,
/// and so does a connection that has gone silent.
pub const WAIT: Duration = Duration::from_secs(10);
/// Leaves room for the sixteenth that Consul adds to a wait.
const TIMEOUT: Duration = Duration::from_secs(WAIT.as_secs() + 4);
/// An agent takes 200 connections from one address, and each blocking query needs its own.
const IDLE_CONNECTIONS: usize = 2;
/// How much of the agent's own words an error repeats.
const QUOTED_CHARS: usize = 200;

pub type Open = Connection<Agent>;
pub type Query<'a> = &'a [(&'a str, &'a str)];

pub struct Dialer(pub Arc<Settings>);

pub struct Agent {
    settings: Arc<Settings>,
    server: Server,
    client: Client,
    token: Option<HeaderValue>,
    lifeline: Lifeline,
}

impl Dial for Dialer {
    type Client = Agent;

    async fn dial(&self, server: &Server, lifeline: &Lifeline) -> Result<Agent, StoreError> {
        let agent = Agent {
            settings: self.0.clone(),
            server: server.clone(),
            client: Transport::new(self.0.url.tls.as_ref(), lifeline)?.keeping(IDLE_CONNECTIONS),
            token: self.0.token()?,
            lifeline: lifeline.clone(),
        };
        let is_no_consul = |problem| {
            StoreError::Unreachable(format!("{problem}; check the port of Consul's API, and TLS"))
        };
        let answer = match agent.exchange(Method::GET, "status/leader", &[], "").await {
            Err(StoreError::Unreachable(problem)) => return Err(is_no_consul(problem)),
            answer => answer?,
        };
        match serde_json::from_slice::<String>(answer.body()).as_deref() {
            Ok("") => Err(StoreError::Unreachable("its cluster has no leader".into())),
            Ok(_) => Ok(agent),
            Err(_) if answer.status().is_server_error() || answer.status() == 429 => {
                Err(agent.refusal(&answer, "ask for its leader"))
            }
            Err(_) => {
                Err(is_no_consul(format!("it answers {}, but is no Consul", answer.status())))
            }
        }
    }
}

impl Agent {
    /// Makes a request under `/v1/`, and gives an answer of any status.
    pub async fn exchange(
        &self,
        method: Method,
        path: &str,
        query: Query<'_>,
        body: impl Into<Bytes>,
    ) -> Result<Answer, StoreError> {
        let url = &self.settings.url;
        let datacenter = url.options.get("dc").map(|name| ("dc", name.as_str()));
        let path = format!("/v1/{path}?{}", encode(&[query, datacenter.as_slice()].concat()));
        let address = uri(url.tls.is_some(), &self.server.host, self.server.port, &path)?;
        let mut request = Request::builder().method(method).uri(address);
        if let Some(token) = &self.token {
            request = request.header("X-Consul-Token", token);
        }
        send(&self.client, request, body, TIMEOUT).await
    }

    /// What a successful answer holds. `action` says what was tried, for an error.
    pub fn result<T: DeserializeOwned>(
        &self,
        answer: &Answer,
        action: &str,
    ) -> Result<T, StoreError> {
        if !answer.status().is_success() {
            return Err(self.refusal(answer, action));
        }
        serde_json::from_slice(answer.body()).map_err(|_| {
            StoreError::Unreachable(format!("the answer is not Consul's; cannot {action}"))
        })
    }

    fn refusal(&self, answer: &Answer, action: &str) -> StoreError {
        use StoreError::*;
        let text = String::from_utf8_lossy(answer.body());
        let said = || format!("cannot {action}: {}: {}", answer.status(), self.quote(&text));
        match answer.status().as_u16() {
            _ if text.contains("ACL not found") => {
                let refusal = BadLogin("Consul does not know this ACL token".into());
                // The next connection reads the token's file again.
                self.lifeline.cut(refusal.clone());
                refusal
            }
            // A transaction that is denied has the status of a conflict.
            status if status == 403 || text.contains("Permission denied") => match self.token {
                Some(_) => Forbidden(format!("the ACL token may not {action}")),
                None => Forbidden(format!(
                    "Consul wants an ACL token to {action}; set CONSUL_HTTP_TOKEN"
                )),
            },
            429 => Throttled(said()),
            _ if text.contains("No path to datacenter") => {
                Refused("the agent knows no such datacenter; check the option dc".into())
            }
            _ if text.contains("Missing node registration") => Refused(said()),
            500.. => Unreachable(said()),
            _ => Refused(said()),
        }
    }

    /// The start of `text`, without the token, which a proxy's error page may repeat.
    fn quote(&self, text: &str) -> String {
        let token = self.token.as_ref().map(|token| String::from_utf8_lossy(token.as_bytes()));
        let text = token.map_or_else(|| text.into(), |token| text.replace(&*token, "***"));
        text.chars().take_while(|c| !c.is_control()).take(QUOTED_CHARS).collect()
    }
}
