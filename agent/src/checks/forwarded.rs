//! The request that a proxy asks about, as its `X-Forwarded-*` headers give it.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName, Method, Uri, header::HOST, request::Parts};
use ipnet::IpNet;

use super::Malformed;

const URI: HeaderName = HeaderName::from_static("x-forwarded-uri");
const METHOD: HeaderName = HeaderName::from_static("x-forwarded-method");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub(super) const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Turns a proxy's question into the request that it is about.
pub(super) fn restore(request: &mut Parts) -> Result<(), Malformed> {
    let headers = &mut request.headers;
    // A second one may be the client's own, and nothing tells which.
    let only = |name: &HeaderName| {
        let mut values = headers.get_all(name).into_iter();
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(Malformed::Repeated(name.to_string())),
        }
    };
    let uri = only(&URI)?.ok_or(Malformed::NoUri)?;
    request.uri = parse_uri(uri.as_bytes()).ok_or(Malformed::Header(URI))?;
    if let Some(method) = only(&METHOD)? {
        request.method =
            Method::from_bytes(method.as_bytes()).or(Err(Malformed::Header(METHOD)))?;
    }
    if let Some(host) = only(&FORWARDED_HOST)?.cloned() {
        headers.insert(HOST, host);
    }
    Ok(())
}

/// Proxies let through bytes that a URI should not have, and the backend may take them too.
fn parse_uri(uri: &[u8]) -> Option<Uri> {
    use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
    const UNFIT: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
    let escaped = std::borrow::Cow::from(percent_encode(uri, UNFIT));
    escaped.parse().ok().filter(|uri: &Uri| uri.path().starts_with(['/', '*']))
}

/// The last address on a request's way that is not that of a trusted proxy. What stands before it in
/// `X-Forwarded-For` is the client's own word.
pub(super) fn client(
    headers: &HeaderMap,
    peer: IpAddr,
    trusted: &[IpNet],
) -> Result<IpAddr, Malformed> {
    let lines = headers.get_all(FOR).into_iter().rev();
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
    let mut client = peer;
    while trusted.iter().any(|network| network.contains(&client))
        && let Some(hop) = hops.next()
    {
        client = parse_address(hop).ok_or(Malformed::Header(FOR))?.to_canonical();
    }
    Ok(client)
}

fn parse_address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_are_believed() {
        let trusted = ["127.0.0.1/32", "10.0.0.0/8"].map(|network| network.parse().unwrap());
        let client = |peer: &str, lines: &[&str]| {
            let headers = lines.iter().map(|line| (FOR, line.parse().unwrap())).collect();
            client(&headers, peer.parse().unwrap(), &trusted).ok().map(|ip| ip.to_string())
        };
        assert_eq!(client("192.0.2.1", &["192.0.2.9"]).unwrap(), "192.0.2.1");
        assert_eq!(client("127.0.0.1", &[]).unwrap(), "127.0.0.1");
        assert_eq!(
            client("127.0.0.1", &["junk, 192.0.2.9", "192.0.2.7:80,10.1.1.1"]).unwrap(),
            "192.0.2.7"
        );
        assert_eq!(client("127.0.0.1", &["::ffff:192.0.2.7"]).unwrap(), "192.0.2.7");
        assert_eq!(client("127.0.0.1", &["192.0.2.9, junk"]), None);
    }
}
