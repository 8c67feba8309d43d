//! One request and its whole answer.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{Response, Uri, http::request};
use rulecast_core::store::{StoreError, connection::unreachable};
use tokio::time::timeout;

use crate::Client;

const MAX_ANSWER_BYTES: usize = 64 << 20;

/// A server's answer, of any status.
pub type Answer = Response<Bytes>;

/// Sends a request, and reads its answer within `limit`.
///
/// No error repeats the request's address or headers, which may hold a secret.
pub async fn send(
    client: &Client,
    request: request::Builder,
    body: impl Into<Bytes>,
    limit: Duration,
) -> Result<Answer, StoreError> {
    let request = request.body(body.into().into()).map_err(|error| unreachable(&error))?;
    let exchange = async {
        let answer = client.request(request).await.map_err(|error| unreachable(&error))?;
        let (head, body) = answer.into_parts();
        match Limited::new(body, MAX_ANSWER_BYTES).collect().await {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(StoreError::Refused(format!(
                "the answer is over the limit of {MAX_ANSWER_BYTES} bytes"
            ))),
            Err(error) => Err(unreachable(&*error)),
        }
    };
    let silent = |_| StoreError::Unreachable(format!("no answer over HTTP in {limit:?}"));
    timeout(limit, exchange).await.map_err(silent)?
}

/// The address of `path`, which starts with a slash, is escaped already, and may have a query.
pub fn uri(tls: bool, host: &str, port: u16, path: &str) -> Result<Uri, StoreError> {
    let scheme = if tls { "https" } else { "http" };
    format!("{scheme}://{host}:{port}{path}").parse().map_err(|error| unreachable(&error))
}

/// Pairs of names and values as a query or a form.
pub fn encode(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
