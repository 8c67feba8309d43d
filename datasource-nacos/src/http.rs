//! What Nacos offers only over HTTP: logging in, listing dataIds, and reading past its cache.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Method, Request, StatusCode, header::CONTENT_TYPE};
use rulecast_core::{
    connection::unreachable,
    key::Key,
    store::StoreError,
    url::{Credentials, Server},
};
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use crate::{
    config::Config,
    settings::Settings,
    transport::{Client, Transport, uri},
};

const LOGIN_PATHS: [&str; 2] = ["/v1/auth/users/login", "/v3/auth/user/login"];
/// Less than a whole request may take, so that the error names the port at fault.
const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// A search gives the content of each config, so a page of the largest must fit in an answer.
const PAGE_SIZE: usize = 10;

pub type Token = Option<Arc<str>>;

pub struct Http {
    settings: Arc<Settings>,
    server: Server,
    client: Client<Full<Bytes>>,
    token: Mutex<Token>,
}

impl Http {
    pub fn new(settings: Arc<Settings>, server: Server, transport: &Transport) -> Self {
        Self { settings, server, client: transport.http(), token: Mutex::default() }
    }

    /// The access token, which there is none of until a request has been refused.
    pub async fn token(&self) -> Token {
        self.token.lock().await.clone()
    }

    /// Replaces a token that was refused. Requests that were refused together share one login.
    pub async fn renew(&self, refused: Token) -> Result<Token, StoreError> {
        let Some(credentials) = &self.settings.url.credentials else {
            return Err(StoreError::Forbidden("Nacos wants a user name and a password".into()));
        };
        let mut token = self.token.lock().await;
        if *token == refused {
            *token = Some(self.log_in(credentials).await?);
        }
        Ok(token.clone())
    }

    async fn log_in(&self, credentials: &Credentials) -> Result<Arc<str>, StoreError> {
        let form =
            encode(&[("username", &credentials.username), ("password", &credentials.password)]);
        for path in LOGIN_PATHS {
            // An answer may repeat the user name, so none is quoted.
            let (status, answer) = self.send(Method::POST, path, None, form.clone()).await?;
            match (status.as_u16(), answer["accessToken"].as_str()) {
                (200, Some(token)) => return Ok(token.into()),
                (404 | 410 | 501, _) => {}
                (502..=504, _) => return Err(StoreError::Unreachable(format!("login: {status}"))),
                _ => {
                    let problem = format!("Nacos refused the user name or password ({status})");
                    return Err(StoreError::Forbidden(problem));
                }
            }
        }
        let context = &self.settings.context;
        Err(StoreError::Refused(format!("no login under {context}/; check the option `context`")))
    }

    /// The dataIds in the group.
    pub async fn data_ids(&self) -> Result<Vec<String>, StoreError> {
        let Settings { namespace, group, .. } = &*self.settings;
        let v1 = format!("/v1/cs/history/configs?tenant={namespace}");
        let v3 =
            format!("/v3/admin/cs/history/configs?namespaceId={}", self.settings.namespace_id());
        // This index leaves out the content. r-nacos lacks it, and it takes the right to read the
        // whole namespace.
        let Ok(Value::Array(index)) = self.get_either(&v1, &v3).await else {
            return self.search_for_data_ids().await;
        };
        let ours =
            index.iter().filter(|item| item["group"] == *group || item["groupName"] == *group);
        Ok(ours.filter_map(|item| Some(item["dataId"].as_str()?.into())).collect())
    }

    async fn search_for_data_ids(&self) -> Result<Vec<String>, StoreError> {
        let mut data_ids = Vec::new();
        for number in 1.. {
            let page = format!("search=accurate&dataId=&pageSize={PAGE_SIZE}&pageNo={number}");
            let answer = self.configs("/list", &page).await?;
            let Some(items) = answer["pageItems"].as_array() else {
                return Err(StoreError::Refused("Nacos gave no list of dataIds".into()));
            };
            data_ids.extend(items.iter().filter_map(|item| Some(item["dataId"].as_str()?.into())));
            if items.len() < PAGE_SIZE {
                break;
            }
        }
        Ok(data_ids)
    }

    /// A config as the database has it. Reads over gRPC come from a cache.
    pub async fn config_in_database(&self, key: &Key) -> Result<Config, StoreError> {
        let query = encode(&[("show", "all"), ("dataId", key.as_str())]);
        serde_json::from_value(self.configs("", &query).await?)
            .map_err(|_| StoreError::Refused(format!("Nacos gave no details of {key}")))
    }

    /// Asks about the group's configs.
    async fn configs(&self, v3_path: &str, query: &str) -> Result<Value, StoreError> {
        let Settings { namespace, group, .. } = &*self.settings;
        let v1 = encode(&[("tenant", namespace), ("group", group)]);
        let v3 = encode(&[("namespaceId", self.settings.namespace_id()), ("groupName", group)]);
        let v3 = format!("/v3/admin/cs/config{v3_path}?{v3}&{query}");
        self.get_either(&format!("/v1/cs/configs?{v1}&{query}"), &v3).await
    }

    /// Asks by the API of 2.x, or else by that of 3.x.
    async fn get_either(&self, v1: &str, v3: &str) -> Result<Value, StoreError> {
        let mut answer = match self.get(v1).await {
            Err(StoreError::Refused(_)) => self.get(v3).await?,
            outcome => outcome?,
        };
        Ok(answer.get_mut("data").map(Value::take).unwrap_or(answer))
    }

    async fn get(&self, path: &str) -> Result<Value, StoreError> {
        let is_denial = |status: StatusCode| matches!(status.as_u16(), 401 | 403);
        let token = self.token().await;
        let mut answer = self.send(Method::GET, path, token.clone(), String::new()).await?;
        if is_denial(answer.0) {
            answer = self.send(Method::GET, path, self.renew(token).await?, String::new()).await?;
        }
        match answer {
            (StatusCode::OK, answer) => Ok(answer),
            (status, _) if is_denial(status) => {
                Err(StoreError::Forbidden("this user may not look at configs over HTTP".into()))
            }
            (status, _) => {
                Err(StoreError::Refused(format!("looking at configs over HTTP: {status}")))
            }
        }
    }

    /// The status of the answer, and its JSON, or null if it is something else.
    async fn send(
        &self,
        method: Method,
        path: &str,
        token: Token,
        form: String,
    ) -> Result<(StatusCode, Value), StoreError> {
        let path = format!("{}{path}", self.settings.context);
        let mut request = Request::builder()
            .method(method)
            .uri(uri(self.settings.http_tls, &self.server.host, self.server.port, &path)?)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if let Some(token) = token {
            request = request.header("accessToken", &*token);
        }
        let request = request.body(form.into()).map_err(|error| unreachable(&error))?;
        let exchange = async {
            let answer = self.client.request(request).await.map_err(|error| unreachable(&error))?;
            let status = answer.status();
            let body = Limited::new(answer.into_body(), MAX_ANSWER_BYTES).collect().await;
            let body = body.map_err(|error| unreachable(&*error))?.to_bytes();
            Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
        };
        let silent = |_| StoreError::Unreachable(format!("no answer over HTTP in {TIMEOUT:?}"));
        timeout(TIMEOUT, exchange).await.map_err(silent)?
    }
}

fn encode(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
