//! What an `apollo://` URL says, and the variables that stand in for what it leaves out.

use std::fmt;

use rulecast_core::store::url::{Scheme, Server, SourceUrl, Tls, UrlError, split_scheme};
use rulecast_http_client::http::Uri;

use crate::release::Format;

const SCHEME: Scheme = Scheme {
    name: "apollo",
    default_port: 8080,
    options: &[
        "cluster",
        "label",
        "discovery",
        "context",
        "portal",
        "env",
        "operator",
        "value_limit",
    ],
    secret_options: &["secret", "token"],
};

pub const DEFAULT_CLUSTER: &str = "default";
/// In the place of an app's id, this stands for the variable `APP_ID`.
pub const APP_FROM_VARIABLE: &str = "-";
/// How many characters an item holds, unless an administrator has changed that.
const VALUE_LIMIT: usize = 20_000;

/// Where one of Apollo's services is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub is_secure: bool,
    pub server: Server,
    /// The context path: empty, or with a leading slash.
    pub context: String,
}

impl Address {
    /// Reads an `http://` or `https://` URL without credentials.
    pub fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.trim().parse().ok().filter(|_| !text.contains(['@', '?']))?;
        let (is_secure, usual_port) = match uri.scheme_str()? {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        let server =
            Server { host: uri.host()?.into(), port: uri.port_u16().unwrap_or(usual_port) };
        Some(Self { is_secure, server, context: uri.path().trim_end_matches('/').into() })
    }
}

/// How to write. It has no `Debug`, as it holds a secret.
#[derive(Clone)]
pub struct PortalSettings {
    pub address: Address,
    pub token: Option<String>,
    /// The portal's name for the environment that the config service belongs to.
    pub env: Option<String>,
    /// The portal's user in whose name items are edited and released.
    pub operator: String,
}

/// It has no `Debug`, as it holds secrets.
pub struct Settings {
    pub servers: Vec<Server>,
    pub context: String,
    pub tls: Option<Tls>,
    /// Whether to ask the servers for the config services that they know.
    pub discovers: bool,
    pub app: String,
    pub cluster: String,
    pub namespace: String,
    pub format: Format,
    pub label: Option<String>,
    /// The secret of one of the app's access keys.
    pub secret: Option<String>,
    pub portal: Option<PortalSettings>,
    pub value_limit: usize,
}

impl Settings {
    pub fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, UrlError> {
        let variable = |name: &str| {
            variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let text = text.trim();
        let (scheme, rest) = split_scheme(text).unwrap_or((SCHEME.name, text));
        if rest.contains('@') {
            return Err(misuse(
                "Apollo takes no user:password@, but the options secret and token; \
                 write an @ in an option as %40",
            ));
        }
        let named = (rest.is_empty() || rest.starts_with(['/', '?']))
            .then(|| servers_from(variable))
            .transpose()?;
        let hosts = named.iter().flat_map(|named| &named.addresses);
        let hosts: Vec<_> = hosts.map(|address| address.server.to_string()).collect();
        let url = SourceUrl::parse(&format!("{scheme}://{}{rest}", hosts.join(",")), SCHEME)?;
        let setting = |option: &str, name: &str| {
            let given = url.secret(option).or(url.options.get(option).map(String::as_str));
            given
                .map_or_else(|| variable(name), |text| Some(text.into()))
                .filter(|text| !text.is_empty())
        };

        let (app, namespace) = url.path.split_once('/').unwrap_or((&url.path, "application"));
        if namespace.contains('/') {
            return Err(misuse("the path is APP_ID/NAMESPACE; a cluster goes in ?cluster=NAME"));
        }
        let app = match app {
            "" | APP_FROM_VARIABLE => variable("APP_ID").ok_or_else(|| {
                misuse("name the app, as in apollo://host:8080/APP_ID, or set APP_ID")
            })?,
            app => app.into(),
        };
        let namespace = namespace.strip_suffix(".properties").unwrap_or(namespace).to_owned();
        let cluster = setting("cluster", "APOLLO_CLUSTER").unwrap_or(DEFAULT_CLUSTER.into());
        let env = setting("env", "APOLLO_ENV");
        let names = [("an app's id", &app), ("a namespace", &namespace), ("a cluster", &cluster)];
        for (what, name) in names.into_iter().chain(env.as_ref().map(|env| ("env", env))) {
            if !is_a_name(name) {
                return Err(UrlError(format!("{what} is made of letters, digits and - _ .")));
            }
        }

        let first = named.as_ref().and_then(|named| named.addresses.first());
        let context = match url.options.get("context").map(|path| path.trim_matches('/')) {
            None => first.map(|first| first.context.clone()).unwrap_or_default(),
            Some("") => String::new(),
            Some(path) if path.split('/').all(is_a_name) => format!("/{path}"),
            Some(_) => return Err(misuse("context is a path, such as /apollo")),
        };
        let discovers = match url.options.get("discovery") {
            Some(text) => text.parse().map_err(|_| misuse("discovery must be true or false"))?,
            None => named.as_ref().is_none_or(|named| named.are_meta_servers),
        };
        let value_limit = match url.options.get("value_limit") {
            Some(text) => (text.parse().ok().filter(|limit| *limit >= 100))
                .ok_or_else(|| misuse("value_limit must be a number from 100"))?,
            None => VALUE_LIMIT,
        };
        let token = setting("token", "APOLLO_TOKEN");
        if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(misuse("a token has no spaces, and only ASCII characters"));
        }
        let portal = setting("portal", "APOLLO_PORTAL").map(|portal| {
            let address = Address::parse(&portal)
                .ok_or_else(|| misuse("portal must be a URL such as http://portal:8070"))?;
            let operator = setting("operator", "APOLLO_OPERATOR").unwrap_or("apollo".into());
            Ok(PortalSettings { address, token, env, operator })
        });
        Ok(Self {
            tls: url.tls.clone().or(first.filter(|first| first.is_secure).map(|_| Tls::default())),
            servers: url.servers.clone(),
            format: Format::of(&namespace),
            label: setting("label", "APOLLO_LABEL"),
            secret: setting("secret", "APOLLO_ACCESS_KEY_SECRET"),
            portal: portal.transpose()?,
            context,
            discovers,
            app,
            cluster,
            namespace,
            value_limit,
        })
    }

    pub fn address_of(&self, server: &Server) -> Address {
        let (is_secure, context) = (self.tls.is_some(), self.context.clone());
        Address { is_secure, server: server.clone(), context }
    }
}

/// Only where the rules are read. It names snapshots, which an operator with a portal must find.
impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { app, namespace, cluster, context, .. } = self;
        let servers: Vec<_> = self.servers.iter().map(Server::to_string).collect();
        write!(f, "apollo://{}/{app}/{namespace}?cluster={cluster}", servers.join(","))?;
        if context.is_empty() { Ok(()) } else { write!(f, "&context={context}") }
    }
}

/// The servers that a variable names.
struct Named {
    addresses: Vec<Address>,
    are_meta_servers: bool,
}

fn servers_from(variable: impl Fn(&str) -> Option<String>) -> Result<Named, UrlError> {
    let (name, list) = ["APOLLO_CONFIG_SERVICE", "APOLLO_META"]
        .into_iter()
        .find_map(|name| Some((name, variable(name)?)))
        .ok_or_else(|| {
            misuse("name a server, as in apollo://host:8080/APP_ID, or set APOLLO_META")
        })?;
    let addresses: Option<Vec<_>> = list.split(',').map(Address::parse).collect();
    let addresses = addresses.ok_or_else(|| {
        UrlError(format!(
            "each address in {name} must be a URL with its scheme, as in http://host:8080"
        ))
    })?;
    let first = &addresses[0];
    if addresses
        .iter()
        .any(|one| (one.is_secure, &one.context) != (first.is_secure, &first.context))
    {
        return Err(UrlError(format!("the URLs in {name} must have the same scheme and path")));
    }
    Ok(Named { addresses, are_meta_servers: name == "APOLLO_META" })
}

pub fn is_a_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && text.chars().any(|c| c != '.')
}

fn misuse(problem: &str) -> UrlError {
    UrlError(problem.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, variables: &[(&str, &str)]) -> Result<Settings, UrlError> {
        let variable = |name: &str| variables.iter().find(|(known, _)| *known == name);
        Settings::parse(text, |name| variable(name).map(|(_, value)| (*value).into()))
    }

    #[test]
    fn variables_say_what_the_url_leaves_out() {
        let mut variables = vec![
            ("APOLLO_META", "https://a/apollo/, https://b:8443/apollo"),
            ("APP_ID", "shop"),
            ("APOLLO_CLUSTER", "east"),
            ("APOLLO_LABEL", "canary"),
            ("APOLLO_ACCESS_KEY_SECRET", "s"),
        ];
        let settings = parse("apollo://", &variables).unwrap();
        let shown = "apollo://a:443,b:8443/shop/application?cluster=east&context=/apollo";
        assert_eq!(settings.to_string(), shown);
        assert!(settings.discovers && settings.tls.is_some() && settings.portal.is_none());
        assert_eq!((settings.label, settings.secret), (Some("canary".into()), Some("s".into())));

        let own = parse("c/pay/rules.properties?cluster=default&label=", &variables).unwrap();
        assert_eq!(own.to_string(), "apollo://c:8080/pay/rules?cluster=default");
        assert!(own.label.is_none() && own.tls.is_none());

        variables.push(("APOLLO_CONFIG_SERVICE", "http://d:8080"));
        let direct = parse("apollo:///-/rules", &variables).unwrap();
        assert_eq!(direct.to_string(), "apollo://d:8080/shop/rules?cluster=east");
        assert!(!direct.discovers);
    }

    #[test]
    fn a_writer_and_a_reader_have_one_address_without_secrets() {
        let writer = parse("h/shop?portal=http://p:8070&token=hunter2&secret=hunter2&env=PRO", &[]);
        assert_eq!(writer.unwrap().to_string(), parse("h/shop", &[]).unwrap().to_string());
    }

    #[test]
    fn refuses_what_cannot_work_and_repeats_no_secret() {
        for text in [
            "apollo://",
            "apollo://host",
            "host/shop/a/b",
            "host/shop/..",
            "host/shop?cluster=a%2Fb",
            "bob:hunter2@host/shop",
            "host/shop?portal=http://bob:hunter2%40portal",
            "host/shop?portal=portal:8070",
            "host/shop?token=hunter2%0A",
            "host/shop?value_limit=0",
            "host/shop?discovery=no",
        ] {
            let error = parse(text, &[]).err().expect(text).to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, meta, cause) in [
            ("host/shop/default/sentinel", "", "?cluster="),
            ("apollo:///shop", "127.0.0.1:31990", "with its scheme"),
            ("apollo:///shop", "http://a,https://b", "the same scheme"),
        ] {
            let error = parse(text, &[("APOLLO_META", meta)]).err().expect(text).to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
