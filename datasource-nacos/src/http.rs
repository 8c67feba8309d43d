//! Requests to the HTTP port, and the login that gives both ports their token.

use std::{sync::Arc, time::Duration};

use rulecast_core::store::{
    Logins, StoreError,
    url::{Credentials, Server},
};
pub use rulecast_http_client::encode;
use rulecast_http_client::{
    Bytes, Client, Transport,
    http::{Method, Request, StatusCode, header::CONTENT_TYPE},
    send, uri,
};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::settings::Settings;

const LOGIN_PATHS: [&str; 2] = ["/v1/auth/users/login", "/v3/auth/user/login"];
/// Less than a whole request may take, so that the error names the port at fault.
const TIMEOUT: Duration = Duration::from_secs(8);

pub type Token = Option<Arc<str>>;

/// The user's login, which outlasts connections: every server of a cluster takes the same token.
#[derive(Default)]
pub struct Account {
    token: Mutex<Token>,
    logins: Logins,
}

pub struct Http {
    pub settings: Arc<Settings>,
    account: Arc<Account>,
    server: Server,
    client: Client,
}

struct Answer {
    status: StatusCode,
    body: Bytes,
}

impl Answer {
    /// Null if the body is something else.
    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// For looking at only: it may repeat the user name.
    fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap_or_default()
    }

    fn is_denial(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 403)
    }

    /// r-nacos says so with 403 when a user logs in too often.
    fn is_throttling(&self) -> bool {
        matches!(self.status.as_u16(), 429 | 503)
            || self.is_denial() && self.text().contains("LOGIN_LIMITE_ERROR")
    }

    fn token(&self) -> Result<Arc<str>, StoreError> {
        let status = self.status;
        match self.json()["accessToken"].as_str() {
            Some(token) => Ok(token.into()),
            None if self.is_throttling() => Err(StoreError::Throttled(format!("login: {status}"))),
            // 3.0 answers a wrong password with a bare 500, and 2.2 an unknown user.
            None if self.is_denial() || status == 500 => Err(StoreError::BadLogin(format!(
                "Nacos refused the user name or password ({status})"
            ))),
            None => Err(StoreError::Unreachable(format!(
                "the login got {status} and no token; check what stands before the HTTP port"
            ))),
        }
    }
}

impl Http {
    pub fn new(
        settings: Arc<Settings>,
        account: Arc<Account>,
        server: Server,
        transport: &Transport,
    ) -> Self {
        Self { settings, account, server, client: transport.http() }
    }

    /// The access token, which there is none of until a request has been refused.
    pub async fn token(&self) -> Token {
        self.account.token.lock().await.clone()
    }

    /// Replaces a token that was refused. Requests that were refused together share one login.
    pub async fn renew(&self, refused: Token) -> Result<Token, StoreError> {
        let Some(credentials) = &self.settings.url.credentials else {
            return Err(StoreError::BadLogin(match self.settings.access_key {
                Some(_) => {
                    "Nacos refused the access key; check it, its policy and this host's clock"
                        .into()
                }
                None => "Nacos wants a user name and a password, or on MSE an access key".into(),
            }));
        };
        let mut token = self.account.token.lock().await;
        if *token == refused {
            *token = Some(self.account.logins.attempt(self.log_in(credentials)).await?);
        }
        Ok(token.clone())
    }

    async fn log_in(
        &self,
        Credentials { username, password }: &Credentials,
    ) -> Result<Result<Arc<str>, StoreError>, StoreError> {
        let form = encode(&[("username", username), ("password", password)]);
        for path in LOGIN_PATHS {
            let answer = self.send(Method::POST, path, None, form.clone()).await?;
            if !matches!(answer.status.as_u16(), 404 | 410 | 501) {
                return Ok(answer.token());
            }
        }
        let context = &self.settings.context;
        Ok(Err(StoreError::Refused(format!(
            "no login under {context}/; check the option `context`"
        ))))
    }

    /// Asks by the API of 2.x, or else by that of 3.x, and gives the answer without its envelope.
    pub async fn get(&self, v1: &str, v3: &str) -> Result<Value, StoreError> {
        let mut answer = match self.get_path(v1).await {
            Err(StoreError::Refused(_)) => self.get_path(v3).await?,
            outcome => outcome?,
        };
        Ok(answer.get_mut("data").map(Value::take).unwrap_or(answer))
    }

    async fn get_path(&self, path: &str) -> Result<Value, StoreError> {
        let token = self.token().await;
        let mut answer = self.send(Method::GET, path, token.clone(), String::new()).await?;
        if answer.is_denial() && !is_missing_permission(answer.text()) {
            answer = self.send(Method::GET, path, self.renew(token).await?, String::new()).await?;
        }
        let problem = format!("looking at configs over HTTP: {}", answer.status);
        match answer.status {
            StatusCode::OK => Ok(answer.json()),
            _ if answer.is_throttling() => Err(StoreError::Throttled(problem)),
            _ if answer.is_denial() => Err(StoreError::Forbidden(problem)),
            _ => Err(StoreError::Refused(problem)),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        token: Token,
        form: String,
    ) -> Result<Answer, StoreError> {
        let path = format!("{}{path}", self.settings.context);
        let mut request = Request::builder()
            .method(method)
            .uri(uri(self.settings.http_tls, &self.server.host, self.server.port, &path)?)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if let Some(token) = token {
            request = request.header("accessToken", &*token);
        }
        let Settings { access_key, namespace, group, .. } = &*self.settings;
        for (name, value) in access_key.iter().flat_map(|key| key.for_configs(namespace, group)) {
            request = request.header(name, value);
        }
        let answer = send(&self.client, request, form, TIMEOUT).await?;
        Ok(Answer { status: answer.status(), body: answer.into_body() })
    }
}

/// Whether the token was good but not enough, in the words of Nacos or of r-nacos.
pub fn is_missing_permission(message: &str) -> bool {
    ["authorization failed", "Validate Authority failed", "PERMISSION"]
        .iter()
        .any(|sign| message.contains(sign))
}
