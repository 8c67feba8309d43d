//! The portal's Open API, for one namespace.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rulecast_core::store::{
    StoreError,
    connection::{Connection, Connector, Dial, Lifeline},
    outlast_throttling,
    url::Server,
};
use rulecast_http_client::{
    Answer, Client, Transport, encode,
    http::{Method, Request, header},
    send, uri,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    items::Items,
    settings::{Address, PortalSettings, Settings, is_a_name},
};

const TIMEOUT: Duration = Duration::from_secs(9);
/// The widths of Apollo's columns for a release's title and its comment.
const TITLE_LIMIT: usize = 64;
const COMMENT_LIMIT: usize = 256;
const ESCAPED_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// An item as it is being edited, released or not.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Draft {
    /// Empty for a comment or a blank line.
    pub key: String,
    pub value: String,
    pub comment: Option<String>,
    /// How the portal's editor checks the value.
    #[serde(rename = "type")]
    pub value_type: u8,
    #[serde(rename = "dataChangeLastModifiedBy")]
    pub editor: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Released {
    /// `None` if nothing has been released.
    pub id: Option<u64>,
    #[serde(rename = "configurations")]
    pub items: Items,
}

pub struct Portal {
    pub settings: Arc<Settings>,
    operator: String,
    connector: Connector<Dialer>,
}

impl Portal {
    pub fn new(settings: &Arc<Settings>) -> Option<Self> {
        let portal = settings.portal.clone()?;
        let (operator, servers) = (portal.operator.clone(), vec![portal.address.server.clone()]);
        let connector = Connector::new(Dialer { settings: settings.clone(), portal }, servers);
        Some(Self { settings: settings.clone(), operator, connector })
    }

    pub async fn drafts(&self) -> Result<Vec<Draft>, StoreError> {
        #[derive(Deserialize)]
        struct Namespace {
            items: Vec<Draft>,
        }
        let namespace: Option<Namespace> = self.get(&self.namespace()).await?;
        let mut drafts = namespace.ok_or_else(not_a_portal)?.items;
        drafts.retain(|draft| !draft.key.is_empty());
        Ok(drafts)
    }

    pub async fn latest(&self) -> Result<Released, StoreError> {
        self.latest_in(&self.settings.cluster).await
    }

    /// The name of the namespace's gray branch and what it has released, if it has.
    pub async fn gray_release(&self) -> Result<Option<(String, Items)>, StoreError> {
        let branch: Option<Value> = self.get(&format!("{}/branches", self.namespace())).await?;
        let name = branch.as_ref().and_then(|branch| branch["clusterName"].as_str());
        let Some(name) = name.filter(|name| is_a_name(name)) else { return Ok(None) };
        let Released { id, items } = self.latest_in(name).await?;
        Ok(id.map(|_| (name.into(), items)))
    }

    pub async fn put(&self, draft: &Draft) -> Result<(), StoreError> {
        let body = json!({
            "key": draft.key, "value": draft.value, "comment": draft.comment, "type": draft.value_type,
            "dataChangeCreatedBy": self.operator, "dataChangeLastModifiedBy": self.operator,
        });
        let path = format!("{}?createIfNotExists=true", self.item(&draft.key));
        accepted(&self.call(Method::PUT, &path, &body).await?, &self.settings)
    }

    /// Deletes a draft, if it exists.
    pub async fn delete(&self, name: &str) -> Result<(), StoreError> {
        let path = format!("{}?{}", self.item(name), encode(&[("operator", &self.operator)]));
        let answer = self.call(Method::DELETE, &path, &Value::Null).await?;
        if answer.status() == 404 { Ok(()) } else { accepted(&answer, &self.settings) }
    }

    /// Releases every draft of the namespace.
    pub async fn release(&self, title: &str, comment: &str) -> Result<Released, StoreError> {
        // An old database takes no character of four bytes.
        let fitted = |text: &str, limit| {
            text.chars().filter(|c| c.len_utf8() < 4).take(limit).collect::<String>()
        };
        let body = json!({
            "releaseTitle": fitted(title, TITLE_LIMIT),
            "releaseComment": fitted(comment, COMMENT_LIMIT),
            "releasedBy": self.operator,
        });
        let answer =
            self.call(Method::POST, &format!("{}/releases", self.namespace()), &body).await?;
        parse(&answer, &self.settings)?.ok_or_else(not_a_portal)
    }

    /// Takes a release back, and leaves the drafts as they are.
    pub async fn roll_back(&self, id: u64) -> Result<(), StoreError> {
        let path = format!("/releases/{id}/rollback?{}", encode(&[("operator", &self.operator)]));
        accepted(&self.call(Method::PUT, &path, &Value::Null).await?, &self.settings)
    }

    async fn latest_in(&self, cluster: &str) -> Result<Released, StoreError> {
        let path = format!("{}/releases/latest", self.namespace_in(cluster));
        Ok(self.get(&path).await?.unwrap_or_default())
    }

    fn namespace(&self) -> String {
        self.namespace_in(&self.settings.cluster)
    }

    fn namespace_in(&self, cluster: &str) -> String {
        let Settings { app, namespace, .. } = &*self.settings;
        format!("/apps/{app}/clusters/{cluster}/namespaces/{namespace}")
    }

    /// The portal's server refuses an escaped slash, so such a name goes in Base64.
    fn item(&self, name: &str) -> String {
        let (form, name) = match name.contains('/') {
            true => ("encodedItems", BASE64_STANDARD.encode(name)),
            false => ("items", name.into()),
        };
        format!("{}/{form}/{}", self.namespace(), utf8_percent_encode(&name, ESCAPED_IN_A_PATH))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, StoreError> {
        let ask = |connection: Arc<Connection<Api>>| async move {
            connection.client.send_in_env(Method::GET, path, &Value::Null).await
        };
        parse(&outlast_throttling(|| self.connector.query(ask)).await?, &self.settings)
    }

    /// A request that gets no answer is not repeated: two creations of an item would both succeed.
    async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Answer, StoreError> {
        outlast_throttling(|| async {
            let connection = self.connector.connect().await?;
            connection.request(connection.client.send_in_env(method.clone(), path, body)).await
        })
        .await
    }
}

struct Dialer {
    settings: Arc<Settings>,
    portal: PortalSettings,
}

struct Api {
    address: Address,
    token: String,
    env: String,
    client: Client,
}

impl Dial for Dialer {
    type Client = Api;

    async fn dial(&self, _: &Server, lifeline: &Lifeline) -> Result<Api, StoreError> {
        #[derive(Deserialize)]
        struct Environment {
            env: String,
        }
        let PortalSettings { address, token, env, .. } = self.portal.clone();
        let token = token.ok_or_else(|| {
            StoreError::BadLogin("Apollo's portal wants an Open API token in APOLLO_TOKEN".into())
        })?;
        let tls = address.is_secure.then(|| self.settings.tls.clone().unwrap_or_default());
        let client = Transport::new(tls.as_ref(), lifeline)?.keeping(1);
        let api = Api { address, token, env: String::new(), client };

        let path = format!("/apps/{}/envclusters", self.settings.app);
        let answer = outlast_throttling(|| api.send(Method::GET, &path, &Value::Null)).await?;
        let known: Vec<Environment> = parse(&answer, &self.settings)?.ok_or_else(not_a_portal)?;
        let known: Vec<_> =
            known.into_iter().map(|one| one.env).filter(|env| is_a_name(env)).collect();
        let env = match (env, &known[..]) {
            (None, [only]) => Some(only),
            (None, _) => None,
            (Some(env), _) => known.iter().find(|known| known.eq_ignore_ascii_case(&env)),
        };
        let env = env.cloned().ok_or_else(|| {
            StoreError::Refused(format!(
                "the portal has the environments [{}]; name the config service's with env= or APOLLO_ENV",
                known.join(", ")
            ))
        })?;
        Ok(Api { env, ..api })
    }

    fn name(&self, server: &Server) -> String {
        format!("the portal {server}")
    }
}

impl Api {
    async fn send_in_env(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Answer, StoreError> {
        self.send(method, &format!("/envs/{}{path}", self.env), body).await
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Answer, StoreError> {
        let Address { is_secure, server, context } = &self.address;
        let request = Request::builder()
            .method(method)
            .uri(uri(
                *is_secure,
                &server.host,
                server.port,
                &format!("{context}/openapi/v1{path}"),
            )?)
            .header(header::AUTHORIZATION, &self.token)
            .header(header::CONTENT_TYPE, "application/json;charset=UTF-8");
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let answer = send(&self.client, request, body, TIMEOUT).await?;
        if answer.status() == 429 {
            return Err(StoreError::Throttled("the Open API token is over its rate limit".into()));
        }
        Ok(answer)
    }
}

/// The portal answers with nothing at all for what does not exist yet.
fn parse<T: DeserializeOwned>(
    answer: &Answer,
    settings: &Settings,
) -> Result<Option<T>, StoreError> {
    accepted(answer, settings)?;
    let body = Some(answer.body()).filter(|body| !body.is_empty());
    body.map(|body| serde_json::from_slice(body)).transpose().map_err(|_| not_a_portal())
}

fn accepted(answer: &Answer, settings: &Settings) -> Result<(), StoreError> {
    let (status, Settings { app, namespace, portal, .. }) = (answer.status(), settings);
    if status.is_success() {
        return Ok(());
    }
    let body: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    let token = portal.as_ref().and_then(|portal| portal.token.as_deref());
    let message =
        body["message"].as_str().filter(|text| token.is_none_or(|token| !text.contains(token)));
    Err(match (status.as_u16(), message) {
        (401, _) => StoreError::BadLogin("Apollo's portal refused the Open API token".into()),
        (403, _) => StoreError::Forbidden(format!(
            "the Open API token needs a grant to edit and release {namespace} of the app {app}"
        )),
        (500.., message) => StoreError::Unreachable(format!(
            "the portal answered {status}: {:.300}",
            message.unwrap_or("no reason")
        )),
        (400, Some(message)) if message.contains("user not exists") => {
            StoreError::Refused(format!(
                "the portal says: {message:.300}; name one of its users with operator= or APOLLO_OPERATOR"
            ))
        }
        (400..500, Some(message)) => {
            StoreError::Refused(format!("the portal says: {message:.300}"))
        }
        _ => not_a_portal(),
    })
}

fn not_a_portal() -> StoreError {
    StoreError::Refused(
        "the answer is not that of Apollo's Open API; the portal's port is usually 8070".into(),
    )
}
