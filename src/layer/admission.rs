//! Turning a server's request into calls of the engine: its names, its origin and its arguments.

use std::{borrow::Cow, sync::Arc};

use futures_util::future::BoxFuture;
use http::{Method, request::Parts};
use rulecast_engine::internal;

use super::{
    arguments::{self, ArgSource},
    protocol, route,
};
use crate::{Blocked, Call, Engine, Entry, engine::Admission};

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
    pub arguments: Vec<ArgSource>,
    pub prefixes_method: bool,
    pub skipped: Vec<String>,
}

/// What becomes of a request that is not blocked at once.
pub(super) enum Decision {
    Skipped,
    Now(Entry),
    Later(BoxFuture<'static, Result<Entry, Blocked>>),
}

impl Mapping {
    pub fn admit(&self, engine: &Engine, request: &mut Parts) -> Result<Decision, Blocked> {
        let reads_path = self.arguments.iter().any(|source| matches!(source, ArgSource::Path(_)));
        let parameters = if reads_path { route::parameters(request) } else { Vec::new() };
        let request = &*request;
        let (route, path) = (route::matched(request), request.uri.path());
        if self.skipped.iter().any(|skipped| skipped == path || Some(&**skipped) == route)
            || route.is_none_or(|route| route == path) && protocol::is_health_check(request)
        {
            return Ok(Decision::Skipped);
        }

        let text = |extract: &Option<Text>| extract.as_ref().and_then(|extract| extract(request));
        let origin = text(&self.origin).unwrap_or_default();
        let args = arguments::extract(&self.arguments, request, &parameters);
        let call = |name| Call::new(name).origin(&origin).args(&args);
        let own_name = text(&self.resource);
        if let Some(name) = &own_name {
            return admit_one(engine, call(name));
        }

        let plain = route.map_or_else(|| internal::doubtful(call(path)), call);
        if !self.prefixes_method && !internal::may_have_prefixes(engine) {
            return admit_one(engine, plain);
        }
        let method = request.method.as_str();
        let prefixed = [method, ":", plain.resource].concat();
        if self.prefixes_method && route.is_some() && LISTED_METHODS.contains(&request.method) {
            if internal::tells_apart(engine, plain.resource, &prefixed, |_| true) {
                return admit_both(engine, call(&prefixed), plain);
            }
            return admit_one(engine, call(&prefixed));
        }
        // A pattern such as `[A-Za-z].*` fits a prefixed name too, but was not written for one.
        let is_for_methods = |pattern: &str| {
            pattern.contains(":/") || pattern.contains(':') && pattern.contains(method)
        };
        if internal::tells_apart(engine, &prefixed, plain.resource, is_for_methods) {
            return admit_both(engine, call(&prefixed), plain);
        }
        admit_one(engine, plain)
    }
}

fn admit_one(engine: &Engine, call: Call<'_>) -> Result<Decision, Blocked> {
    Ok(match engine.admit(call.inbound())? {
        Admission::Now(entry) => Decision::Now(entry),
        Admission::Queued(turn) => Decision::Later(Box::pin(turn.wait())),
    })
}

/// Admits a request by two names. The narrower goes first, so that a flood of one method takes
/// nothing from the others. It alone is inbound, so that system rules count the request once.
fn admit_both(engine: &Engine, narrow: Call<'_>, wide: Call<'_>) -> Result<Decision, Blocked> {
    let first = engine.admit(narrow.inbound());
    let first = first.inspect_err(|_| internal::record_unreached(engine, &wide))?;
    let second = match engine.admit(wide) {
        Ok(second) => second,
        Err(blocked) => {
            internal::retract(first);
            return Err(blocked);
        }
    };
    Ok(match (first, second) {
        (Admission::Now(first), Admission::Now(second)) => {
            Decision::Now(internal::join(first, second))
        }
        (first, second) => Decision::Later(Box::pin(internal::wait_for_both(first, second))),
    })
}
