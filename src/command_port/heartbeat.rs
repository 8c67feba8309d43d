//! Telling a Sentinel Dashboard that this instance exists.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use axum::http::{Request, Uri, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::time::{sleep, timeout};

use super::SENTINEL_VERSION;
use crate::{BoxError, diff::Printable};

const EVERY: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: usize = 64 << 10;

pub(super) struct Heartbeat {
    uri: Uri,
    form: String,
}

impl Heartbeat {
    pub fn new(
        dashboard: &str,
        app: &str,
        instance: &str,
        port: SocketAddr,
        is_gateway: bool,
    ) -> Result<Self, String> {
        let address = dashboard.trim().trim_start_matches("http://").trim_end_matches('/');
        let uri: Uri = (format!("http://{address}/registry/machine").parse().ok())
            .filter(|_| !address.contains("://") && !address.contains('@'))
            .ok_or("the Dashboard's address must be HOST:PORT or http://HOST:PORT/PATH")?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if port.ip().is_loopback() && !is_local {
            return Err(format!(
                "the Dashboard at {} cannot reach {port}; listen on an address that it can, or name a local Dashboard as localhost",
                Printable(host)
            ));
        }
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("app", app),
                ("app_type", if is_gateway { "1" } else { "0" }),
                ("v", SENTINEL_VERSION),
            ])
            .append_pair("hostname", &instance[..instance.floor_char_boundary(256)])
            .append_pair("ip", &port.ip().to_string())
            .append_pair("port", &port.port().to_string())
            .finish();
        Ok(Self { uri, form })
    }

    /// Never ends. It warns once of each outage.
    pub async fn run(self) {
        let mut was_heard = true;
        loop {
            let sent = timeout(TIMEOUT, self.send()).await.unwrap_or_else(|late| Err(late.into()));
            if let (Err(error), true) = (&sent, was_heard) {
                tracing::warn!(dashboard = %self.uri, error = %Printable(&error.to_string()), "the heartbeat failed");
            }
            was_heard = sent.is_ok();
            sleep(EVERY).await;
        }
    }

    async fn send(&self) -> Result<(), BoxError> {
        let request = Request::post(&self.uri)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded; charset=UTF-8")
            .body(self.form.clone())?;
        let response = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
        let status = response.status();
        let reply = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await?.to_bytes();
        // A refusal is HTTP 200 too.
        let reply: serde_json::Value = serde_json::from_slice(&reply).unwrap_or_default();
        if reply["success"] == true {
            Ok(())
        } else {
            Err(format!("{status}: {}", reply["msg"]).into())
        }
    }
}
