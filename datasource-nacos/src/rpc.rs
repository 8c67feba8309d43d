//! Nacos's two gRPC methods: one for requests, and a stream for what the server sends unasked.

use std::{error::Error, sync::Arc};

use futures_util::Stream;
use rulecast_core::store::{
    StoreError,
    connection::{Lifeline, unreachable},
    url::Server,
};
use rulecast_http_client::{Client, Transport, http::uri::PathAndQuery, uri};
use serde::Deserialize;
use serde_json::Value;
use tonic::{Code, Request, Status, Streaming, body::Body, client::Grpc};
use tonic_prost::ProstCodec;

use crate::{
    http::{Account, Http, Token, is_missing_permission},
    settings::Settings,
    wire::Payload,
};

/// Nacos stores up to 10 MiB, which grows when it is quoted.
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// The fields that every answer has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    result_code: i32,
    #[serde(default)]
    error_code: i32,
    message: Option<String>,
}

/// A request that the server understood and turned down.
pub struct Rejection {
    pub code: i32,
    pub message: String,
}

impl From<Rejection> for StoreError {
    fn from(Rejection { code, message }: Rejection) -> Self {
        Self::Refused(format!("Nacos answered {code}: {message}"))
    }
}

pub struct Rpc {
    pub settings: Arc<Settings>,
    pub http: Http,
    grpc: Grpc<Client<Body>>,
}

impl Rpc {
    pub fn new(
        settings: Arc<Settings>,
        account: Arc<Account>,
        server: &Server,
        lifeline: &Lifeline,
    ) -> Result<Self, StoreError> {
        let tls = settings.url.tls.as_ref();
        let system = settings.http_tls.then(Default::default);
        let transport = Transport::new(tls.or(system.as_ref()), lifeline)?;
        let port = settings.grpc_port(server).unwrap_or(server.port);
        let grpc =
            Grpc::with_origin(transport.http2(), uri(tls.is_some(), &server.host, port, "")?)
                .max_decoding_message_size(MAX_ANSWER_BYTES);
        Ok(Self {
            http: Http::new(settings.clone(), account, server.clone(), &transport),
            settings,
            grpc,
        })
    }

    /// Makes a request, and takes a rejection for an error.
    pub async fn call(&self, kind: &str, body: &Value) -> Result<Payload, StoreError> {
        Ok(self.ask(kind, body).await??)
    }

    /// Makes a request. One that is refused for its token had no effect, so it is made again
    /// after a new login.
    pub async fn ask(
        &self,
        kind: &str,
        body: &Value,
    ) -> Result<Result<Payload, Rejection>, StoreError> {
        let mut token = self.http.token().await;
        let mut may_renew = true;
        loop {
            let answer = self.send(kind, body, &token).await?;
            let Outcome { result_code, error_code: code, message } = answer.parse()?;
            let message = message.unwrap_or_default();
            match code {
                _ if result_code == 200 => return Ok(Ok(answer)),
                401 | 403 if may_renew && !is_missing_permission(&message) => {
                    token = self.http.renew(token).await?;
                    may_renew = false;
                }
                // The server's own words may hold the user name.
                401 | 403 => return Err(self.missing_grant(kind, body)),
                429 | 503 => return Err(StoreError::Throttled(message)),
                // The server is starting, or has forgotten this connection. In the answer to a
                // query, 300 means that there is no such config.
                300 | 301 if answer.kind() == "ErrorResponse" => {
                    return Err(StoreError::Unreachable(message));
                }
                _ => return Ok(Err(Rejection { code, message })),
            }
        }
    }

    /// Names the permission that a request takes, as Nacos's access control spells it.
    fn missing_grant(&self, kind: &str, body: &Value) -> StoreError {
        let Settings { namespace, group, .. } = &*self.settings;
        let group = body["group"].as_str().unwrap_or(group);
        let resource = match (body["dataId"].as_str(), body["serviceName"].as_str()) {
            (Some(data_id), _) => format!("{group}:config/{data_id}"),
            (_, Some(service)) => format!("{group}:naming/{service}"),
            // Listening is checked against the whole namespace, whatever the keys.
            _ => "*:config/*".into(),
        };
        let is_write = matches!(kind, "ConfigPublishRequest" | "InstanceRequest");
        let action = if is_write { "w" } else { "r" };
        let grant = match namespace.as_str() {
            "" => format!("both :{resource} and public:{resource}, as Nacos spells it either way"),
            namespace => format!("{namespace}:{resource}"),
        };
        StoreError::Forbidden(format!("this user's role needs the permission {action} on {grant}"))
    }

    async fn send(&self, kind: &str, body: &Value, token: &Token) -> Result<Payload, StoreError> {
        let signed = self.settings.access_key.as_ref().map(|key| key.for_request(kind, body));
        let mut headers = signed.unwrap_or_default();
        headers.extend(token.as_deref().map(|token| ("accessToken", token.into())));
        let request = Request::new(Payload::new(kind, body, headers));
        let path = PathAndQuery::from_static("/Request/request");
        let answer = self.grpc.clone().unary(request, path, ProstCodec::default()).await;
        Ok(answer.map_err(store_error)?.into_inner())
    }

    pub async fn open_stream(
        &self,
        outgoing: impl Stream<Item = Payload> + Send + 'static,
    ) -> Result<Streaming<Payload>, StoreError> {
        let path = PathAndQuery::from_static("/BiRequestStream/requestBiStream");
        let mut grpc = self.grpc.clone();
        let incoming = grpc.streaming(Request::new(outgoing), path, ProstCodec::default()).await;
        Ok(incoming.map_err(store_error)?.into_inner())
    }
}

pub fn store_error(status: Status) -> StoreError {
    match status.code() {
        _ if status.source().is_some() => unreachable(&status),
        Code::ResourceExhausted | Code::OutOfRange => StoreError::Refused(status.message().into()),
        _ => StoreError::Unreachable(status.message().into()),
    }
}
