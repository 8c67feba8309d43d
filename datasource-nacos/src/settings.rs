//! What a `nacos://` URL says.

use std::str::FromStr;

use rulecast_core::store::url::{Scheme, Server, SourceUrl, UrlError};

use crate::access_key::AccessKey;

const SCHEME: Scheme = Scheme {
    name: "nacos",
    default_port: 8848,
    options: &["group", "context", "grpc_offset", "http_tls"],
    secret_options: &["access_key", "secret_key", "security_token", "signing_region"],
};

pub struct Settings {
    /// Always shows the group, so that a log tells exactly where the rules were sought.
    pub url: SourceUrl,
    /// Empty for `public`: both 2.x and 3.x understand that, and only 3.x the name.
    pub namespace: String,
    pub group: String,
    /// The HTTP API's context path: empty, or with a leading slash.
    pub context: String,
    pub http_tls: bool,
    pub access_key: Option<AccessKey>,
    grpc_offset: i32,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        let mut url = SourceUrl::parse(text, SCHEME)?;
        if url.path == "public" {
            url.path.clear();
        }
        let group = url.options.entry("group".into()).or_insert("SENTINEL_GROUP".into()).clone();
        if group.is_empty() || !is_made_of(&group, "-_.:") {
            return Err(UrlError("a group is made of letters, digits and - _ . :".into()));
        }
        if !is_made_of(&url.path, "-_") {
            return Err(UrlError("the path is a namespace's id: letters, digits, - and _".into()));
        }
        let context = url.options.get("context").map_or("nacos", |path| path.trim_matches('/'));
        if !context.is_ascii() || !is_made_of(context, "-_./") {
            return Err(UrlError("context is a path, such as /nacos".into()));
        }
        let settings = Self {
            namespace: url.path.clone(),
            group,
            context: if context.is_empty() { String::new() } else { format!("/{context}") },
            http_tls: option(&url, "http_tls", "true or false")?.unwrap_or(url.tls.is_some()),
            grpc_offset: option(&url, "grpc_offset", "a number")?.unwrap_or(1000),
            access_key: AccessKey::of(&url)?,
            url,
        };
        if settings.url.servers.iter().any(|server| settings.grpc_port(server).is_none()) {
            return Err(UrlError("a port plus grpc_offset (1000) must be a port too".into()));
        }
        Ok(settings)
    }

    pub fn grpc_port(&self, server: &Server) -> Option<u16> {
        self.grpc_offset.checked_add(server.port.into())?.try_into().ok().filter(|&port| port != 0)
    }

    /// The naming service and the 3.x HTTP API want the default namespace by name.
    pub fn namespace_id(&self) -> &str {
        if self.namespace.is_empty() { "public" } else { &self.namespace }
    }
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c))
}

fn option<T: FromStr>(url: &SourceUrl, name: &str, form: &str) -> Result<Option<T>, UrlError> {
    let value = url.options.get(name).map(|value| value.parse());
    value.transpose().map_err(|_| UrlError(format!("{name} must be {form}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn public_is_the_empty_namespace() {
        for text in ["host", "nacos://host:8848/", "host/public?group=SENTINEL_GROUP"] {
            let settings = Settings::parse(text).unwrap();
            assert_eq!(settings.url.to_string(), "nacos://host:8848?group=SENTINEL_GROUP");
            assert_eq!((settings.namespace.as_str(), settings.namespace_id()), ("", "public"));
        }
    }

    #[test]
    fn reads_the_options() {
        let settings =
            Settings::parse("host/dev?context=/&grpc_offset=-48&tls=true&http_tls=false").unwrap();
        assert_eq!(settings.grpc_port(&settings.url.servers[0]), Some(8800));
        assert_eq!((settings.context.as_str(), settings.http_tls), ("", false));
    }

    #[test]
    fn refuses_what_cannot_work() {
        for text in [
            "h:65000",
            "h/a/b",
            "h?group=",
            "h?group=a*",
            "h?context=a b",
            "h?http_tls=1",
            "h?access_key=a",
            "h?access_key=a%0Ab&secret_key=s",
        ] {
            assert!(Settings::parse(text).is_err(), "{text}");
        }
    }
}
