//! Turning a server's request into calls of the engine: its names, its origin and its arguments.

use std::{borrow::Cow, net::IpAddr, sync::Arc};

use http::{Method, request::Parts};
use rulecast_engine::internal;

use super::{
    arguments::{self, ArgSource},
    incoming::{ClientIp, Incoming},
    protocol, route,
};
use crate::{Blocked, Call, Engine, engine::Admission, gateway::RequestHead};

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

impl Mapping {
    /// Gives `None` for a request that is skipped. The path of a `proxied` one is tidied, as its server
    /// will tidy it.
    pub fn admit(
        &self,
        engine: &Engine,
        request: &mut Parts,
        proxied: Option<Proxied<'_>>,
    ) -> Option<Result<Admission, Blocked>> {
        let reads_path = self.arguments.iter().any(|source| matches!(source, ArgSource::Path(_)));
        let parameters = if reads_path { route::parameters(request) } else { Vec::new() };
        let request = &*request;
        let (route, path) = (route::matched(request), request.uri.path());
        let tidied = proxied.and_then(|_| internal::plain_path(path));
        let path = tidied.as_deref().unwrap_or(path);
        if self.skipped.iter().any(|skipped| skipped == path || Some(&**skipped) == route)
            || route.is_none_or(|route| route == path) && protocol::is_health_check(request)
        {
            return None;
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
        let own_name = proxied.map_or_else(|| text(&self.resource), |it| it.route.map(Into::into));
        let name = own_name.as_deref().or(route);
        let call = Call::new(name.unwrap_or(path)).origin(&origin).args(&args);
        let call = internal::with_request(call, &incoming);
        let call = if name.is_some() { call } else { internal::doubtful(call) };
        if own_name.is_none() && (self.prefixes_method || internal::may_have_prefixes(engine)) {
            let is_listed =
                self.prefixes_method && route.is_some() && LISTED_METHODS.contains(&request.method);
            return Some(admit_with_method(engine, call, request.method.as_str(), is_listed));
        }
        Some(internal::admit_request(engine, [call]))
    }
}

/// Admits a request by its `plain` name, by that with its method, or by both if rules tell them apart.
/// One that `is_listed` with its method always has that name. The narrower goes first, so that a flood
/// of one method takes nothing from the others.
#[inline(never)]
fn admit_with_method(
    engine: &Engine,
    plain: Call<'_>,
    method: &str,
    is_listed: bool,
) -> Result<Admission, Blocked> {
    let name = [method, ":", plain.resource].concat();
    let prefixed = internal::renamed(plain, &name);
    // A pattern such as `[A-Za-z].*` fits a prefixed name too, but was not written for one.
    let is_for_methods =
        |pattern: &str| pattern.contains(":/") || pattern.contains(':') && pattern.contains(method);
    let needs_both = match is_listed {
        true => internal::tells_apart(engine, plain.resource, &name, |_| true),
        false => internal::tells_apart(engine, &name, plain.resource, is_for_methods),
    };
    match needs_both {
        true => internal::admit_request(engine, [prefixed, plain]),
        false => internal::admit_request(engine, [if is_listed { prefixed } else { plain }]),
    }
}
