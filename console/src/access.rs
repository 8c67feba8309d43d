//! Who may use the console, and who they are.

use std::net::IpAddr;

use axum::http::{
    HeaderMap, HeaderName,
    header::{AUTHORIZATION, HOST, ORIGIN},
};
use ipnet::IpNet;
use subtle::ConstantTimeEq;

use crate::error::ConsoleError;

/// The page leaves `Authorization` to a login proxy.
const PAGES_TOKEN: &str = "rulecast-token";
const SHORTEST_TOKEN: usize = 16;
const RANDOM_BYTES: usize = 16;

/// The tokens, one of which every request to the API must give, and the proxy that names people.
pub struct Access {
    token: String,
    is_random: bool,
    read_token: Option<String>,
    login_proxy: Option<(HeaderName, Vec<IpNet>)>,
}

/// Whoever has made a request, and was let in.
#[derive(Clone)]
pub(crate) struct Visitor {
    /// What the login proxy calls them.
    pub name: Option<String>,
    /// Why they may not write.
    pub restriction: Option<ConsoleError>,
}

/// Why there is no token to ask for.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AccessError {
    /// The one that was given could be guessed, or does not fit a header.
    #[error("the token must be {SHORTEST_TOKEN} or more ASCII characters, with no spaces")]
    PoorToken,
    /// The two tokens are one.
    #[error("the read-only token must differ from the other")]
    SameTokens,
    /// The system's secure source failed, for this reason.
    #[error("cannot make a token: {0}")]
    NoRandomness(String),
}

impl Access {
    /// Makes a token from the system's secure source. The console's URL then holds it.
    pub fn random() -> Result<Self, AccessError> {
        let mut bytes = [0; RANDOM_BYTES];
        getrandom::fill(&mut bytes)
            .map_err(|error| AccessError::NoRandomness(error.to_string()))?;
        Ok(Self { token: hex::encode(bytes), is_random: true, read_token: None, login_proxy: None })
    }

    /// Takes the operator's own token, which is never shown.
    pub fn with_token(token: &str) -> Result<Self, AccessError> {
        Ok(Self { token: checked(token)?, is_random: false, read_token: None, login_proxy: None })
    }

    /// Also lets in those who give `token`, to see everything and change nothing.
    pub fn with_read_token(self, token: &str) -> Result<Self, AccessError> {
        match checked(token)? {
            token if token == self.token => Err(AccessError::SameTokens),
            token => Ok(Self { read_token: Some(token), ..self }),
        }
    }

    /// Takes the author of a change from `header`, in requests that come from `networks`. The proxy
    /// there must replace any such header that its client sends. A token is needed all the same.
    #[must_use]
    pub fn behind_proxy(self, header: HeaderName, networks: Vec<IpNet>) -> Self {
        Self { login_proxy: Some((header, networks)), ..self }
    }

    /// The end of the console's URL. A browser sends no fragment to any server, so no log has it.
    pub(crate) fn fragment(&self) -> String {
        if self.is_random { format!("#token={}", self.token) } else { String::new() }
    }

    /// Lets in the console's own page and programs, if they have a token.
    pub(crate) fn check(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Visitor, ConsoleError> {
        if is_from_another_site(headers) {
            return Err(ConsoleError::ForeignOrigin);
        }
        let bearer = headers.get(AUTHORIZATION).and_then(|v| v.as_bytes().strip_prefix(b"Bearer "));
        let given = headers.get(PAGES_TOKEN).map(|token| token.as_bytes()).or(bearer);
        let is_given = |token: &String| given.unwrap_or_default().ct_eq(token.as_bytes()).into();
        let only_reads = self.read_token.as_ref().is_some_and(is_given);
        if !only_reads && !is_given(&self.token) {
            return Err(ConsoleError::Token);
        }
        let (name, unnamed) = match self.name(headers, peer) {
            Ok(name) => (name, None),
            Err(error) => (None, Some(error)),
        };
        Ok(Visitor { name, restriction: only_reads.then_some(ConsoleError::ReadOnly).or(unnamed) })
    }

    /// A proxy that names nobody, or adds its header to the client's, is not set up as it should be.
    fn name(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Option<String>, ConsoleError> {
        let Some((header, networks)) = &self.login_proxy else { return Ok(None) };
        if !networks.iter().any(|network| network.contains(&peer.to_canonical())) {
            return Ok(None);
        }
        match headers.get_all(header).iter().collect::<Vec<_>>()[..] {
            [name] if !name.is_empty() => Ok(Some(String::from_utf8_lossy(name.as_bytes()).into())),
            _ => Err(ConsoleError::Unnamed { header: header.to_string() }),
        }
    }
}

fn checked(token: &str) -> Result<String, AccessError> {
    // One that is read from a file comes with its line feed.
    let token = token.trim();
    if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(AccessError::PoorToken);
    }
    Ok(token.into())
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

    #[test]
    fn a_token_must_be_long_and_fit_a_header() {
        for token in ["", "                ", "short", "with a space in the middle", "口令口令口令"]
        {
            assert_eq!(Access::with_token(token).err(), Some(AccessError::PoorToken));
        }
        assert!(Access::with_token("0123456789abcdef\n").is_ok());
    }

    #[test]
    fn only_the_trusted_proxy_names_a_person_and_only_once() {
        const TOKEN: &str = "0123456789abcdef";
        let user = HeaderName::from_static("x-user");
        let access = Access::with_token(TOKEN).unwrap();
        let access = access.behind_proxy(user.clone(), vec!["192.0.2.0/30".parse().unwrap()]);
        let visit = |peer: &str, names: &[&str]| {
            let names =
                names.iter().map(|name| (user.clone(), name.as_bytes().try_into().unwrap()));
            let bearer = (AUTHORIZATION, format!("Bearer {TOKEN}").parse().unwrap());
            let visitor = access.check(&names.chain([bearer]).collect(), peer.parse().unwrap());
            visitor.map(|visitor| (visitor.name, visitor.restriction.is_none())).unwrap()
        };
        assert_eq!(visit("192.0.2.1", &["值班"]), (Some("值班".into()), true));
        assert_eq!(visit("::ffff:192.0.2.1", &["on-call"]), (Some("on-call".into()), true));
        assert_eq!(visit("192.0.2.9", &["on-call"]), (None, true));
        for names in [&[][..], &[""], &["one", "other"]] {
            assert_eq!(visit("192.0.2.1", names), (None, false), "{names:?}");
        }
        assert_eq!(access.with_read_token(TOKEN).err(), Some(AccessError::SameTokens));
    }
}
