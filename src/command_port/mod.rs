//! Sentinel's command port: what the stock Dashboard, and Rulecast's console, ask an instance.

mod heartbeat;
mod read;
mod record;
mod write;

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::State,
    http::{Method, StatusCode, header, request::Parts, uri::Authority},
};
use futures_util::FutureExt;
use rulecast_base::text::json;
use rulecast_core::sync::Companion;
use tokio::{sync::watch, time::timeout};

use self::heartbeat::Heartbeat;
use crate::{
    Engine, Layout, SetupError,
    control::Control,
    diff::Printable,
    instance::identity,
    internal::http_server,
    read::MAX_DOCUMENT_BYTES,
    rule::{Kind, Rules},
    status::{Identity, Status},
    store::Store,
};

/// The version of Sentinel whose protocol this speaks. The Dashboard picks its requests by it.
const SENTINEL_VERSION: &str = "1.8.9";
const DASHBOARD_AGENT: &[u8] = b"Apache-HttpAsyncClient/";
const DEFAULT_PORTS: std::ops::Range<u16> = 8719..8819;
const MAX_CONNECTIONS: usize = 64;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// The commands of Java's gateway module, each with the general one that does the same for its kind.
const GATEWAY_COMMANDS: [(&str, &str, Kind); 4] = [
    ("gateway/getRules", "getRules", Kind::GwFlow),
    ("gateway/updateRules", "setRules", Kind::GwFlow),
    ("gateway/getApiDefinitions", "getRules", Kind::GwApiGroup),
    ("gateway/updateApiDefinitions", "setRules", Kind::GwApiGroup),
];

/// The settings of a command port, for [`Builder::command_port`](crate::Builder::command_port).
///
/// Like Java's, the port has no login. So it listens on loopback and only answers questions,
/// unless it is told otherwise.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CommandPort {
    address: Option<SocketAddr>,
    dashboard: Option<String>,
    writable: bool,
    is_gateway: bool,
}

impl CommandPort {
    /// A read-only port on loopback: the first that is free from 8719 up.
    pub fn new() -> Self {
        Self::default()
    }

    /// Listens on exactly this address.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { address: Some(address), ..self }
    }

    /// Sends heartbeats to the Sentinel Dashboard at `host:port` or `http://host:port/path`.
    pub fn dashboard(self, address: &str) -> Self {
        Self { dashboard: Some(address.into()), ..self }
    }

    /// Tells the Dashboard that the app is a gateway. It then shows the pages of gateway rules and API
    /// groups, in place of those of flow, hot-parameter and authority rules.
    pub fn gateway(self) -> Self {
        Self { is_gateway: true, ..self }
    }

    /// Takes the Dashboard's edits, and publishes them to the source for the whole fleet.
    pub fn writable(self) -> Self {
        Self { writable: true, ..self }
    }

    /// Binds the port, and gives the address that others reach it by and the task that serves it.
    pub(crate) fn open(
        self,
        engine: &Engine,
        layout: &Layout,
        store: Option<Store>,
        identity: Option<&Identity>,
    ) -> Result<(SocketAddr, Companion<Rules>), SetupError> {
        let refuse = SetupError::CommandPort;
        let (listener, mut address) = self.bind().map_err(|error| refuse(error.to_string()))?;
        if address.ip().is_unspecified() {
            let ip = identity.and_then(|identity| identity.ip).or_else(identity::own_ip);
            address.set_ip(ip.unwrap_or(Ipv4Addr::LOCALHOST.into()));
        }
        let instance = identity.map_or_else(identity::host_name, |identity| identity.id.clone());
        let heartbeat = (self.dashboard.as_deref())
            .map(|dashboard| {
                Heartbeat::new(dashboard, layout.app(), &instance, address, self.is_gateway)
            })
            .transpose()
            .map_err(refuse)?;
        let control = match store {
            _ if !self.writable => None,
            Some(store) => {
                Some(Control::new(store, layout.clone(), &format!("dashboard via {instance}")))
            }
            None => return Err(refuse("it cannot be writable on a read-only store".into())),
        };
        let (engine, app) = (engine.clone(), layout.app().to_owned());
        let serve = move |status: watch::Receiver<_>| {
            let (shown, recordings) = Default::default();
            Port { engine, app, instance, control, status, shown, recordings }
                .serve(listener, heartbeat)
                .boxed()
        };
        Ok((address, Box::new(serve)))
    }

    fn bind(&self) -> io::Result<(TcpListener, SocketAddr)> {
        let usual = DEFAULT_PORTS.map(|port| (Ipv4Addr::LOCALHOST, port).into());
        let addresses: Vec<SocketAddr> =
            self.address.map_or_else(|| usual.collect(), |one| vec![one]);
        let listener = TcpListener::bind(&*addresses)
            .map_err(|error| io::Error::other(format!("{}: {error}", addresses[0])))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok((listener, address))
    }
}

struct Port {
    engine: Engine,
    app: String,
    instance: String,
    /// Only a writable port has one.
    control: Option<Control>,
    status: watch::Receiver<Status<Rules>>,
    shown: write::Shown,
    recordings: record::Recordings,
}

#[derive(Clone, Copy, PartialEq)]
enum Caller {
    /// Its lists of rules cannot be taken at their word.
    Dashboard,
    Other,
}

impl Caller {
    fn of(request: &Parts) -> Self {
        match request.headers.get(header::USER_AGENT) {
            Some(agent) if agent.as_bytes().starts_with(DASHBOARD_AGENT) => Self::Dashboard,
            _ => Self::Other,
        }
    }
}

type Parameters = HashMap<String, String>;

impl Port {
    async fn serve(self, listener: TcpListener, heartbeat: Option<Heartbeat>) {
        let mut status = self.status.clone();
        let router = Router::new().fallback(answer).with_state(Arc::new(self));
        let serving = async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            io::Result::Ok(http_server::serve(listener, router, MAX_CONNECTIONS).await)
        };
        let beating = async {
            match heartbeat {
                Some(heartbeat) => heartbeat.run().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            Err(error) = serving => tracing::error!(%error, "the command port has stopped"),
            () = beating => {}
            _ = status.wait_for(|_| false).map(drop) => {}
        }
    }

    async fn command(self: Arc<Self>, request: Parts, body: Body) -> Result<String, String> {
        let (is_post, caller) = (request.method == Method::POST, Caller::of(&request));
        // Only a writable port has a use for a large body. A form triples the size of JSON.
        let limit = if self.control.is_some() { 3 * MAX_DOCUMENT_BYTES } else { 1 << 20 };
        let body = timeout(BODY_TIMEOUT, to_bytes(body, limit)).await;
        let body = body.ok().and_then(Result::ok).ok_or("the request is too large or too slow")?;
        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let mut parameters: Parameters = query
            .chain(form_urlencoded::parse(&body))
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let mut command = request.uri.path().trim_start_matches('/').to_owned();
        if let Some(&(_, plain, kind)) = GATEWAY_COMMANDS.iter().find(|(name, ..)| *name == command)
        {
            command = plain.into();
            parameters.insert("type".into(), kind.to_string());
        }
        match &*command {
            "setRules" | "setParamFlowRules" if !is_post => {
                Err("rules must be sent by POST".into())
            }
            "setRules" | "setParamFlowRules" => {
                let kind = read::kind_of(&command, &parameters)?;
                // For three of the kinds the Dashboard reports success whatever the answer is.
                self.set_rules(kind, &parameters, caller).await.inspect_err(|reason| {
                    tracing::warn!(%kind, reason = %Printable(reason), "the command port refused an edit");
                })?;
                Ok("success".into())
            }
            "rulecast/record" if !is_post => Err("a recording is asked for by POST".into()),
            // Thousands of resources or calls take a while to list, and reloads share this thread.
            _ => tokio::task::spawn_blocking(move || match &*command {
                "rulecast/record" => self.record(&parameters).map(|batch| json(&batch)),
                _ => self.read(&command, &parameters, caller),
            })
            .await
            .map_err(|error| error.to_string())?,
        }
    }
}

async fn answer(
    State(port): State<Arc<Port>>,
    request: Parts,
    body: Body,
) -> Result<String, (StatusCode, String)> {
    if is_from_a_web_page(&request) {
        return Err((
            StatusCode::FORBIDDEN,
            "this port answers programs, by its IP address".into(),
        ));
    }
    port.command(request, body).await.map_err(|refusal| (StatusCode::BAD_REQUEST, refusal))
}

/// A page that someone on this host opens could post here, or read under a name that it controls.
fn is_from_a_web_page(request: &Parts) -> bool {
    let is_literal =
        |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let by_name = request.headers.get(header::HOST).is_some_and(|host| {
        !Authority::try_from(host.as_bytes()).is_ok_and(|authority| is_literal(authority.host()))
    });
    by_name || request.headers.contains_key(header::ORIGIN)
}
