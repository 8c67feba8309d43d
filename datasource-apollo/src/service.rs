//! The requests that a config service answers.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use rulecast_core::store::StoreError;
use rulecast_http_client::{
    Answer, Client, encode,
    http::{Request, header},
    send, uri,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    items::Items,
    settings::{Address, Settings},
};

const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Apollo holds a poll for 60 s, and can be set to 90.
const POLL_TIMEOUT: Duration = Duration::from_secs(100);
/// A gateway that gives up on a poll after this long has only a shorter patience than Apollo.
const GATEWAY_PATIENCE: Duration = Duration::from_secs(10);
/// Apollo refuses a signature whose time is this far from its own.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);

/// For whom a namespace is read, which decides on gray releases.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// Without an address, Apollo takes the one that it is called from.
    Instance(Option<IpAddr>),
    Operator,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// The cluster or the gray branch that the release is really of.
    pub cluster: String,
    pub release_key: String,
    pub configurations: Items,
}

pub enum Served {
    Config(Config),
    Unchanged,
    /// The namespace has no release, or does not exist.
    Nothing,
}

#[derive(Clone, Deserialize)]
pub struct Notification {
    #[serde(rename = "notificationId")]
    pub id: i64,
    /// Sent back with a read, this makes a server that caches look at its database.
    pub messages: Option<Value>,
}

impl Notification {
    /// Lower than that of any release.
    pub const NONE: Self = Self { id: -1, messages: None };
}

pub struct Service {
    pub settings: Arc<Settings>,
    pub address: Address,
    pub client: Client,
    pub reader: Reader,
}

impl Service {
    /// The config services that this server, as a meta server, knows.
    pub async fn others(&self) -> Result<Vec<Address>, StoreError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Listed {
            homepage_url: String,
        }
        let query = [("appId", &*self.settings.app)];
        let answer = self.get("/services/config", &query, READ_TIMEOUT).await?;
        let listed: Vec<Listed> = self.parse(&answer)?;
        Ok(listed.iter().filter_map(|one| Address::parse(&one.homepage_url)).collect())
    }

    pub async fn config(
        &self,
        cluster: &str,
        known: Option<&str>,
        messages: Option<&Value>,
    ) -> Result<Served, StoreError> {
        let Settings { app, namespace, label, .. } = &*self.settings;
        let (ip, label) = match self.reader {
            Reader::Instance(ip) => (ip.map(|ip| ip.to_string()), label.as_deref()),
            Reader::Operator => (Some("rulecast-operator".into()), None),
        };
        let messages = messages.map(Value::to_string);
        let query = [
            ("releaseKey", known),
            ("ip", ip.as_deref()),
            ("label", label),
            ("messages", messages.as_deref()),
        ];
        let query: Vec<_> =
            query.iter().filter_map(|&(name, value)| Some((name, value?))).collect();
        let path = format!("/configs/{app}/{cluster}/{namespace}");
        let answer = self.get(&path, &query, READ_TIMEOUT).await?;
        match answer.status().as_u16() {
            304 => Ok(Served::Unchanged),
            404 => Ok(Served::Nothing),
            _ => self.parse(&answer).map(Served::Config),
        }
    }

    /// Waits for a release after the one of `id`. `None` if there was none for a while.
    pub async fn poll(&self, id: i64) -> Result<Option<Notification>, StoreError> {
        let Settings { app, cluster, namespace, .. } = &*self.settings;
        let watched = json!([{ "namespaceName": namespace, "notificationId": id }]).to_string();
        let query = [("appId", &**app), ("cluster", cluster), ("notifications", &watched)];
        let began = Instant::now();
        let answer = self.get("/notifications/v2", &query, POLL_TIMEOUT).await?;
        match answer.status().as_u16() {
            304 => Ok(None),
            504 if began.elapsed() > GATEWAY_PATIENCE => Ok(None),
            _ => Ok(self.parse::<Vec<Notification>>(&answer)?.pop().filter(|new| new.id > id)),
        }
    }

    /// Tells a config service that has no release from a server that answers 404 to everything.
    pub async fn require_apollo(&self) -> Result<(), StoreError> {
        let incomplete = [("appId", &*self.settings.app)];
        let answer = self.get("/notifications/v2", &incomplete, READ_TIMEOUT).await?;
        if answer.status() == 404 { Err(self.failure(&answer)) } else { Ok(()) }
    }

    async fn get(
        &self,
        path: &str,
        query: &[(&str, &str)],
        limit: Duration,
    ) -> Result<Answer, StoreError> {
        let Address { is_secure, server, context } = &self.address;
        let mark = if query.is_empty() { "" } else { "?" };
        let target = format!("{context}{path}{mark}{}", encode(query));
        let mut request = Request::get(uri(*is_secure, &server.host, server.port, &target)?);
        if let Some(secret) = &self.settings.secret {
            let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
            let signed =
                format!("Apollo {}:{}", self.settings.app, signature(secret, millis, &target));
            request = request
                .header("Timestamp", millis.to_string())
                .header(header::AUTHORIZATION, signed);
        }
        send(&self.client, request, "", limit).await
    }

    fn parse<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T, StoreError> {
        let parsed = serde_json::from_slice(answer.body()).ok().filter(|_| answer.status() == 200);
        parsed.ok_or_else(|| self.failure(answer))
    }

    fn failure(&self, answer: &Answer) -> StoreError {
        let (status, app) = (answer.status(), &self.settings.app);
        match status.as_u16() {
            401 if self.settings.secret.is_none() => StoreError::BadLogin(format!(
                "the app {app} has an access key; give its secret in APOLLO_ACCESS_KEY_SECRET"
            )),
            401 => StoreError::BadLogin(match skew(answer) {
                Some(skew) if skew >= CLOCK_TOLERANCE => format!(
                    "Apollo refused the signature, as its clock is {} s from this host's",
                    skew.as_secs()
                ),
                _ => format!("Apollo refused the secret; it is not of an access key of {app}"),
            }),
            403 => StoreError::Forbidden(format!("the config service answered {status}")),
            429 => StoreError::Throttled(format!("the config service answered {status}")),
            500.. => StoreError::Unreachable(format!("the config service answered {status}")),
            _ => StoreError::Unreachable(format!(
                "the answer ({status}) is not that of an Apollo config service; \
                 its port is usually 8080, and not the portal's 8070"
            )),
        }
    }
}

fn signature(secret: &str, millis: u128, path_and_query: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, format!("{millis}\n{path_and_query}").as_bytes()))
}

/// How far the server's clock is from ours.
fn skew(answer: &Answer) -> Option<Duration> {
    let date =
        httpdate::parse_http_date(answer.headers().get(header::DATE)?.to_str().ok()?).ok()?;
    Some(date.elapsed().unwrap_or_else(|ahead| ahead.duration()))
}
