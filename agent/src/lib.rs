//! Rulecast's sidecar: an instance that stands in for a service which cannot link the library.
//!
//! People use it as `rulecast agent`. It answers a proxy's or a program's checks (`checks`), and
//! hands a Java service its rules (`java`) and the tokens of its fleet-wide limits (`tokens.rs`).

mod checks;
mod java;
mod server;
mod tokens;

use std::{
    convert::Infallible,
    future::pending,
    io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use http::HeaderName;
use ipnet::IpNet;
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder};
use rulecast::{
    Builder, CommandPort, SetupError, internal, metrics::EngineMetrics, status::AgentRole,
};
use tokio::net::TcpListener;

pub use self::java::{BadAddress, JavaAddress};
use self::{checks::Checker, java::Service, server::Server, tokens::Tokens};

const METRICS_EVERY: Duration = Duration::from_secs(1);
/// Enough for every connection that the agent takes, and for its own.
const DESCRIPTORS: u64 = 2 * server::MOST_CONNECTIONS as u64;

/// What an agent does, and where.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where it answers checks, probes and Prometheus.
    pub listen: SocketAddr,
    /// The proxies whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// The header that names the caller of a proxied request.
    pub origin_header: Option<HeaderName>,
    /// Where it writes each kind's rules, for Java's file data source.
    pub directory: Option<PathBuf>,
    /// The command port of a Java service.
    pub sentinel: Option<JavaAddress>,
    /// Where it speaks Java's token protocol.
    pub token_port: Option<SocketAddr>,
    /// Its own command port, which the console asks. It is any free port on loopback unless set.
    pub command_port: Option<SocketAddr>,
}

/// Why an agent did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// A port is taken, or is not this host's.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// The directory cannot be written to.
    #[error("cannot write to {}: {cause}", .directory.display())]
    Directory {
        /// The directory.
        directory: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// The process has a metrics recorder already.
    #[error(transparent)]
    Metrics(#[from] BuildError),
    /// A setting of the instance is wrong.
    #[error(transparent)]
    Setup(#[from] SetupError),
}

/// An agent that has its first rules, and its ports. Dropping it takes it out of the fleet.
pub struct Agent {
    server: Server,
    listener: TcpListener,
    tokens: Option<(TcpListener, Tokens)>,
}

impl Agent {
    /// Starts `instance` as an agent. It installs the process's metrics recorder.
    pub async fn start(instance: Builder, settings: Settings) -> Result<Self, AgentError> {
        if let Err(error) = rlimit::increase_nofile_limit(DESCRIPTORS) {
            tracing::debug!(%error, "cannot raise the limit on open files");
        }
        let listener = bind(settings.listen).await?;
        let token_listener = match settings.token_port {
            Some(address) => Some(bind(address).await?),
            None => None,
        };
        let token_address = token_listener.as_ref().and_then(|port| port.local_addr().ok());
        let role = settings.role();
        let service = Service::new(settings.directory, settings.sentinel, token_address)?;
        let mut supply = service.supply();

        let metrics = PrometheusBuilder::new().install_recorder()?;
        let own_port = settings.command_port.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
        let instance =
            instance.metrics(METRICS_EVERY).command_port(CommandPort::new().listen(own_port));
        let instance = match role {
            AgentRole::Checks => internal::as_agent(instance, role, None),
            _ => internal::as_agent(instance, role, Some(service.into_deputy())),
        };
        let rulecast = instance.start_async().await?;
        supply.first_files().await;

        let checker = Checker::new(&rulecast, settings.trusted_proxies, settings.origin_header);
        let tokens = token_listener.map(|listener| (listener, Tokens::new(&rulecast)));
        let calls = Arc::new(EngineMetrics::new(&rulecast, rulecast.layout().app()).into());
        Ok(Self { server: Server { rulecast, checker, supply, metrics, calls }, listener, tokens })
    }

    /// Where it answers checks, probes and Prometheus.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Where it hands out tokens, if it does.
    pub fn token_address(&self) -> Option<SocketAddr> {
        self.tokens.as_ref()?.0.local_addr().ok()
    }

    /// Its instance.
    pub fn rulecast(&self) -> &rulecast::Rulecast {
        &self.server.rulecast
    }

    /// Answers requests for as long as it is awaited.
    pub async fn serve(self) -> Infallible {
        let tokens = async {
            match self.tokens {
                Some((listener, tokens)) => tokens.serve(listener).await,
                None => pending().await,
            }
        };
        tokio::select! {
            never = self.server.serve(self.listener) => never,
            never = tokens => never,
        }
    }
}

impl Settings {
    fn role(&self) -> AgentRole {
        match self {
            Self { sentinel: Some(_), .. } => AgentRole::Java,
            Self { directory: None, token_port: None, .. } => AgentRole::Checks,
            _ => AgentRole::Files,
        }
    }
}

async fn bind(address: SocketAddr) -> Result<TcpListener, AgentError> {
    TcpListener::bind(address).await.map_err(|error| AgentError::Listen(address, error))
}
