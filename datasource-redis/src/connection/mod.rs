//! Connections to Redis or Valkey, from version 6: one node, Redis Sentinel or Cluster.
//!
//! `redis[s]://[[user]:password@]host[:port][,host...][/db][?option=value&...]`
//!
//! | Option | Gives |
//! |---|---|
//! | `prefix` | what the name of every key starts with |
//! | `master` | the master's name; the hosts are then sentinels |
//! | `sentinel_user`, `sentinel_password` | the sentinels' own login |
//! | `ca`, `cert`, `key` | PEM files for TLS |
//!
//! A Cluster needs no option: its members say what they are.

mod errors;
mod node;
pub(crate) mod route;
mod sentinel;
pub(crate) mod session;
pub(crate) mod settings;

use std::{fmt, io, sync::Arc};

use redis::{Cmd, Pipeline, RedisFuture, Value, aio::ConnectionLike};
use rulecast_core::store::{StoreError, connection as shared, url::UrlError};

pub use self::errors::{error_about, store_error};
use self::{
    route::Route,
    session::{Dialer, Session},
    settings::Settings,
};

/// Makes connections to the Redis that a URL names. Neither `Display` nor `Debug` shows a secret.
#[derive(Clone, Debug)]
pub struct Connector(Arc<Settings>);

impl Connector {
    /// Reads a URL, without I/O.
    ///
    /// A URL with no user is not given `RULECAST_USERNAME`, which is the login of the source.
    pub fn new(url: &str) -> Result<Self, UrlError> {
        let mut settings = Settings::parse(url)?;
        settings.url.credentials.take_if(|_| !url.contains('@'));
        Ok(Self(settings.into()))
    }

    /// What the name of every key is to start with. It may be empty, or hold a hash tag.
    pub fn prefix(&self) -> &str {
        self.0.prefix()
    }

    /// A new connection to the present master, or to every master of a Cluster.
    ///
    /// Each host has 5 s, and the next one is tried as well after half a second.
    pub async fn connect(&self) -> Result<Connection, StoreError> {
        let hosts = shared::Connector::new(Dialer(self.0.clone()), self.0.url.servers.clone());
        let shared = hosts.connect().await?;
        Ok(Connection { route: shared.client.route.clone(), shared })
    }
}

impl fmt::Display for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.url.fmt(f)
    }
}

/// A multiplexed connection, which closes with its last clone.
///
/// It is never repaired: every command fails once a server has hung up, or the sentinels have named
/// another master. It sets no time limit on a command.
#[derive(Clone)]
pub struct Connection {
    route: Route,
    shared: Arc<shared::Connection<Session>>,
}

impl Connection {
    /// Whether it leads to a Cluster, where the keys of one command must share a hash tag.
    pub fn is_cluster(&self) -> bool {
        matches!(self.route, Route::Cluster(_))
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        unless_broken(self.shared.lifeline(), self.route.req_packed_command(command))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        let answers = self.route.req_packed_commands(pipeline, offset, count);
        unless_broken(self.shared.lifeline(), answers)
    }

    fn get_db(&self) -> i64 {
        self.route.get_db()
    }
}

fn unless_broken<'a, T: 'a>(
    lifeline: &'a shared::Lifeline,
    answer: RedisFuture<'a, T>,
) -> RedisFuture<'a, T> {
    Box::pin(async move {
        tokio::select! {
            biased;
            reason = lifeline.broken() => Err(match reason {
                StoreError::Unreachable(problem) => io::Error::other(problem).into(),
                reason => io::Error::other(reason).into(),
            }),
            answer = answer => answer,
        }
    })
}
