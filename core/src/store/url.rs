//! Source URLs: `scheme://[user:password@]host[:port][,host...][/path][?name=value&...]`.
//!
//! General URL parsers take one host, which is why this one exists.

use std::{collections::BTreeMap, env, fmt, fs, net::Ipv6Addr, path::PathBuf};

use derive_where::derive_where;
use percent_encoding::percent_decode_str;

use super::StoreError;

/// A source that cannot be set up as written. The message never repeats a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad source: {0}")]
pub struct UrlError(pub String);

/// A user name and password. `Debug` shows neither.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    /// The user name.
    pub username: String,
    /// The password.
    pub password: String,
}

impl Credentials {
    /// `RULECAST_USERNAME` and `RULECAST_PASSWORD`, if the first is set.
    pub fn from_env() -> Option<Self> {
        let username = env::var("RULECAST_USERNAME").ok().filter(|name| !name.is_empty())?;
        Some(Self { username, password: env::var("RULECAST_PASSWORD").unwrap_or_default() })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials(..)")
    }
}

/// One server of a config center.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// A host name or an IP address; an IPv6 address keeps its brackets.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl Server {
    fn parse(text: &str, default_port: u16) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()?),
            _ => (text, default_port),
        };
        let valid = match host.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']')?.parse::<Ipv6Addr>().is_ok(),
            None => host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)),
        };
        (valid && !host.is_empty() && port != 0).then(|| Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// TLS settings, from the options `tls=true`, `ca=FILE`, `cert=FILE` and `key=FILE`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// A PEM file of the authorities to trust in place of the system's.
    pub ca: Option<PathBuf>,
    /// PEM files of the client's certificate and of its private key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// The contents of the files that [`Tls`] names.
pub struct TlsPem {
    /// The authorities to trust in place of the system's.
    pub ca: Option<String>,
    /// The client's certificate and its private key.
    pub identity: Option<(String, String)>,
}

impl Tls {
    /// Reads the files. Stores do so at each connect, and so pick up renewed certificates.
    pub fn read(&self) -> Result<TlsPem, StoreError> {
        let read = |path: &PathBuf| {
            fs::read_to_string(path)
                .map_err(|error| StoreError::Refused(format!("{}: {error}", path.display())))
        };
        let identity = match &self.identity {
            Some((cert, key)) => Some((read(cert)?, read(key)?)),
            None => None,
        };
        Ok(TlsPem { ca: self.ca.as_ref().map(read).transpose()?, identity })
    }
}

/// What one kind of config center accepts in its URLs.
#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    /// The part before `://`.
    pub name: &'static str,
    /// The port of a server that is given without one.
    pub default_port: u16,
    /// The options that it takes, besides those of [`Tls`].
    pub options: &'static [&'static str],
    /// The further options whose values are secret, such as a token. They are never shown.
    pub secret_options: &'static [&'static str],
}

impl Scheme {
    /// Whether a secret option starts in `text`. What follows its `@` would be shown as a host.
    fn has_a_secret_in(self, text: &str) -> bool {
        let mut names = text.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
        names.any(|(name, _)| self.secret_options.contains(&name))
    }
}

/// The address of a config center. Neither `Display` nor `Debug` shows a credential or a secret
/// option, and `Display` leaves out the TLS options too.
#[derive(Clone, PartialEq, Eq)]
#[derive_where(Debug)]
pub struct SourceUrl {
    scheme: &'static str,
    /// From the URL, else from the environment. A bare `@` before the servers stands for none.
    pub credentials: Option<Credentials>,
    /// At least one server.
    pub servers: Vec<Server>,
    /// The path, without a slash at either end. It may be empty.
    pub path: String,
    /// Set when any TLS option is given.
    pub tls: Option<Tls>,
    /// The options of the [`Scheme`] that are not secret.
    pub options: BTreeMap<String, String>,
    #[derive_where(skip)]
    secrets: BTreeMap<String, String>,
}

impl SourceUrl {
    /// Parses a URL of `scheme`, whose `name://` may be left out.
    pub fn parse(text: &str, scheme: Scheme) -> Result<Self, UrlError> {
        let text = text.trim();
        let rest = match split_scheme(text) {
            Some((name, rest)) if name.eq_ignore_ascii_case(scheme.name) => rest,
            Some(_) => return Err(UrlError(format!("expected a {}:// URL", scheme.name))),
            None => text,
        };
        // The last `@` ends the credentials, so that no part of a password is taken for a host.
        let (credentials, rest) = match rest.rsplit_once('@') {
            Some((userinfo, _)) if scheme.has_a_secret_in(userinfo) => {
                return Err(UrlError("write the @ in an option as %40".into()));
            }
            Some(("", rest)) => (None, rest),
            Some((userinfo, rest)) => (Some(parse_credentials(userinfo)?), rest),
            None => (Credentials::from_env(), rest),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let servers = hosts
            .split(',')
            .map(|server| Server::parse(server.trim(), scheme.default_port))
            .collect::<Option<_>>()
            .ok_or_else(|| UrlError("expected servers as host:port[,host:port...]".into()))?;
        let mut options = parse_options(query, scheme)?;
        let tls = take_tls(&mut options)?;
        let path = decode(path.trim_matches('/'))?;
        let (secrets, options) =
            options.into_iter().partition(|(name, _)| scheme.secret_options.contains(&&**name));
        Ok(Self { scheme: scheme.name, credentials, servers, path, tls, options, secrets })
    }

    /// The value of one of the scheme's [secret options](Scheme::secret_options).
    pub fn secret(&self, name: &str) -> Option<&str> {
        self.secrets.get(name).map(String::as_str)
    }
}

impl fmt::Display for SourceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.servers.iter().map(Server::to_string).collect();
        write!(f, "{}://{}", self.scheme, servers.join(","))?;
        if !self.path.is_empty() {
            write!(f, "/{}", self.path)?;
        }
        for (index, (name, value)) in self.options.iter().enumerate() {
            write!(f, "{}{name}={value}", if index == 0 { '?' } else { '&' })?;
        }
        Ok(())
    }
}

/// Splits `scheme://rest`.
pub fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://")
        .filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '+'))
}

/// Takes out the option `read_only`, which a source of any scheme may have, and gives its value.
pub fn take_read_only(source: &str) -> Result<(String, bool), UrlError> {
    let after_credentials = source.rfind('@').unwrap_or(0);
    let Some(mark) = source[after_credentials..].find('?') else {
        return Ok((source.into(), false));
    };
    let (address, query) = source.split_at(after_credentials + mark);
    let (ours, others): (Vec<_>, Vec<_>) =
        query[1..].split('&').partition(|pair| pair.split('=').next() == Some("read_only"));
    let read_only = match ours[..] {
        [] | ["read_only=false"] => false,
        ["read_only=true"] => true,
        _ => return Err(UrlError("read_only must be true or false, and given once".into())),
    };
    let mark = if others.is_empty() { "" } else { "?" };
    Ok((format!("{address}{mark}{}", others.join("&")), read_only))
}

fn parse_credentials(userinfo: &str) -> Result<Credentials, UrlError> {
    let (username, password) = match userinfo.split_once(':') {
        Some((username, password)) => (username, decode(password)?),
        None => (userinfo, env::var("RULECAST_PASSWORD").unwrap_or_default()),
    };
    Ok(Credentials { username: decode(username)?, password })
}

fn parse_options(query: &str, scheme: Scheme) -> Result<BTreeMap<String, String>, UrlError> {
    let known = [scheme.options, scheme.secret_options, &["tls", "ca", "cert", "key"]].concat();
    let mut options = BTreeMap::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let Some((name, value)) = pair.split_once('=').filter(|(name, _)| known.contains(name))
        else {
            let known = known.join(", ");
            // After a secret, it may be the rest of one that holds an `&`.
            let follows_secret =
                scheme.secret_options.iter().any(|name| options.contains_key(*name));
            let name = pair.split_once('=').map(|(name, _)| name);
            let name = name.filter(|name| !follows_secret && is_a_word(name));
            let name = name.map(|name| format!(" {name}")).unwrap_or_default();
            return Err(UrlError(format!(
                "unknown option{name}; {}:// takes {known}",
                scheme.name
            )));
        };
        if options.insert(name.to_owned(), decode(value)?).is_some() {
            return Err(UrlError(format!("the option {name} is given twice")));
        }
    }
    Ok(options)
}

/// Whether it looks like an option's name, and not like a token that ends in `=`.
fn is_a_word(text: &str) -> bool {
    (1..=20).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphabetic() || "-_".contains(c))
}

fn take_tls(options: &mut BTreeMap<String, String>) -> Result<Option<Tls>, UrlError> {
    let [ca, cert, key] = ["ca", "cert", "key"].map(|name| options.remove(name).map(PathBuf::from));
    if cert.is_some() != key.is_some() {
        return Err(UrlError("the options cert and key go together".into()));
    }
    let tls = Tls { ca, identity: cert.zip(key) };
    let has_files = tls != Tls::default();
    match options.remove("tls").as_deref() {
        Some("true") => Ok(Some(tls)),
        None => Ok(has_files.then_some(tls)),
        Some("false") if !has_files => Ok(None),
        Some(_) => Err(UrlError("tls must be true, or false without ca, cert and key".into())),
    }
}

fn decode(text: &str) -> Result<String, UrlError> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| UrlError("a %-escape is not UTF-8".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NACOS: Scheme = Scheme {
        name: "nacos",
        default_port: 8848,
        options: &["group"],
        secret_options: &["token"],
    };

    #[test]
    fn reads_every_part() {
        let text = "nacos://bob:p%40ss@a,[::1]:9000/dev/?group=G&ca=/ca.pem&token=t%401";
        let url = SourceUrl::parse(text, NACOS).unwrap();
        assert_eq!(url.to_string(), "nacos://a:8848,[::1]:9000/dev?group=G");
        assert_eq!(url.secret("token"), Some("t@1"));
        assert_eq!(url.credentials.unwrap().password, "p@ss");
        assert_eq!(url.tls.unwrap().ca, Some("/ca.pem".into()));
    }

    #[test]
    fn takes_a_password_as_it_was_typed() {
        let url = SourceUrl::parse("nacos://bob:a/b?c@d#e@host", NACOS).unwrap();
        assert_eq!(url.to_string(), "nacos://host:8848");
        assert_eq!(url.credentials.unwrap().password, "a/b?c@d#e");
    }

    #[test]
    fn never_shows_a_credential() {
        for text in [
            "nacos://bob:hunter2@host",
            "nacos://bob:hunter2",
            "nacos://bob:hunter2@host:port",
            "nacos://host?password=hunter2",
            "etcd://bob:hunter2@host",
            "nacos://host?token=hunter2",
            "nacos://host?hunter2",
            "nacos://host?hunter2==",
            "nacos://host?token=a&bob=c",
            "nacos://host?group=G&token=a@hunter2",
        ] {
            let url = SourceUrl::parse(text, NACOS);
            let shown = format!("{url:?} {:?}", url.as_ref().map(SourceUrl::to_string));
            assert!(!shown.contains("hunter2") && !shown.contains("bob"), "{shown}");
        }
    }

    #[test]
    fn read_only_is_taken_from_the_options_alone() {
        for (source, rest, read_only) in [
            ("dir?read_only=true", "dir", true),
            ("zk://h?a=1&read_only=false&b=2", "zk://h?a=1&b=2", false),
            ("zk://u:p?read_only=true@h", "zk://u:p?read_only=true@h", false),
        ] {
            assert_eq!(take_read_only(source), Ok((rest.into(), read_only)));
        }
        assert!(take_read_only("dir?read_only").is_err());
    }

    #[test]
    fn refuses_half_an_identity() {
        assert!(SourceUrl::parse("host?cert=a.pem", NACOS).is_err());
    }

    #[test]
    fn names_an_unknown_option() {
        let error = SourceUrl::parse("host?gruop=G", NACOS).unwrap_err().to_string();
        assert!(error.contains("unknown option gruop; nacos:// takes group"), "{error}");
    }
}
