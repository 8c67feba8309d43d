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
            // The path is not shown, since it may be a token that was given in the wrong place.
            Some(Token::InFile(path)) => fs::read_to_string(path).map_err(|error| {
                StoreError::Refused(format!("cannot read the file of the ACL token: {error}"))
            })?,
        };
        let mut token = HeaderValue::from_str(text.trim())
            .map_err(|_| StoreError::BadLogin("the ACL token is not one line of text".into()))?;
        token.set_sensitive(true);
        Ok((!token.is_empty()).then_some(token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_where_the_rules_are_and_no_token() {
        for text in ["host/a/b/?dc=east&token=hunter2", "host/a/b?token_file=hunter2&dc=east"] {
            let settings = Settings::parse(text).unwrap();
            assert_eq!(settings.url.to_string(), "consul://host:8500/a/b?dc=east");
            assert_eq!(settings.prefix, "a/b/");
            assert!(!format!("{:?} {:?}", settings.url, settings.token()).contains("hunter2"));
        }
    }

    #[test]
    fn refuses_what_cannot_work() {
        for text in ["u:hunter2@h", "h/a//b", "h/a/../b", "h?token=hunter2&token_file=f"] {
            let refusal = Settings::parse(text).err().expect(text);
            assert!(!refusal.to_string().contains("hunter2"));
        }
    }
}
