//! All keys on one connection, and two ways to hear of a change.
//!
//! The server *tracks* the keys that a connection has read, and tells it when one is set, deleted
//! or evicted, whoever did that. A publisher also sends a message on the key's channel. Either is
//! only a hint to read. Where tracking is not allowed, everything is read at each heartbeat.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    future::{ready, try_join_all},
    stream,
};
use redis::{
    cluster_routing::{MultipleNodeRoutingInfo, ResponsePolicy, RoutingInfo},
    cmd,
};
use rulecast_core::store::{Change, Changes, Key, StoreError};
use tokio::{
    sync::broadcast::error::RecvError,
    time::{sleep, timeout},
};

use crate::connection::{
    route::Route,
    session::{Hint, Open},
    store_error,
};

/// A silent connection is noticed after two of these.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// The watched keys, by their names in Redis.
type Keys = HashMap<Vec<u8>, Key>;

pub async fn open(connection: Arc<Open>, keys: &Keys) -> Result<Changes, StoreError> {
    let lifeline = connection.lifeline().clone();
    if keys.is_empty() {
        return Ok(lifeline.guard(stream::pending()));
    }
    let hints = connection.client.hints.subscribe();
    let names: Vec<_> = keys.keys().cloned().collect();
    let subscribed = connection.client.node.clone().subscribe(&names).await;
    is_allowed(subscribed.map_err(store_error))?;
    let is_tracked = is_allowed(track(connection.client.route.clone()).await)?;
    touch(&connection, &names).await?;

    let hints = stream::unfold(hints, |mut hints| async {
        match hints.recv().await {
            Ok(hint) => Some((hint, hints)),
            Err(RecvError::Lagged(_)) => Some((Hint::Everything, hints)),
            Err(RecvError::Closed) => None,
        }
    });
    let keys = keys.clone();
    let hinted = hints.filter_map(move |hint| {
        ready(match hint {
            Hint::Name(name) => keys.get(&name).cloned().map(Change::Key),
            Hint::Everything => Some(Change::Any),
        })
    });
    let heartbeats = stream::unfold((connection, names), |(connection, names)| async {
        sleep(HEARTBEAT).await;
        let silent = |_| StoreError::Unreachable(format!("no answer in {HEARTBEAT:?}"));
        let beat = async { timeout(HEARTBEAT, touch(&connection, &names)).await.map_err(silent)? };
        Some((connection.request(beat).await.map(|()| Change::Any), (connection, names)))
    });
    let polls = heartbeats.filter(move |beat| ready(beat.is_err() || !is_tracked));
    Ok(lifeline.guard(stream::select(hinted.map(Ok), polls)))
}

/// In a Cluster the replicas track too, as any of them may become a master.
async fn track(mut route: Route) -> Result<(), StoreError> {
    let mut track = cmd("CLIENT");
    track.arg("TRACKING").arg("ON");
    let Route::Cluster(cluster) = &mut route else {
        return track.exec_async(&mut route).await.map_err(store_error);
    };
    let all = (MultipleNodeRoutingInfo::AllNodes, Some(ResponsePolicy::AllSucceeded));
    let tracked = cluster.route_command(track, RoutingInfo::MultiNode(all)).await;
    // One member that is down is no reason to give up the others.
    tracked.map(drop).map_err(|error| StoreError::Refused(store_error(error).to_string()))
}

/// Shows that the keys may be read and that their servers answer, and has those track them.
async fn touch(connection: &Open, names: &[Vec<u8>]) -> Result<(), StoreError> {
    // Only a command with one key can follow a slot that is moving.
    let at_once = if let Route::Cluster(_) = connection.client.route { 1 } else { names.len() };
    let ask = async |names| connection.client.ask::<()>(cmd("EXISTS").arg(names)).await;
    try_join_all(names.chunks(at_once).map(ask)).await.map(drop)
}

/// A watch goes on without what an ACL or a hosted Redis does not allow.
fn is_allowed(outcome: Result<(), StoreError>) -> Result<bool, StoreError> {
    match outcome {
        Ok(()) => Ok(true),
        Err(StoreError::Forbidden(_) | StoreError::Refused(_)) => Ok(false),
        Err(error) => Err(error),
    }
}
