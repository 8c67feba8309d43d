//! A connection to one server: a master, a replica, a sentinel or a member of a Cluster.

use std::{collections::HashMap, time::Duration};

use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo,
    IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo, TlsCertificates, Value,
    aio::{AsyncPushSender, MultiplexedConnection},
    io::tcp::TcpSettings,
};
use rulecast_core::store::{
    StoreError,
    url::{Credentials, Server, Tls},
};
use rustls::crypto::CryptoProvider;
use tokio::time::timeout;

use super::store_error;

/// A port without TLS mostly waits for the rest of a command. This ends before the caller's limit, which
/// cannot name that cause.
const TLS_GREETING_TIME: Duration = Duration::from_millis(4800);
const MAY_LACK_TLS: &str = "if the port has no TLS, use redis:// without TLS options";

/// All that it takes to connect to a server, but for its address.
pub struct Access {
    login: RedisConnectionInfo,
    pub certificates: Option<TlsCertificates>,
}

/// What a server says that it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Master,
    Replica,
    Sentinel,
    ClusterMember,
}

impl Access {
    pub fn new(
        credentials: Option<&Credentials>,
        database: u32,
        tls: Option<&Tls>,
    ) -> Result<Self, StoreError> {
        // RESP3 lets one connection carry both commands and a subscription.
        let mut login = RedisConnectionInfo::default()
            .set_protocol(ProtocolVersion::RESP3)
            .set_skip_set_lib_name()
            .set_db(database.into());
        if let Some(Credentials { username, password }) = credentials {
            let username = if username.is_empty() { "default" } else { username };
            login = login.set_username(username).set_password(password);
        }
        Ok(Self { login, certificates: tls.map(certificates).transpose()? })
    }

    pub fn to(&self, server: &Server) -> Result<ConnectionInfo, StoreError> {
        let (host, port) = (server.host.trim_matches(['[', ']']).to_owned(), server.port);
        let address = match self.certificates {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        let info = address.into_connection_info().map_err(store_error)?;
        Ok(info.set_redis_settings(self.login.clone()).set_tcp_settings(tcp()))
    }

    /// Connects and logs in. The caller bounds this in time, and each later command too.
    pub async fn open(
        &self,
        server: &Server,
        pushes: impl AsyncPushSender,
    ) -> Result<(MultiplexedConnection, Role), StoreError> {
        let client = match &self.certificates {
            Some(certificates) => Client::build_with_tls(self.to(server)?, certificates.clone()),
            None => Client::open(self.to(server)?),
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(pushes);
        let greeting = async {
            let mut node = client?.get_multiplexed_async_connection_with_config(&config).await?;
            let facts = redis::cmd("HELLO").arg(3).query_async(&mut node).await?;
            Ok((node, Role::of(&facts)))
        };
        let greeted = match self.certificates {
            Some(_) => timeout(TLS_GREETING_TIME, greeting).await.map_err(|_| {
                StoreError::Unreachable(format!("no answer over TLS; {MAY_LACK_TLS}"))
            })?,
            None => greeting.await,
        };
        greeted.map_err(|error: redis::RedisError| {
            if error.to_string().contains("corrupt message") {
                return StoreError::Unreachable(format!("its answer is not TLS; {MAY_LACK_TLS}"));
            }
            if error.is_connection_dropped() && !error.is_connection_refusal() {
                let problem = "it hung up on Redis's greeting; check the port, and TLS";
                return StoreError::Unreachable(problem.into());
            }
            store_error(error)
        })
    }
}

impl Role {
    fn of(facts: &HashMap<String, Value>) -> Self {
        let is = |name, fact: &str| facts.get(name) == Some(&Value::BulkString(fact.into()));
        if is("mode", "sentinel") {
            Self::Sentinel
        } else if is("mode", "cluster") {
            Self::ClusterMember
        } else if is("role", "replica") {
            Self::Replica
        } else {
            Self::Master
        }
    }
}

/// Without this, a command that follows another waits for a delayed acknowledgement.
pub fn tcp() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

fn certificates(tls: &Tls) -> Result<TlsCertificates, StoreError> {
    // The client uses the process's default provider, and rustls panics if it has to choose
    // between two. A provider that the program has installed stays.
    if CryptoProvider::get_default().is_none() {
        #[allow(deprecated, reason = "ring needs no more than a C compiler, and builds quickly")]
        let _ = rustls::crypto::ring::default_provider().install_default();
    }
    let pem = tls.read()?;
    let client_tls = pem
        .identity
        .map(|(cert, key)| ClientTlsConfig { client_cert: cert.into(), client_key: key.into() });
    Ok(TlsCertificates { client_tls, root_cert: pem.ca.map(Into::into) })
}
