//! What a `consul://` URL says, and where its ACL token comes from.

use std::{env, fs, path::PathBuf};

use rulecast_core::store::{
    StoreError,
    url::{Scheme, SourceUrl, UrlError},
};
use rulecast_http_client::http::HeaderValue;

const SCHEME: Scheme = Scheme {
    name: "consul",
    default_port: 8500,
    options: &["dc", "token_file"],
    secret_options: &["token"],
};

pub struct Settings {
    pub url: SourceUrl,
    /// Empty, or with a slash at its end.
    pub prefix: String,
    token: Option<Token>,
}

enum Token {
    Given(String),
    InFile(PathBuf),
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        let mut url = SourceUrl::parse(text, SCHEME)?;
        if text.contains('@') {
            let problem = "Consul has no users; give an ACL token as ?token=, with any @ as %40";
            return Err(UrlError(problem.into()));
        }
        // Consul would redirect to the path without them.
        if url.path.contains("//") || url.path.split('/').any(|part| [".", ".."].contains(&part)) {
            return Err(UrlError("a prefix has no part that is empty, . or ..".into()));
        }
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let in_file = |path: String| Token::InFile(path.into());
        let token = match (url.options.remove("token_file"), url.secret("token")) {
            (Some(_), Some(_)) => {
                return Err(UrlError("give token or token_file, not both".into()));
            }
            (Some(path), None) => Some(in_file(path)),
            (None, Some(token)) => Some(Token::Given(token.into())),
            (None, None) => (variable("CONSUL_HTTP_TOKEN_FILE").map(in_file))
                .or_else(|| variable("CONSUL_HTTP_TOKEN").map(Token::Given)),
        };
        let prefix = if url.path.is_empty() { String::new() } else { format!("{}/", url.path) };
        Ok(Self { url, prefix, token })
    }

    /// The token as it is now. A file is read at each connect, so that it can be replaced.
    pub fn token(&self) -> Result<Option<HeaderValue>, StoreError> {
        let text = match &self.token {
            None => return Ok(None),
            Some(Token::Given(token)) => token.clone(),
            Some(Token::InFile(path)) => fs::read_to_string(path).map_err(|error| {
                let path = path.to_string_lossy();
                let path = if may_be_a_token(&path) { "the file" } else { &path };
                StoreError::Refused(format!("cannot read the ACL token from {path}: {error}"))
            })?,
        };
        let mut token = HeaderValue::from_str(text.trim())
            .map_err(|_| StoreError::BadLogin("the ACL token is not one line of text".into()))?;
        token.set_sensitive(true);
        Ok((!token.is_empty()).then_some(token))
    }
}

/// Whether it holds a UUID, as it does if a token was given in place of its file.
fn may_be_a_token(path: &str) -> bool {
    path.split(|c: char| !c.is_ascii_hexdigit() && c != '-').any(|run| run.len() >= 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_where_the_rules_are_and_no_token() {
        let token = "0b7e2c1a-55aa-4c3d-9e8f-123456789abc";
        for option in ["token", "token_file"] {
            let settings = Settings::parse(&format!("host/a/b/?dc=east&{option}={token}")).unwrap();
            assert_eq!(settings.url.to_string(), "consul://host:8500/a/b?dc=east");
            assert_eq!(settings.prefix, "a/b/");
            assert!(!format!("{:?} {:?}", settings.url, settings.token()).contains(token));
        }
    }

    #[test]
    fn refuses_what_cannot_work() {
        for text in ["u:hunter2@h", "h/a//b", "h/a/../b", "h?token=hunter2&token_file=f"] {
            let refusal = Settings::parse(text).err().expect(text);
            assert!(!refusal.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn names_a_token_file_that_cannot_be_read() {
        let error = Settings::parse("host?token_file=nope").unwrap().token().unwrap_err();
        assert!(error.to_string().contains("from nope: "), "{error}");
    }
}
