//! From a server that a URL names to whoever holds the keys.

use std::{sync::Arc, time::Duration};

use redis::{
    Cmd, FromRedisValue, PushInfo, PushKind, Value,
    aio::{AsyncPushSender, MultiplexedConnection},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
};
use rulecast_core::store::{
    StoreError,
    connection::{Connection, Dial, Lifeline},
    url::Server,
};
use tokio::sync::broadcast;

use super::{
    errors::{error_about, keys_of},
    node::{Access, Role, tcp},
    route::Route,
    sentinel::Sentinels,
    settings::Settings,
    store_error,
};

/// How long a member of a Cluster that hangs may hold up the connection to the others.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(1);
/// Enough to follow a slot that is moving. Longer trouble is met with a new connection.
const CLUSTER_RETRIES: u32 = 3;
const CLUSTER_RETRY_MILLIS: u64 = 20;

/// How many hints a watch may fall behind before it takes everything to have changed.
const HINTS: usize = 64;

pub type Open = Connection<Session>;

pub struct Dialer(pub Arc<Settings>);

pub struct Session {
    pub route: Route,
    /// For subscribing. Any member of a Cluster hears every message.
    pub node: MultiplexedConnection,
    pub hints: broadcast::Sender<Hint>,
    /// What the server was when it was dialed.
    role: Role,
}

/// What a server says, unasked, may have changed.
#[derive(Clone)]
pub enum Hint {
    /// The key or the channel of this name.
    Name(Vec<u8>),
    Everything,
}

impl Session {
    pub async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        command.query_async(&mut self.route.clone()).await.map_err(|error| {
            // After a failover, the name that led to this master may lead to its successor.
            if error.code() == Some("READONLY") && self.role != Role::Replica {
                return StoreError::Unreachable("it has become a replica".into());
            }
            error_about(&keys_of(command), error)
        })
    }
}

impl Dial for Dialer {
    type Client = Session;

    async fn dial(&self, server: &Server, lifeline: &Lifeline) -> Result<Session, StoreError> {
        let Settings { url, database } = &*self.0;
        let access = Access::new(url.credentials.as_ref(), *database, url.tls.as_ref())?;
        let hints = broadcast::Sender::new(HINTS);
        let pushes = relay(server.clone(), hints.clone(), lifeline.clone());
        let (node, role) = match self.0.master() {
            Some(_) => {
                (self.master(server, &access, pushes.clone(), lifeline).await?, Role::Master)
            }
            None => access.open(server, pushes.clone()).await?,
        };
        let route = match role {
            Role::Sentinel => {
                let problem = format!("{server} is a sentinel; add ?master=NAME to the URL");
                return Err(StoreError::Refused(problem));
            }
            // A replica that is named alone can still be read. Of several, the master is meant.
            Role::Replica if url.servers.len() > 1 => {
                return Err(StoreError::Unreachable("it is a replica".into()));
            }
            Role::Master | Role::Replica => Route::Node(node.clone()),
            Role::ClusterMember => Route::Cluster(cluster(server, &access, pushes).await?),
        };
        Ok(Session { route, node, hints, role })
    }
}

impl Dialer {
    /// Connects to the master that `sentinel` names, and cuts `lifeline` when it is replaced.
    async fn master(
        &self,
        sentinel: &Server,
        access: &Access,
        pushes: impl AsyncPushSender,
        lifeline: &Lifeline,
    ) -> Result<MultiplexedConnection, StoreError> {
        let sentinels = Sentinels::new(self.0.clone());
        let sentinel = sentinels.dial(sentinel, lifeline).await?;
        let master = sentinels.master(sentinel.clone()).await?;
        let (replaced, on_failover) =
            (sentinels.replacement_of(master.clone(), sentinel), lifeline.clone());
        lifeline.spawn(async move { on_failover.cut(replaced.await) });
        let opened = tokio::select! {
            opened = access.open(&master, pushes) => opened,
            reason = lifeline.broken() => Err(reason),
        };
        let problem = match opened {
            Ok((node, Role::Master)) => return Ok(node),
            Ok(_) => "it is a replica".into(),
            Err(StoreError::Unreachable(problem)) => problem,
            Err(error) => return Err(error),
        };
        Err(StoreError::Unreachable(format!("its master {master}: {problem}")))
    }
}

/// Turns what the servers push into hints, and cuts `lifeline` when one of them hangs up.
fn relay(
    server: Server,
    hints: broadcast::Sender<Hint>,
    lifeline: Lifeline,
) -> impl AsyncPushSender + Clone {
    move |PushInfo { kind, data }| {
        let hint = |subject| {
            let _ = hints.send(match subject {
                Value::BulkString(name) => Hint::Name(name),
                _ => Hint::Everything,
            });
        };
        match (kind, data.into_iter().next()) {
            (PushKind::Invalidate, Some(Value::Array(keys))) => keys.into_iter().for_each(hint),
            (PushKind::Invalidate | PushKind::Message, Some(subject)) => hint(subject),
            (PushKind::Disconnection, _) => {
                lifeline
                    .cut(StoreError::Unreachable(format!("{server}: the connection was closed")));
            }
            _ => {}
        }
        Ok::<_, ()>(())
    }
}

async fn cluster(
    member: &Server,
    access: &Access,
    pushes: impl AsyncPushSender,
) -> Result<ClusterConnection, StoreError> {
    let mut client = ClusterClient::builder([access.to(member)?])
        .tcp_settings(tcp())
        .connection_timeout(MEMBER_TIMEOUT)
        .retries(CLUSTER_RETRIES)
        .min_retry_wait(CLUSTER_RETRY_MILLIS)
        .max_retry_wait(CLUSTER_RETRY_MILLIS * 2)
        .push_sender(pushes);
    if let Some(certificates) = &access.certificates {
        client = client.certs(certificates.clone());
    }
    client.build().map_err(store_error)?.get_async_connection().await.map_err(store_error)
}
