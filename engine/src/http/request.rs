//! What gateway rules may ask of an HTTP request.

use std::{borrow::Cow, fmt, net::IpAddr};

use crate::{arg::Arg, call::Call, registry::UNKNOWN};

/// An HTTP request, as gateway rules see it. A part is asked for only when a rule needs it.
///
/// Of a repeated header, parameter or cookie, give the first. A value that a request lacks is not
/// limited.
pub trait HttpRequest: Sync {
    /// The path as it was sent, without the query.
    fn path(&self) -> &str;
    /// The client's address.
    fn client_ip(&self) -> Option<IpAddr>;
    /// The host that was asked for, with any port.
    fn host(&self) -> Option<Cow<'_, str>>;
    /// A header, whatever the letter case of its name.
    fn header(&self, name: &str) -> Option<Cow<'_, str>>;
    /// A parameter of the query, decoded.
    fn query(&self, name: &str) -> Option<Cow<'_, str>>;
    /// A cookie.
    fn cookie(&self, name: &str) -> Option<Cow<'_, str>>;
}

/// It shows nothing of the request, which may hold credentials.
impl fmt::Debug for dyn HttpRequest + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HttpRequest")
    }
}

/// An HTTP request on its way in, for [`Engine::http_entry`](crate::Engine::http_entry).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct HttpCall<'a> {
    pub(super) call: Call<'a>,
}

impl<'a> HttpCall<'a> {
    /// A request that has no route and no origin.
    pub fn new(request: &'a dyn HttpRequest) -> Self {
        let call = Call::new(UNKNOWN).request(request);
        Self { call: Call { is_doubtful: true, ..call } }
    }

    /// Names its route, which it enters after its API groups.
    pub fn route(self, route: impl Into<Option<&'a str>>) -> Self {
        let route = route.into().filter(|route| !route.is_empty());
        let (resource, is_doubtful) = (route.unwrap_or(UNKNOWN), route.is_none());
        Self { call: Call { resource, is_doubtful, ..self.call } }
    }

    /// Names the caller, for `limitApp` and authority rules.
    pub fn origin(self, origin: &'a str) -> Self {
        Self { call: self.call.origin(origin) }
    }

    /// Gives the arguments, for hot-parameter rules.
    pub fn args(self, args: &'a [Arg<'a>]) -> Self {
        Self { call: self.call.args(args) }
    }

    /// The call of its route, if it has one.
    pub(super) fn routes(&self) -> &[Call<'a>] {
        if self.call.is_doubtful { &[] } else { std::slice::from_ref(&self.call) }
    }
}
