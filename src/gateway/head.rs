//! The `http` crate's request, as gateway rules see it.

use std::{borrow::Cow, net::IpAddr};

use http::{
    HeaderMap, HeaderValue, Uri,
    header::{COOKIE, HOST},
};

use super::HttpRequest;

/// The head of a request, and its client's address.
///
/// ```
/// use rulecast::{Engine, gateway::{HttpCall, RequestHead}};
///
/// # let engine = Engine::new();
/// let request = http::Request::get("/orders/7?user=ada").body(())?;
/// let head = RequestHead::new(request.uri(), request.headers());
/// let entry = engine.http_entry(HttpCall::new(&head).route("orders"))?;
/// # Ok::<(), rulecast::BoxError>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RequestHead<'a> {
    uri: &'a Uri,
    headers: &'a HeaderMap,
    client_ip: Option<IpAddr>,
    host: Option<&'a str>,
}

impl<'a> RequestHead<'a> {
    /// A request whose client is unknown.
    pub fn new(uri: &'a Uri, headers: &'a HeaderMap) -> Self {
        Self { uri, headers, client_ip: None, host: None }
    }

    /// Gives the client's address.
    pub fn client_ip(self, ip: impl Into<Option<IpAddr>>) -> Self {
        Self { client_ip: ip.into(), ..self }
    }

    /// Gives the host, in place of the `Host` header or the URI's authority.
    pub fn host(self, host: impl Into<Option<&'a str>>) -> Self {
        Self { host: host.into(), ..self }
    }
}

fn text(value: &HeaderValue) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}

impl HttpRequest for RequestHead<'_> {
    fn path(&self) -> &str {
        self.uri.path()
    }

    fn client_ip(&self) -> Option<IpAddr> {
        self.client_ip
    }

    fn host(&self) -> Option<Cow<'_, str>> {
        let sent = || self.headers.get(HOST).map(text);
        self.host
            .map(Into::into)
            .or_else(sent)
            .or_else(|| Some(self.uri.authority()?.as_str().into()))
    }

    fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        if name.eq_ignore_ascii_case(HOST.as_str()) {
            return HttpRequest::host(self);
        }
        self.headers.get(name).map(text)
    }

    fn query(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut parameters = form_urlencoded::parse(self.uri.query()?.as_bytes());
        parameters.find(|(own, _)| own == name).map(|(_, value)| value)
    }

    fn cookie(&self, name: &str) -> Option<Cow<'_, str>> {
        let lines = self.headers.get_all(COOKIE).into_iter();
        let mut cookies = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        let value = cookies.find_map(|cookie| {
            cookie.trim_ascii().strip_prefix(name.as_bytes())?.trim_ascii().strip_prefix(b"=")
        });
        Some(String::from_utf8_lossy(match value?.trim_ascii() {
            [b'"', quoted @ .., b'"'] => quoted,
            plain => plain,
        }))
    }
}
