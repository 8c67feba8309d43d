//! Nacos's two gRPC methods: one for requests, and a stream for what the server sends unasked.

use std::{error::Error, sync::Arc};

use futures_util::Stream;
use hyper::http::uri::PathAndQuery;
use rulecast_core::{
    connection::{Lifeline, unreachable},
    store::StoreError,
    url::Server,
};
use serde::Deserialize;
use serde_json::Value;
use tonic::{Code, Request, Status, Streaming, body::Body, client::Grpc};
use tonic_prost::ProstCodec;

use crate::{
    http::{Http, Token},
    settings::Settings,
    transport::{Client, Transport, uri},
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
        server: &Server,
        lifeline: &Lifeline,
    ) -> Result<Self, StoreError> {
        let tls = settings.url.tls.as_ref();
        let system = settings.http_tls.then(Default::default);
        let transport = Transport::new(tls.or(system.as_ref()), lifeline)?;
        let port = settings.grpc_port(server).unwrap_or(server.port);
        let grpc = Grpc::with_origin(transport.grpc(), uri(tls.is_some(), &server.host, port, "")?)
            .max_decoding_message_size(MAX_ANSWER_BYTES);
        Ok(Self { http: Http::new(settings.clone(), server.clone(), &transport), settings, grpc })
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
                401 | 403 => {
                    return Err(StoreError::Forbidden(format!("this user may not make a {kind}")));
                }
                // The server is starting, or has forgotten this connection. In the answer to a
                // query, 300 means that there is no such config.
                300 | 301 if answer.kind() == "ErrorResponse" => {
                    return Err(StoreError::Unreachable(message));
                }
                _ => return Ok(Err(Rejection { code, message })),
            }
        }
    }

    async fn send(&self, kind: &str, body: &Value, token: &Token) -> Result<Payload, StoreError> {
        let request = Request::new(Payload::new(kind, body, token.as_deref()));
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

/// Whether the token was good but not enough, in the words of Nacos or of r-nacos.
fn is_missing_permission(message: &str) -> bool {
    message.contains("authorization failed") || message.contains("PERMISSION")
}

pub fn store_error(status: Status) -> StoreError {
    match status.code() {
        _ if status.source().is_some() => unreachable(&status),
        Code::ResourceExhausted | Code::OutOfRange => StoreError::Refused(status.message().into()),
        _ => StoreError::Unreachable(status.message().into()),
    }
}
