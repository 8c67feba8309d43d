//! Who may use the console.

use axum::http::{
    HeaderMap,
    header::{AUTHORIZATION, HOST, ORIGIN},
};
use subtle::ConstantTimeEq;

use crate::error::ConsoleError;

const SHORTEST_TOKEN: usize = 16;
const RANDOM_BYTES: usize = 16;

/// The token that every request to the API must give.
pub struct Access {
    token: String,
    is_random: bool,
}

/// Why there is no token to ask for.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AccessError {
    /// The one that was given could be guessed, or does not fit a header.
    #[error("the token must be {SHORTEST_TOKEN} or more ASCII characters, with no spaces")]
    PoorToken,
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
        Ok(Self { token: hex::encode(bytes), is_random: true })
    }

    /// Takes the operator's own token, which is never shown.
    pub fn with_token(token: &str) -> Result<Self, AccessError> {
        // One that is read from a file comes with its line feed.
        let token = token.trim();
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(AccessError::PoorToken);
        }
        Ok(Self { token: token.into(), is_random: false })
    }

    /// The end of the console's URL. A browser sends no fragment to any server, so no log has it.
    pub(crate) fn fragment(&self) -> String {
        if self.is_random { format!("#token={}", self.token) } else { String::new() }
    }

    /// Lets in the console's own page and programs, if they have the token.
    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<(), ConsoleError> {
        if is_from_another_site(headers) {
            return Err(ConsoleError::ForeignOrigin);
        }
        let given = headers.get(AUTHORIZATION).and_then(|v| v.as_bytes().strip_prefix(b"Bearer "));
        let matches = given.unwrap_or_default().ct_eq(self.token.as_bytes());
        if matches.into() { Ok(()) } else { Err(ConsoleError::Token) }
    }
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
}
