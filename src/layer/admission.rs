//! Turning a server's request into calls of the engine: its names, its origin and its arguments.

use std::{borrow::Cow, net::IpAddr, sync::Arc};

use futures_util::future::BoxFuture;
use http::{Method, request::Parts};
use rulecast_engine::internal;

use super::{
    arguments::{self, ArgSource},
    incoming::{ClientIp, Incoming},
    protocol, route,
};
use crate::{Blocked, Call, Engine, Entry, engine::Admission, gateway::RequestHead};

pub(super) type Text = Arc<dyn Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync>;

/// A caller can make up any other method, so those get a name only from a rule.
const LISTED_METHODS: [Method; 7] = [
    Method::GET,
    Method::POST,
    Method::PUT,
    Method::DELETE,
    Method::PATCH,
    Method::HEAD,
    Method::OPTIONS,
];

/// The settings of a server's layer that say what a request is to the engine.
#[derive(Clone, Default)]
pub(super) struct Mapping {
    pub resource: Option<Text>,
    pub origin: Option<Text>,
    pub client_ip: Option<Arc<ClientIp>>,
    pub arguments: Vec<ArgSource>,
    pub prefixes_method: bool,
    pub skipped: Vec<String>,
}

/// What a proxy tells of a request that has yet to reach its server.
#[derive(Clone, Copy)]
pub(super) struct Proxied<'a> {
    pub client: IpAddr,
    pub route: Option<&'a str>,
}

/// What becomes of a request that is not blocked at once.
pub(super) enum Decision {
    Skipped,
    Now(Entry),
    Later(BoxFuture<'static, Result<Entry, Blocked>>),
}

impl Mapping {
    /// The path of a `proxied` request is tidied, as its server will tidy it.
    pub fn admit(
        &self,
        engine: &Engine,
        request: &mut Parts,
        proxied: Option<Proxied<'_>>,
    ) -> Result<Decision, Blocked> {
        let reads_path = self.arguments.iter().any(|source| matches!(source, ArgSource::Path(_)));
        let parameters = if reads_path { route::parameters(request) } else { Vec::new() };
        let request = &*request;
        let (route, path) = (route::matched(request), request.uri.path());
        let tidied = proxied.and_then(|_| internal::plain_path(path));
        let path = tidied.as_deref().unwrap_or(path);
        if self.skipped.iter().any(|skipped| skipped == path || Some(&**skipped) == route)
            || route.is_none_or(|route| route == path) && protocol::is_health_check(request)
        {
            return Ok(Decision::Skipped);
        }

        let text = |extract: &Option<Text>| extract.as_ref().and_then(|extract| extract(request));
        let origin = text(&self.origin).unwrap_or_default();
        let args = arguments::extract(&self.arguments, request, &parameters);
        let told = proxied.map(|Proxied { client, .. }| move |_: &Parts| Some(client));
        let client_ip = match &told {
            Some(told) => told,
            None => self.client_ip.as_deref().unwrap_or(&route::peer),
        };
        let head = RequestHead::new(&request.uri, &request.headers);
        let incoming = Incoming { parts: request, head, client_ip };
        let call =
            |name| internal::with_request(Call::new(name).origin(&origin).args(&args), &incoming);
        let own_name = proxied.map_or_else(|| text(&self.resource), |it| it.route.map(Into::into));
        if let Some(name) = &own_name {
            return admit_by(engine, [call(name)]);
        }

        let plain = route.map_or_else(|| internal::doubtful(call(path)), call);
        if !self.prefixes_method && !internal::may_have_prefixes(engine) {
            return admit_by(engine, [plain]);
        }
        let method = request.method.as_str();
        let prefixed = [method, ":", plain.resource].concat();
        if self.prefixes_method && route.is_some() && LISTED_METHODS.contains(&request.method) {
            if internal::tells_apart(engine, plain.resource, &prefixed, |_| true) {
                return admit_by(engine, [call(&prefixed), plain]);
            }
            return admit_by(engine, [call(&prefixed)]);
        }
        // A pattern such as `[A-Za-z].*` fits a prefixed name too, but was not written for one.
        let is_for_methods = |pattern: &str| {
            pattern.contains(":/") || pattern.contains(':') && pattern.contains(method)
        };
        if internal::tells_apart(engine, &prefixed, plain.resource, is_for_methods) {
            return admit_by(engine, [call(&prefixed), plain]);
        }
        admit_by(engine, [plain])
    }
}

/// Of two names the narrower goes first, so that a flood of one method takes nothing from the others.
#[inline(always)]
fn admit_by<const N: usize>(engine: &Engine, names: [Call<'_>; N]) -> Result<Decision, Blocked> {
    Ok(match internal::admit_request(engine, names)? {
        Admission::Now(entry) => Decision::Now(entry),
        Admission::Queued(turn) => Decision::Later(Box::pin(turn.wait())),
    })
}
