//! What a `redis://` or `rediss://` URL says.

use rulecast_core::store::url::{Credentials, Scheme, SourceUrl, UrlError, split_scheme};

const PLAIN: Scheme = Scheme {
    name: "redis",
    default_port: 6379,
    options: &["prefix", "master"],
    secret_options: &["sentinel_user", "sentinel_password"],
};
const SENTINEL_PORT: u16 = 26379;

#[derive(Debug)]
pub struct Settings {
    pub url: SourceUrl,
    pub database: u32,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        let is_secure =
            split_scheme(text.trim()).is_some_and(|(name, _)| name.eq_ignore_ascii_case("rediss"));
        let scheme = if is_secure { Scheme { name: "rediss", ..PLAIN } } else { PLAIN };
        let mut url = SourceUrl::parse(text, scheme)?;
        if url.options.contains_key("master") {
            url = SourceUrl::parse(text, Scheme { default_port: SENTINEL_PORT, ..scheme })?;
        }
        if is_secure {
            url.tls.get_or_insert_default();
        }
        let database = match url.path.as_str() {
            "" => 0,
            path => path.parse().map_err(|_| {
                UrlError("the path is a database's number; give a prefix as ?prefix=P".into())
            })?,
        };
        if database == 0 {
            url.path.clear();
        }
        let settings = Self { url, database };
        let has = |option| settings.url.secret(option).is_some();
        let problem = if settings.master() == Some("") {
            "master is the name by which the sentinels know the server"
        } else if has("sentinel_password") && settings.master().is_none() {
            "sentinel_password goes with the option master"
        } else if has("sentinel_user") && !has("sentinel_password") {
            "sentinel_user goes with the option sentinel_password"
        } else if !has_only_a_whole_tag(settings.prefix()) {
            "braces in a prefix must make a hash tag, such as {rules}"
        } else {
            return Ok(settings);
        };
        Err(UrlError(problem.into()))
    }

    pub fn prefix(&self) -> &str {
        self.url.options.get("prefix").map_or("", String::as_str)
    }

    /// The name of the master, if the URL's servers are sentinels.
    pub fn master(&self) -> Option<&str> {
        self.url.options.get("master").map(String::as_str)
    }

    pub fn sentinel_credentials(&self) -> Option<Credentials> {
        Some(Credentials {
            password: self.url.secret("sentinel_password")?.into(),
            username: self.url.secret("sentinel_user").unwrap_or_default().into(),
        })
    }
}

/// A stray brace would pair up with those of a tag that follows the prefix, and so put keys that
/// belong together into different slots of a Cluster.
fn has_only_a_whole_tag(prefix: &str) -> bool {
    match prefix.split_once('{') {
        Some((_, rest)) => rest.find('}').is_some_and(|length| length > 0),
        None => !prefix.contains('}'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_where_the_rules_are_and_no_secret() {
        for (text, shown) in [
            ("host/0", "redis://host:6379"),
            ("REDISS://:hunter2@host/2?prefix={a}:", "rediss://host:6379/2?prefix={a}:"),
            ("a,b:1?master=m&sentinel_password=hunter2", "redis://a:26379,b:1?master=m"),
        ] {
            let settings = Settings::parse(text).unwrap();
            assert_eq!(settings.url.to_string(), shown);
            assert_eq!(settings.url.tls.is_some(), shown.starts_with("rediss"));
            assert!(!format!("{settings:?}").contains("hunter2"));
        }
    }

    #[test]
    fn refuses_what_cannot_work() {
        let options = ["master=", "sentinel_password=p", "master=m&sentinel_user=u", "prefix={}"];
        let with_options = options.map(|options| format!("h?{options}"));
        for text in with_options.iter().map(String::as_str).chain(["h/rules", "h?prefix=a}"]) {
            assert!(Settings::parse(text).is_err(), "{text}");
        }
    }
}
