//! A registered connection to one server, and the work that keeps it alive.

use std::{convert::Infallible, sync::Arc, time::Duration};

use rulecast_core::{
    connection::{Dial, Lifeline},
    store::StoreError,
    url::Server,
};
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_stream::{StreamExt, wrappers::ReceiverStream};

use crate::{
    listener::Listener,
    rpc::{Rpc, store_error},
    settings::Settings,
    wire::Payload,
};

/// A silent connection is noticed after two of these. HTTP/2 pings would not do: Nacos allows
/// one in five minutes.
const CHECK_EVERY: Duration = Duration::from_secs(10);

pub struct Dialer(pub Arc<Settings>);

#[derive(Clone)]
pub struct Session {
    pub rpc: Arc<Rpc>,
    pub listener: Arc<Listener>,
}

impl Dial for Dialer {
    type Client = Session;

    async fn dial(&self, server: &Server, lifeline: &Lifeline) -> Result<Session, StoreError> {
        let rpc = Arc::new(Rpc::new(self.0.clone(), server, lifeline)?);
        // Opens the one socket by which the server knows us.
        rpc.call("ServerCheckRequest", &json!({})).await?;

        let session = Session { rpc, listener: Arc::default() };
        let (background, on_failure) = (session.clone(), lifeline.clone());
        lifeline.spawn(async move {
            let Err(reason) = tokio::select! {
                failure = background.serve_pushes() => failure,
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
        format!("{server} (gRPC port {})", self.0.grpc_port(server).unwrap_or(server.port))
    }
}

impl Session {
    /// The set-up request has no answer; requests just start to succeed.
    async fn registered(&self) {
        let mut pause = Duration::from_millis(1);
        loop {
            sleep(pause).await;
            if self.rpc.call("HealthCheckRequest", &json!({})).await.is_ok() {
                return;
            }
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    }

    async fn check_health(&self) -> Result<Infallible, StoreError> {
        let silent = |_| StoreError::Unreachable("Nacos stopped answering".into());
        loop {
            sleep(CHECK_EVERY).await;
            let request = json!({});
            let check = self.rpc.call("HealthCheckRequest", &request);
            timeout(CHECK_EVERY, check).await.map_err(silent)??;
        }
    }

    /// Registers the connection, then acknowledges each request that the server makes.
    async fn serve_pushes(&self) -> Result<Infallible, StoreError> {
        let ended = || StoreError::Unreachable("Nacos closed the connection".into());
        let setup = json!({
            "clientVersion": concat!("Rulecast:v", env!("CARGO_PKG_VERSION")),
            "tenant": self.rpc.settings.namespace,
            // Configs are served on any connection, but instances only on one labelled so.
            "labels": { "source": "sdk", "module": "naming" },
        });
        let setup = tokio_stream::once(Payload::new("ConnectionSetupRequest", &setup, None));
        let (answers, outgoing) = mpsc::channel(64);
        let mut pushes = self.rpc.open_stream(setup.chain(ReceiverStream::new(outgoing))).await?;
        loop {
            let push = pushes.message().await.map_err(store_error)?.ok_or_else(ended)?;
            let body: Value = push.parse().unwrap_or_default();
            match push.kind() {
                // Its tenant is unreliable for `public`, and we listen in one group only.
                "ConfigChangeNotifyRequest" => self.listener.pushed(body["dataId"].as_str()),
                // It may name a server to move to, but only the configured ones are dialed.
                "ConnectResetRequest" => return Err(ended()),
                "ClientDetectionRequest" => {}
                other => {
                    tracing::debug!(kind = other, "ignoring a request from Nacos");
                    continue;
                }
            }
            let answer = json!({ "requestId": body["requestId"], "resultCode": 200 });
            let answer = Payload::new(&push.kind().replace("Request", "Response"), &answer, None);
            answers.send(answer).await.map_err(|_| ended())?;
        }
    }
}
