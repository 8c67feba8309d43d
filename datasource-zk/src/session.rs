//! A session with one server.
//!
//! A session is given up at its first disconnection. The client could resume it, but backs off
//! for longer each time, loses events meanwhile, and shuns a server restored from a backup.

use std::time::Duration;

use rulecast_core::store::{
    Logins, StoreError,
    connection::{Dial, Lifeline},
    url::{Credentials, Server, SourceUrl},
};
use zookeeper_client::{Client, Error};

/// How long a dead process stays listed. The client notices silence after two fifths of it.
const SESSION_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Dialer {
    url: SourceUrl,
    logins: Logins,
}

impl Dial for Dialer {
    type Client = Client;

    async fn dial(&self, server: &Server, lifeline: &Lifeline) -> Result<Client, StoreError> {
        let session = self.open(server, lifeline);
        if self.url.credentials.is_some() { self.logins.pace(session).await } else { session.await }
    }
}

impl Dialer {
    pub fn new(url: SourceUrl) -> Self {
        Self { url, logins: Logins::default() }
    }

    async fn open(&self, server: &Server, lifeline: &Lifeline) -> Result<Client, StoreError> {
        let mut connector =
            Client::connector().with_session_timeout(SESSION_TIMEOUT).with_fail_eagerly();
        if let Some(Credentials { username, password }) = &self.url.credentials {
            connector = connector.with_auth("digest", format!("{username}:{password}").as_bytes());
        }
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.url.tls {
            connector = connector.with_tls(crate::tls::options(tls)?);
        }
        // The client does not say why it could not connect.
        let (scheme, failure) = match self.url.tls {
            Some(_) => ("tcp+tls", "the connection or its TLS handshake failed"),
            None => ("tcp", "the connection failed"),
        };
        let client = match connector.connect(&format!("{scheme}://{server}")).await {
            Err(Error::NoHosts) => return Err(StoreError::Unreachable(failure.into())),
            outcome => outcome.map_err(|error| store_error("/", error))?,
        };

        let (mut state, on_change) = (client.state_watcher(), lifeline.clone());
        lifeline.spawn(async move {
            state.changed().await;
            on_change.cut(lost());
        });
        // This server may lag behind the last one, and reads must not go back in time.
        client.sync("/").await.map_err(|error| store_error("/", error))?;
        // This request came with the watches that Rulecast needs, and takes no permission.
        match client.list_ephemerals("/").await {
            Ok(_) => Ok(client),
            Err(Error::Unimplemented) => {
                Err(StoreError::Refused(format!("{server} is too old; use ZooKeeper 3.6 or later")))
            }
            Err(error) => Err(store_error("/", error)),
        }
    }
}

pub fn lost() -> StoreError {
    StoreError::Unreachable("the ZooKeeper session lost its connection".into())
}

pub fn store_error(path: &str, error: Error) -> StoreError {
    match error {
        Error::AuthFailed => StoreError::BadLogin(error.to_string()),
        Error::NoAuth => StoreError::Forbidden(format!("{path}: {error}")),
        Error::Throttled => StoreError::Throttled(error.to_string()),
        Error::BadArguments(_)
        | Error::InvalidAcl
        | Error::NoChildrenForEphemerals
        | Error::NoNode
        | Error::NodeExists
        | Error::QuotaExceeded
        | Error::Unimplemented => StoreError::Refused(format!("{path}: {error}")),
        error => StoreError::Unreachable(error.to_string()),
    }
}

/// `None` in place of a node that is not there.
pub fn if_present<T>(path: &str, result: Result<T, Error>) -> Result<Option<T>, StoreError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Error::NoNode) => Ok(None),
        Err(error) => Err(store_error(path, error)),
    }
}
