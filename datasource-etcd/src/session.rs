//! A logged-in connection to one member.

use std::{sync::Arc, time::Duration};

use etcd_client::{Channel, Client, ConnectOptions, Error, GetOptions, GetResponse};
use rulecast_core::store::{
    Logins, StoreError,
    connection::{Dial, Lifeline, unreachable},
    url::{Credentials, Server, Tls},
};
use tokio::sync::Mutex;
use tonic::{
    Code,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity},
};

/// A silent connection is noticed after two of these. etcd allows a ping every 5 s.
const PING_EVERY: Duration = Duration::from_secs(10);
/// Above gRPC's 4 MiB, for watches that deliver several large values at once.
pub const MAX_ANSWER_BYTES: usize = 64 << 20;

/// etcd's ways to say that a token has expired, predates a change of roles, or is now needed.
const STALE_LOGIN: [&str; 3] =
    ["invalid auth token", "revision of auth store is old", "user name is empty"];

pub struct Dialer {
    pub credentials: Option<Credentials>,
    pub tls: Option<Tls>,
    pub logins: Arc<Logins>,
}

impl Dial for Dialer {
    type Client = Session;

    async fn dial(&self, server: &Server, lifeline: &Lifeline) -> Result<Session, StoreError> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{server}"))
            .map_err(|error| unreachable(&error))?
            .executor(Tasks(lifeline.clone()))
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_EVERY);
        if let Some(tls) = &self.tls {
            endpoint = endpoint.tls_config(tls_config(tls, server)?).map_err(|_| {
                StoreError::Refused("the TLS files hold no usable certificate or key".into())
            })?;
        }
        let channel = endpoint.connect().await.map_err(|error| unreachable(&error))?;
        // A member that is cut off from the rest then ends its watches, rather than go quiet.
        let options = ConnectOptions::new().with_require_leader(true);
        let etcd = Client::from_channel(Channel::Tonic(channel), Some(options)).await;
        let session = Session {
            etcd: etcd.map_err(store_error)?,
            credentials: self.credentials.clone(),
            logins: self.logins.clone(),
            renewals: Mutex::default(),
        };
        session.log_in().await?;
        match session.touch(b"rulecast").await {
            // Being denied shows just as well that the member serves.
            Ok(()) | Err(StoreError::Forbidden(_)) => Ok(session),
            Err(error) => Err(error),
        }
    }
}

fn tls_config(tls: &Tls, server: &Server) -> Result<ClientTlsConfig, StoreError> {
    let pem = tls.read()?;
    let config = ClientTlsConfig::new().domain_name(server.host.trim_matches(['[', ']']));
    let config = match pem.ca {
        Some(ca) => config.ca_certificate(Certificate::from_pem(ca)),
        None => config.with_native_roots(),
    };
    Ok(match pem.identity {
        Some((cert, key)) => config.identity(Identity::from_pem(cert, key)),
        None => config,
    })
}

/// Ends the transport's tasks, and so its socket, with the connection.
struct Tasks(Lifeline);

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}

pub struct Session {
    etcd: Client,
    credentials: Option<Credentials>,
    logins: Arc<Logins>,
    /// How often the token was replaced. Requests that were refused together share one login.
    renewals: Mutex<u64>,
}

impl Session {
    /// Makes a request. One that is refused for its token had no effect, so it is made again
    /// after a new login.
    pub async fn call<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let renewals = *self.renewals.lock().await;
        match request(self.etcd.clone()).await {
            Err(Error::GRpcStatus(status))
                if self.credentials.is_some() && is_stale_login(status.message()) => {}
            outcome => return outcome.map_err(store_error),
        }
        let mut latest = self.renewals.lock().await;
        if *latest == renewals {
            self.log_in().await?;
            *latest += 1;
        }
        drop(latest);
        request(self.etcd.clone()).await.map_err(store_error)
    }

    pub async fn get(&self, key: &[u8], options: GetOptions) -> Result<GetResponse, StoreError> {
        let options = &options;
        self.call(|etcd| async move {
            let mut kv = etcd.kv_client().max_decoding_message_size(MAX_ANSWER_BYTES);
            kv.get(key, Some(options.clone())).await
        })
        .await
    }

    /// Checks that `key` may be read, which also renews the token.
    pub async fn touch(&self, key: &[u8]) -> Result<(), StoreError> {
        self.get(key, GetOptions::new().with_count_only()).await.map(drop)
    }

    async fn log_in(&self) -> Result<(), StoreError> {
        let Some(Credentials { username, password }) = self.credentials.clone() else {
            return Ok(());
        };
        // Clones of a client share their token.
        let mut etcd = self.etcd.clone();
        let login = async {
            match etcd.update_user(Some((username, password))).await {
                Err(Error::GRpcStatus(status)) if status.message().contains("is not enabled") => {
                    etcd.update_user(None).await
                }
                outcome => outcome,
            }
            .map_err(store_error)
        };
        self.logins.pace(login).await
    }
}

fn is_stale_login(message: &str) -> bool {
    STALE_LOGIN.iter().any(|stale| message.contains(stale))
}

/// The error for a message that is about the credentials. etcd's status codes vary by version.
pub fn denial(message: &str) -> Option<StoreError> {
    if message.contains("permission denied") {
        Some(StoreError::Forbidden(message.into()))
    } else if is_stale_login(message) || message.contains("authentication failed") {
        Some(StoreError::BadLogin(message.into()))
    } else {
        None
    }
}

pub fn store_error(error: Error) -> StoreError {
    let Error::GRpcStatus(status) = error else { return unreachable(&error) };
    let message = status.message().to_owned();
    match status.code() {
        _ if let Some(denial) = denial(&message) => denial,
        _ if message.contains("too many requests") => StoreError::Throttled(message),
        // Errors of the transport carry their cause, and some share a code with etcd's own.
        _ if std::error::Error::source(&status).is_some() => unreachable(&status),
        Code::InvalidArgument | Code::ResourceExhausted | Code::OutOfRange => {
            StoreError::Refused(message)
        }
        _ => StoreError::Unreachable(message),
    }
}
