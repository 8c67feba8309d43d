//! Deciding the calls that a program or a proxy asks about.

mod forwarded;
mod query;

use std::{net::IpAddr, sync::Once};

use http::{HeaderName, HeaderValue, StatusCode, header::RETRY_AFTER, request::Parts};
use ipnet::IpNet;
use rulecast::{Blocked, Call, Engine, layer::RulecastLayer};

use self::query::{Question, unescape};
use crate::server::{Answer, text, typed};

const BLOCKED_BY: HeaderName = HeaderName::from_static("rulecast-blocked");
/// A proxy may hand this to its client, so it tells nothing of the rule.
const REFUSAL: &str = r#"{"code":429,"message":"Too Many Requests"}"#;

/// Why a question gets 400.
#[derive(Debug, PartialEq, thiserror::Error)]
enum Malformed {
    #[error("resource is missing, as in /check?resource=createOrder")]
    NoResource,
    #[error("there is no parameter `{0}`; there are resource, origin and arg")]
    UnknownParameter(String),
    #[error("{0} is given twice")]
    Repeated(String),
    #[error("a value is not percent-encoded UTF-8")]
    Encoding,
    #[error("X-Forwarded-Uri is missing; have the proxy set it to the request's path and query")]
    NoUri,
    #[error("{0} is malformed")]
    Header(HeaderName),
}

pub(crate) struct Checker {
    engine: Engine,
    /// Makes of a proxied request what a server's layer would.
    layer: RulecastLayer,
    trusted_proxies: Vec<IpNet>,
    untrusted_proxy: Once,
}

impl Checker {
    pub fn new(engine: &Engine, trusted_proxies: Vec<IpNet>, origin: Option<HeaderName>) -> Self {
        let layer = RulecastLayer::new(engine).origin(move |request| {
            Some(String::from_utf8_lossy(request.headers.get(origin.as_ref()?)?.as_bytes()))
        });
        Self { engine: engine.clone(), layer, trusted_proxies, untrusted_proxy: Once::new() }
    }

    /// Answers `/check`.
    pub async fn check(&self, query: &str) -> Answer {
        let Question { resource, origin, args } = match Question::parse(query) {
            Ok(question) => question,
            Err(malformed) => return malformed.into(),
        };
        let call = Call::new(&resource).origin(&origin).args(&args).inbound();
        verdict(self.engine.entry_async(call).await.map(drop), StatusCode::TOO_MANY_REQUESTS)
    }

    /// Answers `/auth` and `/auth/ROUTE`.
    pub async fn auth(&self, mut request: Parts, peer: IpAddr) -> Answer {
        // Caddy adds its client's query, so nothing in there may have a say in the decision.
        let refusal = match request.uri.query() {
            Some("status=403") => StatusCode::FORBIDDEN,
            _ => StatusCode::TOO_MANY_REQUESTS,
        };
        match self.restore(&mut request, peer) {
            Ok((client, route)) => {
                let decision = self.layer.decide_for_proxy(&mut request, client, route.as_deref());
                verdict(decision.await, refusal)
            }
            Err(malformed) => malformed.into(),
        }
    }

    /// Makes of a question the request that it is about, and gives that one's client and route.
    fn restore(
        &self,
        request: &mut Parts,
        peer: IpAddr,
    ) -> Result<(IpAddr, Option<String>), Malformed> {
        let route = request.uri.path().strip_prefix("/auth/").filter(|route| !route.is_empty());
        let route = route.map(|route| unescape(route).ok_or(Malformed::Encoding)).transpose()?;
        let (route, trusted) = (route.map(Into::into), &self.trusted_proxies);
        let client = forwarded::client(&request.headers, peer, trusted)?;
        if !trusted.iter().any(|network| network.contains(&peer))
            && request.headers.contains_key(forwarded::FOR)
        {
            self.untrusted_proxy.call_once(|| {
                tracing::warn!("all clients of the proxy count as one; to tell them apart, give --trust-proxy {peer}");
            });
        }
        forwarded::restore(request)?;
        Ok((client, route))
    }
}

fn verdict(decision: Result<(), Blocked>, refusal: StatusCode) -> Answer {
    let Err(blocked) = decision else { return Answer::default() };
    let mut answer = typed(refusal, "application/json", REFUSAL.into());
    let headers = answer.headers_mut();
    headers.insert(RETRY_AFTER, rulecast::layer::retry_after(&blocked));
    headers.extend(blocked.kind().map(|kind| (BLOCKED_BY, HeaderValue::from_static(kind.name()))));
    answer
}

impl From<Malformed> for Answer {
    fn from(malformed: Malformed) -> Self {
        text(StatusCode::BAD_REQUEST, &malformed.to_string())
    }
}
