//! Who may use the console.

use std::net::{IpAddr, SocketAddr};

use axum::http::{
    HeaderMap,
    header::{AUTHORIZATION, HOST, ORIGIN},
    uri::Authority,
};
use subtle::ConstantTimeEq;

use super::error::ApiError;

const SHORTEST_TOKEN: usize = 16;

/// An address that the console may listen on, with the token that it then asks for.
pub struct Access {
    address: SocketAddr,
    token: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UnsafeAccess {
    #[error("{0} is not loopback, so the console needs RULECAST_CONSOLE_TOKEN or --token")]
    NoToken(IpAddr),
    #[error("the token must be {SHORTEST_TOKEN} or more ASCII characters, with no spaces")]
    PoorToken,
}

impl Access {
    pub fn new(address: SocketAddr, token: Option<String>) -> Result<Self, UnsafeAccess> {
        // One that is read from a file comes with its line feed.
        let token = token.map(|token| token.trim().to_owned());
        let is_sound = |token: &str| {
            token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic())
        };
        match &token {
            None if !is_loopback(address.ip()) => Err(UnsafeAccess::NoToken(address.ip())),
            Some(token) if !is_sound(token) => Err(UnsafeAccess::PoorToken),
            _ => Ok(Self { address, token }),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Another site can point a name of its own at loopback, and so pass for the console's page.
    /// It cannot know the token, so with one any name will do.
    pub(super) fn check_host(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_local = |name: &str| {
            name.eq_ignore_ascii_case("localhost")
                || name.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
        };
        let known = host.is_some_and(|host| self.token.is_some() || is_local(host.host()));
        if known { Ok(()) } else { Err(ApiError::ForeignHost) }
    }

    /// Lets in the console's own page and programs, if they have the token.
    pub(super) fn check_caller(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        if is_from_another_site(headers) {
            return Err(ApiError::ForeignOrigin);
        }
        let Some(token) = &self.token else { return Ok(()) };
        let given = headers.get(AUTHORIZATION).and_then(|v| v.as_bytes().strip_prefix(b"Bearer "));
        let matches = given.unwrap_or_default().ct_eq(token.as_bytes());
        if matches.into() { Ok(()) } else { Err(ApiError::Token) }
    }
}

fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    let is_own = |origin: &[u8]| {
        let authority = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
        authority.zip(headers.get(HOST)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b.as_bytes()))
    };
    // A browser leaves Origin out of some requests, such as for an image.
    let site = headers.get("sec-fetch-site");
    headers.get(ORIGIN).is_some_and(|origin| !is_own(origin.as_bytes()))
        || site.is_some_and(|site| site != "same-origin" && site != "none")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(address: &str, token: Option<&str>) -> Option<UnsafeAccess> {
        Access::new(address.parse().unwrap(), token.map(Into::into)).err()
    }

    #[test]
    fn only_loopback_goes_without_a_token() {
        for address in ["127.0.0.1:1", "127.8.9.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert_eq!(refusal(address, None), None, "{address}");
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"] {
            assert!(matches!(refusal(address, None), Some(UnsafeAccess::NoToken(_))), "{address}");
            assert_eq!(refusal(address, Some("0123456789abcdef\n")), None, "{address}");
        }
    }

    #[test]
    fn a_token_must_be_long_and_fit_a_header() {
        for token in ["", "                ", "short", "with a space in the middle", "口令口令口令"]
        {
            assert_eq!(refusal("0.0.0.0:1", Some(token)), Some(UnsafeAccess::PoorToken));
        }
    }
}
