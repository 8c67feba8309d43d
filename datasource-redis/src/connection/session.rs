//! From a server that a URL names to whoever holds the keys.

use std::{sync::Arc, time::Duration};

use redis::{
    Cmd, Pipeline, PushInfo, PushKind, RedisFuture, Value,
    aio::{AsyncPushSender, ConnectionLike, MultiplexedConnection},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
};
use rulecast_core::store::{
    StoreError,
    connection::{Dial, Lifeline},
    url::Server,
};

use super::{
    node::{Access, Role, tcp},
    sentinel::Sentinels,
    settings::Settings,
    store_error,
};

/// How long a member of a Cluster that hangs may hold up the connection to the others.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(1);
/// Enough to follow a slot that is moving. Longer trouble is met with a new connection.
const CLUSTER_RETRIES: u32 = 3;
const CLUSTER_RETRY_MILLIS: u64 = 20;

pub struct Dialer(pub Arc<Settings>);

pub struct Session {
    pub route: Route,
}

/// Takes each command to the server that holds its keys.
#[derive(Clone)]
pub enum Route {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Dial for Dialer {
    type Client = Session;

    async fn dial(&self, server: &Server, lifeline: &Lifeline) -> Result<Session, StoreError> {
        let Settings { url, database } = &*self.0;
        let access = Access::new(url.credentials.as_ref(), *database, url.tls.as_ref())?;
        let pushes = {
            let (lifeline, server) = (lifeline.clone(), server.clone());
            move |push: PushInfo| {
                if push.kind == PushKind::Disconnection {
                    let problem = format!("{server}: the connection was closed");
                    lifeline.cut(StoreError::Unreachable(problem));
                }
                Ok::<_, ()>(())
            }
        };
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
        Ok(Session { route })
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

impl ConnectionLike for Route {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Node(node) => node.req_packed_command(command),
            Self::Cluster(cluster) => cluster.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Node(node) => node.req_packed_commands(pipeline, offset, count),
            Self::Cluster(cluster) => cluster.req_packed_commands(pipeline, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Node(node) => node.get_db(),
            Self::Cluster(cluster) => cluster.get_db(),
        }
    }
}
