//! Java Sentinel's token server as the backend. It has the rules itself, and knows them by `flowId`.

mod client;
pub(crate) mod server;
mod wire;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use rulecast_core::store::{
    StoreError,
    url::{Scheme, SourceUrl, UrlError},
};
use rulecast_engine::Arg;
use rulecast_rules::rule::{AnyRule, Kind};

use self::{
    client::Client,
    wire::{Request, Status, encode_value},
};
use crate::{
    backend::{Ask, Backend, Beat, Grant, Reply, Session},
    ledger::TICK,
    terms::Terms,
};

const SCHEME: Scheme =
    Scheme { name: "sentinel", default_port: 18730, options: &["namespace"], secret_options: &[] };
/// The server logs each ping.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// For how long a refusal stands for the calls that follow. Java's clients ask for every call, and
/// after a long pause they would have taken all that came free.
const DRY_FOR: u64 = TICK / 50;
/// The requests that one ask may turn into.
const MOST_REQUESTS: usize = 1000;

pub(crate) struct TokenServer {
    url: SourceUrl,
    namespace: Arc<str>,
}

impl TokenServer {
    pub fn new(url: &str, app: &str) -> Result<Self, UrlError> {
        let has_login = url.contains('@');
        let url = SourceUrl::parse(url, SCHEME)?;
        let namespace: Arc<str> =
            url.options.get("namespace").map_or(app, |name| name.trim()).into();
        let problem = match () {
            () if has_login || url.tls.is_some() => "a token server has neither logins nor TLS",
            () if url.servers.len() > 1 => "token servers do not share their counts; name one",
            () if !url.path.is_empty() => "a token server has no path; did you mean ?namespace=",
            () if !(1..=200).contains(&namespace.len()) => "the namespace must have 1 to 200 bytes",
            () => return Ok(Self { url, namespace }),
        };
        Err(UrlError(problem.into()))
    }
}

impl fmt::Display for TokenServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

#[async_trait]
impl Backend for TokenServer {
    fn is_ours(&self) -> bool {
        false
    }

    fn heartbeat(&self) -> Duration {
        HEARTBEAT
    }

    /// The rule's items tell which class Java's services give the argument.
    fn name_of(&self, value: &Arg<'_>, terms: &Terms) -> Option<Box<[u8]>> {
        let AnyRule::ParamFlow(rule) = &terms.rule else { return Some(Box::default()) };
        let (text, usual) = match value {
            Arg::Int(number) => (number.to_string(), "long"),
            Arg::Text(text) => (text.to_string(), "String"),
            _ => return None,
        };
        let items = &rule.param_flow_item_list;
        let item = items.iter().find(|item| item.value().as_ref() == Some(&text)).or(items.first());
        encode_value(
            &text,
            item.map_or(usual, |item| item.class_type.as_deref().unwrap_or_default()),
        )
    }

    async fn connect(&self) -> Result<Arc<dyn Session>, StoreError> {
        let client = Client::connect(&self.url.servers[0]).await?;
        Ok(Arc::new(TokenSession { client, namespace: self.namespace.clone() }))
    }
}

struct TokenSession {
    client: Client,
    namespace: Arc<str>,
}

#[async_trait]
impl Session for TokenSession {
    async fn beat(&self) -> Result<Beat, StoreError> {
        let response = self.client.call(Request::Ping(&self.namespace)).await?;
        Ok(Beat { at: None, instances: response.number.try_into().unwrap_or(0) })
    }

    async fn settle(&self, terms: &Terms, value: &[u8], ask: &Ask) -> Result<Reply, StoreError> {
        let owed = ask.corrections.iter().filter_map(|(_, tokens)| u64::try_from(*tokens).ok());
        let take = |tokens| self.take(terms, value, tokens, ask.unit.max(1));
        let (owed, wanted) = (owed.sum(), [ask.need + ask.lease[0], ask.lease[1]]);
        let answers = try_join_all([owed, wanted[0], wanted[1]].map(take)).await?;
        let tokens = match answers[..] {
            [Ok(paid), Ok(now), Ok(next)] => [paid, now, next],
            _ => {
                let status = answers.into_iter().find_map(Result::err);
                return Ok(Reply::Declined(reason(status, terms.flow_id)));
            }
        };
        let is_short = tokens != [owed, wanted[0], wanted[1]];
        Ok(Reply::Granted(Grant {
            at: None,
            born: None,
            tokens: [tokens[1], tokens[2]],
            dry_for: if is_short { DRY_FOR } else { 0 },
            frees_in: TICK,
            is_contended: is_short && !terms.only_reports,
        }))
    }
}

impl TokenSession {
    /// Takes as many of `tokens` as there are, or gives the status with which they were declined.
    async fn take(
        &self,
        terms: &Terms,
        value: &[u8],
        tokens: u64,
        unit: u64,
    ) -> Result<Result<u64, Status>, StoreError> {
        let request = async |count: i32| {
            let request = match terms.rule.kind() {
                Kind::ParamFlow => Request::Param { id: terms.flow_id, count, value },
                _ => Request::Flow { id: terms.flow_id, count },
            };
            Ok::<_, StoreError>(match self.client.call(request).await?.status {
                Status::Granted => Ok(count.unsigned_abs().into()),
                Status::Blocked => Ok(0_u64),
                status => Err(status),
            })
        };
        // The server weighs a request against one second's threshold, however long the window.
        let largest = if terms.window_secs > 1 { unit } else { tokens };
        let requests = halves(tokens, unit, largest).take(MOST_REQUESTS);
        Ok(try_join_all(requests.map(request)).await?.into_iter().sum())
    }
}

/// The server grants all of a request or nothing. Ever smaller ones get nearly all that it has.
fn halves(mut tokens: u64, unit: u64, largest: u64) -> impl Iterator<Item = i32> {
    tokens = tokens.min(i32::MAX as u64);
    std::iter::from_fn(move || {
        let half = tokens.div_ceil(2).next_multiple_of(unit).min(largest).min(tokens);
        tokens -= half;
        (half > 0).then_some(half as i32)
    })
}

fn reason(status: Option<Status>, flow_id: i64) -> String {
    match status {
        Some(Status::NoRule) => format!("the token server has no rule with flowId {flow_id}"),
        Some(Status::TooManyRequests) => "the token server is over its maxAllowedQps".into(),
        Some(Status::Other(code)) => {
            format!("the token server answers flowId {flow_id} with status {code}")
        }
        _ => format!("the token server declines flowId {flow_id}"),
    }
}
