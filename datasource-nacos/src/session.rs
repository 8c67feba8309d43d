//! A registered connection to one server, and the work that keeps it alive.

use std::{convert::Infallible, net::IpAddr, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use rulecast_core::store::{
    StoreError,
    connection::{Dial, Lifeline},
    url::Server,
};
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};

use crate::{
    http::Account,
    listener::Listener,
    rpc::{Rpc, store_error},
    settings::Settings,
    wire::Payload,
};

/// A silent connection is noticed after two of these. HTTP/2 pings would not do: Nacos allows
/// one in five minutes.
const CHECK_EVERY: Duration = Duration::from_secs(10);
const UNTIL_REGISTERED: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(1))
    .with_max_delay(Duration::from_millis(200))
    .without_max_times();
/// How long the server is given to take our last answer and end the stream.
const PARTING: Duration = Duration::from_secs(1);

pub struct Dialer {
    pub settings: Arc<Settings>,
    pub account: Arc<Account>,
    /// An instance's address, by which Nacos lists it as a listener and picks it for a beta.
    pub ip: Option<IpAddr>,
}

#[derive(Clone)]
pub struct Session {
    pub rpc: Arc<Rpc>,
    pub listener: Arc<Listener>,
    /// Whether the server is Alibaba's Nacos, and not r-nacos.
    pub is_official: bool,
}

impl Dial for Dialer {
    type Client = Session;

    async fn dial(&self, server: &Server, lifeline: &Lifeline) -> Result<Session, StoreError> {
        let rpc =
            Arc::new(Rpc::new(self.settings.clone(), self.account.clone(), server, lifeline)?);
        // Opens the one socket by which the server knows us.
        let greeting: Value = rpc.call("ServerCheckRequest", &json!({})).await?.parse()?;
        // Every answer of an official Nacos has this field, and none of r-nacos's.
        let is_official = greeting["success"] == true;

        let session = Session { rpc, listener: Arc::default(), is_official };
        let (background, on_failure, ip) = (session.clone(), lifeline.clone(), self.ip);
        lifeline.spawn(async move {
            let Err(reason) = tokio::select! {
                failure = background.serve_pushes(ip) => failure,
                failure = background.check_health() => failure,
                failure = background.listener.keep_listening(&background.rpc) => failure,
            };
            on_failure.cut(reason);
        });
        tokio::select! {
            reason = lifeline.broken() => Err(reason),
            () = session.registered() => Ok(session.clone()),
        }
    }

    /// The commonest mistake with Nacos is to open only the port that is in the address.
    fn name(&self, server: &Server) -> String {
        format!("{server} (gRPC port {})", self.settings.grpc_port(server).unwrap_or(server.port))
    }
}

impl Session {
    /// The set-up request has no answer; requests just start to succeed.
    async fn registered(&self) {
        let _ = (|| self.ping()).retry(UNTIL_REGISTERED).await;
    }

    async fn check_health(&self) -> Result<Infallible, StoreError> {
        let silent = |_| StoreError::Unreachable("Nacos stopped answering".into());
        loop {
            sleep(CHECK_EVERY).await;
            timeout(CHECK_EVERY, self.ping()).await.map_err(silent)??;
        }
    }

    /// Nacos throttles only a connection that it knows, so that is a sign of life too.
    async fn ping(&self) -> Result<(), StoreError> {
        match self.rpc.call("HealthCheckRequest", &json!({})).await {
            Ok(_) | Err(StoreError::Throttled(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Registers the connection, then acknowledges each request that the server makes.
    async fn serve_pushes(&self, ip: Option<IpAddr>) -> Result<Infallible, StoreError> {
        let ended = || StoreError::Unreachable("Nacos closed the connection".into());
        let setup = json!({
            "clientVersion": concat!("Rulecast:v", env!("CARGO_PKG_VERSION")),
            "tenant": self.rpc.settings.namespace,
            // Configs are served on any connection, but instances only on one labelled so.
            "labels": { "source": "sdk", "module": "naming" },
        });
        let setup = tokio_stream::once(
            Payload::new("ConnectionSetupRequest", &setup, Vec::new()).sent_from(ip),
        );
        let (answers, outgoing) = mpsc::channel(64);
        let mut pushes = self.rpc.open_stream(setup.chain(ReceiverStream::new(outgoing))).await?;
        loop {
            let push = pushes.message().await.map_err(store_error)?.ok_or_else(ended)?;
            let body: Value = push.parse().unwrap_or_default();
            match push.kind() {
                // Its tenant is unreliable for `public`, and we listen in one group only.
                "ConfigChangeNotifyRequest" => self.listener.pushed(body["dataId"].as_str()),
                "ClientDetectionRequest" | "ConnectResetRequest" => {}
                other => {
                    tracing::debug!(kind = other, "ignoring a request from Nacos");
                    continue;
                }
            }
            let answer = json!({ "requestId": body["requestId"], "resultCode": 200 });
            let answer =
                Payload::new(&push.kind().replace("Request", "Response"), &answer, Vec::new());
            answers.send(answer).await.map_err(|_| ended())?;
            // Nacos sheds connections until enough have answered. It may name a server to move to,
            // but only the configured ones are dialed.
            if push.kind() == "ConnectResetRequest" {
                drop(answers);
                let _ = timeout(PARTING, pushes.message()).await;
                return Err(ended());
            }
        }
    }
}
